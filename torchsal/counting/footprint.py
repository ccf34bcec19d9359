"""Where an object stands, going by a box that may hold too much or too little of it."""

from collections.abc import Sequence

from .events import FrameTime

EDGE = 1.5  # A box's side this many pixels from the frame's is cut off by it.
NEAR_EDGE = 0.08  # Such an object is on its way in or out if its feet are within this share of the frame from there.


class Footprint:
    """An object's `box` at one `time`, in a frame whose height and width are `frame_size`.

    Attributes:
        is_cut_off: whether the frame has cut off its left, top, right and bottom.
        size: the side of a square as large as the box.
        feet: the middle of its bottom. At the frame's bottom it lies on the last row, where a zone can reach it.
    """

    def __init__(self, time: FrameTime, box: Sequence[float], frame_size: Sequence[int]) -> None:
        self.time, self.frame_size = time, frame_size
        self.x1, self.y1, self.x2, self.y2 = x1, y1, x2, y2 = tuple(map(float, box))
        self.is_cut_off = x1 < EDGE, y1 < EDGE, x2 > frame_size[1] - EDGE, y2 > frame_size[0] - EDGE
        self.width, self.height = x2 - x1, y2 - y1
        self.size = max(self.width * self.height, 1) ** 0.5
        self.feet = (x1 + x2) / 2, y2 - self.is_cut_off[3]

    def reach(self, earlier: "Footprint") -> float:
        """Return a distance from `feet` that holds all `possible_feet`, and any margin around them."""
        return self.width / 2 + self.size / 2 + abs(self.width - earlier.width) + abs(self.height - earlier.height) + 1

    def possible_feet(self, earlier: "Footprint") -> list[tuple[float, float]]:
        """Return `feet`, and where they would be if the object were as large as it was `earlier`.

        A merge, a split or an occlusion moves one side of a box and leaves the other, and it is not known which. So
        the earlier box is laid against each side in turn.
        """
        (x, y), (left, top, right, _) = self.feet, self.is_cut_off
        xs = x if left else self.x1 + earlier.width / 2, x if right else self.x2 - earlier.width / 2
        ys = y, y if top or earlier.is_cut_off[1] or earlier.is_cut_off[3] else self.y1 + earlier.height
        return [(x, y), *((across, down) for across in xs for down in ys)]

    def outside(self) -> "Footprint | None":
        """Return the footprint straight beyond the frame's edge, if this one is on its way in or out there."""
        (x, y), (height, width), far = self.feet, self.frame_size, 2 * (self.width + self.height)
        shares = x / width, y / height, 1 - x / width, 1 - y / height
        share, side = min((shares[side] if self.is_cut_off[side] else 1, side) for side in range(4))
        if not 0 <= share <= NEAR_EDGE:
            return None
        across, down = ((-x - far, 0), (0, -y - far), (width - x + far, 0), (0, height - y + far))[side]
        box = self.x1 + across, self.y1 + down, self.x2 + across, self.y2 + down
        footprint = Footprint(self.time, box, self.frame_size)
        footprint.is_cut_off = self.is_cut_off
        return footprint

    def gap(self, other: "Footprint") -> float:
        """Return the distance between two boxes along the axis that parts them. It is negative if they overlap."""
        return max(self.x1 - other.x2, other.x1 - self.x2, self.y1 - other.y2, other.y1 - self.y2)
