"""Crowds and traffic on a ground plane, seen from eye level to overhead.

Positions on the ground are in metres: to the camera's right, and away from it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..actors import OFF_SCREEN, Actor, place_actor
from ..arrays import unit_vector
from ..assets import AssetLibrary
from ..camera import Camera
from ..figures import cutout_figure
from ..rng import Rng
from .people import random_person
from .solids import Solid, random_colour, solid_figure
from .vehicles import random_vehicle

LANE_WIDTH = 3.4  # The width of a lane, in metres.


def path_heading(path: np.ndarray, initial: float = 0.0) -> np.ndarray:
    """Return the direction of a `(T, 2)` path in radians. It holds while the path rests."""
    steps = np.gradient(path, axis=0)
    moving = np.flatnonzero(np.hypot(*steps.T) > 1e-3)
    if len(moving) == 0:
        return np.full(len(path), initial)
    return np.interp(np.arange(len(path)), moving, np.unwrap(np.arctan2(steps[moving, 1], steps[moving, 0])))


def stop_and_go(seconds: np.ndarray, delay: float, period: float, phase: float) -> np.ndarray:
    """Return a clock that runs for half of each `period` and rests for the other, `delay` seconds late."""
    cycles = (seconds - delay) / period + phase
    part = (2 * (cycles % 1)).clip(0, 1)
    return period / 2 * (np.floor(cycles) + part - np.sin(2 * np.pi * part) / (2 * np.pi))


class Viewpoint(NamedTuple):
    """A pinhole camera at a `height` in metres, with a `focal` length in pixels, that looks down by `pitch`.

    `distance` is the metres to the things in the middle of its image.
    """

    height: float
    focal: float
    pitch: float
    distance: float

    def project(self, path: np.ndarray, above: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(T, 2)` positions on the screen, and the depths, of points `above` a path on the ground."""
        drop, cosine, sine = self.height - above, np.cos(self.pitch), np.sin(self.pitch)
        depths = path[:, 1] * cosine + drop * sine
        offsets = np.column_stack([path[:, 0], drop * cosine - path[:, 1] * sine])
        return self.focal * offsets / depths.clip(0.1)[:, None], depths


def random_viewpoint(rng: Rng, side: int, pixels_per_metre: float, at_eye_level: bool) -> Viewpoint:
    focal = side * rng.log_uniform(0.9, 3)
    distance = focal / pixels_per_metre
    if at_eye_level:
        return Viewpoint(rng.uniform(0.9, 2), focal, rng.normal(0.05), distance)
    pitch = rng.log_uniform(0.08, 0.7) if rng.chance(0.88) else rng.uniform(0.7, 1.5)
    return Viewpoint(1 + distance * np.sin(pitch), focal, pitch, distance)


