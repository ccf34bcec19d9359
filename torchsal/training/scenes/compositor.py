"""Drawing actors on a frame, with their shadows, reflections and wakes."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from .actors import Actor
from .arrays import RenderedFrame, Size, Window, extent, float32, rotation
from .figures import FigureLayer
from .rng import Rng


def _warp_parts(
    parts: list[FigureLayer], matrix: np.ndarray, origin: np.ndarray, image: np.ndarray
) -> Iterator[tuple[Window, np.ndarray]]:
    """For each part that reaches into `image`, yield its box there and its RGBA pixels in that box."""
    for part in parts:
        linear = part.zoom * matrix @ rotation(part.angle)
        offset = origin + matrix @ part.position - linear @ part.pivot
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * extent(part.sprite) @ linear.T + offset
        low = np.maximum(corners.min(0) - 4, 0).astype(int)
        high = np.minimum(corners.max(0) + 5, extent(image)).astype(int)
        if (high > low).all():
            layer = cv2.warpAffine(part.sprite, np.column_stack([linear, offset - low]), (high - low).tolist())
            yield np.s_[low[1] : high[1], low[0] : high[0]], layer


class InstanceLabels:
    """Records the truth of `count` frames of `size` while up to this many `actors` are drawn.

    Attributes:
        bodies: `(T, H, W)` uint8, the number from 1 of the object that shows in each pixel, or 0.
        shadows: `(T, H, W)` uint8, the number of the object whose shadow or reflection lies in each pixel, or 0.
        boxes: `(T, actors, 4)` `x1, y1, x2, y2` around all of each object that is in the frame, hidden parts included.
            An object that is outside has zeros.
    """

    def __init__(self, count: int, size: Size, actors: int) -> None:
        self.bodies, self.shadows = np.zeros((2, count, *size), np.uint8)
        self.boxes = np.zeros((count, actors, 4), np.float32)

    def add_shadow(self, frame: int, number: int, window: Window, alpha: np.ndarray) -> None:
        self.shadows[frame][window][alpha > 0.1] = number

    def add_part(self, frame: int, number: int, window: Window, alpha: np.ndarray) -> None:
        covered = alpha > 0.4
        self.bodies[frame][window][covered] = number
        left, top, width, height = cv2.boundingRect(covered.view(np.uint8))
        if number and width:
            low = np.array([left + window[1].start, top + window[0].start])
            high, box = low + (width, height), self.boxes[frame, number - 1]
            box[:] = *(np.minimum(box[:2], low) if box[2] else low), *np.maximum(box[2:], high)


class PosedActor(NamedTuple):
    """An `actor` in one frame, whose `parts` a `matrix` turns and scales. Its `number` is from 1, or 0 for scenery."""

    number: int
    actor: Actor
    parts: list[FigureLayer]
    matrix: np.ndarray
    centre: np.ndarray


class Compositor:
    """Draws `actors` on frames, back to front, all under one sun and over one floor.

    Attributes:
        labels: if set, it records what each actor covers.
        shadow_matrix: `(2, 2)` from a figure to its shadow or reflection, about its feet.
        shadow_sweep: if set, the scene is seen from above. A shadow is then its actor's outline, swept along this
            x and y in units of the actor's size.
        shutter: the share of an actor's step by which it is blurred.
    """

    def __init__(self, rng: Rng, actors: list[Actor], is_water: bool) -> None:
        self.actors = actors
        self.labels: InstanceLabels | None = None
        self.shadow_sweep: np.ndarray | None = None
        self.reflects = rng.chance(0.7 if is_water else 0.06)
        has_shadows = self.reflects or rng.chance(0.45)
        self.shadow_strength = rng.uniform(0.12, 0.8 if self.reflects else 0.65) if has_shadows else 0.0
        squash = rng.uniform(0.6, 1) if self.reflects else rng.log_uniform(0.1, 0.7) * rng.pick([1, 1, -1])
        self.shadow_matrix = np.array([[1, 0 if self.reflects else rng.uniform(-1.3, 1.3)], [0, -squash]])
        self.shadow_blur, self.shutter = rng.log_uniform(0.5, 5), rng.uniform(0.1, 0.6) * rng.chance(0.4)
        self.puffs, self.puff_colour = rng.smooth_noise(rng.log_uniform(12, 50), 256, 256), rng.uniform(0.6, 1)
        self.trail_length, self.trail_strength = rng.log_uniform(0.6, 3), rng.uniform(0.3, 0.9)

    def draw_shadow(self, image: np.ndarray, posed: PosedActor, frame: int, lift: np.ndarray) -> None:
        """Draw an actor's shadow or reflection, from its feet, above which its centre lies by `lift`."""
        origin = posed.centre - lift + self.shadow_matrix @ lift
        shadow = np.zeros(image.shape[:2], np.float32)
        for box, layer in _warp_parts(posed.parts, self.shadow_matrix @ posed.matrix, origin, image):
            if self.reflects:
                layer = self.shadow_strength * cv2.GaussianBlur(layer, (0, 0), self.shadow_blur / 2)
                image[box] += layer[..., :3] - image[box] * layer[..., 3:]
            else:
                np.maximum(shadow[box], layer[..., 3], out=shadow[box])
            if self.labels is not None:
                self.labels.add_shadow(frame, posed.number, box, layer[..., 3])
        left, top, width, height = cv2.boundingRect((shadow > 0).view(np.uint8))
        if width:
            box = np.s_[max(top - 9, 0) : top + height + 9, max(left - 9, 0) : left + width + 9]
            image[box] *= 1 - self.shadow_strength * cv2.GaussianBlur(shadow[box], (0, 0), self.shadow_blur)[..., None]

    def draw_swept_shadows(self, image: np.ndarray, posed: list[PosedActor], sweep: np.ndarray, frame: int) -> None:
        """Draw the shadows of all the actors at once, so that none is darker where two meet."""
        shadows = np.zeros(image.shape[:2], np.float32)
        for number, actor, parts, matrix, centre in posed:
            reach = (sweep * min(actor.size * actor.scales[frame], len(image) / 3)).round().astype(int)
            start = np.maximum(reach, 0)
            line = cv2.line(np.zeros(np.abs(reach[::-1]) + 1, np.uint8), start.tolist(), (start - reach).tolist(), (1,))
            outline = np.zeros_like(shadows)
            for box, layer in _warp_parts(parts, matrix, centre, image):
                np.maximum(outline[box], layer[..., 3], out=outline[box])
            swept = cv2.dilate(outline, line, anchor=start.tolist())
            np.maximum(shadows, swept, out=shadows)
            if self.labels is not None:
                self.labels.add_shadow(frame, number, np.s_[:, :], swept)
        image *= 1 - self.shadow_strength * cv2.GaussianBlur(shadows, (0, 0), self.shadow_blur)[..., None]

    def draw_trail(self, image: np.ndarray, actor: Actor, frame: int, feet: np.ndarray) -> None:
        assert actor.trail is not None
        speed, size = np.linalg.norm(actor.trail[frame]), actor.size * actor.scales[frame]
        if speed < 0.2:
            return
        (across, down), drifted = actor.trail[frame] / speed, actor.trail[: frame + 1].sum(0) + 0.4 * frame
        xs, ys = np.meshgrid(*(np.arange(0, side, 2, np.float32) for side in image.shape[1::-1]))
        xs, ys = xs - float32(feet[0]), ys - float32(feet[1])
        behind, aside = float32((xs * across + ys * down) / size), float32((ys * across - xs * down) / size)
        falloff = np.abs(behind) / self.trail_length + (aside / (0.2 + 0.2 * np.abs(behind))) ** 2
        density = (3 * behind + 0.5).clip(0, 1) * np.exp(-falloff)
        puffs = cv2.remap(self.puffs, float32(xs - drifted[0]), float32(ys - drifted[1]), 1, borderMode=cv2.BORDER_WRAP)
        opacity = float32(self.trail_strength * density * (1 + 0.6 * puffs)).clip(0, 0.9)
        image += (self.puff_colour - image) * cv2.resize(opacity, image.shape[1::-1])[..., None]

    def pose_actors(self, frame: int, screen: np.ndarray) -> Iterator[PosedActor]:
        """Yield the actors that may reach into a `screen` of that width and height, from back to front."""
        depths = [0 if actor.depths is None else actor.depths[frame] for actor in self.actors]
        for index in np.argsort(np.negative(depths), kind="stable"):
            actor = self.actors[index]
            centre, reach = actor.positions[frame] + screen // 2, 3 * actor.size * actor.scales[frame]
            if (centre >= -reach).all() and (centre - reach <= screen).all():
                matrix = actor.scales[frame] * rotation(actor.angles[frame])
                yield PosedActor((index + 1) * actor.is_object, actor, actor.figure(actor.clock[frame]), matrix, centre)

    def draw(self, frame: int, image: np.ndarray, coverage: np.ndarray | None = None) -> RenderedFrame:
        """Draw the actors of a frame on `image` in place, and on the `coverage` of any objects that it has already."""
        coverage = np.zeros(image.shape[:2], np.float32) if coverage is None else coverage
        posed = list(self.pose_actors(frame, extent(image)))
        if self.shadow_sweep is not None:
            self.draw_swept_shadows(image, posed, self.shadow_sweep, frame)
        for pose in posed:
            number, actor, parts, matrix, centre = pose
            lift = np.array([0, -0.5 * actor.size * actor.scales[frame]])
            if self.shadow_strength and self.shadow_sweep is None and actor.size < 0.7 * len(image):
                self.draw_shadow(image, pose, frame, lift)
            if actor.trail is not None:
                self.draw_trail(image, actor, frame, centre - 0.6 * lift)
            speed = np.abs(actor.positions[frame] - actor.positions[max(frame - 1, 0)])
            motion_blur = (1 + 2 * (self.shutter * speed // 2)).clip(1, 9)
            for box, layer in _warp_parts(parts, matrix, centre, image):
                layer = cv2.blur(layer, motion_blur.astype(int).tolist()) if motion_blur.max() > 1 else layer
                layer = layer if actor.camouflage is None else cv2.transform(layer, actor.camouflage)
                *colours, alpha = cv2.split(layer)
                image[box] = image[box] * cv2.merge([1 - alpha] * 3) + cv2.merge(colours)
                coverage[box] += np.minimum(actor.emphasis * alpha, 1) * (actor.is_object - coverage[box])
                if self.labels is not None:
                    self.labels.add_part(frame, number, box, alpha)
        return RenderedFrame(image, coverage)
