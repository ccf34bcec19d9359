"""Who is who in one shot, frame by frame."""

from collections import deque

import numpy as np

from .looks import Matching, apart
from .parts import Parts
from .pieces import Pieces
from .placing import Placing
from .recognising import Recognising
from .sharing import Share, Sharing
from .tracks import Entry, Track


class Identities:
    """Takes a shot's frames with `push`, and gives their ids with `pop`. The longer a frame waits, the surer they are.

    Args:
        matching: compares pieces with patterns.
        issued: the ids that earlier shots have used.
    """

    STEADINESS = 0.4  # The share of a surprise that goes into a track's velocity.
    ADAPTATION = 0.1  # The same for a change in area, which is often something that hides it for a while.
    WHOLE = 0.85  # A view is whole if it has this share of the track's area.
    HIDDEN = 0.2  # A track with less of its look to itself is hidden behind others,
    MOST_HIDDEN = 12  # and lost after this many frames.
    MOST_MISSED = 2  # So is one that has had no piece for this many.
    POST = 0.8  # The widest thing, in sizes of an object, that may cut it in two.
    YOUNG = 40  # For this many frames a track may prove to be a lost one.
    RETRY = 2  # It is compared once in this many.
    MOST_LOST = 128  # The latest are remembered.
    LEAST_CLEAR = 8  # What is seen clearly in fewer frames is a speck, and goes with the nearest object.
    SMALL = 0.25  # So is what has under this share of the largest area in view,
    SIZEABLE = 0.1  # is less than this across,
    WAY = 5.0  # and has not come this many times its size,
    LEAST_WAY = 0.2  # nor this many short sides.

    def __init__(self, matching: Matching | None = None, issued: int = 0) -> None:
        matching = matching or Matching()
        self.sharing, self.recognising = Sharing(Placing(matching)), Recognising(matching)
        self.parts = Parts(self.sharing)
        self.tracks: list[Track] = []
        self.lost: deque[Track] = deque(maxlen=self.MOST_LOST)
        self.waiting: deque[Entry] = deque()
        self.now, self.issued = -1, issued

    def push(self, pieces: Pieces) -> None:
        self.now += 1
        for track in self.tracks:
            track.centre = track.centre + track.velocity + pieces.camera
            track.origin = track.origin + pieces.camera
        for track in self.lost:
            track.centre = track.centre + pieces.camera
        shares = self.sharing(self.tracks, pieces, np.ones(len(pieces.areas), bool))
        entry = Entry(pieces, {track: share.members for track, share in shares.items()})
        self.waiting.append(entry)
        for track, share in shares.items():
            self.follow(track, share, entry)
        self.begin_the_unclaimed(entry)
        self.settle_parts(entry)
        self.lose_the_unseen()
        self.know_again()

    def follow(self, track: Track, share: Share, entry: Entry) -> None:
        """Bring a track up to date with its share of this frame."""
        track.velocity = (
            track.velocity + max(self.STEADINESS, 1 / (track.clear + 1)) * share.visible**2 * share.surprise
        )
        track.seen, track.travel = self.now, max(track.travel, float(np.hypot(*(track.centre - track.origin))))
        track.hidden = track.hidden + 1 if share.visible < self.HIDDEN and not share.clear else 0
        track.clear, track.crowded = (track.clear + 1, 0) if share.clear else (track.clear, track.crowded + 1)
        if not share.clear:
            return  # A look that is taken from a divided blob drifts onto the other object.
        for members in self.parts.broken_off(track, entry):
            self.begin(members, entry, track).velocity = track.velocity
            track.area = entry.area(track)
        change = entry.area(track) / track.area
        track.area *= 1 + (change - 1) * self.ADAPTATION
        if change > self.WHOLE:
            track.take_look(entry.pieces, entry.owns[track])
            self.recognising.remember(track)

    def begin(self, members: np.ndarray, entry: Entry, host: Track | None) -> Track:
        track = Track.of(entry.pieces, members, self.now)
        track.host, entry.owns[track] = host, members
        self.recognising.remember(track)
        self.tracks.append(track)
        return track

    def begin_the_unclaimed(self, entry: Entry) -> None:
        pieces = entry.pieces
        areas = np.bincount(pieces.blobs, pieces.areas)
        for members in entry.owns.values():
            areas[pieces.blobs[members]] = 0
        for blob in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]:
            members = np.flatnonzero(pieces.blobs == blob)
            self.begin(members, entry, self.parts.host_for(members, entry))

    def settle_parts(self, entry: Entry) -> None:
        for track in list(entry.owns):
            if track.host is not None:
                host = track.host.final()
                track.host = None if host is track else host
            whole = self.parts.whole_of(track, entry)
            if whole is not None:
                self.join(track, whole, entry)
            elif track.host in entry.owns:
                self.parts.weigh(track, track.host, entry)
                if track.parted >= 1:
                    self.parts.divide_the_past(track, track.host, self.waiting)
                    track.host, track.twin = None, track.host
            elif track.host is not None and track.host not in self.tracks:
                self.become(track, track.host)
            elif track.twin is not None:
                self.watch_twin(track, track.twin.final(), entry)

    def watch_twin(self, track: Track, twin: Track, entry: Entry) -> None:
        """Take back a parting that a post has faked, while no id has been shown for it."""
        if track.number or twin is track:
            track.twin = None
        elif twin not in self.tracks:
            self.become(track, twin)
        elif twin in entry.owns and self.parts.pass_a_post(track, twin, entry):
            self.join(track, twin, entry)
        elif twin in entry.owns and entry.gap(entry.owns[track], entry.owns[twin]) > self.POST:
            track.twin = None

    def join(self, part: Track, whole: Track, entry: Entry) -> None:
        entry.owns[whole] = np.concatenate([entry.owns[whole], entry.owns.pop(part)])
        whole.take_look(entry.pieces, entry.owns[whole])
        part.same_as = whole
        self.tracks.remove(part)

    def become(self, track: Track, lost: Track) -> None:
        """Let `lost` go on where `track` is."""
        if lost in self.lost:
            self.lost.remove(lost)
        self.tracks[self.tracks.index(track)] = track.same_as = lost
        lost.look, lost.centre, lost.velocity, lost.area = track.look, track.centre, track.velocity, track.area
        lost.seen, lost.clear, lost.crowded, lost.hidden = self.now, lost.clear + track.clear, track.crowded, 0

    def lose_the_unseen(self) -> None:
        for track in list(self.tracks):
            if self.now - track.seen <= self.MOST_MISSED and track.hidden <= min(self.MOST_HIDDEN, track.clear):
                continue
            self.tracks.remove(track)
            track.centre = track.centre - (self.now - track.seen) * track.velocity
            if (whole := track.host or track.twin) is not None and whole.final() is not track:
                track.same_as = whole.final()
            elif track.clear >= self.LEAST_CLEAR:
                self.lost.append(track)

    def know_again(self) -> None:
        fresh = [track for track in self.tracks if self.now - track.born < self.YOUNG and track.seen == self.now]
        due = [track for track in fresh if not track.crowded and (self.now - track.born) % self.RETRY == 0]
        for track, known in self.recognising(due, list(self.lost)):
            self.become(track, known)

    def shown_as(self, track: Track) -> Track:
        """Return the track whose id the pieces of `track` get, if they cannot wait any longer."""
        passed, track = set(), track.final()
        while track.host is not None and track not in passed:
            passed.add(track)
            track = track.host.final()
        return track

    def counts(self, track: Track, area: float, enough: int, largest: float) -> bool:
        """Return whether `track`, which shows `area` with all its parts, is an object, and not a speck."""
        sizeable = track.area > self.SMALL * largest or max(track.area, area) > self.SIZEABLE**2
        goes = track.travel > max(self.WAY * track.area**0.5, self.LEAST_WAY)
        return track.number > 0 or (track.clear >= enough and (sizeable or goes))

    def pop(self) -> np.ndarray:
        """Return the id of each piece of the oldest waiting frame. That of a speck is negative."""
        enough = min(self.LEAST_CLEAR, len(self.waiting))
        pieces, owns = entry = self.waiting.popleft()
        shown = {track: self.shown_as(track) for track in owns}
        largest = max((one.area for one in shown.values()), default=0)
        areas = dict.fromkeys(shown.values(), 0.0)
        for track, one in shown.items():
            areas[one] += entry.area(track)
        objects = {track: one for track, one in shown.items() if self.counts(one, areas[one], enough, largest)} or shown
        ids = np.zeros(len(pieces.areas), np.int64)
        for track, one in objects.items():
            if not one.number:
                one.number = self.issued = self.issued + 1
            ids[owns[track]] = one.number
        return self.with_specks(pieces, ids)

    def with_specks(self, pieces: Pieces, ids: np.ndarray) -> np.ndarray:
        """Give each piece without an id the nearest one: negative, unless its blob holds that object or dwarfs it."""
        named, specks = np.flatnonzero(ids), np.flatnonzero(ids == 0)
        if len(specks):
            nearest = named[apart(pieces.places[specks], pieces.places[named]).argmin(1)]
            blobs, given = pieces.blobs[specks], ids[nearest]
            blob_areas, object_areas = (np.bincount(groups, pieces.areas) for groups in (pieces.blobs, ids))
            is_body = (blobs == pieces.blobs[nearest]) | (self.SMALL * blob_areas[blobs] > object_areas[given])
            ids[specks] = np.where(is_body, given, -given)
        return ids
