"""Counts crossings and visits frame by frame."""

import math
from collections.abc import Iterable, Sequence

from .crossings import CrossingDetector
from .events import Crossing, FrameTime, ZoneVisit
from .footprint import Footprint
from .shapes import Line, Zone, check_shapes
from .visits import VisitDetector

DecidedEvents = list[Crossing | ZoneVisit]


class CountedTrack:
    """One object, with its state at each line and zone.

    Attributes:
        last: its latest footprint.
        parent: the id from which it split off, while it may be only a part of that object.
        pending: its events, until it is known to be an object.
        is_settled: whether all has been decided since it was last seen.
    """

    def __init__(
        self, number: int, first: Footprint, parent: int | None, is_arrival: bool, lines: list[Line], zones: list[Zone]
    ) -> None:
        self.id, self.last, self.parent = number, first, parent
        self.start_time, self.frames = first.time.start, 0
        self.lines = [CrossingDetector(line, first, parent is None, is_arrival) for line in lines]
        self.zones = [VisitDetector(zone, first) for zone in zones]
        self.pending: DecidedEvents = []
        self.is_settled = False

    def step(self, footprint: Footprint) -> None:
        last, self.last, self.frames, self.is_settled = self.last, footprint, self.frames + 1, False
        self.pending += [event for detector in self.lines for event in detector.update(self.id, footprint)]
        self.pending += [event for detector in self.zones for event in detector.update(self.id, last, footprint)]


class TrackCounter:
    """Takes each frame's boxes, and returns the crossings and visits that they decide.

    It holds a few numbers for each object that was seen in the last `FORGET` seconds.

    Args:
        size: the frames' height and width.
        lines: whose crossings are counted.
        zones: whose visits are timed.
    """

    LEAST_FRAMES = 3  # What is seen less often is no object.
    TOUCHING = 0.15  # Two boxes that are closer than this many sizes may be parts of one object.
    PART_SECONDS = 1.5  # A box that has split off another is an object of its own after this many seconds.
    OUT_OF_SIGHT = 1.0  # After this many seconds, an object has gone through a door, or out of the picture.
    HIDDEN = 10.0  # A visit lasts through this many seconds behind something.
    FORGET = 60.0  # A crossing is still counted if the object comes back on the other side within this many seconds.
    RETURN = 3.0  # What leaves the picture and comes back this many sizes away has not crossed what lies between.

    def __init__(self, size: Sequence[int], lines: Iterable[Line] = (), zones: Iterable[Zone] = ()) -> None:
        lines, zones = list(lines), list(zones)
        check_shapes(lines, zones, size)
        self.size, self.lines, self.zones = size, lines, [zone.within(size) for zone in zones]
        self.tracks: dict[int, CountedTrack] = {}
        self.shot = 0
        self.latest: FrameTime | None = None  # The shot's latest frame so far.

    def update(
        self, now: FrameTime, ids: Iterable[int], boxes: Iterable[Sequence[float]], shot: int = 0
    ) -> DecidedEvents:
        """Take a frame's objects, with boxes as `x1, y1, x2, y2`. Nothing continues into another `shot`."""
        if not self.lines and not self.zones:
            return []
        events, self.shot = [] if shot == self.shot else self.finish(), shot
        footprints = {number: Footprint(now, box, self.size) for number, box in zip(ids, boxes, strict=True)}
        for number, footprint in footprints.items():
            track = self.tracks.get(number)
            if track and self.came_back_elsewhere(track, footprint):
                events += self.handle_unseen(track, math.inf)
        started = {number: self.start_track(number, footprints) for number in footprints if number not in self.tracks}
        self.tracks |= started
        self.latest = now
        for number, track in list(self.tracks.items()):
            if number in footprints:
                track.step(footprints[number])
                track.parent = track.parent if self.may_be_a_part(track, footprints) else None
                events += self.release_events(track)
            elif (unseen := now.end - track.last.time.end) >= self.FORGET or not self.is_covered(track, footprints):
                events += self.handle_unseen(track, unseen)
        return events

    def finish(self) -> DecidedEvents:
        """Return the events that the end of the footage decides."""
        events = [event for track in list(self.tracks.values()) for event in self.handle_unseen(track, math.inf)]
        self.latest = None
        return events

    def came_back_elsewhere(self, track: CountedTrack, footprint: Footprint) -> bool:
        both_at_edge = any(track.last.is_cut_off) and any(footprint.is_cut_off)
        return both_at_edge and footprint.gap(track.last) > self.RETURN * max(footprint.size, track.last.size)

    def start_track(self, number: int, footprints: dict[int, Footprint]) -> CountedTrack:
        """Start a track. It has split off another if it lies within that one's last box."""
        footprint = footprints[number]
        around = (other for other in self.tracks.values() if other.id in footprints and footprint.gap(other.last) < 0)
        if parent := next(around, None):
            for detector in parent.lines:
                detector.split(parent.last, footprints[parent.id])
        parent_id, is_arrival = parent.id if parent else None, self.latest is not None
        return CountedTrack(number, footprint, parent_id, is_arrival, self.lines, self.zones)

    def may_be_a_part(self, track: CountedTrack, footprints: dict[int, Footprint]) -> bool:
        if track.parent not in footprints or track.last.time.end - track.start_time > self.PART_SECONDS:
            return False
        parent = footprints[track.parent]
        return track.last.gap(parent) < self.TOUCHING * max(parent.size, track.last.size)

    def is_covered(self, track: CountedTrack, footprints: dict[int, Footprint]) -> bool:
        """Return whether an object that is not seen may have merged with another. Its case then stays open."""
        return not track.is_settled and any(track.last.gap(footprint) < 0 for footprint in footprints.values())

    def release_events(self, track: CountedTrack) -> DecidedEvents:
        if track.parent is not None or track.frames < self.LEAST_FRAMES:
            return []
        pending, track.pending = track.pending, []
        return pending

    def handle_unseen(self, track: CountedTrack, unseen: float) -> DecidedEvents:
        """Return the events that follow from an object having been `unseen` for so many seconds."""
        if unseen < self.OUT_OF_SIGHT or (track.is_settled and unseen < self.FORGET):
            return self.release_events(track)
        has_left = track.last.time != self.latest
        track.pending += [event for detector in track.lines for event in detector.handle_unseen(track.id, has_left)]
        if unseen >= (self.OUT_OF_SIGHT if any(track.last.is_cut_off) else self.HIDDEN):
            track.is_settled = True
            for detector in track.zones:
                track.pending += detector.handle_unseen(track.id, track.last)
        if unseen >= self.FORGET:
            del self.tracks[track.id]
        return self.release_events(track)
