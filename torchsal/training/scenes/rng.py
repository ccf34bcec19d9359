"""The random draws from which a clip is made."""

import math
from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

Choice = TypeVar("Choice")


def single(values: ArrayLike) -> np.ndarray:
    """Return `values` in single precision, in which OpenCV takes them."""
    return np.asarray(values, np.float32)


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

    def below(self, count: int) -> int:
        return int(self.generator.integers(max(count, 1)))

    def sign(self) -> int:
        return self.pick([-1, 1])

    def pick(self, choices: Sequence[Choice], odds: Sequence[float] | None = None) -> Choice:
        if odds is None:
            return choices[self.below(len(choices))]
        return choices[self.generator.choice(len(choices), p=np.divide(odds, sum(odds)))]

    def wave(self, times: np.ndarray, shortest: float, longest: float) -> np.ndarray:
        """Return a sine of `times`, whose period lies between these many frames."""
        return np.sin(times * math.tau / self.log_uniform(shortest, longest) + self.uniform(0, math.tau))

    def field(self, cells: float, height: int, width: int, channels: int = 1, stretch: float = 1.0) -> np.ndarray:
        """Return smooth noise of about unit deviation, with `cells` bumps down its height, widened by `stretch`."""
        coarse = self.normals(max(round(cells), 2), max(round(cells * width / height / stretch), 2), channels)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
