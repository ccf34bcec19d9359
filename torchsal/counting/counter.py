"""Counts crossings and visits frame by frame."""

import math
from collections.abc import Iterable, Sequence

from .crossings import LineWatch
from .events import Crossing, FrameTime, ZoneVisit
from .feet import Pose
from .shapes import Line, Zone, check_shapes
from .visits import ZoneWatch

Decided = list[Crossing | ZoneVisit]


class CountedTrack:
    """One object, with its state at each line and zone.

    Attributes:
        last: its latest pose.
        host: the id from which it split off, while it may be only a part of that object.
        held: its events, until it is known to be an object.
        is_settled: whether all has been decided since it was last seen.
    """

    def __init__(
        self, number: int, pose: Pose, host: int | None, is_arrival: bool, lines: list[Line], zones: list[Zone]
    ) -> None:
        self.id, self.last, self.host, self.born, self.frames = number, pose, host, pose.time.start, 0
        self.lines = [LineWatch(line, pose, host is None, is_arrival) for line in lines]
        self.zones = [ZoneWatch(zone, pose) for zone in zones]
        self.held: Decided = []
        self.is_settled = False

    def step(self, pose: Pose) -> None:
        last, self.last, self.frames, self.is_settled = self.last, pose, self.frames + 1, False
        self.held += [event for watch in self.lines for event in watch.update(self.id, pose)]
        self.held += [event for watch in self.zones for event in watch.update(self.id, last, pose)]


class TrackCounter:
    """Takes each frame's boxes, and returns the crossings and visits that they decide.

    It holds a few numbers for each object that was seen in the last `FORGET` seconds.

    Args:
        size: the frames' height and width.
        lines: whose crossings are counted.
        zones: whose visits are timed.
    """

    LEAST_FRAMES = 3  # What is seen less often is no object.
    TOUCHING = 0.15  # Boxes that are closer than this many sizes may be parts of one object,
    PART_SECONDS = 1.5  # until the new one has lasted this long.
    OUT_OF_SIGHT = 1.0  # After this many seconds, an object has gone through a door, or out of the picture.
    HIDDEN = 10.0  # A visit lasts through this many seconds behind something,
    FORGET = 60.0  # and a crossing through this many.
    RETURN = 3.0  # What leaves the picture and comes back this many sizes away has not crossed what lies between.

    def __init__(self, size: Sequence[int], lines: Iterable[Line] = (), zones: Iterable[Zone] = ()) -> None:
        lines, zones = list(lines), list(zones)
        check_shapes(lines, zones, size)
        self.size, self.lines, self.zones = size, lines, [zone.within(size) for zone in zones]
        self.tracks: dict[int, CountedTrack] = {}
        self.shot = 0
        self.latest: FrameTime | None = None  # The shot's latest frame so far.

    def update(self, now: FrameTime, ids: Iterable[int], boxes: Iterable[Sequence[float]], shot: int = 0) -> Decided:
        """Take a frame's objects, with boxes as `x1, y1, x2, y2`. Nothing continues into another `shot`."""
        if not self.lines and not self.zones:
            return []
        decided, self.shot = [] if shot == self.shot else self.finish(), shot
        poses = {number: Pose(now, box, self.size) for number, box in zip(ids, boxes, strict=True)}
        for number, pose in poses.items():
            track = self.tracks.get(number)
            if track and self.came_back_elsewhere(track, pose):
                decided += self.lose(track, math.inf)
        self.tracks |= {number: self.begin(number, poses) for number in poses if number not in self.tracks}
        self.latest = now
        for number, track in list(self.tracks.items()):
            if number in poses:
                track.step(poses[number])
                track.host = track.host if self.may_be_a_part(track, poses) else None
                decided += self.release(track)
            elif (unseen := now.end - track.last.time.end) >= self.FORGET or not self.is_covered(track, poses):
                decided += self.lose(track, unseen)
        return decided

    def finish(self) -> Decided:
        """Return what the end of the footage decides."""
        decided = [event for track in list(self.tracks.values()) for event in self.lose(track, math.inf)]
        self.latest = None
        return decided

    def came_back_elsewhere(self, track: CountedTrack, pose: Pose) -> bool:
        return (
            any(track.last.cut)
            and any(pose.cut)
            and pose.gap(track.last) > self.RETURN * max(pose.size, track.last.size)
        )

    def begin(self, number: int, poses: dict[int, Pose]) -> CountedTrack:
        """Start a track. It has split off another if it lies within that one's last box."""
        pose = poses[number]
        host = next((one for one in self.tracks.values() if one.id in poses and pose.gap(one.last) < 0), None)
        if host is not None:
            for watch in host.lines:
                watch.split(host.last, poses[host.id])
        return CountedTrack(number, pose, host.id if host else None, self.latest is not None, self.lines, self.zones)

    def may_be_a_part(self, track: CountedTrack, poses: dict[int, Pose]) -> bool:
        if track.host not in poses or track.last.time.end - track.born > self.PART_SECONDS:
            return False
        host = poses[track.host]
        return track.last.gap(host) < self.TOUCHING * max(host.size, track.last.size)

    def is_covered(self, track: CountedTrack, poses: dict[int, Pose]) -> bool:
        """Return whether an object that is not seen may have merged with another. Its case then stays open."""
        return not track.is_settled and any(track.last.gap(pose) < 0 for pose in poses.values())

    def release(self, track: CountedTrack) -> Decided:
        if track.host is not None or track.frames < self.LEAST_FRAMES:
            return []
        held, track.held = track.held, []
        return held

    def lose(self, track: CountedTrack, unseen: float) -> Decided:
        """Return what it decides that an object has been `unseen` for so many seconds."""
        if unseen < self.OUT_OF_SIGHT or (track.is_settled and unseen < self.FORGET):
            return self.release(track)
        has_left = track.last.time != self.latest
        track.held += [event for watch in track.lines for event in watch.lose(track.id, has_left)]
        if unseen >= (self.OUT_OF_SIGHT if any(track.last.cut) else self.HIDDEN):
            track.is_settled = True
            track.held += [event for watch in track.zones for event in watch.lose(track.id, track.last)]
        if unseen >= self.FORGET:
            del self.tracks[track.id]
        return self.release(track)
