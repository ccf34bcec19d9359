"""Brings images of any mode and bit depth to 8-bit RGB, with one scale for a whole clip."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)  # The usual levels of white, for 8 to 16 bits.
UNIT_OVERSHOOT = 1.5  # Filtered floats whose white is 1 may reach this level.
LEVEL_OVERSHOOT = 1.1  # Filtered floats may exceed one of `WHITE_LEVELS` by this factor.
MAX_HEADROOM = 8  # Floats that stay under a usual white by more than this factor take their maximum for white.


def over_black(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Composite `(C, H, W)` uint8 pixels with an `(H, W)` alpha over black."""
    return ((image.astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)


def image_to_rgb(image: Image.Image) -> np.ndarray:
    """Return an image of any mode as `(3, H, W)` uint8 RGB."""
    if image.mode[0] in "IF":  # Pillow would clip these at 255, not scale them.
        levels = np.nan_to_num(np.asarray(image)) * (255.0 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    bands = image.convert("RGBA" if image.has_transparency_data else "RGB").split()
    planes = np.stack([np.asarray(band) for band in bands])
    return over_black(planes[:3], planes[3]) if len(planes) == 4 else planes


def find_white_level(images: Iterable[np.ndarray]) -> float:
    """Return the lowest usual level of white that holds all of a clip's `(C, H, W)` images of more than 8 bits."""
    maximum, has_floats = 0.0, False
    for image in images:
        if image.dtype != np.uint8:
            maximum = max(maximum, float(np.max(image[:3], initial=0, where=np.isfinite(image[:3]))))
            has_floats = has_floats or image.dtype.kind == "f"
    if has_floats and maximum <= UNIT_OVERSHOOT:
        return 1.0
    overshoot = LEVEL_OVERSHOOT if has_floats else 1
    white = next((level for level in WHITE_LEVELS if maximum <= level * overshoot), maximum)
    return maximum if has_floats and maximum < white / MAX_HEADROOM else white


def _scale_to_uint8(planes: np.ndarray, white: float) -> np.ndarray:
    return (np.nan_to_num(planes.astype(np.float32)).clip(0, white) * (255 / white)).round().astype(np.uint8)


def planes_to_rgb(image: np.ndarray, white: float) -> np.ndarray:
    """Return a `(C, H, W)` image with this level of `white` as `(3, H, W)` uint8 RGB, over black."""
    if image.dtype == np.uint8:
        return image[:3]
    colours = _scale_to_uint8(image[:3] if len(image) > 1 else image.repeat(3, 0), white)
    return over_black(colours, _scale_to_uint8(image[3], find_white_level([image[3:]]))) if len(image) == 4 else colours
