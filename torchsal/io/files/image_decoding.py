"""Decodes an image file with Pillow, or with OpenCV where Pillow cannot keep its bit depth."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image, ImageOps

from torchsal.io.colour.bit_depth import image_to_rgb
from torchsal.io.errors import FileError
from torchsal.io.frame_size import SIZE_LIMIT, check_size

_WARNING_FILTERS = Lock()  # Threads share the warning filters, and two that overlap would restore the wrong ones.


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image within the size limit. Whatever goes wrong in decoding it becomes a `FileError`."""
    try:
        # Pillow warns of sizes that are refused below, and of broken metadata that it then ignores.
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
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


@contextmanager
def open_upright(path: Path) -> Iterator[Image.Image]:
    """Open an image as `open_image` does, and apply its EXIF orientation."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def _read_with_opencv(path: Path, page: int) -> np.ndarray | None:
    """Return `(C, H, W)` colours of 16 bits, which Pillow cuts to 8, or of floats, which it refuses."""
    import cv2

    try:
        is_read, pages = cv2.imdecodemulti(np.memmap(path, np.uint8, "r"), cv2.IMREAD_UNCHANGED, None, (page, page + 1))
    except (cv2.error, ValueError, OSError):
        return None
    if not is_read or not pages:
        return None
    check_size(path, *pages[0].shape[:2])
    planes = np.atleast_3d(pages[0]).transpose(2, 0, 1)
    return planes[[2, 1, 0, 3][: len(planes)]] if len(planes) > 2 else planes[:1]


def _has_16_bit_colours(image: Image.Image) -> bool:
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _decode_page(path: Path, image: Image.Image, page: int) -> np.ndarray:
    image.seek(page)
    if image.format != "BMP" and _has_16_bit_colours(image) and (planes := _read_with_opencv(path, page)) is not None:
        return planes
    upright = ImageOps.exif_transpose(image)
    return np.asarray(upright)[None] if upright.mode[0] in "IF" else image_to_rgb(upright)


def read_pages(path: Path, pages: range) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each of these `pages` as `read_image` would, and the milliseconds for which it is shown, or 0."""
    try:
        with open_image(path) as image:
            for page in pages:
                yield _decode_page(path, image, page), image.info.get("duration", 0)
    except FileError as error:
        if not isinstance(error.__cause__, Image.UnidentifiedImageError):
            raise
        for page in pages:
            if (planes := _read_with_opencv(path, page)) is None:
                raise
            yield planes, 0


def read_image(path: Path) -> np.ndarray:
    """Return an image upright: as `(3, H, W)` uint8 RGB, or as `(C, H, W)` of its own type if it has more bits."""
    [(planes, _)] = read_pages(path, range(1))
    return planes
