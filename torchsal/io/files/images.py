"""Lists the still images in a folder, in natural order."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from PIL import Image

from torchsal.io.errors import FileError
from torchsal.io.files.image_decoding import open_image
from torchsal.io.files.page_counts import count_pages

# Pillow recognises these, but they are video, data or print files.
NOT_FRAMES = {"MPEG", "HDF5", "BUFR", "GRIB", "WMF", "EPS"}
DECIMAL_NUMBER = r"(?<![\d.])\d+\.\d+(?!\.?\d)"


def natural_key(name: str, decimals: bool = False) -> list[str | Decimal]:
    """Sort `frame_2` before `frame_10`, whatever the letter case, and with `decimals` 1.05 before 1.1."""
    parts = re.split(rf"({DECIMAL_NUMBER}|\d+)" if decimals else r"(\d+)", fold_name(name))
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]


def fold_name(name: str) -> str:
    """Return `name` as file systems that ignore case and Unicode form compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def visible_entries(folder: Path) -> list[Path]:
    """Return what a folder holds, in natural order, without hidden entries."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX"]
    # Numbers with a point are fractions, but two counts if 1.10 stands beside 1.9.
    fractions = {number.partition(".")[2] for path in entries for number in re.findall(DECIMAL_NUMBER, path.stem)}
    decimals = not any(len(digits) > 1 and digits[0] != "0" and digits[-1] == "0" for digits in fractions)
    return sorted(entries, key=lambda path: (natural_key(path.stem, decimals), path.name))


def image_files(folder: Path) -> list[Path]:
    """Return a folder's still images in natural order. A broken image is listed, so that reading it fails."""
    kinds = Image.registered_extensions().items()
    suffixes = {suffix for suffix, kind in kinds if kind in Image.OPEN and kind not in NOT_FRAMES}
    return [path for path in visible_entries(folder) if not path.is_dir() and _is_still(path, suffixes)]


def images_by_stem(folder: Path) -> dict[str, Path]:
    """Return `image_files` by name without the extension, which must tell them apart."""
    paths: dict[str, Path] = {}
    for path in image_files(folder):
        if (other := paths.setdefault(fold_name(path.stem), path)) != path:
            raise FileError(f"{path}: has the same stem as {other.name}, so the two frames would share one name")
    return {path.stem: path for path in paths.values()}


def _is_still(path: Path, suffixes: set[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".tif", ".tiff"):
        return count_pages(path) is None
    if suffix not in ("", ".gif", ".png", ".apng", ".avif", ".webp"):
        return suffix in suffixes
    animated = False
    try:
        with open_image(path) as image:
            animated = image.format == "GIF"  # It fails from here on only on the way to a second frame.
            return image.format not in NOT_FRAMES and not getattr(image, "is_animated", False)
    except FileError:
        if suffix == ".webp":
            from torchsal.io.files.containers import is_animated_webp  # Whole images need no PyAV.

            return not is_animated_webp(path)
        return bool(suffix) and not animated and not (suffix == ".avif" and _is_avif_sequence(path))


def _is_avif_sequence(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(12)[4:] == b"ftypavis"
    return False
