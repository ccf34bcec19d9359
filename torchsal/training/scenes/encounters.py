"""Things that meet, part, leave and follow one another in the image's plane. Positions count from its middle."""

from collections.abc import Iterator

import numpy as np

from .actors import Actor, place_actor, place_scenery
from .arrays import extent, unit_vector
from .assets import AssetLibrary
from .camera import Camera
from .figures import Figure, FigureLayer, cutout_figure, drawn_figure, plain_figure, premultiply, random_figure
from .rng import Rng
from .streets.street import path_heading, stop_and_go


class Encounters:
    """Makes the actors of one scene on a `screen` of that width and height, at these `times` in frames."""

    RIGID_SHARE = 0.25  # The share of scenes whose figures are all rigid shapes.

    def __init__(self, rng: Rng, library: AssetLibrary, camera: Camera, times: np.ndarray, screen: np.ndarray) -> None:
        self.rng, self.library, self.camera, self.times, self.screen = rng, library, camera, times, screen
        self.side, self.length = screen.min(), max(times[-1], 24)
        self.make_figure = plain_figure if rng.chance(self.RIGID_SHARE) else random_figure

    def figures(self, count: int, typical_size: float, twin_chance: float) -> list[tuple[Figure, float]]:
        """Return figures and their sizes. Each repeats the one before with the chance `twin_chance`."""
        figures: list[tuple[Figure, float]] = []
        for _ in range(count):
            size = max(typical_size * self.rng.log_uniform(0.65, 1.4), 5)
            is_twin = bool(figures) and self.rng.chance(twin_chance)
            figures.append(figures[-1] if is_twin else (self.make_figure(self.rng, self.library, size), size))
        return figures

    def actor(self, figure: Figure, size: float, path: np.ndarray) -> Actor:
        """Return an actor whose limbs rest when it does."""
        moves = np.append(False, np.diff(path, axis=0).any(1))
        clock = (np.diff(self.times, prepend=0) * moves).cumsum() * self.rng.chance(0.8) + self.rng.integer(50)
        return place_actor(figure, size, self.camera, path, clock)

    def random_position(self) -> np.ndarray:
        return self.screen * 0.8 * self.rng.offset()

    def random_direction(self) -> np.ndarray:
        return unit_vector(self.rng.heading(0.65, 0.25))

    def whole_things(self) -> Iterator[Actor]:
        """Yield a real object, often large and of many parts, or a few of them in rows of their own."""
        rng, count = self.rng, self.rng.pick([1, 1, 2, 3])
        for row in range(count):
            size = self.side * rng.log_uniform(0.25, 1.35) / count
            figure = (cutout_figure if self.library.cutouts else drawn_figure)(rng, self.library, size)
            position = self.screen * (rng.normal(0.2), (row + 0.5) / count - 0.5 + rng.normal(0.08))
            step = self.random_direction() * self.side * rng.log_uniform(0.001, 0.04)
            yield self.actor(figure, size, position + np.outer(self.times - np.median(self.times), step))

    def post(self, position: np.ndarray) -> Actor:
        """Return scenery that stands upright across the whole image."""
        width = max(round(self.side * self.rng.log_uniform(0.02, 0.15)), 2)
        texture = self.library.texture(self.rng, 2 * self.screen[1], width)
        layers = [FigureLayer(premultiply(texture, np.ones(texture.shape[:2])), extent(texture) / 2, np.zeros(2), 0)]
        return place_scenery(lambda _: layers, self.side, self.camera, position, 0)

    def behind_posts(self) -> list[Actor]:
        """Return a thing or two that pass behind upright posts."""
        rng, actors = self.rng, []
        for figure, size in self.figures(rng.pick([1, 1, 2]), self.side * rng.log_uniform(0.2, 0.7), 0):
            step = rng.sign() * self.side * rng.log_uniform(0.004, 0.04) * np.array([1, rng.normal(0.1)])
            path = 0.5 * self.random_position() + np.outer(self.times - np.median(self.times), step)
            actors.append(self.actor(figure, size, path))
        spots = actors[0].positions * (1, 0)
        posts = [self.post(rng.pick(list(spots)) + 0.1 * self.random_position()) for _ in range(rng.pick([1, 2, 3]))]
        return actors + posts

    def swarm(self) -> Iterator[Actor]:
        """Yield many small things that each keep to a place of their own, as flies do in their wells."""
        rng, times = self.rng, self.times
        size = rng.log_uniform(4, 16)
        pitch, shape = size * rng.uniform(1.7, 3.5), np.array([rng.pick([4, 8, 10]), rng.pick([2, 4, 6])])
        middle = 0.3 * self.random_position()
        drift = np.outer(times, self.random_direction() * rng.log_uniform(0.1, 3) * rng.chance(0.5))
        figures = self.figures(shape.prod(), size, rng.pick([0, 1]))
        for (figure, actor_size), cell in zip(figures, np.ndindex(*shape), strict=True):
            sway = rng.sway(times, 12, 60) * (pitch - size) * rng.uniform(0.1, 0.4)
            yield self.actor(figure, actor_size, middle + pitch * (cell - shape / 2) + sway + drift)

    def meeting(self) -> Iterator[Actor]:
        """Yield a few things that meet, and may go on together. Each then passes, turns back or turns away."""
        rng, times, size = self.rng, self.times, self.side * self.rng.log_uniform(0.1, 0.5)
        position, speed = 0.6 * self.random_position(), self.side * rng.log_uniform(0.004, 0.035)
        meeting_time = self.length * rng.uniform(0.2, 0.8)
        stay = self.length * rng.uniform(0, 0.5) * rng.chance(0.4)
        joint_step = self.random_direction() * speed * rng.pick([0, 1, 1])
        together = np.outer((times - meeting_time).clip(-stay, stay), joint_step)
        for figure, actor_size in self.figures(rng.pick([2, 2, 2, 3, 4]), size, 0.25):
            arrival = self.random_direction() * speed * rng.pick([0, rng.uniform(0.5, 1.3)], [1, 6])
            odds = [0.35, 0.2, 0.45] if stay else [0.7, 0.15, 0.15]
            departure = rng.pick([arrival, -arrival, self.random_direction() * speed], odds)
            beside = actor_size * rng.uniform(0.3 if stay else 0, 0.6) * self.random_direction()
            if departure is not arrival and not stay:
                beside -= 0.35 * actor_size * arrival / speed
            before, after = (times - meeting_time + stay).clip(None, 0), (times - meeting_time - stay).clip(0)
            path = np.outer(before, arrival) + np.outer(after, departure)
            yield self.actor(figure, actor_size, position + beside + together + path)

    def comings_and_goings(self) -> Iterator[Actor]:
        """Yield a few things that leave the image. Each may come back, or a stranger may come in its place."""
        rng, times = self.rng, self.times
        for figure, size in self.figures(rng.pick([1, 2, 3]), self.side * rng.log_uniform(0.1, 0.4), 0):
            start, direction = self.random_position(), self.random_direction()
            to_edges = (self.screen / 2 + size - start * np.sign(direction)) / np.abs(direction).clip(1e-3)
            exit_point = start + direction * to_edges.min()
            exit_time, absence = self.length * rng.uniform(0.15, 0.45), min(self.length * rng.uniform(0, 0.4), 55)
            end = start + 0.3 * self.random_position()
            out = exit_point + np.outer((1 - times / exit_time).clip(0), start - exit_point)
            progress = ((times - exit_time - absence) / (exit_time * rng.uniform(0.7, 1.5))).clip(0, 1.3)
            back = exit_point + np.outer(progress, end - exit_point)
            if rng.chance(0.6):
                yield self.actor(figure, size, out + back - exit_point)
            else:
                yield from (self.actor(figure, size, out), self.actor(*self.figures(1, size, 0)[0], back))

    def procession(self) -> Iterator[Actor]:
        """Yield things that cross the image in turn on a few lanes: apart, in a queue, or very fast."""
        rng, times = self.rng, self.times
        size = self.side * (rng.log_uniform(0.07, 0.35) if rng.chance(0.88) else rng.log_uniform(0.6, 1.3))
        twin_chance, direction, origin = rng.pick([0, 0.5, 1]), self.random_direction(), 0.7 * self.random_position()
        for lane in range(rng.pick([1, 1, 2, 3]) if size < 0.4 * self.side else 1):
            is_queue, reach = rng.chance(0.3), np.abs(direction) @ self.screen / 2 + 1.5 * size
            speed = min(size * rng.log_uniform(0.04, 0.25 if is_queue else 1.3), 0.25 * self.side)
            period, phase, sign = rng.uniform(16, 50), rng.uniform(0, 1), rng.sign()
            gaps = size * (rng.uniform(1.2, 2) if is_queue else rng.log_uniform(1.5, 25))
            if not is_queue and rng.chance(0.3):  # One at a time.
                gaps += 2 * reach
            start = origin + lane * size * rng.uniform(0.8, 1.8) * np.array([-direction[1], direction[0]])
            position = reach * rng.uniform(-1, 1) if not is_queue else reach * rng.uniform(-0.5, 0.3)
            count = min(int((position + reach + speed * times[-1]) / gaps) + 1, 10)
            for number, (figure, actor_size) in enumerate(self.figures(count, size, twin_chance)):
                clock = stop_and_go(times, 2 * number, period, phase) + number if is_queue else times
                path = start + np.outer(sign * (position + speed * clock), direction)
                yield self.actor(figure, actor_size, path)
                position -= gaps * rng.uniform(0.9, 1.15)

    def abreast(self) -> Iterator[Actor]:
        """Yield things that keep pace side by side, with a gap between them that a shadow can bridge."""
        rng, times = self.rng, self.times
        size = self.side * rng.log_uniform(0.08, 0.33)
        direction = self.random_direction()[:: rng.pick([1, -1], [1, 2])]
        aside, step = size * np.array([-direction[1], direction[0]]), direction * size * rng.log_uniform(0.03, 0.25)
        middle = 0.5 * self.random_position()
        for row in range(rng.pick([1, 2, 3])):
            position = middle + row * size * rng.uniform(2, 4) * direction + rng.normal(0.4) * aside
            for figure, actor_size in self.figures(rng.pick([1, 2, 3, 4], [1, 5, 2, 1]), size, rng.pick([0, 0.5])):
                pace = step * (1 + rng.normal(0.05))
                path = position + size * rng.normal(0.3) * direction + np.outer(times - np.median(times), pace)
                yield self.actor(figure, actor_size, path)
                position = position + rng.uniform(1.1, 2.1) * aside

    def oncoming(self) -> Iterator[Actor]:
        """Yield things that hurry across on a road. About when one has left, the next comes in, mostly against it."""
        rng, times = self.rng, self.times
        size = self.side * rng.log_uniform(0.08, 0.32)
        direction, position = self.random_direction(), 0.5 * self.random_position()
        aside = size * rng.uniform(0.25, 0.9) * np.array([-direction[1], direction[0]])
        reach = (self.screen / 2 / np.abs(direction).clip(1e-3)).min() + size
        pace, pause = min(size * rng.log_uniform(0.25, 1.4), 0.25 * self.side), rng.uniform(2, 24)
        entry, sign = rng.uniform(-5, 5), rng.sign()
        for figure, actor_size in self.figures(10, size, rng.pick([0, 0.5, 1])):
            if entry < times[-1]:
                speed = pace * rng.uniform(0.85, 1.2)
                path = position + sign * (aside + np.outer(speed * (times - entry) - reach, direction))
                yield self.actor(figure, actor_size, path)
                entry += 2 * reach / speed + pause * rng.uniform(-0.3, 1)
                sign *= rng.pick([-1, 1], [4, 1])

    def arena(self) -> Iterator[Actor]:
        """Yield look-alike animals or insects from above, which wander, dart and rest."""
        rng, times = self.rng, self.times
        size = max(self.side * rng.log_uniform(0.025, 0.25), 4)
        count = max(min(round(rng.log_uniform(1, 30)), int(self.side / size)), 1)
        figure = (drawn_figure if rng.chance(0.7) else random_figure)(rng, self.library, size)
        room, pace = self.screen * rng.uniform(0.15, 0.47), size * rng.log_uniform(0.03, 0.4)
        for _ in range(count):
            turns = rng.angle() + sum(rng.uniform(0, 2) * rng.sine_wave(times, low, 3 * low) for low in (12, 40))
            speeds = pace * (rng.uniform(0.2, 1) + rng.sine_wave(times, 15, 90)).clip(0) * np.diff(times, prepend=0)
            walk = (speeds[:, None] * unit_vector(turns)).cumsum(0)
            path = room * np.sin(walk / room + rng.generator.uniform(-1.3, 1.3, 2))  # It turns back at the walls.
            actor = self.actor(figure, size, path)
            actor.angles, actor.scales = actor.angles + path_heading(path), actor.scales * rng.uniform(0.85, 1.15)
            yield actor


ENCOUNTERS = {
    "abreast": Encounters.abreast,
    "arena": Encounters.arena,
    "behind_posts": Encounters.behind_posts,
    "comings_and_goings": Encounters.comings_and_goings,
    "meeting": Encounters.meeting,
    "oncoming": Encounters.oncoming,
    "procession": Encounters.procession,
    "swarm": Encounters.swarm,
    "whole_things": Encounters.whole_things,
}
"""The method that makes the actors of each kind of scene."""
