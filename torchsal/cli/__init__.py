"""The `torchsal` command."""

from torchsal.cli.app import main
from torchsal.cli.engine import Engine

__all__ = ["Engine", "main"]
