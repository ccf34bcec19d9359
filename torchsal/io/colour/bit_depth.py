"""Images of more than 8 bits, and one scale for a whole clip of them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from torchsal.io.errors import FileError
from torchsal.io.files.images import open_image, over_black, rgb
from torchsal.io.source import check_size

FULL_SCALES = (255, 1023, 4095, 16383, 65535)
OVERSHOOT = 1.5  # Filters leave floats this far past 1,
SMALL_OVERSHOOT = 1.1  # or past 255.
UNUSED = 8  # Floats that stay under a scale by this factor have none of the usual ones.


def _by_opencv(path: Path, page: int) -> np.ndarray | None:
    """Read colours of 16 bits, which Pillow cuts to 8, and of floats, which it refuses."""
    import cv2

    try:
        done, pages = cv2.imdecodemulti(np.memmap(path, np.uint8, "r"), cv2.IMREAD_UNCHANGED, None, (page, page + 1))
    except (cv2.error, ValueError, OSError):
        return None
    if not done or not pages:
        return None
    check_size(path, *pages[0].shape[:2])
    planes = np.atleast_3d(pages[0]).transpose(2, 0, 1)
    return planes[[2, 1, 0, 3][: len(planes)]] if len(planes) > 2 else planes[:1]


def _has_deep_colours(image: Image.Image) -> bool:
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def levels_of(path: Path, image: Image.Image, page: int = 0) -> np.ndarray:
    """Return a `page` of an open image, upright: as `(3, H, W)` uint8 RGB, or as `(C, H, W)` of its deeper type."""
    image.seek(page)
    if image.format != "BMP" and _has_deep_colours(image) and (deep := _by_opencv(path, page)) is not None:
        return deep
    upright = ImageOps.exif_transpose(image)
    return np.asarray(upright)[None] if upright.mode[0] in "IF" else rgb(upright)


def read_levels(path: Path, page: int = 0) -> np.ndarray:
    """Return `levels_of` a file."""
    try:
        with open_image(path) as image:
            return levels_of(path, image, page)
    except FileError as error:
        if isinstance(error.__cause__, Image.UnidentifiedImageError) and (deep := _by_opencv(path, page)) is not None:
            return deep
        raise


def full_scale(images: Iterable[np.ndarray]) -> float:
    """Return the level that is white in a clip: the lowest usual one that holds all of its deep `images`."""
    most, floats = 0.0, False
    for image in images:
        if image.dtype != np.uint8:
            most = max(most, float(np.max(image[:3], initial=0, where=np.isfinite(image[:3]))))
            floats = floats or image.dtype.kind == "f"
    if floats and most <= OVERSHOOT:
        return 1.0
    scale = next((scale for scale in FULL_SCALES if most <= scale * (SMALL_OVERSHOOT if floats else 1)), most)
    return most if floats and most < scale / UNUSED else scale


def as_bytes(image: np.ndarray, scale: float) -> np.ndarray:
    """Return `levels_of` an image as `(3, H, W)` uint8 RGB. What is transparent is shown over black."""
    if image.dtype == np.uint8:
        return image[:3]

    def scaled(planes: np.ndarray, white: float) -> np.ndarray:
        return (np.nan_to_num(planes.astype(np.float32)).clip(0, white) * (255 / white)).round().astype(np.uint8)

    colours = scaled(image[:3] if len(image) > 1 else image.repeat(3, 0), scale)
    return over_black(colours, scaled(image[3], full_scale([image[3:]]))) if len(image) == 4 else colours
