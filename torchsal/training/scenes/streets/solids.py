"""People and vehicles as simple solids, which can be drawn from any side.

A solid's own axes are x ahead, y to its left and z up, in metres from the ground below its middle.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import float32
from ..assets import AssetLibrary
from ..figures import Figure, FigureLayer
from ..rng import Rng

SUBPIXEL_BITS = 4  # The bits after the point in the coordinates that OpenCV draws.


class Primitive(NamedTuple):
    """A rod of this `thickness` between two `points`, or a flat convex polygon of more.

    The `details` are drawn right after it, as windows are on a wall.
    """

    points: np.ndarray
    colour: np.ndarray
    thickness: float = 0.0
    details: tuple["Primitive", ...] = ()


class Solid(NamedTuple):
    """A thing with a `height`, and a `radius` about its vertical axis, in metres.

    `tiers` gives its shapes from the metres travelled. Each tier stands on the one before, and is drawn over it.
    """

    height: float
    radius: float
    tiers: Callable[[float], list[list[Primitive]]]


def random_colour(rng: Rng, dullness: float) -> np.ndarray:
    """Return the RGB of clothes or paintwork. It is near black, grey or white with the chance `dullness`."""
    if rng.chance(dullness):
        level = rng.pick([rng.uniform(0.04, 0.2), rng.uniform(0.04, 0.25), rng.uniform(0.2, 0.95)])
        return (level * (1 + 0.12 * rng.normals(3))).clip(0, 1)
    return rng.uniform(0.3, 1) * rng.generator.random(3) ** rng.uniform(0.4, 1.5)


def _projection(heading: float, elevation: float) -> np.ndarray:
    """Return the `(3, 3)` matrix from a solid's axes to the image's right, its down, and depth."""
    right, away = np.array([[np.cos(heading), -np.sin(heading), 0], [np.sin(heading), np.cos(heading), 0]])
    up, cosine, sine = np.array([0, 0, 1]), np.cos(elevation), np.sin(elevation)
    return np.column_stack([right, -cosine * up - sine * away, cosine * away - sine * up])


def _draw(canvas: np.ndarray, shape: Primitive, matrix: np.ndarray, origin: np.ndarray, scale: float) -> None:
    """Draw `shape` on an RGBA `canvas`, on which the solid's foot lies at `origin`."""
    points = ((shape.points @ matrix[:, :2] * scale + origin) * 2**SUBPIXEL_BITS).astype(np.int32)
    if len(points) > 2:
        cv2.fillConvexPoly(canvas, points, [*(255 * shape.colour).tolist(), 255], cv2.LINE_AA, SUBPIXEL_BITS)
    else:
        start, end = points.tolist()
        for width, light in ((1, 0.8), (0.55, 1)):  # A darker rim makes it look round.
            colour, pixels = [*(255 * light * shape.colour).tolist(), 255], round(width * shape.thickness * scale)
            cv2.line(canvas, start, end, colour, max(pixels, 1), cv2.LINE_AA, SUBPIXEL_BITS)
    for detail in shape.details:
        _draw(canvas, detail, matrix, origin, scale)


def solid_figure(rng: Rng, library: AssetLibrary, solid: Solid, views: np.ndarray) -> Figure:
    """Return a figure whose time is the frame's number, and whose pixels are metres from half the solid's height.

    `views` is `(T, 4)`: the solid's heading, the camera's angle above the ground, the pixels in a metre, and the metres
    travelled so far. At a heading of 0 it faces the right of the image, and at a quarter turn it faces away.
    """
    photograph = library.photograph(rng, 48, 48, 0.1)
    grain = (photograph - photograph.mean((0, 1))) / (photograph.std() + 0.02)
    grain = grain + rng.uniform(0.4, 1) * (grain.mean(2, keepdims=True) - grain) + 0.3 * rng.normals(48, 48, 1)
    grain = float32(np.dstack([np.exp(rng.log_uniform(0.06, 0.4) * grain), np.ones((48, 48))]) / 255)

    def parts(time: float) -> list[FigureLayer]:
        heading, elevation, scale, travelled = views[round(time)].tolist()
        scale = min(1.6 * scale, 260 / max(solid.height, solid.radius))  # Finer than the frame, up to a limit.
        matrix = _projection(heading, elevation)
        top, ground = solid.height * np.cos(elevation), solid.radius * abs(np.sin(elevation)) + 0.1 * solid.height
        origin = np.array([solid.radius, top + ground]) * scale + 2
        canvas = np.zeros((int(origin[1] + ground * scale + 3), int(2 * origin[0]), 4), np.uint8)
        for tier in solid.tiers(travelled):
            for shape in sorted(tier, key=lambda shape: -shape.points.sum(0) @ matrix[:, 2] / len(shape.points)):
                _draw(canvas, shape, matrix, origin, scale)
        sprite = cv2.multiply(canvas, cv2.resize(grain, canvas.shape[1::-1]), dtype=cv2.CV_32F)
        return [FigureLayer(sprite, origin - (0, top * scale / 2), np.zeros(2), 0.0, 1 / scale)]

    return parts
