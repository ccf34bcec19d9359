"""The `torchsal` command."""

from torchsal.cli.app import main

__all__ = ["main"]
