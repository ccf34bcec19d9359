"""Whole clips to fit the detector on, with each object's pixels and box."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from ...objects.detector import CELL
from ...result import mask_boxes
from ..scenes.actors import Actor
from ..scenes.arrays import Size, unit_vector
from ..scenes.assets import lower_contrast
from ..scenes.augmentation import AugmentedClip
from ..scenes.backgrounds import Backdrop
from ..scenes.camera import fixed_camera, random_camera
from ..scenes.compositor import Compositor, InstanceLabels
from ..scenes.encounters import ENCOUNTERS, Encounters
from ..scenes.generator import Renderer, SceneGenerator
from ..scenes.rng import Rng
from ..scenes.streets.street import STREET_SCENES, Street
from .instance_clips import InstanceClip

MAX_ACTORS = 64  # The most objects and pieces of scenery in a clip.
NO_OBJECT = 0  # The owner of a cell that shows no object.
UNKNOWN = -1  # The owner of a cell that is not labelled.


class GeneratedClip(NamedTuple):
    """A clip of `T` frames with its truth.

    Attributes:
        frames: `(T, H, W, 3)` uint8.
        masks: `(T, H, W)` bool, the true mask. It is empty unless it is known in every frame.
        owners: `(T, h, w)` int8, the number from 1 of the object to which each cell belongs, `NO_OBJECT` or `UNKNOWN`.
        boxes: `(T, MAX_ACTORS, 4)` around each whole object, in cells. Zeros where it is not there.
    """

    frames: np.ndarray
    masks: np.ndarray
    owners: np.ndarray
    boxes: np.ndarray

    def tiled(self, tiles: int) -> "GeneratedClip":
        """Return the clip `tiles` times down and across. Only a middle tile is labelled, as ids are few."""
        before, cells = tiles // 2, np.array(self.owners.shape[1:])
        padding = [(0, 0), *np.outer(cells, [before, tiles - 1 - before])]
        owners = np.pad(self.owners, padding, constant_values=UNKNOWN)
        boxes = (self.boxes + np.tile(before * cells[::-1], 2) * (self.boxes[..., 2:3] > 0)).astype(np.float32)
        frames, masks = np.tile(self.frames, (1, tiles, tiles, 1)), np.tile(self.masks, (1, tiles, tiles))
        return GeneratedClip(frames, masks, owners, boxes)


def uneven_times(rng: Rng, count: int) -> np.ndarray:
    """Return the times of `count` frames, which may repeat, freeze or skip as recorders and live sources do."""
    times = np.arange(count, dtype=float)
    fault = rng.pick(["none", "repeats", "freeze", "skips"], [0.76, 0.06, 0.08, 0.1])
    if fault == "repeats":
        hold = rng.pick([1.25, 2, 3])
        return np.floor(times / hold) * hold
    if fault == "freeze":
        start = rng.integer(count)
        times[start : start + rng.pick([3, 8, 14, 24])] = start
    if fault == "skips":
        times += (rng.generator.integers(1, rng.pick([3, 6, 12]), count) * (rng.normals(count) > 1.3)).cumsum()
    return times - times[0]


def cell_owners(bodies: np.ndarray, shadows: np.ndarray) -> np.ndarray:
    """Give each cell the object at its middle, or else one that reaches into it, lies near or casts a shadow there."""
    owners, square = np.zeros_like(bodies[::CELL, ::CELL]), np.ones((3, 3), np.uint8)
    for labels, reach in ((bodies, 0), (bodies, 2), (bodies, 4), (shadows, 2), (bodies, 9)):
        grown = np.pad(cv2.dilate(labels, square, iterations=reach), (0, CELL), "edge")
        at_middles = grown[CELL // 2 :: CELL, CELL // 2 :: CELL][: len(owners), : owners.shape[1]]
        owners = np.where(owners > 0, owners, at_middles)
    return owners.astype(np.int8)


def _box_owners(boxes: np.ndarray, size: Size) -> np.ndarray:
    """Return the number from 1 of the box that each pixel lies in, or 0 if it lies in none or in several."""
    numbers, counts = np.zeros((2, *size), np.uint8)
    for number, (left, top, right, bottom) in enumerate(boxes.astype(int), 1):
        numbers[top:bottom, left:right] = number
        counts[top:bottom, left:right] += 1
    return numbers * (counts == 1)


class ObjectSceneGenerator(SceneGenerator):
    """Generates one clip of `size` with many objects, with a frame at each of the `times`."""

    def make_compositor(self, actors: list[Actor], background: np.ndarray, is_water: bool) -> Compositor:
        compositor = super().make_compositor(actors, background, is_water)
        self.actors = actors
        compositor.labels = self.labels = InstanceLabels(len(self.times), self.size, MAX_ACTORS)
        if not compositor.reflects and self.rng.chance(0.35):  # A low sun from the side, whose shadows reach far.
            compositor.shadow_matrix = np.array([[1, self.rng.uniform(-2.5, 2.5)], [0, self.rng.uniform(0.15, 0.8)]])
        return compositor

    def object_scene(self, kind: str) -> tuple[Renderer, bool]:
        """Return a scene of this `kind`, and whether its camera is fixed."""
        rng, times, is_fixed = self.rng, self.times, self.rng.chance(0.72)
        camera = fixed_camera(len(times)) if is_fixed else random_camera(rng, times, self.side, False, 0.2)
        background = Backdrop(rng, self.library, camera, times, self.size)
        if kind in STREET_SCENES:
            street = Street(rng, self.library, camera, times / rng.pick([7, 10, 15, 25, 30, 30]), self.screen)
            actors = list(STREET_SCENES[kind](street))
        else:
            actors = list(ENCOUNTERS[kind](Encounters(rng, self.library, camera, times, self.screen)))
        self.has_tiny_objects = True
        if not rng.chance(0.3):
            background.ripple_mask = None
        if kind in ("arena", "traffic", "abreast") and rng.chance(0.6):  # A plain floor.
            background.image = lower_contrast(background.image, rng.uniform(0.5, 0.95))
        posts = [self.scenery(background, 0) for _ in range(rng.pick([0, 1, 2], [0.72, 0.2, 0.08]))]
        compositor = self.make_compositor(actors[: MAX_ACTORS - len(posts)] + posts, background.image, False)
        if kind == "abreast" or (kind == "traffic" and rng.chance(0.3)):  # A hard sun.
            angle = rng.angle() if rng.chance(0.4) else rng.pick([0, np.pi]) + rng.normal(0.3)
            compositor.shadow_sweep = rng.uniform(0.2, 1.7) * unit_vector(angle)
            compositor.shadow_strength, compositor.shadow_blur = rng.uniform(0.3, 0.75), rng.log_uniform(0.5, 2.5)
        return lambda frame: compositor.draw(frame, background.render(frame)), is_fixed

    def compose(self, kind: str) -> GeneratedClip:
        """Return a clip of a `kind` in `STREET_SCENES` or `ENCOUNTERS`, or for "lone" one like the fusion's."""
        frames, _ = self.record(*(self.composed_scene() if kind == "lone" else self.object_scene(kind)), 0.6)
        labels = self.labels
        owners = np.stack(list(map(cell_owners, labels.bodies, labels.shadows)))
        return GeneratedClip(frames, labels.bodies > 0, owners, labels.boxes / CELL)

    def augment(self, labelled: InstanceClip) -> GeneratedClip:
        """Return a real clip, augmented. What its labels leave out may move too, so that is not known."""
        augmented = AugmentedClip(self.rng, labelled.clip, self.times, self.size, 1.0)
        height, width = self.size
        augmented.camera = fixed_camera(len(self.times))
        augmented.matrix = np.diag(np.hypot(*augmented.matrix) * (self.rng.sign(), 1))  # A box cannot be turned.
        frames, _ = self.record(augmented.render, False, 0.15)
        to_frame = cv2.invertAffineTransform(augmented.to_source(0))
        owners = np.full((len(frames), -(-height // CELL), -(-width // CELL)), UNKNOWN, np.int8)
        boxes = np.zeros((len(frames), MAX_ACTORS, 4), np.float32)
        for frame, number in enumerate(augmented.numbers):
            if number not in labelled.ids:
                continue
            ids = cv2.warpAffine(labelled.ids[number], to_frame, (width, height), flags=cv2.INTER_NEAREST)
            if labelled.boxes is None:
                masks = torch.from_numpy(ids == np.arange(1, ids.max() + 2)[:, None, None])
                frame_boxes, in_boxes = mask_boxes(masks).numpy(), np.zeros_like(ids)
            else:
                corners = labelled.boxes[number].reshape(-1, 2, 2) @ to_frame[:, :2] + to_frame[:, 2]
                frame_boxes = np.sort(corners.clip(0, (width, height)), 1).reshape(-1, 4)
                frame_boxes *= (frame_boxes[:, 2:] > frame_boxes[:, :2]).all(1, keepdims=True)
                in_boxes = _box_owners(frame_boxes, self.size)
            cells = cell_owners(ids, in_boxes)
            owners[frame], boxes[frame, : len(frame_boxes)] = np.where(cells > 0, cells, UNKNOWN), frame_boxes
        return GeneratedClip(frames, np.zeros(frames.shape[:3], bool), owners, boxes / CELL)
