"""Things that meet, part, leave and follow one another in the picture's plane. Places count from its middle."""

import numpy as np

from .actors import Actor, placed
from .assets import Library
from .camera import Camera
from .figures import Figure, FigureLayer, cutout_figure, drawn_figure, plain_figure, random_figure, sprite_of
from .rng import Rng
from .streets.street import heading_of, stop_and_go


class Encounters:
    """Makes the actors of one scene on a `screen` of that width and height, at these `times` in frames."""

    PLAIN = 0.25  # The share of scenes whose cast are rigid shapes.

    def __init__(self, rng: Rng, library: Library, camera: Camera, times: np.ndarray, screen: np.ndarray) -> None:
        self.rng, self.library, self.camera, self.times, self.screen = rng, library, camera, times, screen
        self.side, self.length = screen.min(), max(times[-1], 24)
        self.figure = plain_figure if rng.chance(self.PLAIN) else random_figure

    def cast(self, count: int, size: float, alike: float) -> list[tuple[Figure, float]]:
        """Return figures of about `size`, each with its own. One repeats the last with the chance `alike`."""
        cast: list[tuple[Figure, float]] = []
        for _ in range(count):
            own = max(size * self.rng.log_uniform(0.65, 1.4), 5)
            is_twin = bool(cast) and self.rng.chance(alike)
            cast.append(cast[-1] if is_twin else (self.figure(self.rng, self.library, own), own))
        return cast

    def actor(self, figure: Figure, size: float, path: np.ndarray) -> Actor:
        """Return an actor whose limbs rest when it does."""
        moves = np.append(False, np.diff(path, axis=0).any(1))
        clock = (np.diff(self.times, prepend=0) * moves).cumsum() * self.rng.chance(0.8) + self.rng.below(50)
        return placed(figure, size, self.camera, path, clock, 0)

    def anywhere(self) -> np.ndarray:
        return self.screen * 0.8 * (self.rng.generator.random(2) - 0.5)

    def direction(self) -> np.ndarray:
        rng = self.rng
        angle = rng.normal(0.25) + rng.pick([0, np.pi]) if rng.chance(0.65) else rng.uniform(0, 7)
        return np.array([np.cos(angle), np.sin(angle)])

    def whole_things(self) -> list[Actor]:
        """Return a real object, often large and of many parts, or a few of them in rows of their own."""
        rng, count, actors = self.rng, self.rng.pick([1, 1, 2, 3]), []
        for row in range(count):
            size = self.side * rng.log_uniform(0.25, 1.35) / count
            figure = (cutout_figure if self.library.cutouts else drawn_figure)(rng, self.library, size)
            place = self.screen * (rng.normal(0.2), (row + 0.5) / count - 0.5 + rng.normal(0.08))
            step = self.direction() * self.side * rng.log_uniform(0.001, 0.04)
            actors.append(self.actor(figure, size, place + np.outer(self.times - np.median(self.times), step)))
        return actors

    def post(self, place: np.ndarray) -> Actor:
        """Return scenery that stands upright across the whole picture."""
        width = max(round(self.side * self.rng.log_uniform(0.02, 0.15)), 2)
        cloth = self.library.texture(self.rng, 2 * self.screen[1], width)
        middle = np.array(cloth.shape[1::-1]) / 2
        layers = [FigureLayer(sprite_of(cloth, np.ones(cloth.shape[:2])), middle, np.zeros(2), 0)]
        actor = placed(lambda _: layers, self.side, self.camera, np.tile(place, (len(self.times), 1)), self.times, 0)
        actor.is_object = False
        return actor

    def behind_posts(self) -> list[Actor]:
        """Return a thing or two that pass behind upright posts."""
        rng, actors = self.rng, []
        for figure, size in self.cast(rng.pick([1, 1, 2]), self.side * rng.log_uniform(0.2, 0.7), 0):
            step = rng.sign() * self.side * rng.log_uniform(0.004, 0.04) * np.array([1, rng.normal(0.1)])
            path = 0.5 * self.anywhere() + np.outer(self.times - np.median(self.times), step)
            actors.append(self.actor(figure, size, path))
        ways = actors[0].places * (1, 0)
        posts = [self.post(rng.pick(list(ways)) + 0.1 * self.anywhere()) for _ in range(rng.pick([1, 2, 3]))]
        return actors + posts

    def swarm(self) -> list[Actor]:
        """Return many small things that each keep to a place of their own, as flies do in their wells."""
        rng, times, actors = self.rng, self.times, []
        size = rng.log_uniform(4, 16)
        pitch, shape = size * rng.uniform(1.7, 3.5), np.array([rng.pick([4, 8, 10]), rng.pick([2, 4, 6])])
        middle, drift = 0.3 * self.anywhere(), self.direction() * rng.log_uniform(0.1, 3) * rng.chance(0.5)
        cast = self.cast(shape.prod(), size, rng.pick([0, 1]))
        for (figure, own), cell in zip(cast, np.ndindex(*shape), strict=True):
            sway = np.column_stack([rng.wave(times, 12, 60) for _ in "xy"]) * (pitch - size) * rng.uniform(0.1, 0.4)
            actors.append(self.actor(figure, own, middle + pitch * (cell - shape / 2) + sway + np.outer(times, drift)))
        return actors

    def meeting(self) -> list[Actor]:
        """Return a few that meet, and may go on together. Each then passes, turns back or turns away."""
        rng, times, size = self.rng, self.times, self.side * self.rng.log_uniform(0.1, 0.5)
        place, speed = 0.6 * self.anywhere(), self.side * rng.log_uniform(0.004, 0.035)
        met = self.length * rng.uniform(0.2, 0.8)
        stay = self.length * rng.uniform(0, 0.5) * rng.chance(0.4)
        together = np.outer((times - met).clip(-stay, stay), self.direction() * speed * rng.pick([0, 1, 1]))
        actors = []
        for figure, own in self.cast(rng.pick([2, 2, 2, 3, 4]), size, 0.25):
            arrival = self.direction() * speed * rng.pick([0, rng.uniform(0.5, 1.3)], [1, 6])
            odds = [0.35, 0.2, 0.45] if stay else [0.7, 0.15, 0.15]
            departure = rng.pick([arrival, -arrival, self.direction() * speed], odds)
            beside = own * rng.uniform(0.3 if stay else 0, 0.6) * self.direction()
            if departure is not arrival and not stay:
                beside -= 0.35 * own * arrival / speed
            before, after = (times - met + stay).clip(None, 0), (times - met - stay).clip(0)
            way = np.outer(before, arrival) + np.outer(after, departure)
            actors.append(self.actor(figure, own, place + beside + together + way))
        return actors

    def comings_and_goings(self) -> list[Actor]:
        """Return a few that leave the picture. Each may come back, or a stranger may come in its place."""
        rng, times, actors = self.rng, self.times, []
        for figure, size in self.cast(rng.pick([1, 2, 3]), self.side * rng.log_uniform(0.1, 0.4), 0):
            start, way = self.anywhere(), self.direction()
            door = start + way * ((self.screen / 2 + size - start * np.sign(way)) / np.abs(way).clip(1e-3)).min()
            left, away = self.length * rng.uniform(0.15, 0.45), min(self.length * rng.uniform(0, 0.4), 55)
            end = start + 0.3 * self.anywhere()
            out = door + np.outer((1 - times / left).clip(0), start - door)
            back = door + np.outer(((times - left - away) / (left * rng.uniform(0.7, 1.5))).clip(0, 1.3), end - door)
            if rng.chance(0.6):
                actors.append(self.actor(figure, size, out + back - door))
            else:
                actors += [self.actor(figure, size, out), self.actor(*self.cast(1, size, 0)[0], back)]
        return actors

    def procession(self) -> list[Actor]:
        """Return things that cross the picture in turn on a few lanes: apart, in a queue, or very fast."""
        rng, times, actors = self.rng, self.times, []
        size = self.side * (rng.log_uniform(0.07, 0.35) if rng.chance(0.88) else rng.log_uniform(0.6, 1.3))
        alike, way, place = rng.pick([0, 0.5, 1]), self.direction(), 0.7 * self.anywhere()
        for lane in range(rng.pick([1, 1, 2, 3]) if size < 0.4 * self.side else 1):
            is_queue, reach = rng.chance(0.3), np.abs(way) @ self.screen / 2 + 1.5 * size
            speed = min(size * rng.log_uniform(0.04, 0.25 if is_queue else 1.3), 0.25 * self.side)
            period, phase, sense = rng.uniform(16, 50), rng.uniform(0, 1), rng.sign()
            gaps = size * (rng.uniform(1.2, 2) if is_queue else rng.log_uniform(1.5, 25))
            if not is_queue and rng.chance(0.3):  # One at a time.
                gaps += 2 * reach
            start = place + lane * size * rng.uniform(0.8, 1.8) * np.array([-way[1], way[0]])
            position = reach * rng.uniform(-1, 1) if not is_queue else reach * rng.uniform(-0.5, 0.3)
            count = min(int((position + reach + speed * times[-1]) / gaps) + 1, 10)
            for number, (figure, own) in enumerate(self.cast(count, size, alike)):
                clock = stop_and_go(times, 2 * number, period, phase) + number if is_queue else times
                actors.append(self.actor(figure, own, start + np.outer(sense * (position + speed * clock), way)))
                position -= gaps * rng.uniform(0.9, 1.15)
        return actors

    def abreast(self) -> list[Actor]:
        """Return things that keep pace side by side, with a gap between them that a shadow can bridge."""
        rng, times, actors = self.rng, self.times, []
        size = self.side * rng.log_uniform(0.08, 0.33)
        way = self.direction()[:: rng.pick([1, -1], [1, 2])]
        aside, step = size * np.array([-way[1], way[0]]), way * size * rng.log_uniform(0.03, 0.25)
        middle = 0.5 * self.anywhere()
        for row in range(rng.pick([1, 2, 3])):
            place = middle + row * size * rng.uniform(2, 4) * way + rng.normal(0.4) * aside
            for figure, own in self.cast(rng.pick([1, 2, 3, 4], [1, 5, 2, 1]), size, rng.pick([0, 0.5])):
                pace = step * (1 + rng.normal(0.05))
                path = place + size * rng.normal(0.3) * way + np.outer(times - np.median(times), pace)
                actors.append(self.actor(figure, own, path))
                place = place + rng.uniform(1.1, 2.1) * aside
        return actors

    def oncoming(self) -> list[Actor]:
        """Return things that hurry across on a road. About when one has left, the next comes in, mostly against it."""
        rng, times, actors = self.rng, self.times, []
        size, way, place = self.side * rng.log_uniform(0.08, 0.32), self.direction(), 0.5 * self.anywhere()
        aside = size * rng.uniform(0.25, 0.9) * np.array([-way[1], way[0]])
        reach = (self.screen / 2 / np.abs(way).clip(1e-3)).min() + size
        pace, pause = min(size * rng.log_uniform(0.25, 1.4), 0.25 * self.side), rng.uniform(2, 24)
        entry, sense = rng.uniform(-5, 5), rng.sign()
        for figure, own in self.cast(10, size, rng.pick([0, 0.5, 1])):
            if entry < times[-1]:
                speed = pace * rng.uniform(0.85, 1.2)
                path = place + sense * (aside + np.outer(speed * (times - entry) - reach, way))
                actors.append(self.actor(figure, own, path))
                entry += 2 * reach / speed + pause * rng.uniform(-0.3, 1)
                sense *= rng.pick([-1, 1], [4, 1])
        return actors

    def arena(self) -> list[Actor]:
        """Return look-alike animals or insects from above, which wander, dart and rest."""
        rng, times, actors = self.rng, self.times, []
        size = max(self.side * rng.log_uniform(0.025, 0.25), 4)
        count = max(min(round(rng.log_uniform(1, 30)), int(self.side / size)), 1)
        figure = (drawn_figure if rng.chance(0.7) else random_figure)(rng, self.library, size)
        room, pace = self.screen * rng.uniform(0.15, 0.47), size * rng.log_uniform(0.03, 0.4)
        for _ in range(count):
            turns = rng.uniform(0, 7) + sum(rng.uniform(0, 2) * rng.wave(times, low, 3 * low) for low in (12, 40))
            speeds = pace * (rng.uniform(0.2, 1) + rng.wave(times, 15, 90)).clip(0) * np.diff(times, prepend=0)
            way = (speeds[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])).cumsum(0)
            path = room * np.sin(way / room + rng.generator.uniform(-1.3, 1.3, 2))  # It turns back at the walls.
            actor = self.actor(figure, size, path)
            actor.rolls, actor.scales = actor.rolls + heading_of(path), actor.scales * rng.uniform(0.85, 1.15)
            actors.append(actor)
        return actors
