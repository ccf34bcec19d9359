"""The random draws from which a clip is made."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import cv2
import numpy as np

Choice = TypeVar("Choice")


class Rng:
    """A seeded generator, with the distributions that scenes need."""

    def __init__(self, *seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return bool(self.generator.random() < probability)

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.generator.random()

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def normal(self, deviation: float) -> float:
        return deviation * self.generator.standard_normal()

    def normals(self, *shape: int) -> np.ndarray:
        return self.generator.standard_normal(shape, np.float32)

    def integer(self, count: int) -> int:
        return int(self.generator.integers(max(count, 1)))

    def sign(self) -> int:
        return self.pick([-1, 1])

    def angle(self) -> float:
        """Return any angle in radians, up to a little more than a full turn."""
        return self.uniform(0, 7)

    def heading(self, sideways: float, deviation: float) -> float:
        """Return a direction in radians. With the chance `sideways` it is about left or right, and otherwise any."""
        return self.normal(deviation) + self.pick([0, np.pi]) if self.chance(sideways) else self.angle()

    def offset(self) -> np.ndarray:
        """Return an x and a y, each between -0.5 and 0.5."""
        return self.generator.random(2) - 0.5

    def pick(self, choices: Sequence[Choice], odds: Sequence[float] | None = None) -> Choice:
        if odds is None:
            return choices[self.integer(len(choices))]
        return choices[self.generator.choice(len(choices), p=np.divide(odds, sum(odds)))]

    def pick_key(self, odds: Mapping[Choice, float]) -> Choice:
        return self.pick(list(odds), list(odds.values()))

    def sine_wave(self, times: np.ndarray, shortest: float, longest: float) -> np.ndarray:
        """Return a sine of `times`, with a period between `shortest` and `longest`."""
        return np.sin(times * math.tau / self.log_uniform(shortest, longest) + self.uniform(0, math.tau))

    def sway(self, times: np.ndarray, shortest: float, longest: float) -> np.ndarray:
        """Return a `(T, 2)` path with a `sine_wave` for each of x and y."""
        return np.column_stack([self.sine_wave(times, shortest, longest) for _ in "xy"])

    def smooth_noise(self, cells: float, height: int, width: int, channels: int = 1, stretch: float = 1) -> np.ndarray:
        """Return smooth noise of about unit deviation, with `cells` bumps down its height, widened by `stretch`."""
        coarse = self.normals(max(round(cells), 2), max(round(cells * width / height / stretch), 2), channels)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
