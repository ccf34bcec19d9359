"""Finding pretrained weights, with a one-line error when they are not to be had."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UnavailableError


@contextmanager
def weights_folder(source: str | Path, option: str) -> Iterator[Path]:
    """Yield the folder `source`, or the hub's copy of the model of that name, to load from within the block."""
    try:
        if Path(source).is_dir():
            yield Path(source)
        else:
            from huggingface_hub import snapshot_download

            yield Path(snapshot_download(str(source), allow_patterns=["config.json", "model.safetensors"]))
    except Exception as error:  # The hub, its HTTP client and the loaders share no base class.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UnavailableError(
            f"cannot load {source}: check that huggingface.co can be reached, or give {option} a folder that holds "
            f"its config.json and model.safetensors ({cause})"
        ) from error
