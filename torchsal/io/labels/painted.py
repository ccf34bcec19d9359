"""Finds what a person marked in a picture, whatever the brush, the canvas and the file's format."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from torchsal.errors import HintWarning
from torchsal.io.colour.bit_depth import image_to_rgb
from torchsal.io.errors import FileError
from torchsal.io.files.image_decoding import open_upright
from torchsal.io.labels.masks import has_davis_palette, read_ids

BLACK, WHITE = np.zeros((3, 1, 1), np.int16), np.full((3, 1, 1), 255, np.int16)
NOISE_LEVELS = 12  # The levels, of 255, by which lossy compression changes a flat colour.
MIN_STROKE_CONTRAST = 0.1  # A stroke has at least this share of the strongest one's contrast.
LARGE_CANVAS_BORDER = 0.75  # A colour that has this share of the border, and most of the picture, is the canvas.
ANY_CANVAS_BORDER = 0.98  # A colour that has this share of the border is the canvas, however small its area.
MAX_ID_LEVEL = 8  # Grey that stays this dark, of 255, cannot be seen, so it holds ids.
SAMPLED_IDS = 16  # About this many ids are examined to tell objects from the shades of a brush.


class EmptyMaskError(FileError):
    """A picture marks nothing."""


def _colour_distance(colours: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(colours - other).max(0)


def _border(planes: np.ndarray) -> np.ndarray:
    return np.concatenate([planes[..., 0, :], planes[..., -1, :], planes[..., 0], planes[..., -1]], -1)


def _modal_colour(colours: np.ndarray) -> np.ndarray:
    """Return the `(3, 1, 1)` colour that most of `(3, n)` have."""
    codes, counts = np.unique(np.ravel_multi_index(tuple(colours), (256,) * 3), return_counts=True)
    return np.array(np.unravel_index(codes[counts.argmax()], (256,) * 3), np.int16).reshape(3, 1, 1)


def _is_solid(mask: np.ndarray) -> bool:
    """Return whether an `(H, W)` mask is anywhere at least three pixels thick."""
    return bool(ndimage.binary_erosion(mask).any())


def _is_backdrop(opaque: np.ndarray) -> bool:
    """Return whether the `opaque` pixels make a canvas or a frame, and not strokes on a transparent layer."""
    return bool(opaque.mean() > 0.5 and _border(opaque).mean() > 0.5)


def _find_strokes(contrast: np.ndarray, min_contrast: int = 0) -> np.ndarray:
    """Threshold an `(H, W)` contrast with the canvas at half of what the faintest stroke has along its middle."""
    solid, top = ndimage.grey_opening(contrast, 5), contrast.max()
    if 2 * solid.max() < top and not min_contrast:  # Thin lines or dots.
        return contrast > top / 2
    is_crest = solid == ndimage.maximum_filter(solid, max(9, min(contrast.shape) // 40))
    crests = solid[is_crest & (solid > max(MIN_STROKE_CONTRAST * solid.max(), min_contrast))]
    return contrast > max(crests.min() / 2, min_contrast) if len(crests) else np.zeros(contrast.shape, bool)


def _are_shades(colours: np.ndarray, canvas: np.ndarray) -> bool:
    """Return whether all `colours` are the canvas under more or less of one paint."""
    steps = (colours - canvas).reshape(3, -1).astype(np.float32)
    paint = steps[:, np.abs(steps).sum(0).argmax()]
    residuals = steps - np.outer(paint, paint @ steps) / max(paint @ paint, 1)
    return not _is_solid((np.abs(residuals).max(0) > 2 * NOISE_LEVELS).reshape(colours.shape[1:]))


def _are_objects(ids: np.ndarray, shades: bool) -> bool:
    """Return whether most of the `(H, W)` ids are objects, and not the marks of a brush.

    A soft edge gives thin rings. If the colours are `shades` of one paint, overlapping strokes give nested regions.
    """
    boxes = [(number, box) for number, box in enumerate(ndimage.find_objects(ids.clip(0)), 1) if box is not None]
    verdicts = []
    for number, box in boxes[:: 1 + len(boxes) // SAMPLED_IDS]:
        near = ids[tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)]
        around = near[ndimage.binary_dilation(near == number) & (near != number)]
        verdicts.append(_is_solid(near == number) and (not shades or 10 * (around == 0).sum() > len(around)))
    return len(verdicts) > 1 and 2 * sum(verdicts) > len(verdicts)


def _palette_labels(path: Path) -> np.ndarray | None:
    """Return the ids in DAVIS's palette, unless a soft brush has scattered them."""
    ids = read_ids(path)
    if len(np.unique(ids[ids > 0])) > 3 and not _are_objects(ids, False):
        return None
    return ids


