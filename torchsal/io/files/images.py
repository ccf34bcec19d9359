"""Finds and reads image files."""

import re
import struct
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from torchsal.io.errors import FileError
from torchsal.io.files.page_counts import list_pages
from torchsal.io.source import SIZE_LIMIT, check_size

# Pillow recognises these, but they are video, data or print files.
NOT_FRAMES = {"MPEG", "HDF5", "BUFR", "GRIB", "WMF", "EPS"}
DECIMAL = r"(?<![\d.])\d+\.\d+(?!\.?\d)"
_FILTERING = Lock()  # Threads share the warning filters, and two that overlap would restore the wrong ones.


def natural_key(name: str, decimals: bool = False) -> list[str | Decimal]:
    """Sort `frame_2` before `frame_10`, whatever the letter case, and with `decimals` 1.05 before 1.1."""
    parts = re.split(rf"({DECIMAL}|\d+)" if decimals else r"(\d+)", folded(name))
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]


def has_decimals(names: Iterable[str]) -> bool:
    """Return whether numbers with a point are fractions. They are two counts if 1.10 stands beside 1.9."""
    fractions = {number.partition(".")[2] for name in names for number in re.findall(DECIMAL, name)}
    return not any(len(digits) > 1 and digits[0] != "0" and digits[-1] == "0" for digits in fractions)


def folded(name: str) -> str:
    """Return `name` as file systems that ignore case and Unicode form compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def visible_entries(folder: Path) -> list[Path]:
    """Return what a folder holds, in natural order, without hidden entries."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX"]
    decimals = has_decimals(path.stem for path in entries)
    return sorted(entries, key=lambda path: (natural_key(path.stem, decimals), path.name))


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


def is_exotic_tiff(path: Path) -> bool:
    """Return whether a file is named as a TIFF and Pillow cannot identify it, as with colours in floats."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    try:
        with open_image(path):
            return False
    except FileError as error:
        return isinstance(error.__cause__, Image.UnidentifiedImageError)


def count_pages(path: Path) -> int:
    """Return the pages of a TIFF or the frames of a WebP, and 1 for any other file.

    A thumbnail is no page. A file that is cut short counts one more than it holds, and at least two.
    """
    pages = list_pages(path)
    return 1 if pages is None else max(pages.whole + pages.cut, 2)


def _is_still(path: Path, suffixes: set[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".tif", ".tiff", ".webp"):
        return count_pages(path) == 1
    if suffix not in ("", ".gif", ".png", ".apng", ".avif"):
        return suffix in suffixes
    animated = False
    try:
        with open_image(path) as image:
            animated = image.format == "GIF"  # It fails from here on only on the way to a second frame.
            return image.format not in NOT_FRAMES and not getattr(image, "is_animated", False)
    except FileError:
        return bool(suffix) and not animated and not (suffix == ".avif" and _is_avif_sequence(path))


def _is_avif_sequence(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(12)[4:] == b"ftypavis"
    return False


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image within the size limit. Whatever goes wrong in decoding it becomes a `FileError`."""
    try:
        # Pillow warns of sizes that are refused below, and of broken metadata that it then ignores.
        with _FILTERING, warnings.catch_warnings(action="ignore"):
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
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, LookupError, struct.error) as error:
        raise FileError(f"{path}: cannot be read as an image ({getattr(error, 'strerror', None) or error})") from error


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
