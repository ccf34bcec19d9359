"""A simulated camera. Lengths are in pixels, and places count from the middle of the frame."""

from typing import NamedTuple

import numpy as np

from .rng import Rng


class Camera(NamedTuple):
    """A camera's way, with a row for each frame.

    Attributes:
        pan: `(T, 2)`, which moves everything.
        zoom: `(T,)`, as a logarithm.
        roll: `(T,)`, in radians.
        travel: `(T, 2)`, which moves things by their nearness.
        advance: `(T,)`, the same for the zoom.
    """

    pan: np.ndarray
    zoom: np.ndarray
    roll: np.ndarray
    travel: np.ndarray
    advance: np.ndarray

    def is_fixed(self) -> bool:
        return not any(field.any() for field in self)

    def turn(self, frame: int, nearness: float = 0.0) -> np.ndarray:
        """Return the `(2, 2)` matrix from the world's steps to the screen's."""
        cosine, sine = np.cos(self.roll[frame]), np.sin(self.roll[frame])
        return np.exp(self.zoom[frame] + nearness * self.advance[frame]) * np.array([[cosine, -sine], [sine, cosine]])

    def on_screen(self, frame: int, place: np.ndarray, nearness: float) -> np.ndarray:
        return self.turn(frame, nearness) @ (place - self.pan[frame] - nearness * self.travel[frame])


def fixed_camera(count: int) -> Camera:
    return Camera(np.zeros((count, 2)), np.zeros(count), np.zeros(count), np.zeros((count, 2)), np.zeros(count))


def _shake(rng: Rng, times: np.ndarray, amount: float) -> np.ndarray:
    return amount * (0.5 * rng.wave(times, 2.5, 9) + rng.wave(times, 8, 25) + rng.wave(times, 20, 70))


def random_camera(rng: Rng, times: np.ndarray, side: int, with_depth: bool, pace: float = 1.0) -> Camera:
    """Return a camera that shakes, pans, patrols or, `with_depth`, travels. `side` is the frame's short one."""
    camera, middle = fixed_camera(len(times)), times - np.median(times)
    if rng.chance(0.75):
        shake = rng.log_uniform(0.0004, 0.01)
        camera.pan[:] = np.column_stack([_shake(rng, times, side * shake) for _ in "xy"])
        camera.roll[:] = _shake(rng, times, shake * rng.uniform(0, 1))
    heading = rng.normal(0.3) + rng.pick([0, np.pi]) if rng.chance(0.85) else rng.uniform(0, 7)
    way = side * np.array([np.cos(heading), np.sin(heading)])
    progress = middle + rng.uniform(0, 4) * rng.wave(times, 30, 120)
    if rng.chance(0.25):  # It rests, moves, and rests again.
        length = rng.log_uniform(3, 20)
        progress = length * np.tanh((times - rng.pick(list(times))) / length)
    if rng.chance(0.65):
        camera.pan[:] += np.outer(progress, way * pace * rng.log_uniform(0.0005, 0.04))
    if rng.chance(0.3):
        camera.zoom[:] = (rng.normal(0.008 * pace) * progress).clip(-0.5, 0.6)
    if with_depth:
        bob = np.column_stack([rng.wave(times, 12, 40) for _ in "xy"]) * side * rng.log_uniform(0.002, 0.03)
        camera.travel[:] = np.outer(progress, way * rng.log_uniform(0.001, 0.025)) + bob * rng.chance(0.6)
        if rng.chance(0.3):
            camera.advance[:] = (rng.pick([1, 1, -1]) * rng.log_uniform(0.003, 0.03) * progress).clip(-1.2, 1.2)
            camera.travel[:] *= rng.uniform(0, 0.5)
    return camera
