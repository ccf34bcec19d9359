"""What is known of one object."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .looks import Look, apart, centre_of, look_of
from .pieces import Pieces


@dataclass(eq=False)
class Track:
    """One thing that is followed. Several tracks may turn out to be one object.

    Attributes:
        look: its last whole view.
        centre: where that lies now.
        velocity: its step in a frame, beyond the camera's.
        area: how large it is when nothing hides it.
        origin: where it first appeared on the ground.
        travel: the farthest that it has been from there.
        born: the number of its first frame.
        seen: that of its last.
        clear: the frames in which it had its blobs to itself.
        crowded: the latest frames in a row in which it had not.
        hidden: those in which others explained nearly all of it.
        album: earlier views, to know it again by.
        host: the track beside which it appeared, while it may be a part of that one.
        parted: from 0 to 1, the evidence so far that it is not.
        twin: that host afterwards, as long as the two have only lain side by side.
        same_as: the track that it turned out to be.
        number: its id, once it has been shown.
    """

    look: Look
    centre: np.ndarray
    velocity: np.ndarray
    area: float
    origin: np.ndarray
    born: int
    seen: int
    travel: float = 0.0
    clear: int = 1
    crowded: int = 0
    hidden: int = 0
    album: list[Look] = field(default_factory=list)
    host: "Track | None" = None
    parted: float = 0.0
    twin: "Track | None" = None
    same_as: "Track | None" = None
    number: int = 0

    @classmethod
    def of(cls, pieces: Pieces, members: np.ndarray, now: int) -> "Track":
        look, centre = look_of(pieces, members), centre_of(pieces, members)
        return cls(look, centre, np.median(pieces.motion[members], 0), look.area, centre, now, now)

    @property
    def cloud(self) -> np.ndarray:
        """The `(P, 2)` places of its patterns."""
        return self.centre + self.look.offsets

    def take_look(self, pieces: Pieces, members: np.ndarray) -> None:
        self.look, self.centre = look_of(pieces, members), centre_of(pieces, members)

    def final(self) -> "Track":
        """Return the track that stands for this one now."""
        track = self
        while track.same_as is not None:
            track = track.same_as
        return track


class Entry(NamedTuple):
    """One frame: its `pieces`, and the numbers of those that each track `owns`."""

    pieces: Pieces
    owns: dict[Track, np.ndarray]

    def area(self, track: Track) -> float:
        return float(self.pieces.areas[self.owns[track]].sum())

    def gap(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return the distance between two sets of pieces, in sizes of the larger."""
        places, sides, areas = self.pieces.places, self.pieces.sides, self.pieces.areas
        between = apart(places[first], places[second]) - (sides[first, None] + sides[second]) / 2
        return float(between.min() / max(areas[first].sum(), areas[second].sum()) ** 0.5)

    def touch(self, first: Track, second: Track) -> bool:
        """Return whether two tracks share a blob."""
        return bool(np.isin(self.pieces.blobs[self.owns[first]], self.pieces.blobs[self.owns[second]]).any())
