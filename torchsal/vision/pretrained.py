"""Finding pretrained weights, with a one-line error when they cannot be loaded."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UnavailableError

REVISIONS = {
    "timm/vit_small_patch14_reg4_dinov2.lvd142m": "c04b5193082a8d5b0c4856c7937384a48136c5de",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
}
"""The commits of the default models, so that a change on the hub changes no result. Any other model is its latest."""


@contextmanager
def _load_errors(source: str | Path, remedy: str) -> Iterator[None]:
    """Raise any error within the block as an `UnavailableError` that gives its cause and the `remedy`."""
    try:
        yield
    except Exception as error:  # The hub, its HTTP client and the loaders share no base class.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UnavailableError(f"cannot load {source}: {remedy} ({cause})") from error


@contextmanager
def _terminal_progress() -> Iterator[None]:
    """Hide the hub's progress bars within the block, unless stderr is a terminal."""
    from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    must_disable = not sys.stderr.isatty() and not are_progress_bars_disabled()
    if must_disable:
        disable_progress_bars()
    try:
        yield
    finally:
        if must_disable:
            enable_progress_bars()


@contextmanager
def weights_folder(source: str | Path, option: str) -> Iterator[Path]:
    """Yield the folder `source`, or the hub's copy of the model of that name, to load from within the block.

    An error in the block becomes an `UnavailableError`, which names the command line's `option` for such a folder.
    """
    folder, remedy = Path(source), f"give {option} a folder that holds its config.json and model.safetensors"
    if not folder.is_dir():
        with _load_errors(source, f"check that huggingface.co can be reached, or {remedy}"), _terminal_progress():
            from huggingface_hub import snapshot_download

            files, revision = ["config.json", "model.safetensors"], REVISIONS.get(str(source))
            folder = Path(snapshot_download(str(source), revision=revision, allow_patterns=files))
    with _load_errors(source, f"check that the package which reads it is up to date, or {remedy}"):
        yield folder
