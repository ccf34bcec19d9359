"""Lines and zones, in pixels from the frame's top left corner."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import shapely

from ..errors import is_number

Point = tuple[float, float]
FARTHEST = 1e6  # In pixels. No frame is near this size.
RIM = 2.5  # A zone's side that is within this many pixels of the frame's edge is meant to lie on it.


def _checked_points(name: str, points: Iterable[Iterable[float]]) -> tuple[Point, ...]:
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"expected a name, got {name!r}")
    try:
        pairs = [(x, y) for x, y in points]
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected points as pairs of X and Y, got {points!r}") from error
    if not all(is_number(value, -FARTHEST) and value <= FARTHEST for pair in pairs for value in pair):
        raise ValueError(f"expected coordinates in pixels, got {pairs!r}")
    return tuple((float(x), float(y)) for x, y in pairs)


class Line:
    """A segment from `start` to `end`, whose crossings are counted. Its sides are as seen from `start` on a screen.

    Example:
        >>> Line("door", (50, 100), (50, 0)).distance(60, 30)  # Looking up the picture, this is on the right.
        10.0
    """

    def __init__(self, name: str, start: Iterable[float], end: Iterable[float]) -> None:
        self.name, self.points = name, _checked_points(name, (start, end))
        (x1, y1), (x2, y2) = self.points
        if not (length := math.hypot(x2 - x1, y2 - y1)):
            raise ValueError("a line needs two different points")
        self.normal = (y1 - y2) / length, (x2 - x1) / length
        self.geometry = shapely.LineString(self.points)

    def distance(self, x: float, y: float) -> float:
        """Return how far a point is to the right of the endless line."""
        return (x - self.points[0][0]) * self.normal[0] + (y - self.points[0][1]) * self.normal[1]

    def __repr__(self) -> str:
        return f"Line({self.name!r}, {self.points[0]}, {self.points[1]})"


class Zone:
    """A polygon with these corner `points`, whose visits are timed.

    Example:
        >>> Zone("till", [(0, 0), (40, 0), (40, 40), (0, 40)]).depths([(30, 20), (45, 20)])
        [10.0, -5.0]
    """

    def __init__(self, name: str, points: Iterable[Iterable[float]]) -> None:
        self.name, self.points = name, _checked_points(name, points)
        if len(set(self.points)) < 3:
            raise ValueError("a zone needs at least three different points")
        self.geometry = shapely.Polygon(self.points)
        if not self.geometry.is_valid:
            raise ValueError("the zone's edges cross or overlap; give its corners in order around it")
        self.border = self.geometry.exterior
        self.visible: tuple[Point, Point] = (-math.inf, -math.inf), (math.inf, math.inf)
        self.radius = shapely.maximum_inscribed_circle(self.geometry).length  # How deep inside a point can be.

    def depths(self, points: Sequence[Point]) -> list[float]:
        """Return how far each point is inside the border. It is negative outside."""
        places = np.clip(points, *self.visible)
        distances = np.nan_to_num(shapely.distance(self.border, shapely.points(places)), nan=FARTHEST)
        return (distances * (2 * shapely.contains_xy(self.geometry, places) - 1)).tolist()

    def within(self, size: Sequence[int]) -> "Zone":
        """Return the zone as it holds in frames of this height and width: where it meets their edge, it goes on."""
        zone, low, high = copy.copy(self), (RIM, RIM), (size[1] - RIM, size[0] - RIM)
        zone.border, zone.visible = self.border.intersection(shapely.box(*low, *high)), (low, high)
        return zone

    def __repr__(self) -> str:
        return f"Zone({self.name!r}, {list(self.points)})"


def check_shapes(lines: Sequence[Line], zones: Sequence[Zone], size: Sequence[int] | None = None) -> None:
    """Refuse a name that is used twice, and a shape that lies outside frames of this height and width."""
    for kind, shapes in ((Line, lines), (Zone, zones)):
        word = kind.__name__.lower()
        if not all(isinstance(shape, kind) for shape in shapes):
            raise ValueError(f"expected each {word} as a torchsal.{kind.__name__}, got {list(shapes)!r}")
        for name, uses in Counter(shape.name for shape in shapes).items():
            if uses > 1:
                raise ValueError(f"{uses} {word}s are named {name}; give each a name of its own")
        for shape in shapes:
            if size is not None and not shape.geometry.intersects(shapely.box(0, 0, size[1], size[0])):
                raise ValueError(f"the {word} {shape.name} lies outside the frame, which is {size[1]}x{size[0]}")
