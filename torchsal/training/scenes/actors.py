"""The things in a composed scene: how they move, and drawing them with their shadows, reflections and wakes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from .camera import Camera
from .figures import Figure, FigureLayer
from .instances import InstanceLabels
from .rng import Rng, single


@dataclass
class Actor:
    """A figure on its way. Each array has a row for each frame.

    Attributes:
        figure: its look.
        size: in pixels.
        places: `(T, 2)` on the screen, from its middle.
        clock: its own time, which rests when it does.
        scales: how much larger than `size` it shows.
        rolls: the camera's.
        is_object: whether it is to be found. Otherwise it is scenery.
        trail: for a wake, dust or smoke: the `(T, 2)` step at which that is left behind.
        camouflage: a `(4, 4)` change of its colours and alpha, towards those of the ground.
        depths: how far it is from the camera. Actors without any are drawn last, in their order.
    """

    figure: Figure
    size: float
    places: np.ndarray
    clock: np.ndarray
    scales: np.ndarray
    rolls: np.ndarray
    is_object: bool = True
    trail: np.ndarray | None = None
    camouflage: np.ndarray | None = None
    depths: np.ndarray | None = None


def placed(figure: Figure, size: float, camera: Camera, world: np.ndarray, clock: np.ndarray, near: float) -> Actor:
    """Return an actor whose `(T, 2)` places in the `world` have the nearness `near`."""
    places = np.stack([camera.on_screen(frame, place, near) for frame, place in enumerate(world)])
    return Actor(figure, size, places, clock, np.exp(camera.zoom + near * camera.advance), camera.roll)


def paused_clock(rng: Rng, times: np.ndarray, shown: int) -> np.ndarray:
    """Return time that stands still for a while: at the start, in the middle or to the end.

    The first `shown` frames are a window. With later ones, it may stand still through all of the window.
    """
    length = times[shown - 1]
    if shown < len(times) and rng.chance(0.6):
        return (times - length - rng.uniform(0, 10)).clip(0)
    pause = max(length - 3, 0) * rng.uniform(0.3, 0.92)
    start = rng.pick([0, length - pause, rng.uniform(0, length - pause)])
    return times - (times - start).clip(0, pause)


def moving_actor(
    rng: Rng,
    figure: Figure,
    size: float,
    camera: Camera,
    times: np.ndarray,
    shown: int,
    screen: np.ndarray,
    near: float,
) -> Actor:
    """Send a figure through a `screen` of that width and height: fast or slow, with a pause, or on the spot."""
    side, length = screen.min(), max(times[shown - 1], 1)
    clock = paused_clock(rng, times, shown) if rng.chance(0.3 if shown == len(times) else 0.6) else times
    style = rng.pick(["passing", "slow", "on the spot"], [0.8, 0.1, 0.1])
    speed = side * rng.log_uniform(0.003, 0.06) if rng.chance(0.88) else side * rng.log_uniform(0.06, 0.25)
    if style != "passing":
        speed = rng.log_uniform(2, 10) / max(np.ptp(clock[:shown]), 0.2 * length)
    heading = rng.normal(0.35) + rng.pick([0, np.pi]) if rng.chance(0.7) else rng.uniform(0, 7)
    seen = rng.below(shown)  # It is in view in this frame.
    walked = clock - clock[seen]
    way = np.outer(walked, [np.cos(heading), np.sin(heading)]) * speed
    if style == "on the spot" or rng.chance(0.4):
        bends = np.column_stack([rng.wave(clock, 15, 90) for _ in "xy"]) * max(speed * rng.uniform(1, 8), 1.5)
        way = way * rng.pick([0, 1]) + bends - bends[seen]
    start = screen * (rng.generator.random(2) - 0.5) * (0.95 if size < 0.5 * side else 0.5)
    world = np.linalg.solve(camera.turn(seen, near), start) + camera.pan[seen] + near * camera.travel[seen] + way
    is_rigid = rng.chance(0.7 if style == "slow" else 0.2 if style == "passing" else 0)
    actor = placed(figure, size, camera, world, clock * (not is_rigid), near)
    if rng.chance(0.3):
        actor.scales = actor.scales * np.exp((rng.normal(0.015) * walked).clip(-0.8, 0.6))
    if rng.chance(0.15):
        actor.trail = -np.gradient(way, axis=0)
    return actor


def followed_actor(
    rng: Rng, figure: Figure, size: float, camera: Camera, times: np.ndarray, screen: np.ndarray
) -> Actor:
    """Keep a figure in view, as someone who films it does."""
    sway = np.column_stack([rng.wave(times, 30, 160) for _ in "xy"]) * screen * rng.log_uniform(0.01, 0.2)
    places = screen * rng.normals(2).clip(-1.8, 1.8) * rng.pick([0.12, 0.12, 0.25]) + sway
    scales = np.exp((rng.normal(0.008) * (times - np.median(times))).clip(-0.7, 0.5))
    actor = Actor(figure, size, places, times * rng.chance(0.8), scales, camera.roll + 0.08 * rng.wave(times, 30, 200))
    if rng.chance(0.2):
        actor.trail = -np.gradient(places + camera.pan + camera.travel, axis=0)
    return actor


def _layer(
    part: FigureLayer, matrix: np.ndarray, origin: np.ndarray, shape: tuple[int, ...]
) -> tuple[tuple[slice, ...], np.ndarray] | None:
    """Return the box of a frame of `shape` that `part` reaches, and what it draws there."""
    cosine, sine = np.cos(part.angle), np.sin(part.angle)
    turn = part.zoom * matrix @ [[cosine, -sine], [sine, cosine]]
    offset = origin + matrix @ part.place - turn @ part.pivot
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * part.sprite.shape[1::-1] @ turn.T + offset
    low, high = np.maximum(corners.min(0) - 4, 0).astype(int), np.minimum(corners.max(0) + 5, shape[1::-1]).astype(int)
    if (high <= low).any():
        return None
    drawn = cv2.warpAffine(part.sprite, np.column_stack([turn, offset - low]), (high - low).tolist())
    return np.s_[low[1] : high[1], low[0] : high[0]], drawn


def camouflaged(rng: Rng, actor: Actor, ground: np.ndarray) -> None:
    """Bring an actor's colours towards the mean of a picture of the `ground`, as haze or a plain coat does."""
    kept, colour = rng.uniform(0.3, 0.8), ground[len(ground) // 3 :].mean((0, 1))
    actor.camouflage = np.diag([kept, kept, kept, 1.0])
    actor.camouflage[:3, 3] = (1 - kept) * colour


class PosedActor(NamedTuple):
    """An `actor` and its `number` in one frame: its `parts`, the `matrix` that turns and scales them, its `centre`."""

    number: int
    actor: Actor
    parts: list[FigureLayer]
    matrix: np.ndarray
    centre: np.ndarray


class Compositor:
    """Draws `actors` on frames, back to front, all under one sun and over one floor.

    Attributes:
        labels: if set, it is told what each actor covers.
        sweep: if set, the scene is seen from above. Each shadow is its actor's outline swept so far, in its sizes.
    """

    def __init__(self, rng: Rng, actors: list[Actor], is_water: bool) -> None:
        self.actors = actors
        self.labels: InstanceLabels | None = None
        self.sweep: np.ndarray | None = None
        self.reflects = rng.chance(0.7 if is_water else 0.06)
        self.darkness = rng.uniform(0.12, 0.8 if self.reflects else 0.65) if self.reflects or rng.chance(0.45) else 0.0
        squash = rng.uniform(0.6, 1) if self.reflects else rng.log_uniform(0.1, 0.7) * rng.pick([1, 1, -1])
        self.cast = np.array([[1, 0 if self.reflects else rng.uniform(-1.3, 1.3)], [0, -squash]])
        self.softness, self.shutter = rng.log_uniform(0.5, 5), rng.uniform(0.1, 0.6) * rng.chance(0.4)
        self.puffs, self.puff_colour = rng.field(rng.log_uniform(12, 50), 256, 256), rng.uniform(0.6, 1)
        self.trail_length, self.trail_strength = rng.log_uniform(0.6, 3), rng.uniform(0.3, 0.9)

    def shade(
        self, picture: np.ndarray, parts: list[FigureLayer], matrix: np.ndarray, feet: np.ndarray, lift: np.ndarray
    ) -> None:
        """Draw a figure's shadow or reflection, from its `feet`, above which its centre lies by `lift`."""
        shadow = np.zeros(picture.shape[:2], np.float32)
        for box, layer in filter(
            None, (_layer(one, self.cast @ matrix, feet + self.cast @ lift, picture.shape) for one in parts)
        ):
            if self.reflects:
                layer = self.darkness * cv2.GaussianBlur(layer, (0, 0), self.softness / 2)
                picture[box] += layer[..., :3] - picture[box] * layer[..., 3:]
            else:
                np.maximum(shadow[box], layer[..., 3], out=shadow[box])
            if self.labels is not None:
                self.labels.add_shadow(box, layer[..., 3])
        left, top, width, height = cv2.boundingRect((shadow > 0).view(np.uint8))
        if width:
            box = np.s_[max(top - 9, 0) : top + height + 9, max(left - 9, 0) : left + width + 9]
            picture[box] *= 1 - self.darkness * cv2.GaussianBlur(shadow[box], (0, 0), self.softness)[..., None]

    def shade_from_above(self, picture: np.ndarray, shown: list[PosedActor], sweep: np.ndarray, frame: int) -> None:
        """Draw the shadows of all the actors at once, so that none is darker where two meet."""
        shadows = np.zeros(picture.shape[:2], np.float32)
        for number, actor, parts, matrix, centre in shown:
            reach = (sweep * min(actor.size * actor.scales[frame], len(picture) / 3)).round().astype(int)
            start = np.maximum(reach, 0)
            line = cv2.line(np.zeros(np.abs(reach[::-1]) + 1, np.uint8), start.tolist(), (start - reach).tolist(), (1,))
            outline = np.zeros_like(shadows)
            for box, layer in filter(None, (_layer(part, matrix, centre, picture.shape) for part in parts)):
                np.maximum(outline[box], layer[..., 3], out=outline[box])
            swept = cv2.dilate(outline, line, anchor=start.tolist())
            np.maximum(shadows, swept, out=shadows)
            if self.labels is not None:
                self.labels.begin(frame, number, actor.is_object)
                self.labels.add_shadow(np.s_[:, :], swept)
        picture *= 1 - self.darkness * cv2.GaussianBlur(shadows, (0, 0), self.softness)[..., None]

    def leave_trail(self, picture: np.ndarray, actor: Actor, frame: int, feet: np.ndarray) -> None:
        assert actor.trail is not None
        speed, size = np.linalg.norm(actor.trail[frame]), actor.size * actor.scales[frame]
        if speed < 0.2:
            return
        (across, down), drifted = actor.trail[frame] / speed, actor.trail[: frame + 1].sum(0) + 0.4 * frame
        xs, ys = np.meshgrid(
            *(
                np.arange(0, side, 2, np.float32) - at
                for side, at in zip(picture.shape[1::-1], feet.tolist(), strict=True)
            )
        )
        behind, aside = single((xs * across + ys * down) / size), single((ys * across - xs * down) / size)
        dense = (3 * behind + 0.5).clip(0, 1) * np.exp(
            -np.abs(behind) / self.trail_length - (aside / (0.2 + 0.2 * np.abs(behind))) ** 2
        )
        puffs = cv2.remap(self.puffs, single(xs - drifted[0]), single(ys - drifted[1]), 1, borderMode=cv2.BORDER_WRAP)
        cover = cv2.resize(single(self.trail_strength * dense * (1 + 0.6 * puffs)).clip(0, 0.9), picture.shape[1::-1])
        picture += (self.puff_colour - picture) * cover[..., None]

    def posed(self, frame: int, screen: np.ndarray) -> Iterator[PosedActor]:
        """Yield the actors that may reach into a `screen` of that width and height, from back to front."""
        depths = [0 if actor.depths is None else actor.depths[frame] for actor in self.actors]
        for number in np.argsort(np.negative(depths), kind="stable"):
            actor = self.actors[number]
            centre, reach = actor.places[frame] + screen // 2, 3 * actor.size * actor.scales[frame]
            if (centre >= -reach).all() and (centre - reach <= screen).all():
                cosine, sine = np.cos(actor.rolls[frame]), np.sin(actor.rolls[frame])
                matrix = actor.scales[frame] * np.array([[cosine, -sine], [sine, cosine]])
                yield PosedActor(number, actor, actor.figure(actor.clock[frame]), matrix, centre)

    def draw(self, picture: np.ndarray, truth: np.ndarray, frame: int) -> None:
        """Draw on `picture`, and on `truth`, which says how much of each pixel shows an object."""
        shown = list(self.posed(frame, np.array(picture.shape[1::-1])))
        if self.sweep is not None:
            self.shade_from_above(picture, shown, self.sweep, frame)
        for number, actor, parts, matrix, centre in shown:
            if self.labels is not None:
                self.labels.begin(frame, number, actor.is_object)
            lift = np.array([0, -0.5 * actor.size * actor.scales[frame]])
            if self.darkness and self.sweep is None and actor.size < 0.7 * len(picture):
                self.shade(picture, parts, matrix, centre - lift, lift)
            if actor.trail is not None:
                self.leave_trail(picture, actor, frame, centre - 0.6 * lift)
            smear = (1 + 2 * (self.shutter * np.abs(actor.places[frame] - actor.places[max(frame - 1, 0)]) // 2)).clip(
                1, 9
            )
            for box, layer in filter(None, (_layer(part, matrix, centre, picture.shape) for part in parts)):
                layer = cv2.blur(layer, smear.astype(int).tolist()) if smear.max() > 1 else layer
                *colours, alpha = cv2.split(
                    layer if actor.camouflage is None else cv2.transform(layer, actor.camouflage)
                )
                picture[box] = picture[box] * cv2.merge([1 - alpha] * 3) + cv2.merge(colours)
                truth[box] += alpha * (actor.is_object - truth[box])
                if self.labels is not None:
                    self.labels.add_part(box, alpha)
