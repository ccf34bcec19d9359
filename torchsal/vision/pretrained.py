"""Finding pretrained weights, with a one-line error when they are not to be had."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UnavailableError


@contextmanager
def _explained(source: str | Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, its HTTP client and the loaders share no base class.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UnavailableError(f"cannot load {source}: {remedy} ({cause})") from error


@contextmanager
def weights_folder(source: str | Path, option: str) -> Iterator[Path]:
    """Yield the folder `source`, or the hub's copy of the model of that name, to load from within the block."""
    folder, own = Path(source), f"give {option} a folder that holds its config.json and model.safetensors"
    if not folder.is_dir():
        with _explained(source, f"check that huggingface.co can be reached, or {own}"):
            from huggingface_hub import snapshot_download

            folder = Path(snapshot_download(str(source), allow_patterns=["config.json", "model.safetensors"]))
    with _explained(source, f"check that the package which reads it is up to date, or {own}"):
        yield folder
