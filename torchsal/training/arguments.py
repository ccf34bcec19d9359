"""The command-line arguments that the fits share."""

import argparse
from pathlib import Path

import torch


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def fit_parser(description: str | None, output: Path) -> argparse.ArgumentParser:
    """Return a parser of the data's folder, the `output` to write, the effort and the device."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds the labelled sets; see docs/training.md")
    parser.add_argument(
        "--output", type=Path, default=output, help=f"the {'file' if output.suffix else 'folder'} to write"
    )
    parser.add_argument("--effort", type=float, default=1.0, help="scales the numbers of clips and of steps")
    parser.add_argument("--device", type=torch.device, default=best_device())
    return parser
