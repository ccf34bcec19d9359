"""The things in a composed scene, and how they move."""

from dataclasses import dataclass

import numpy as np

from .camera import Camera
from .figures import Figure
from .rng import Rng

OFF_SCREEN = 1e5  # A position, in pixels, at which an actor is not drawn.


@dataclass
class Actor:
    """A figure and its motion.

    Attributes:
        size: about its height, in pixels of the figure.
        positions: `(T, 2)` on the screen, in pixels from the middle.
        clock: `(T,)` the time at which the figure is posed. It stops while the actor rests.
        scales: `(T,)` the screen's pixels to one of the figure's.
        angles: `(T,)` its turn on the screen, in radians.
        is_object: whether it is to be found. Otherwise it is scenery.
        trail: for a wake, dust or smoke: the `(T, 2)` step at which that is left behind.
        camouflage: a `(4, 4)` change of its colours and alpha, towards those of the ground.
        depths: `(T,)` its distance from the camera. Actors without any are drawn last, in their order.
        emphasis: the factor from its opacity to its truth. Above 1, a faint speck still gets a mask of a few pixels.
        travel: the pixels that it moves in the world, over all frames.
    """

    figure: Figure
    size: float
    positions: np.ndarray
    clock: np.ndarray
    scales: np.ndarray
    angles: np.ndarray
    is_object: bool = True
    trail: np.ndarray | None = None
    camouflage: np.ndarray | None = None
    depths: np.ndarray | None = None
    emphasis: float = 1.0
    travel: float = np.inf


def place_actor(
    figure: Figure, size: float, camera: Camera, world: np.ndarray, clock: np.ndarray, disparity: float = 0
) -> Actor:
    """Return an actor as the camera sees it, from its `(T, 2)` positions in the `world`."""
    positions = np.stack([camera.project(frame, position, disparity) for frame, position in enumerate(world)])
    scales = np.exp(camera.zoom + disparity * camera.dolly)
    return Actor(figure, size, positions, clock, scales, camera.roll, travel=np.ptp(world, axis=0).max())


def place_scenery(figure: Figure, size: float, camera: Camera, position: np.ndarray, disparity: float) -> Actor:
    """Return an actor that stands still at one `position` in the world, and is no object."""
    count = len(camera.pan)
    actor = place_actor(figure, size, camera, np.tile(position, (count, 1)), np.zeros(count), disparity)
    actor.is_object = False
    return actor


def paused_clock(rng: Rng, times: np.ndarray, window: int) -> np.ndarray:
    """Return time that stands still for a while: at the start, in the middle or to the end.

    If there are more than `window` frames, it may stand still through all of the first `window`.
    """
    length = times[window - 1]
    if window < len(times) and rng.chance(0.6):
        return (times - length - rng.uniform(0, 10)).clip(0)
    pause = max(length - 3, 0) * rng.uniform(0.3, 0.92)
    start = rng.pick([0, length - pause, rng.uniform(0, length - pause)])
    return times - (times - start).clip(0, pause)


def followed_actor(
    rng: Rng, figure: Figure, size: float, camera: Camera, times: np.ndarray, screen: np.ndarray
) -> Actor:
    """Keep a figure in view, as someone who films it does."""
    sway = rng.sway(times, 30, 160) * screen * rng.log_uniform(0.01, 0.2)
    positions = screen * rng.normals(2).clip(-1.8, 1.8) * rng.pick([0.12, 0.12, 0.25]) + sway
    scales = np.exp((rng.normal(0.008) * (times - np.median(times))).clip(-0.7, 0.5))
    clock = times * rng.chance(0.8)
    actor = Actor(figure, size, positions, clock, scales, camera.roll + 0.08 * rng.sine_wave(times, 30, 200))
    if rng.chance(0.2):
        actor.trail = -np.gradient(positions + camera.pan + camera.translation, axis=0)
    return actor


def camouflage(rng: Rng, actor: Actor, background: np.ndarray) -> None:
    """Bring an actor's colours towards the mean of an image of the `background`, as haze or a plain coat does."""
    contrast, colour = rng.uniform(0.3, 0.8), background[len(background) // 3 :].mean((0, 1))
    actor.camouflage = np.diag([contrast, contrast, contrast, 1.0])
    actor.camouflage[:3, 3] = (1 - contrast) * colour
