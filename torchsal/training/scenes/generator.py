"""Whole clips to fit on: retakes of labelled footage and composed scenes, under any conditions."""

from collections.abc import Callable

import numpy as np

from ...fusion.fitting import COVERED, UNLABELLED
from ..labelled import LabelledClip
from .actors import Actor, Compositor, camouflaged, followed_actor, moving_actor, placed
from .assets import Library, PlainLibrary
from .augmentation import Retake
from .backgrounds import Backdrop, Road
from .camera import Camera, fixed_camera, random_camera
from .conditions import random_effects
from .figures import cutout_figure, random_figure, rooted, scenery_figure
from .rng import Rng, single
from .sensor import Sensor, compressed

Draw = Callable[[int], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""From a frame's number to what `Retake.draw` returns."""


def as_mask(cover: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    mask = (cover * single(COVERED) + single(0.5)).astype(np.uint8)
    mask[unknown] = UNLABELLED
    return mask


class SceneGenerator:
    """Makes one clip of `size` at `times`, in frames. The first `shown` are a window, and any others lie beyond it."""

    GRAPHICS = 0.08  # The share of composed clips that are flat shapes.

    def __init__(self, rng: Rng, library: Library, size: tuple[int, int], times: np.ndarray, shown: int) -> None:
        self.rng, self.library, self.size, self.times, self.shown = rng, library, size, times, shown
        self.screen, self.side = np.array(size[::-1]), min(size)
        self.has_specks = False  # Whether an object is as small as a snowflake.

    def passers_by(self, count: int, camera: Camera, nearness: float) -> list[Actor]:
        rng = self.rng
        actors: list[Actor] = []
        sizes = rng.pick([(0.018, 0.06), (0.06, 0.45), (0.45, 1.3)], [0.25, 0.6, 0.17 * (count == 1)])
        usual = rng.log_uniform(*sizes) * self.side
        self.has_specks = count > 0 and usual < max(0.05 * self.side, 8)
        for _ in range(count):
            size = max(usual * rng.log_uniform(0.65, 1.3), 5)
            figure = actors[-1].figure if actors and rng.chance(0.15) else random_figure(rng, self.library, size)
            actor = moving_actor(rng, figure, size, camera, self.times, self.shown, self.screen, nearness)
            if size > 0.1 * self.side and self.shown > 6 and rng.chance(0.08):  # It shows for a moment.
                start = rng.below(self.shown - 2)
                actor.places[:start] = actor.places[start + 2 + rng.below(4) :] = 1e5
            actors.append(actor)
        return actors

    def subject(self, camera: Camera, manner: str, nearness: float = 0.0) -> Actor:
        """Return one large object: "followed" by the camera, "rooted" and moving one end, or "creeping" as a whole."""
        rng, times = self.rng, self.times
        size = self.side * rng.log_uniform(0.3 if manner == "rooted" else 0.13, 0.6 if manner == "creeping" else 1.15)
        if manner == "rooted" and self.library.cutouts and rng.chance(0.45):
            return self.bust(camera)
        figure = random_figure(rng, self.library, size)
        if manner == "followed":
            return followed_actor(rng, figure, size, camera, times, self.screen)
        places = np.tile(self.screen * rng.normals(2).clip(-2, 2) * 0.14 + np.median(camera.pan, 0), (len(times), 1))
        if manner == "rooted":
            return placed(rooted(rng, figure, False), size, camera, places + (0, 0.25 * size), times, 0)
        heading, speed = rng.uniform(0, 7), rng.log_uniform(0.8, 36) / min(self.shown, 24)
        places += np.outer(times - self.shown / 2, [np.cos(heading), np.sin(heading)]) * speed
        actor = placed(figure, size, camera, places + nearness * np.median(camera.travel, 0), 0 * times, nearness)
        actor.trail = -np.gradient(places, axis=0) if rng.chance(0.35) else None
        return actor

    def bust(self, camera: Camera) -> Actor:
        """Return the top of a large cutout, which the frame's lower edge cuts off. Little more than its head moves."""
        rng, size = self.rng, self.side * self.rng.uniform(0.8, 1.7)
        figure = cutout_figure(rng, self.library, size)
        top = figure(0)[0].pivot[1] - self.size[0] * rng.uniform(0.25, 0.48)
        places = np.tile((self.size[1] * rng.normal(0.12), top) + np.median(camera.pan, 0), (len(self.times), 1))
        return placed(rooted(rng, figure, True), size, camera, places, self.times, 0)

    def staged(self, actors: list[Actor], ground: np.ndarray, is_water: bool) -> Compositor:
        for actor in actors:
            if self.rng.chance(0.3):
                camouflaged(self.rng, actor, ground)
        return Compositor(self.rng, actors, is_water)

    def scenery(self, camera: Camera, ground: Backdrop, nearness: float | None) -> Actor:
        """Return a post or a bush at `nearness`, or for `None` a figure that stands on the ground and never moves."""
        rng, seen = self.rng, self.rng.below(self.shown)
        place, size = self.screen * (rng.generator.random(2) - 0.5), self.side * rng.log_uniform(0.08, 0.6)
        if nearness is None:
            figure, nearness = random_figure(rng, self.library, size), ground.nearness(place + (0, size / 3))
        else:
            figure, size = scenery_figure(rng, self.library, ground.picture, self.side), self.side
        place = place + camera.pan[seen] + nearness * camera.travel[seen]
        actor = placed(figure, size, camera, np.tile(place, (len(self.times), 1)), 0 * self.times, nearness)
        actor.is_object = False
        return actor

    def composed(self) -> tuple[Draw, bool]:
        """Return a scene of figures on a ground, and whether its camera is fixed."""
        rng, times = self.rng, self.times
        way = rng.pick(["fixed", "turning", "travelling", "driving"], [0.45, 0.27, 0.22, 0.06])
        is_fixed, is_empty = way == "fixed", rng.chance(0.25 if way == "travelling" else 0.13)
        camera = fixed_camera(len(times))
        if not is_fixed:
            camera = random_camera(rng, times, self.side, way == "travelling", 0.05 if way == "driving" else 1)
        ground = (Road if way == "driving" else Backdrop)(rng, self.library, camera, times, self.size)
        has_scenery = way != "driving" and (is_fixed or not ground.is_bare())
        standing = 0 if not has_scenery else rng.pick([0, 0, 1, 2, 3])
        actors = [self.scenery(camera, ground, rng.pick([None, None, rng.uniform(0.2, 1)])) for _ in range(standing)]
        manner = "followed"
        if way in ("fixed", "turning") and self.shown > 6:
            manner = rng.pick(["followed", "rooted", "creeping"], [0.74, 0.13, 0.13])
        if way != "driving" and self.shown > 6 and rng.chance(0.35 if ground.is_water else 0.1 * (way == "travelling")):
            manner = "creeping"
        has_subject = not is_empty and (manner != "followed" or (not is_fixed and rng.chance(0.6)))
        if has_subject:
            actors.append(self.subject(camera, manner, ground.nearness(np.array([0, 0.15 * self.side]))))
        count = 0 if is_empty else rng.pick([0, 0, 0, 0, 1] if has_subject else [1, 1, 1, 2, 2, 3, 6])
        actors += self.passers_by(count, camera, rng.uniform(0.2, 0.8))
        if has_scenery and rng.chance(0.5 if way == "travelling" else 0.12):
            actors += [self.scenery(camera, ground, rng.log_uniform(0.7, 3)) for _ in range(rng.pick([1, 2]))]
        stagecraft, nowhere = self.staged(actors, ground.picture, ground.is_water), np.zeros(self.size, bool)
        other = Backdrop(rng, self.library, camera, times, self.size) if is_empty and rng.chance(0.3) else None
        dissolved = single((times - rng.below(self.shown)) / rng.log_uniform(4, 30) + 0.5).clip(0, 1)

        def draw(frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            picture, cover = ground.draw(frame), np.zeros(self.size, np.float32)
            stagecraft.draw(picture, cover, frame)
            if other is not None:
                picture += dissolved[frame] * (other.draw(frame) - picture)
            return picture, cover, nowhere

        return draw, is_fixed

    def graphics(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and masks of shapes that move over one flat colour, with little or no noise."""
        rng, plain, camera = self.rng, PlainLibrary(), fixed_camera(len(self.times))
        ground, actors = plain.texture(rng, *self.size), []
        for number in range(rng.pick([1, 1, 1, 2, 3])):
            size, library = max(self.side * rng.log_uniform(0.08, 0.55), 6), rng.pick([plain, plain, self.library])
            figure = random_figure(rng, library, size)
            actor = moving_actor(rng, figure, size, camera, self.times, self.shown, self.screen, 0)
            if rng.chance(0.15 + 0.2 * number):
                actor = placed(figure, size, camera, 0 * actor.places + actor.places[0], 0 * self.times, 0)
                actor.is_object = False
            actor.places, actor.trail = actor.places.round() if rng.chance(0.5) else actor.places, None
            actors.append(actor)
        stagecraft, noise = Compositor(rng, actors, False), rng.log_uniform(0.002, 0.03) * rng.chance(0.3)
        stagecraft.darkness = stagecraft.shutter = 0.0
        pictures, covers = np.stack([ground] * len(self.times)), np.zeros((len(self.times), *self.size), np.float32)
        for frame, (picture, cover) in enumerate(zip(pictures, covers, strict=True)):
            stagecraft.draw(picture, cover, frame)
        covers *= np.abs(pictures - ground).max(3) > 0.02  # What has the ground's own colour cannot be found.
        frames = (255 * (pictures + noise * rng.normals(*pictures.shape)).clip(0, 1)).round().astype(np.uint8)
        return compressed(rng, frames) if rng.chance(0.3) else frames, as_mask(covers, covers < 0)

    def retaken(self, clip: LabelledClip) -> Draw:
        """Return a retake of `clip`, at times with more objects in it."""
        rng, camera = self.rng, fixed_camera(len(self.times))
        retake, actors = Retake(rng, clip, self.times, self.size, 1.0), []
        if rng.chance(0.3):
            actors += self.passers_by(rng.pick([1, 2]), camera, 0)
            for actor in actors:  # The footage's own camera is not known, so one that rests on the screen may not rest.
                actor.places += np.outer(self.times - np.median(self.times), rng.normals(2) * 0.004 * self.side)
        elif rng.chance(0.1):
            actors.append(self.subject(camera, "followed"))
        stagecraft = self.staged(actors, retake.draw(0)[0], rng.chance(0.15))

        def draw(frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            picture, cover, unknown = retake.draw(frame)
            stagecraft.draw(picture, cover, frame)
            return picture, cover, unknown

        return draw

    def film(self, clip: LabelledClip | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(T, H, W, 3)` frames and `(T, H, W)` masks of a retake of `clip`, or else of a composed scene."""
        if clip is None and self.rng.chance(self.GRAPHICS):
            return self.graphics()
        draw, is_fixed = self.composed() if clip is None else (self.retaken(clip), False)
        return self.recorded(draw, is_fixed, 0.7 if clip is None else 0.25)

    def recorded(self, draw: Draw, is_fixed: bool, compression: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and masks of a scene under any conditions. `compression` is the chance of H.264."""
        effects = random_effects(self.rng, self.times, self.size, 1.2 if is_fixed else 0.35, not self.has_specks)
        sensor, masks = Sensor(self.rng, self.size), []
        frames: list[np.ndarray] = []
        for frame, time in enumerate(self.times):
            picture, cover, unknown = draw(frame)
            for effect in effects:
                picture = effect(picture, frame)
            frames.append(frames[-1] if frame and time == self.times[frame - 1] else sensor(picture))
            masks.append(as_mask(cover, unknown))
        is_compressed = self.rng.chance(compression)
        return compressed(self.rng, np.stack(frames)) if is_compressed else np.stack(frames), np.stack(masks)
