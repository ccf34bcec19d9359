"""Reads masks and maps, however they were saved."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from torchsal.io.colour.bit_depth import image_to_rgb
from torchsal.io.files.image_decoding import open_upright

DAVIS_COLOURS = [0, 0, 0, 128, 0, 0, 0, 128, 0]  # The first three RGB colours of DAVIS's palette.
DAVIS_VOID = [224, 224, 192]  # The last colour of DAVIS's palette, which means unlabelled.


def has_davis_palette(image: Image.Image) -> bool:
    """Return whether an image's palette is one of labels. Some tools keep only its first or its last colours."""
    palette = (image.getpalette() or []) if image.mode == "P" else []
    return palette[:9] == DAVIS_COLOURS or palette[3 * 255 :] == DAVIS_VOID


def _void_pixels(image: Image.Image) -> np.ndarray:
    return np.asarray(image) == 255 if has_davis_palette(image) else np.zeros(image.size[::-1], bool)


def read_void(path: Path) -> np.ndarray:
    """Return `(H, W)` bool: the pixels that a mask leaves unlabelled, as DAVIS does with the index 255."""
    with open_upright(path) as image:
        return _void_pixels(image)


def read_map(path: Path) -> np.ndarray:
    """Return a saliency map as `(H, W)` uint8."""
    with open_upright(path) as image:
        grey = image if image.mode == "L" else Image.fromarray(image_to_rgb(image).transpose(1, 2, 0)).convert("L")
        return np.array(grey)


def mask_threshold(paths: Iterable[Path]) -> int:
    """Return the level above which a clip's masks show the object.

    It is half of white, which suits soft edges. In a clip that never gets that bright, the levels are labels.
    """
    return 127 if any(read_mask_levels(path).max() > 127 for path in paths) else 0


def read_ids(path: Path) -> np.ndarray:
    """Return a mask as `(H, W)` int32 ids, with -1 for DAVIS's void.

    A palette of colours, or grey that is nowhere near white, holds ids. Any other mask shows one object.
    """
    levels = read_mask_levels(path)
    with open_upright(path) as image:
        stored = np.array(image).astype(np.int32)
        if image.mode[0] == "I" and stored.max() < 2**15:
            return stored
        if has_davis_palette(image) or (image.mode == "P" and np.ptp(image_to_rgb(image), axis=0).any()):
            return np.where(_void_pixels(image), -1, np.where(stored > 0, stored, stored.max() + 1) * (levels > 0))
    return (levels > 127 if levels.max() > 127 else levels).astype(np.int32)


def read_mask_levels(path: Path) -> np.ndarray:
    """Return a mask as `(H, W)` uint8: grey levels or small labels as they are, and coloured objects as 255."""
    with open_upright(path) as image:
        stored = np.array(image)
        if image.mode == "L" or (image.mode[0] == "I" and stored.max() <= 255):
            return stored.astype(np.uint8, copy=False)
        colours, void = image_to_rgb(image), _void_pixels(image)
        brightest = colours.max(0) * ~void
        if not brightest.any():  # Black on transparent, or indices with no palette: only those tell.
            if image.mode == "P":
                return stored * ~void
            return stored[..., -1] if image.mode in ("LA", "RGBA") and stored[..., -1].min() == 0 else brightest
        if ((colours == brightest) | void).all():
            return brightest
        if image.mode == "P":
            background = brightest == 0 if brightest[~void].min() == 0 else stored == 0
            return np.uint8(255) * ~(background | void)
        # Bright paint is cut at half, as grey is. Label colours are darker: DAVIS's start at 64.
        return np.uint8(255) * (brightest > (127 if brightest.max() > max(DAVIS_VOID) else 31))