class Street:
    """Makes the actors of one scene on a `screen` of that width and height, whose frames are at these `seconds`."""

    def __init__(
        self, rng: Rng, library: AssetLibrary, camera: Camera, seconds: np.ndarray, screen: np.ndarray
    ) -> None:
        self.rng, self.library, self.camera, self.seconds, self.screen = rng, library, camera, seconds, screen
        self.cutout_share = rng.pick([0, 0.3, 0.6, 1], [3, 3, 2, 2])

    def visible_position(self, view: Viewpoint) -> np.ndarray:
        """Return a place on the ground that the camera sees."""
        spread = np.column_stack([1.2 * self.rng.normals(64), self.rng.uniform(0.1, 0.6) * self.rng.normals(64)])
        away = np.cos(view.pitch) * np.exp(spread[:, 1]) + np.sin(view.pitch) * 0.3 * self.rng.normals(64)
        positions = view.distance * np.column_stack([spread[:, 0] * self.screen[0] / (2 * view.focal), away])
        return positions[(np.abs(view.project(positions, 1)[0]) < self.screen / 2).all(1).argmax()]

    def actor(self, view: Viewpoint, solid: Solid, path: np.ndarray, heading: np.ndarray) -> list[Actor]:
        """Return the actor of a solid on its path, or none if it is never seen. A cutout may stand in for it."""
        positions, depths = view.project(path, solid.height / 2)
        scale = view.focal / depths.clip(0.1)
        margin = (solid.radius + solid.height / 2) * scale + 0.1 * self.screen[1]
        visible = (depths > 1.2 * solid.radius + 0.3) & (np.abs(positions) - margin[:, None] < self.screen / 2).all(1)
        visible &= solid.height * scale > 2.5
        if not visible.any():
            return []
        elevation = (view.pitch + np.arctan(positions[:, 1] / view.focal)).clip(0, 1.5)
        travelled = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
        is_upright = solid.height > 1.5 * solid.radius
        if self.library.cutouts and self.rng.chance(self.cutout_share * (1 if is_upright else 0.5)):
            typical_scale = np.median(scale[visible])
            metres = 0.65 * solid.height if is_upright else (solid.height * solid.radius) ** 0.5 * 1.3
            size = min(typical_scale * metres, 300)
            figure = cutout_figure(self.rng, self.library, max(size, 4), is_upright)
            clock, scale, size = 14 * travelled, scale / typical_scale, size * (1.5 if is_upright else 0.7)
        else:
            turned = heading + np.arctan(positions[:, 0] / view.focal) * np.cos(elevation)
            figure = solid_figure(self.rng, self.library, solid, np.column_stack([turned, elevation, scale, travelled]))
            clock, size = np.arange(len(path)), solid.height * max(np.cos(view.pitch), 0.7)
        actor = place_actor(figure, size, self.camera, np.where(visible[:, None], positions, OFF_SCREEN), clock)
        actor.scales, actor.depths = actor.scales * scale, depths
        return [actor]

    def walk(self, start: np.ndarray, heading: float) -> np.ndarray:
        """Return a path that passes `start` at some time. It may bend, pause or turn back."""
        rng, seconds = self.rng, self.seconds
        clock = stop_and_go(seconds, 0, rng.uniform(2, 9), rng.uniform(0, 1)) if rng.chance(0.25) else seconds
        bends = heading + rng.pick([0.05, 0.2, 0.9]) * rng.sine_wave(seconds, 5, 20)
        if rng.chance(0.1):
            bends += rng.sign() * rng.uniform(1.5, 3.1) * (seconds - rng.pick(list(seconds))).clip(0, 1)
        speed = rng.uniform(0.9, 1.7) * rng.pick([1, 0.4, 2.3], [0.82, 0.12, 0.06])
        steps = speed * np.diff(clock, prepend=clock[0])[:, None] * unit_vector(bends)
        path = steps.cumsum(0)
        return start + path - path[rng.integer(len(path))]

    def crowd(self) -> Iterator[Actor]:
        """Yield people who walk alone, side by side or in a queue."""
        rng, seconds, at_eye_level = self.rng, self.seconds, self.rng.chance(0.5)
        stature = self.screen.min() * (rng.log_uniform(0.22, 0.7) if at_eye_level else rng.log_uniform(0.06, 0.4))
        view = random_viewpoint(rng, self.screen.min(), stature / 1.75, at_eye_level)
        along = rng.normal(0.25) if rng.chance(0.5) else rng.uniform(0, np.pi)
        uniform = [random_colour(rng, 0.6), random_colour(rng, 0.9)] if rng.chance(0.1) else None
        for _ in range(round(rng.uniform(1.5, 5.5) * (1 + seconds[-1] / 12) * (1 if at_eye_level else 1.7))):
            heading = along + rng.pick([0, np.pi]) + rng.normal(0.15) if rng.chance(0.75) else rng.angle()
            path, count = self.walk(self.visible_position(view), heading), rng.pick([1, 2, 3, 5], [5, 3.3, 1.2, 0.5])
            angle = heading + (0 if count > 3 else np.pi / 2) + rng.normal(0.3)
            beside = rng.uniform(0.5, 0.9) * unit_vector(angle)
            for member in range(count):
                sway = 0.12 * rng.sway(seconds, 3, 9) * rng.chance(0.7)
                parting = (rng.sign() * (seconds - rng.pick(list(seconds)))).clip(0) * rng.chance(0.2)
                member_path = path + member * (beside + np.outer(parting, 0.5 * rng.normals(2))) + sway
                yield from self.actor(view, random_person(rng, uniform), member_path, path_heading(path, heading))

    def square(self) -> Iterator[Actor]:
        """Yield people from above who cross a square. Some walk up to one another, stand for a while and part."""
        rng, seconds = self.rng, self.seconds
        view = random_viewpoint(rng, self.screen.min(), self.screen.min() * rng.uniform(0.12, 0.3) / 1.75, False)
        coats = [random_colour(rng, 0.9), random_colour(rng, 0.9)]
        for _ in range(rng.pick([2, 3, 4])):
            position, meeting_time = self.visible_position(view), rng.pick(list(seconds))
            stay = rng.uniform(0, 2.5) * rng.chance(0.6)
            for _ in range(rng.pick([1, 2, 3], [1, 3, 1])):
                arrival, speed = rng.angle(), rng.uniform(0.8, 1.7)
                departure = arrival + (rng.angle() if rng.chance(0.7 if stay else 0.2) else 0)
                since = seconds - meeting_time - rng.normal(0.4)
                headings = arrival + (departure - arrival) * (since - stay + 0.5).clip(0, 1)
                headings += rng.pick([0.05, 0.3]) * rng.sine_wave(seconds, 4, 15)
                pace = speed * (1.5 * (np.abs(since) - stay) + (stay == 0)).clip(0.03, 1) * np.diff(seconds, prepend=0)
                path = (pace[:, None] * unit_vector(headings)).cumsum(0)
                path += position + 0.45 * rng.normals(2) - path[np.abs(since).argmin()]
                yield from self.actor(view, random_person(rng, coats if rng.chance(0.3) else None), path, headings)

    def close_up(self) -> list[Actor]:
        """Return one person or vehicle that fills much of the image."""
        rng = self.rng
        solid = random_person(rng) if rng.chance(0.4) else random_vehicle(rng, rng.pick(["car", "van", "lorry", "bus"]))
        side = self.screen.min()
        view = random_viewpoint(rng, side, side * rng.uniform(0.35, 1.3) / solid.height, rng.chance(0.5))
        heading, self.cutout_share = rng.angle(), 0
        path = self.walk(view.distance * np.array([rng.normal(0.1), np.cos(view.pitch)]), heading)
        return self.actor(view, solid, path, path_heading(path, heading))

    def traffic(self) -> Iterator[Actor]:
        """Yield the vehicles on a straight road, which flow or queue."""
        rng, seconds, at_eye_level = self.rng, self.seconds, self.rng.chance(0.18)
        width = self.screen.min() * rng.log_uniform(0.09 if at_eye_level else 0.035, 0.25)
        view = random_viewpoint(rng, self.screen.min(), width / 1.8, at_eye_level)
        angle = rng.pick([np.pi / 2 + rng.normal(0.2), rng.normal(0.15), rng.uniform(0, np.pi)], [5, 2, 3])
        along, across = np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
        middle = view.distance * np.array([rng.normal(0.08), np.cos(view.pitch)])
        lanes, is_two_way, side = rng.pick([1, 2, 3, 4, 6]), rng.chance(0.7), rng.sign()
        pace, spacing = rng.log_uniform(3, 30), rng.log_uniform(6, 50)
        reach = view.distance * rng.uniform(1, 4)
        for lane in range(lanes):
            direction = side * (-1 if is_two_way and lane >= lanes / 2 else 1)
            is_queue, speed = rng.chance(0.2), pace * rng.uniform(0.8, 1.2)
            period, phase = rng.uniform(2, 8), rng.uniform(0, 1)
            position, number = reach, 0
            while position > -reach - speed * seconds[-1] and number < 60:
                solid = random_vehicle(rng, rng.pick(["car", "van", "lorry", "bus"], [0.72, 0.14, 0.1, 0.04]))
                gap = rng.uniform(0.5, 3) if is_queue else 2 + spacing * rng.generator.exponential()
                position, number = position - solid.radius - gap, number + 1
                driven = speed * seconds * (1 + rng.normal(0.03))
                if is_queue:
                    driven = min(speed, 5) * (stop_and_go(seconds, 0.6 * number, period, phase) + 0.3 * number)
                lane_change = rng.sign() * LANE_WIDTH * rng.chance(0.05)
                shift = lane_change * ((seconds - rng.pick(list(seconds))) / 3).clip(0, 1)
                aside = (lane - (lanes - 1) / 2) * LANE_WIDTH + rng.normal(0.3) + shift
                path = middle + np.outer(direction * (position + driven), along) + np.outer(aside, across)
                yield from self.actor(view, solid, path, np.full(len(path), angle + np.pi * (direction < 0)))
                position -= solid.radius


STREET_SCENES = {"close_up": Street.close_up, "crowd": Street.crowd, "square": Street.square, "traffic": Street.traffic}
"""The method that makes the actors of each kind of scene."""
