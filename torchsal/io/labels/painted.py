"""Finds what a person marked in a picture, whatever the brush, the canvas and the file's format."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps
from scipy import ndimage

from torchsal.errors import HintWarning
from torchsal.io.errors import FileError
from torchsal.io.files.images import open_image, rgb
from torchsal.io.labels.masks import has_davis_palette, read_ids

BLACK, WHITE = np.zeros((3, 1, 1), np.int16), np.full((3, 1, 1), 255, np.int16)
NOISE = 12  # The levels by which lossy compression changes a flat colour.
FAINTEST = 0.1  # A stroke has at least this share of the strongest one's contrast.
SURROUNDS = 0.75  # A colour that has this share of the border, and most of the picture, is the canvas.
ENCLOSES = 0.98  # With this share of the border it is, however little of the picture it has.
FEW_IDS = 8  # Grey that stays this dark, of 255, cannot be seen, so it holds ids.


class EmptyMaskError(FileError):
    """A picture marks nothing."""


def _distance(colours: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(colours - other).max(0)


def _border(planes: np.ndarray) -> np.ndarray:
    return np.concatenate([planes[..., 0, :], planes[..., -1, :], planes[..., 0], planes[..., -1]], -1)


def _commonest(colours: np.ndarray) -> np.ndarray:
    """Return the `(3, 1, 1)` colour that most of `(3, n)` have."""
    codes, counts = np.unique(np.ravel_multi_index(tuple(colours), (256,) * 3), return_counts=True)
    return np.array(np.unravel_index(codes[counts.argmax()], (256,) * 3), np.int16).reshape(3, 1, 1)


def _is_solid(mask: np.ndarray) -> bool:
    return bool(ndimage.binary_erosion(mask).any())


def _is_backdrop(opaque: np.ndarray) -> bool:
    """Return whether the `opaque` pixels make a canvas or a frame, and not strokes on a transparent layer."""
    return bool(opaque.mean() > 0.5 and _border(opaque).mean() > 0.5)


def _strokes(contrast: np.ndarray, least: int = 0) -> np.ndarray:
    """Cut an `(H, W)` contrast with the canvas at half of what the faintest stroke has along its middle."""
    solid, top = ndimage.grey_opening(contrast, 5), contrast.max()
    if 2 * solid.max() < top and not least:  # Thin lines or dots.
        return contrast > top / 2
    is_crest = solid == ndimage.maximum_filter(solid, max(9, min(contrast.shape) // 40))
    crests = solid[is_crest & (solid > max(FAINTEST * solid.max(), least))]
    return contrast > max(crests.min() / 2, least) if len(crests) else np.zeros(contrast.shape, bool)


def _are_shades(colours: np.ndarray, canvas: np.ndarray) -> bool:
    """Return whether all `colours` are the canvas under more or less of one paint."""
    steps = (colours - canvas).reshape(3, -1).astype(np.float32)
    paint = steps[:, np.abs(steps).sum(0).argmax()]
    astray = steps - np.outer(paint, paint @ steps) / max(paint @ paint, 1)
    return not _is_solid((np.abs(astray).max(0) > 2 * NOISE).reshape(colours.shape[1:]))


def _are_objects(ids: np.ndarray, shades: bool, sample: int = 16) -> bool:
    """Return whether most ids are things of their own. A soft edge gives thin rings, and overlaps nested `shades`."""
    boxes, verdicts = [one for one in enumerate(ndimage.find_objects(ids.clip(0)), 1) if one[1] is not None], []
    for number, box in boxes[:: 1 + len(boxes) // sample]:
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
    return levels.max() <= 257 * FEW_IDS or (levels.max() < 2**15 and _are_objects(levels, True))


def _canvas(path: Path, colours: np.ndarray, is_object: bool) -> np.ndarray:
    """Return the `(3, 1, 1)` colour that is no paint: the one that surrounds an object, or else black, or white."""
    outer = _commonest(_border(colours))
    is_outer = _distance(colours, outer) <= NOISE
    border, is_most = _border(is_outer).mean(), is_outer.mean() > 0.5
    if is_object and border >= (SURROUNDS if is_most else ENCLOSES):
        return outer
    plain = next((one for one in (BLACK, WHITE) if _is_solid(_distance(colours, one) <= NOISE)), None)
    if plain is None or is_outer.all():
        return outer if is_most and not is_outer.all() else BLACK
    is_plain = _distance(colours, plain) <= NOISE
    has_two_tones = (is_outer | is_plain).mean() > 0.9
    if has_two_tones and is_most and border > 0.5 and _distance(plain, outer) > NOISE:
        name, share = "black" if plain is BLACK else "white", 1 - is_plain.mean()
        taken = f"all that is not {name} is taken as marked, which is {share:.0%} of the frame"
        warnings.warn(f"{path}: either colour could be the canvas; {taken}", HintWarning, stacklevel=2)
    return plain


class PossibleFrame(NamedTuple):
    """A picture that could be a frame with paint on top.

    Attributes:
        colours: `(3, H, W)`.
        opaque: `(H, W)` bool, where it has not been erased.
        detail: `(H, W)` bool, which is no plain canvas, and so would be the frame's own.
        least_match: the share of that which the frame must have.
        has_canvas: whether the picture also makes sense without the frame.
    """

    colours: np.ndarray
    opaque: np.ndarray
    detail: np.ndarray
    least_match: float
    has_canvas: bool


class PaintedMask(NamedTuple):
    """What a picture marks.

    Attributes:
        path: its file.
        ids: `(H, W)`, above 0 on what is marked. Only a map of labels has several.
        picture: the file's, if it could be a frame with paint on top. `on_frame` then decides.
    """

    path: Path
    ids: np.ndarray
    picture: PossibleFrame | None = None

    def on_frame(self, frame: np.ndarray) -> np.ndarray:
        """Return the `(H, W)` bool mask, given the `(3, H, W)` frame that it is for."""
        assert self.picture is not None
        colours, opaque, detail, least_match, has_canvas = self.picture
        change = _distance(colours, frame) * opaque
        if np.median(change[opaque]) > NOISE or (change[detail] <= NOISE).mean() < least_match:
            if not has_canvas:
                raise FileError(f"{self.path}: has no plain canvas, and is not the hinted frame with paint on it")
            return self.ids > 0
        marked = ndimage.binary_opening(_strokes(change, 2 * NOISE), np.ones((3, 3)))
        if not marked.any():
            raise FileError(f"{self.path}: shows the frame, with no paint on it that stands out")
        flat = opaque & (_distance(colours, _commonest(colours[:, marked])) <= 1)
        if flat[marked].mean() > 0.5:  # Opaque paint, which also counts where the frame had nearly its colour.
            marked = ndimage.binary_propagation(marked, mask=marked | flat)
        return marked


def _labels(path: Path, colours: np.ndarray, contrast: np.ndarray, canvas: np.ndarray) -> np.ndarray | None:
    """Return the ids in a palette or in grey levels, unless they are the shades of a brush."""
    ids = read_ids(path)
    if max(colours.max(), contrast.max()) <= FEW_IDS and (ids > 0).any() and (ids == 0).any():
        return ids
    return ids if ((ids > 0) == (contrast > 0)).all() and _are_objects(ids, _are_shades(colours, canvas)) else None


def _contrast(path: Path, colours: np.ndarray, alpha: np.ndarray, is_object: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each pixel is from the canvas, and the colour of that, which is black if it is transparent."""
    opaque, cover = alpha > alpha.max() / 2, alpha / np.float32(255)
    if not opaque.all() and opaque.any():
        inks = colours[:, opaque]
        is_black, is_white = (_distance(inks, one[..., 0]) <= NOISE for one in (BLACK, WHITE))
        if is_black.any() and is_white.any() and (is_black | is_white).mean() > 0.8:  # A mask, with parts erased.
            colours, cover = (
                np.where(opaque, colours, _commonest(inks) if opaque.mean() > 0.5 else BLACK),
                np.float32(1),
            )
        elif _is_backdrop(opaque):  # A canvas with holes, or paint around a window.
            if np.ptp(inks, axis=1).max() <= NOISE:
                colours, cover = WHITE * opaque, np.float32(1)
            else:
                colours = np.where(opaque, colours, _commonest(inks))
        else:
            return alpha, BLACK
    canvas = _canvas(path, colours, is_object)
    return (_distance(colours, canvas) * cover).round().astype(np.int16), canvas


