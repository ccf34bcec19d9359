"""A simulated camera. Lengths are in pixels, and positions count from the middle of the frame.

A point's disparity is its inverse depth: 0 on the horizon, and about 1 on the floor at the frame's lower edge.
"""

from typing import NamedTuple

import numpy as np

from .arrays import rotation, unit_vector
from .rng import Rng


class Camera(NamedTuple):
    """A camera's motion, with a row for each frame.

    Attributes:
        pan: `(T, 2)` shift of the whole view.
        zoom: `(T,)` logarithm of the scale of the whole view.
        roll: `(T,)` in radians.
        translation: `(T, 2)` motion to the side, which shifts each point in proportion to its disparity.
        dolly: `(T,)` motion forwards, which adds to each point's zoom in proportion to its disparity.
    """

    pan: np.ndarray
    zoom: np.ndarray
    roll: np.ndarray
    translation: np.ndarray
    dolly: np.ndarray

    def is_fixed(self) -> bool:
        return not any(values.any() for values in self)

    def matrix(self, frame: int, disparity: float = 0.0) -> np.ndarray:
        """Return the `(2, 2)` matrix that turns and scales the world onto the screen."""
        return np.exp(self.zoom[frame] + disparity * self.dolly[frame]) * rotation(self.roll[frame])

    def project(self, frame: int, position: np.ndarray, disparity: float) -> np.ndarray:
        return self.matrix(frame, disparity) @ (position - self.pan[frame] - disparity * self.translation[frame])


def fixed_camera(count: int) -> Camera:
    return Camera(np.zeros((count, 2)), np.zeros(count), np.zeros(count), np.zeros((count, 2)), np.zeros(count))


def _shake(rng: Rng, times: np.ndarray, amount: float) -> np.ndarray:
    return amount * (0.5 * rng.sine_wave(times, 2.5, 9) + rng.sine_wave(times, 8, 25) + rng.sine_wave(times, 20, 70))


def random_camera(rng: Rng, times: np.ndarray, side: int, with_depth: bool, pace: float = 1.0) -> Camera:
    """Return a camera that shakes, pans, patrols or, `with_depth`, travels. `side` is the short side."""
    camera, centred_times = fixed_camera(len(times)), times - np.median(times)
    if rng.chance(0.75):
        shake = rng.log_uniform(0.0004, 0.01)
        camera.pan[:] = np.column_stack([_shake(rng, times, side * shake) for _ in "xy"])
        camera.roll[:] = _shake(rng, times, shake * rng.uniform(0, 1))
    heading = rng.heading(0.85, 0.3)
    direction = side * unit_vector(heading)
    progress = centred_times + rng.uniform(0, 4) * rng.sine_wave(times, 30, 120)
    if rng.chance(0.25):  # It rests, moves, and rests again.
        length = rng.log_uniform(3, 20)
        progress = length * np.tanh((times - rng.pick(list(times))) / length)
    if rng.chance(0.65):
        camera.pan[:] += np.outer(progress, direction * pace * rng.log_uniform(0.0005, 0.04))
    if rng.chance(0.3):
        camera.zoom[:] = (rng.normal(0.008 * pace) * progress).clip(-0.5, 0.6)
    if with_depth:
        bob = rng.sway(times, 12, 40) * side * rng.log_uniform(0.002, 0.03)
        camera.translation[:] = np.outer(progress, direction * rng.log_uniform(0.001, 0.025)) + bob * rng.chance(0.6)
        if rng.chance(0.3):
            camera.dolly[:] = (rng.pick([1, 1, -1]) * rng.log_uniform(0.003, 0.03) * progress).clip(-1.2, 1.2)
            camera.translation[:] *= rng.uniform(0, 0.5)
    return camera
