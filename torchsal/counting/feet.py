"""Where an object stands, going by a box that may hold too much or too little of it."""

from collections.abc import Sequence
from typing import NamedTuple

from .events import FrameTime

EDGE = 1.5  # A box's side this many pixels from the frame's is cut off by it.


class Pose(NamedTuple):
    """An object's box at one `time`, and whether the frame has `cut` off its left, top, right and bottom."""

    time: FrameTime
    x1: float
    y1: float
    x2: float
    y2: float
    cut: tuple[bool, bool, bool, bool]

    @classmethod
    def of(cls, time: FrameTime, box: Sequence[float], size: Sequence[int]) -> "Pose":
        """`size` is the frame's height and width."""
        x1, y1, x2, y2 = map(float, box)
        return cls(time, x1, y1, x2, y2, (x1 < EDGE, y1 < EDGE, x2 > size[1] - EDGE, y2 > size[0] - EDGE))

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1

    @property
    def size(self) -> float:
        """The side of a square as large as the box."""
        return (self.width * self.height) ** 0.5

    @property
    def feet(self) -> tuple[float, float]:
        """The middle of the box's bottom. At the frame's bottom it lies on the last row, where a zone can reach it."""
        return (self.x1 + self.x2) / 2, self.y2 - self.cut[3]

    def possible_feet(self, earlier: "Pose") -> list[tuple[float, float]]:
        """Return `feet`, and where they would be if the object were as large as it was `earlier`.

        A merge, a split or an occlusion moves one side of a box and leaves the other, and it is not known which. So
        the earlier box is laid against each side in turn.
        """
        (x, y), (left, top, right, _) = self.feet, self.cut
        xs = x if left else self.x1 + earlier.width / 2, x if right else self.x2 - earlier.width / 2
        ys = y, y if top or earlier.cut[1] or earlier.cut[3] else self.y1 + earlier.height
        return [(x, y), *((one, other) for one in xs for other in ys)]

    def gap(self, other: "Pose") -> float:
        """Return the distance between two boxes along the axis that parts them. It is negative if they overlap."""
        return max(self.x1 - other.x2, other.x1 - self.x2, self.y1 - other.y2, other.y1 - self.y2)