def _are_deep_labels(levels: np.ndarray) -> bool:
    return levels.max() <= 257 * MAX_ID_LEVEL or (levels.max() < 2**15 and _are_objects(levels, True))


def _find_canvas(path: Path, colours: np.ndarray, is_object: bool) -> np.ndarray:
    """Return the `(3, 1, 1)` colour that is no paint: the one that surrounds an object, or else black, or white."""
    outer = _modal_colour(_border(colours))
    is_outer = _colour_distance(colours, outer) <= NOISE_LEVELS
    border, is_most = _border(is_outer).mean(), is_outer.mean() > 0.5
    if is_object and border >= (LARGE_CANVAS_BORDER if is_most else ANY_CANVAS_BORDER):
        return outer
    plain = next((tone for tone in (BLACK, WHITE) if _is_solid(_colour_distance(colours, tone) <= NOISE_LEVELS)), None)
    if plain is None or is_outer.all():
        return outer if is_most and not is_outer.all() else BLACK
    is_plain = _colour_distance(colours, plain) <= NOISE_LEVELS
    has_two_tones = (is_outer | is_plain).mean() > 0.9
    if has_two_tones and is_most and border > 0.5 and _colour_distance(plain, outer) > NOISE_LEVELS:
        name, share = "black" if plain is BLACK else "white", 1 - is_plain.mean()
        taken = f"all that is not {name} is taken as marked, which is {share:.0%} of the frame"
        warnings.warn(f"{path}: either colour could be the canvas; {taken}", HintWarning, stacklevel=2)
    return plain


class PossibleFrame(NamedTuple):
    """A picture that could be a frame with paint on top.

    Attributes:
        colours: `(3, H, W)` RGB.
        opaque: `(H, W)` bool, where it has not been erased.
        detail: `(H, W)` bool, the pixels that are no plain canvas, and so would come from the frame.
        min_match: the share of the `detail` that must match the frame.
        has_canvas: whether the picture also makes sense without the frame.
    """

    colours: np.ndarray
    opaque: np.ndarray
    detail: np.ndarray
    min_match: float
    has_canvas: bool


class PaintedMask(NamedTuple):
    """What the picture at `path` marks.

    Attributes:
        ids: `(H, W)`, above 0 on what is marked. Only a map of labels has several.
        possible_frame: the file's pixels, if it could be a frame with paint on top. `compare_with_frame` then decides.
    """

    path: Path
    ids: np.ndarray
    possible_frame: PossibleFrame | None = None

    def compare_with_frame(self, frame: np.ndarray) -> np.ndarray:
        """Return the `(H, W)` bool mask, given the `(3, H, W)` frame that it is for."""
        assert self.possible_frame is not None
        colours, opaque, detail, min_match, has_canvas = self.possible_frame
        change = _colour_distance(colours, frame) * opaque
        if np.median(change[opaque]) > NOISE_LEVELS or (change[detail] <= NOISE_LEVELS).mean() < min_match:
            if not has_canvas:
                raise FileError(f"{self.path}: has no plain canvas, and is not the hinted frame with paint on it")
            return self.ids > 0
        marked = ndimage.binary_opening(_find_strokes(change, 2 * NOISE_LEVELS), np.ones((3, 3)))
        if not marked.any():
            raise FileError(f"{self.path}: shows the frame, with no paint on it that stands out")
        flat = opaque & (_colour_distance(colours, _modal_colour(colours[:, marked])) <= 1)
        if flat[marked].mean() > 0.5:  # Opaque paint, which also counts where the frame had nearly its colour.
            marked = ndimage.binary_propagation(marked, mask=marked | flat)
        return marked


def _find_labels(path: Path, colours: np.ndarray, contrast: np.ndarray, canvas: np.ndarray) -> np.ndarray | None:
    """Return the ids in a palette or in grey levels, unless they are the shades of a brush."""
    ids = read_ids(path)
    if max(colours.max(), contrast.max()) <= MAX_ID_LEVEL and (ids > 0).any() and (ids == 0).any():
        return ids
    return ids if ((ids > 0) == (contrast > 0)).all() and _are_objects(ids, _are_shades(colours, canvas)) else None


