"""Finds and reads image files."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from torchsal.io.errors import FileError
from torchsal.io.source import SIZE_LIMIT, check_size

# Pillow recognises these, but they are video, data or print files.
NOT_FRAMES = {"MPEG", "HDF5", "BUFR", "GRIB", "WMF", "EPS"}


def natural_key(name: str) -> list[str | int]:
    """Sort `frame_2` before `frame_10`, whatever the letter case."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", folded(name)))]


def folded(name: str) -> str:
    """Return `name` as file systems that ignore case and Unicode form compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def visible_entries(folder: Path) -> list[Path]:
    """Return what a folder holds, in natural order, without hidden entries."""
    entries = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")
    return sorted(entries, key=lambda path: (natural_key(path.stem), path.name))


def image_files(folder: Path) -> list[Path]:
    """Return a folder's still images in natural order. A broken image is listed, so that reading it fails."""
    kinds = Image.registered_extensions().items()
    suffixes = {suffix for suffix, kind in kinds if kind in Image.OPEN and kind not in NOT_FRAMES}
    return [path for path in visible_entries(folder) if not path.is_dir() and _is_still(path, suffixes)]


def images_by_stem(folder: Path) -> dict[str, Path]:
    """Return `image_files` by name without the extension, which must tell them apart."""
    found: dict[str, Path] = {}
    for path in image_files(folder):
        if (other := found.setdefault(folded(path.stem), path)) != path:
            raise FileError(f"{path}: has the same stem as {other.name}, so the two frames would share one name")
    return {path.stem: path for path in found.values()}


def _is_still(path: Path, suffixes: set[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix not in ("", ".gif"):
        return suffix in suffixes
    try:
        with open_image(path) as image:
            return image.format not in NOT_FRAMES and not getattr(image, "is_animated", False)
    except FileError:
        return bool(suffix)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image within the size limit. Whatever goes wrong in decoding it becomes a `FileError`."""
    try:
        # Pillow warns of sizes that are refused below, and of broken metadata that it then ignores.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path)
        with image:
            check_size(path, image.height, image.width)
            yield image
    except FileError:
        raise
    except Image.DecompressionBombError as error:
        raise FileError(f"{path}: the frame is too large; {SIZE_LIMIT}") from error
    except Image.UnidentifiedImageError as error:
        raise FileError(f"{path}: {'not an image' if path.stat().st_size else 'the file is empty'}") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise FileError(f"{path}: cannot be read as an image ({getattr(error, 'strerror', None) or error})") from error


def read_image(path: Path) -> np.ndarray:
    """Return `(3, H, W)` uint8 RGB, upright, with what is transparent shown over black."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return rgb(image)


def rgb(image: Image.Image) -> np.ndarray:
    """Return an image of any mode as `(3, H, W)` uint8 RGB."""
    if image.mode[0] in "IF":  # Pillow would clip these at 255, not scale them.
        levels = np.nan_to_num(np.asarray(image)) * (255.0 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    bands = image.convert("RGBA" if image.has_transparency_data else "RGB").split()
    planes = np.stack([np.asarray(band) for band in bands])
    return over_black(planes[:3], planes[3]) if len(planes) == 4 else planes


def over_black(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Composite `(C, H, W)` uint8 pixels with an `(H, W)` alpha over black."""
    return ((image.astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
