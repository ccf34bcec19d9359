"""`torchsal export`: the file's suffix chooses ONNX or TorchScript."""

from pathlib import Path

import typer

from torchsal.cli.options.settings import Settings
from torchsal.cli.terminal import print_message
from torchsal.results.folder import staged_file


def parse_shape(text: str | None) -> list[int]:
    """Read `T,H,W`."""
    if text is None:
        raise typer.BadParameter("an ONNX file takes clips of one shape; give it as T,H,W", param_hint="--shape")
    parts = [part.strip() for part in text.split(",")]
    sizes = [int(part) for part in parts if part.isdecimal()]
    if len(parts) != 3 or len(sizes) != 3 or sizes[0] < 1 or min(sizes[1:]) < 8:
        wanted = "T,H,W, such as 16,480,854: at least one frame of at least 8 x 8 pixels"
        raise typer.BadParameter(f"expected {wanted}, got {text!r}", param_hint="--shape")
    return sizes


def write_model(settings: Settings, output: Path, shape: str | None, native: bool, overwrite: bool) -> None:
    """Save the model that `settings` name."""
    is_onnx = output.suffix.lower() == ".onnx"
    if shape is not None and not is_onnx:
        raise typer.BadParameter("it is for a file that ends in .onnx; TorchScript takes any", param_hint="--shape")
    if is_onnx and (native or settings.method != "longterm" or settings.features != "color"):
        raise typer.BadParameter("ONNX is for the default model: leave out --method, --features and --native")
    sizes = parse_shape(shape) if is_onnx else None
    with staged_file(output, overwrite, settings.input_files()) as staged:
        model = settings.load_model()
        if sizes is None:
            from torchsal.export import export_model

            export_model(model, staged, native)
        else:
            from torchsal.export import export_onnx

            print_message("Tracing the model. This takes a few minutes.")
            export_onnx(model, staged, sizes)
    print_message(f"Wrote {output}")
