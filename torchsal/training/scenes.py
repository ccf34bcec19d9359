"""Whole clips to fit on: retakes of labelled footage and composed scenes, under any conditions."""

from collections.abc import Callable

import numpy as np

from ..fusion.fitting import COVERED, UNLABELLED
from .actors import Actor, Stagecraft, followed_actor, moving_actor, placed
from .camera import Camera, fixed_camera, random_camera
from .conditions import random_effects
from .dice import Dice
from .figures import random_figure, scenery_figure
from .grounds import Ground
from .labelled import LabelledClip
from .library import Library
from .recording import Sensor, compressed
from .retakes import Retake

Draw = Callable[[int], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""From a frame's number to what `Retake.draw` returns."""


def as_mask(cover: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    mask = (cover * np.float32(COVERED) + np.float32(0.5)).astype(np.uint8)
    mask[unknown] = UNLABELLED
    return mask


class Director:
    """Makes one clip of `size` at `times`, in frames. The first `shown` are a window, and any others lie beyond it."""

    def __init__(self, dice: Dice, library: Library, size: tuple[int, int], times: np.ndarray, shown: int) -> None:
        self.dice, self.library, self.size, self.times, self.shown = dice, library, size, times, shown
        self.screen, self.side = np.array(size[::-1]), min(size)

    def passers_by(self, count: int, camera: Camera, nearness: float) -> list[Actor]:
        dice, actors = self.dice, []
        usual = dice.pick([(0.018, 0.06), (0.06, 0.45), (0.45, 1.3)], [0.2, 0.68, 0.12 * (count == 1)])
        usual = dice.log_uniform(*usual) * self.side
        for _ in range(count):
            size = max(usual * dice.log_uniform(0.65, 1.3), 4)
            figure = actors[-1].figure if actors and dice.chance(0.15) else random_figure(dice, self.library, size)
            actor = moving_actor(dice, figure, size, camera, self.times, self.shown, self.screen, nearness)
            if size > 0.1 * self.side and self.shown > 6 and dice.chance(0.05):  # It shows for a moment.
                start = dice.below(self.shown - 2)
                actor.places[:start] = actor.places[start + 2 + dice.below(4) :] = 1e5
            actors.append(actor)
        return actors

    def scenery(self, camera: Camera, nearness: float, is_figure: bool) -> Actor:
        """Return something that never moves by itself: a post or a bush, or a figure like those that do."""
        dice, seen = self.dice, self.dice.below(self.shown)
        size = self.side * (dice.log_uniform(0.08, 0.6) if is_figure else 1)
        figure = random_figure(dice, self.library, size) if is_figure else scenery_figure(dice, self.library, self.side)
        place = self.screen * (dice.generator.random(2) - 0.5) + camera.pan[seen] + nearness * camera.travel[seen]
        actor = placed(figure, size, camera, np.tile(place, (len(self.times), 1)), 0 * self.times, nearness)
        actor.is_object = False
        return actor

    def composed(self) -> tuple[Draw, bool]:
        """Return a scene of figures on a ground, and whether its camera is fixed."""
        dice, times = self.dice, self.times
        is_fixed = dice.chance(0.45)
        with_depth = not is_fixed and dice.chance(0.5)
        camera = fixed_camera(len(times)) if is_fixed else random_camera(dice, times, self.side, with_depth)
        ground = Ground(dice, self.library, camera, times, self.size)
        actors = [self.scenery(camera, dice.uniform(0.2, 1), dice.chance(0.5)) for _ in range(dice.pick([0, 0, 1, 3]))]
        is_empty = dice.chance(0.13)
        is_followed = not (is_fixed or is_empty) and dice.chance(0.55)
        if is_followed:
            size = self.side * dice.log_uniform(0.13, 0.9)
            actors.append(
                followed_actor(dice, random_figure(dice, self.library, size), size, camera, times, self.screen)
            )
        count = 0 if is_empty else dice.pick([0, 0, 0, 0, 1] if is_followed else [1, 1, 1, 2, 2, 3, 6])
        actors += self.passers_by(count, camera, dice.uniform(0.2, 0.8))
        if dice.chance(0.5 if with_depth else 0.12):
            actors += [self.scenery(camera, dice.log_uniform(0.7, 3), False) for _ in range(dice.pick([1, 2]))]
        stagecraft, nowhere = Stagecraft(dice, actors, ground.is_water), np.zeros(self.size, bool)
        other = Ground(dice, self.library, camera, times, self.size) if is_empty and dice.chance(0.2) else None
        dissolved = np.float32((times - dice.below(self.shown)) / dice.log_uniform(4, 30) + 0.5).clip(0, 1)

        def draw(frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            picture, cover = ground.draw(frame), np.zeros(self.size, np.float32)
            stagecraft.draw(picture, cover, frame)
            if other is not None:
                picture += dissolved[frame] * (other.draw(frame) - picture)
            return picture, cover, nowhere

        return draw, is_fixed

    def retaken(self, clip: LabelledClip) -> Draw:
        """Return a retake of `clip`, at times with more objects in it, or with a post that passes in front."""
        dice, camera = self.dice, fixed_camera(len(self.times))
        retake, actors = Retake(dice, clip, self.times, self.size, 1.0), []
        if dice.chance(0.2):
            actors += self.passers_by(dice.pick([1, 2]), camera, 0)
            for actor in actors:  # The footage's own camera is not known, so one that rests on the screen may not rest.
                actor.places += np.outer(self.times - np.median(self.times), dice.normals(2) * 0.004 * self.side)
        stagecraft = Stagecraft(dice, actors, False)

        def draw(frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            picture, cover, unknown = retake.draw(frame)
            stagecraft.draw(picture, cover, frame)
            return picture, cover, unknown

        return draw

    def film(self, clip: LabelledClip | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(T, H, W, 3)` frames and `(T, H, W)` masks of a retake of `clip`, or else of a composed scene."""
        draw, is_fixed = self.composed() if clip is None else (self.retaken(clip), False)
        effects = random_effects(self.dice, self.times, self.size, 1.0 if is_fixed else 0.35)
        sensor, frames, masks = Sensor(self.dice, self.size), [], []
        for frame in range(len(self.times)):
            picture, cover, unknown = draw(frame)
            for effect in effects:
                picture = effect(picture, frame)
            frames.append(sensor(picture))
            masks.append(as_mask(cover, unknown))
        is_compressed = self.dice.chance(0.7 if clip is None else 0.25)
        return compressed(self.dice, np.stack(frames)) if is_compressed else np.stack(frames), np.stack(masks)
