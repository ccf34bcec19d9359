"""What scenes are composed from: photographs and cutouts of labelled clips, and textures that are drawn."""

from typing import NamedTuple

import cv2
import numpy as np

from ..labelled import COVERED, LabelledClip
from .arrays import to_float
from .rng import Rng

CUTOUT_POSES = 16  # The number of frames in a cutout.


class ObjectSprite(NamedTuple):
    """An object in consecutive frames: its `(h, w, 4)` uint8 `poses`, with alpha last, and the `centres` of those."""

    poses: list[np.ndarray]
    centres: list[np.ndarray]

    @property
    def is_upright(self) -> bool:
        return self.poses[0].shape[0] > 1.5 * self.poses[0].shape[1]


def colour_jitter(rng: Rng, strength: float) -> np.ndarray:
    """Return a `(3, 4)` matrix that changes hue, saturation, contrast and brightness, for `cv2.transform`."""
    mix = np.eye(3)[rng.generator.permutation(3)] if rng.chance(0.6 * strength) else np.eye(3)
    saturation = np.exp(rng.normal(0.4 * strength))
    mix = saturation * mix + (1 - saturation) / 3
    contrast = np.exp(rng.normal(0.3 * strength)) * (-1 if rng.chance(0.08 * strength) else 1)
    offset = 0.45 * (1 - contrast) + strength * (rng.normal(0.09) + 0.035 * rng.normals(3))
    return np.column_stack([contrast * mix, offset]).astype(np.float32)


def add_pose(sprite: ObjectSprite, frame: np.ndarray, mask: np.ndarray) -> None:
    """Cut what a uint8 `mask` of zeros and ones shows out of `frame`, as the sprite's next pose."""
    left, top, width, height = cv2.boundingRect(mask)
    box = np.s_[top : top + height, left : left + width]
    pose = np.pad(np.dstack([frame[box] * mask[box][..., None], 255 * mask[box]]), [(3, 3), (3, 3), (0, 0)])
    sprite.poses.append(pose)
    sprite.centres.append(np.argwhere(pose[..., 3]).mean(0)[::-1])


def extract_cutouts(clip: LabelledClip) -> list[ObjectSprite]:
    """Return runs of frames in which the object is large enough, in one piece and clear of the edges."""
    cutouts, run = [], ObjectSprite([], [])
    for number, frame in enumerate(clip.frames):
        mask = (clip.masks.get(number, np.zeros((1, 1))) == COVERED).astype(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        edges = sum([left == 0, top == 0, left + width == mask.shape[1], top + height == mask.shape[0]])
        if edges or mask.sum() < max(0.004 * mask.size, 0.15 * width * height):
            run = ObjectSprite([], [])
            continue
        add_pose(run, frame, mask)
        if len(run.poses) == CUTOUT_POSES:
            cutouts.append(run)
            run = ObjectSprite([], [])
    return cutouts


class AssetLibrary:
    """A source of random cutouts, photographs and textures, from `sets` of labelled clips."""

    def __init__(self, sets: list[list[LabelledClip]]) -> None:
        self.clips = [clip for clips in sets for clip in clips]
        self.cutouts = [runs for runs in map(extract_cutouts, self.clips) if runs]

    def cutout(self, rng: Rng, is_upright: bool | None = None) -> ObjectSprite:
        """Return a random cutout. It matches `is_upright` if any cutout does."""
        matching = ([run for run in runs if run.is_upright == is_upright] for runs in self.cutouts)
        return rng.pick(rng.pick(list(filter(None, matching)) or self.cutouts))

    def photograph(self, rng: Rng, height: int, width: int, min_scale: float = 0.5) -> np.ndarray:
        """Return a random crop of a frame, as floats. Whatever stands in it counts as background."""
        frame = rng.pick(rng.pick(self.clips).frames)
        scale = min(frame.shape[0] / height, frame.shape[1] / width) * rng.log_uniform(min_scale, 1)
        rows, columns = max(int(scale * height), 2), max(int(scale * width), 2)
        top, left = rng.integer(frame.shape[0] - rows + 1), rng.integer(frame.shape[1] - columns + 1)
        crop = frame[top : top + rows, left : left + columns][:: -1 if rng.chance(0.1) else 1, :: rng.sign()]
        crop = cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC)
        return cv2.transform(to_float(crop), colour_jitter(rng, rng.uniform(0, 1))).clip(0, 1)

    def texture(self, rng: Rng, height: int, width: int) -> np.ndarray:
        """Return a close view of a photograph, or a drawn texture."""
        return self.photograph(rng, height, width, 0.15) if rng.chance(0.5) else drawn_texture(rng, height, width)


class FlatColourLibrary(AssetLibrary):
    """Flat colours alone, as in animation, charts and screen recordings."""

    def __init__(self) -> None:
        super().__init__([])

    def photograph(self, rng: Rng, height: int, width: int, min_scale: float = 0.5) -> np.ndarray:
        colour = rng.generator.random(rng.pick([1, 3, 3]))
        return np.full((height, width, 3), colour.round() if rng.chance(0.4) else colour, np.float32)

    def texture(self, rng: Rng, height: int, width: int) -> np.ndarray:
        return self.photograph(rng, height, width)


def lower_contrast(image: np.ndarray, amount: float) -> np.ndarray:
    """Move an image's colours towards their mean, by an `amount` in [0, 1]."""
    return image + amount * (image.mean((0, 1)) - image)


def drawn_texture(rng: Rng, height: int, width: int) -> np.ndarray:
    """Return noise at several scales on one colour, from flat to busy, and at times patches and lines on that."""
    colour = rng.uniform(0.1, 0.85) + rng.log_uniform(0.02, 0.3) * rng.normals(3)
    image = np.full((height, width, 3), colour.clip(0.03, 0.97), np.float32)
    strength, tint = rng.log_uniform(0.003, 0.09), rng.log_uniform(0.1, 1.2)
    for cells in (3, 8, 24, 70):
        noise = rng.smooth_noise(cells * rng.uniform(0.7, 1.4), height, width, 4)
        image += strength * rng.log_uniform(0.4, 1.6) * (noise[..., :1] + tint * noise[..., 1:])
    for _ in range(rng.pick([0, 0, 3, 8, 25])):
        corners = (rng.generator.random(2) + rng.log_uniform(0.03, 0.4) * rng.normals(4, 2)) * (width, height)
        if rng.chance(0.5):
            corners = corners[[[0, 0], [0, 1], [1, 1], [1, 0]], [0, 1]]  # A box.
        layer, shade = image.copy(), (rng.uniform(0, 1) + rng.log_uniform(0.02, 0.3) * rng.normals(3)).tolist()
        if rng.chance(0.7):
            cv2.fillPoly(layer, [corners.astype(np.int32)], shade)
        else:
            cv2.polylines(layer, [corners.astype(np.int32)], False, shade, 1 + rng.integer(3))
        image += rng.uniform(0.3, 1) * (layer - image)
    for x, y in (rng.generator.random((rng.pick([0, 0, 10, 60]), 2)) * (width, height)).astype(int).tolist():
        cv2.circle(image, (x, y), rng.integer(2), [rng.uniform(0, 1)] * 3, -1)  # Grit and litter.
    return cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.8)).clip(0, 1)