def _canvas_contrast(
    path: Path, colours: np.ndarray, alpha: np.ndarray, is_object: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each pixel is from the canvas, and the colour of that, which is black if it is transparent."""
    opaque, cover = alpha > alpha.max() / 2, alpha / np.float32(255)
    if not opaque.all() and opaque.any():
        inks = colours[:, opaque]
        is_black, is_white = (_colour_distance(inks, tone[..., 0]) <= NOISE_LEVELS for tone in (BLACK, WHITE))
        if is_black.any() and is_white.any() and (is_black | is_white).mean() > 0.8:  # A mask, with parts erased.
            colours = np.where(opaque, colours, _modal_colour(inks) if opaque.mean() > 0.5 else BLACK)
            cover = np.float32(1)
        elif _is_backdrop(opaque):  # A canvas with holes, or paint around a window.
            if np.ptp(inks, axis=1).max() <= NOISE_LEVELS:
                colours, cover = WHITE * opaque, np.float32(1)
            else:
                colours = np.where(opaque, colours, _modal_colour(inks))
        else:
            return alpha, BLACK
    canvas = _find_canvas(path, colours, is_object)
    return (_colour_distance(colours, canvas) * cover).round().astype(np.int16), canvas


def _possible_frame(
    colours: np.ndarray, opaque: np.ndarray, canvas: np.ndarray, marked: np.ndarray
) -> PossibleFrame | None:
    """Return the picture, unless it is a transparent layer or has nothing but one paint on its canvas."""
    covered = opaque & (_colour_distance(colours, canvas) > NOISE_LEVELS)
    if not _is_backdrop(opaque) or not (covered & marked).any():
        return None
    off_paint = _colour_distance(colours, _modal_colour(colours[:, covered & marked]))
    has_canvas = covered.mean() < 0.5 or (off_paint[covered] <= NOISE_LEVELS / 3).mean() > 0.25
    if not (has_canvas and _are_shades(colours, canvas)):
        return PossibleFrame(colours, opaque, covered & marked, 0.1, has_canvas)
    # This is a soft brush or a grey frame. A white mask can match a bright object, so only the shades between count.
    shades = ndimage.binary_erosion(covered & (off_paint > 2 * NOISE_LEVELS))
    return PossibleFrame(colours, opaque, shades, 0.5, has_canvas) if shades.any() else None


def read_painted_mask(path: Path, is_object: bool = True, expects_void: bool = False) -> PaintedMask:
    """Read a painted mask. Unless it `is_object`, it marks an area of the frame, which may surround all the rest.

    DAVIS's void colour gives the id -1, with a warning unless the caller `expects_void`.
    """
    with open_upright(path) as image:
        if has_davis_palette(image) and (ids := _palette_labels(path)) is not None:
            if not expects_void and _is_solid(ids < 0):
                cause = "the palette's last colour, which white paint turns into, means unlabelled and is not marked"
                warnings.warn(f"{path}: {cause}; paint with an object's colour", HintWarning, stacklevel=2)
            return PaintedMask(path, ids)
        if image.mode[0] == "I" and _are_deep_labels(np.array(image)):
            return PaintedMask(path, read_ids(path))
        is_palette, is_shaded = image.mode == "P", image.format in ("JPEG", "MPO") or image.mode[0] in "IF"
        planes = np.array(image.convert("RGBA"), np.int16).transpose(2, 0, 1).copy()
        colours, alpha = image_to_rgb(image).astype(np.int16) if image.mode[0] in "IF" else planes[:3], planes[3]
    contrast, canvas = _canvas_contrast(path, colours, alpha, is_object)
    may_hold_ids = is_palette or not (is_shaded or alpha.min() < 255 or np.ptp(colours, axis=0).any())
    if may_hold_ids and (ids := _find_labels(path, colours, contrast, canvas)) is not None:
        return PaintedMask(path, ids)
    if not (marked := _find_strokes(contrast)).any():
        raise EmptyMaskError(f"{path}: the mask is empty; nothing stands out from its canvas")
    picture = _possible_frame(colours, alpha > 127, canvas, marked)
    if picture and not (picture.has_canvas or is_object):
        raise FileError(f"{path}: has no plain canvas; paint the mask on black, or on a transparent layer")
    return PaintedMask(path, marked, picture if is_object else None)