def _as_frame(colours: np.ndarray, opaque: np.ndarray, canvas: np.ndarray, marked: np.ndarray) -> PossibleFrame | None:
    """Return the picture, unless it is a transparent layer or has nothing but one paint on its canvas."""
    covered = opaque & (_distance(colours, canvas) > NOISE)
    if not _is_backdrop(opaque) or not (covered & marked).any():
        return None
    off_paint = _distance(colours, _commonest(colours[:, covered & marked]))
    has_canvas = covered.mean() < 0.5 or (off_paint[covered] <= NOISE / 3).mean() > 0.25
    if not (has_canvas and _are_shades(colours, canvas)):
        return PossibleFrame(colours, opaque, covered & marked, 0.1, has_canvas)
    # This is a soft brush or a grey frame. A white mask can match a bright object, so only the shades between count.
    shades = ndimage.binary_erosion(covered & (off_paint > 2 * NOISE))
    return PossibleFrame(colours, opaque, shades, 0.5, has_canvas) if shades.any() else None


def read_painting(path: Path, is_object: bool = True, expects_void: bool = False) -> PaintedMask:
    """Read a mask that marks an object, or else a part of the frame, which may well surround all the rest.

    DAVIS's void colour gives the id -1, with a warning unless the caller `expects_void`.
    """
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if has_davis_palette(image) and (ids := _palette_labels(path)) is not None:
            if not expects_void and _is_solid(ids < 0):
                cause = "the palette's last colour, which white paint turns into, means unlabelled and is not marked"
                warnings.warn(f"{path}: {cause}; paint with an object's colour", HintWarning, stacklevel=2)
            return PaintedMask(path, ids)
        if image.mode[0] == "I" and _are_deep_labels(np.array(image)):
            return PaintedMask(path, read_ids(path))
        is_palette, is_shaded = image.mode == "P", image.format in ("JPEG", "MPO") or image.mode[0] in "IF"
        planes = np.array(image.convert("RGBA"), np.int16).transpose(2, 0, 1)
        colours, alpha = rgb(image).astype(np.int16) if image.mode[0] in "IF" else planes[:3], planes[3]
    contrast, canvas = _contrast(path, colours, alpha, is_object)
    may_hold_ids = is_palette or not (is_shaded or alpha.min() < 255 or np.ptp(colours, axis=0).any())
    if may_hold_ids and (ids := _labels(path, colours, contrast, canvas)) is not None:
        return PaintedMask(path, ids)
    if not (marked := _strokes(contrast)).any():
        raise EmptyMaskError(f"{path}: the mask is empty; nothing stands out from its canvas")
    picture = _as_frame(colours, alpha > 127, canvas, marked)
    if picture and not (picture.has_canvas or is_object):
        raise FileError(f"{path}: has no plain canvas; paint the mask on black, or on a transparent layer")
    return PaintedMask(path, marked, picture if is_object else None)
