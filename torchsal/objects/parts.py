"""Whether two blobs are two objects, or parts of one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .looks import apart
from .sharing import Sharing
from .tracks import Entry, Track


class Parts:
    """A blob that appears beside a track, or breaks off from it, is taken for a part until it proves otherwise.

    What hides the middle of an object takes away from its area. Two objects that part keep theirs.
    """

    BESIDE = 0.4  # A part lies within this share of the object's size.
    PARTED = 3  # What lies farther away for this many frames is an object of its own.
    PEER = 0.3  # So is a blob with this share of the other's area,
    LASTING = 4  # after this many frames,
    KEPT = 0.7  # if the two have this share of the area that they had as one.
    TRADE = (0.8, 1.25)  # Of two objects, one does not shrink by the first factor as the other grows by the second.
    LEVEL = 0.6  # Two things stand side by side if they have this share of their height in common.
    COMPANY = 40  # Such a pair may share a blob for this many frames before it has proved to be two.
    REJOINED = 8  # A track becomes a part if it shares a blob for this many times the frames that it had its own.
    OWN_SHARE = 0.2  # Going back in time, a track with less of its look to itself is hidden,
    GIVEN_UP = 8  # and given up after this many frames.
    STEADINESS_BACK = 0.4  # The share of a surprise that then goes into its velocity.

    def __init__(self, sharing: Sharing) -> None:
        self.sharing = sharing

    def are_peers(self, first: float, second: float, together: float) -> bool:
        return min(first, second) > self.PEER * max(first, second) and first + second > self.KEPT * together

    def are_companions(self, first: Track, second: Track) -> bool:
        """Return whether two tracks are of a size and stand side by side. Parts more often lie above one another."""
        (top, bottom), (other_top, other_bottom) = (np.sort(one.cloud[:, 1])[[0, -1]] for one in (first, second))
        level = min(bottom, other_bottom) - max(top, other_top) > self.LEVEL * max(
            bottom - top, other_bottom - other_top
        )
        return level and self.are_peers(first.area, second.area, 0)

    def broken_off(self, track: Track, entry: Entry) -> list[np.ndarray]:
        """Take from `track` the blobs that may be other objects, and return their pieces."""
        members = entry.owns[track]
        blobs = entry.pieces.blobs[members]
        areas = np.bincount(blobs, entry.pieces.areas[members])
        main = areas.argmax()
        leaving = [
            blob
            for blob in np.flatnonzero(areas)
            if blob != main
            and (
                self.are_peers(areas[main], areas[blob], track.area)
                or entry.gap(members[blobs == main], members[blobs == blob]) > self.BESIDE
            )
        ]
        entry.owns[track] = members[~np.isin(blobs, leaving)]
        return [members[blobs == blob] for blob in leaving]

    def host_for(self, members: np.ndarray, entry: Entry) -> Track | None:
        """Return the track beside which the pieces `members` lie, if there is one."""
        if not entry.owns:
            return None
        place = entry.pieces.places[members[:1]]
        nearest = min(entry.owns, key=lambda track: apart(place, entry.pieces.places[entry.owns[track]]).min())
        return nearest if entry.gap(members, entry.owns[nearest]) < self.BESIDE else None

    def lie_apart(self, first: Track, second: Track, entry: Entry) -> bool:
        return entry.gap(entry.owns[first], entry.owns[second]) > self.BESIDE

    def pass_a_post(self, first: Track, second: Track, entry: Entry) -> bool:
        """Return whether one blob dwindles as the other grows, as the two ends of a thing behind a post do."""
        shrunk, grown = sorted(entry.area(one) / one.area for one in (first, second))
        return shrunk < self.TRADE[0] and grown > self.TRADE[1] and not (first.crowded and second.crowded)

    def weigh(self, track: Track, host: Track, entry: Entry) -> None:
        """Add what this frame says to the evidence that `track` has parted from its `host`."""
        if entry.touch(track, host):
            return
        if self.lie_apart(track, host, entry):
            track.parted += 1 / self.PARTED
        elif self.are_companions(track, host):
            track.parted += 1 / self.LASTING

    def whole_of(self, track: Track, entry: Entry) -> Track | None:
        """Return the track of which `track` has proved to be a part, if any."""
        if track.crowded < self.REJOINED * track.clear:
            return None
        others = [
            other
            for other in entry.owns
            if other is not track and (other.clear * other.area > track.clear * track.area)
        ]
        touched = [other for other in others if entry.touch(track, other)]
        if track.host is None or track.crowded < self.COMPANY:
            touched = [other for other in touched if not self.are_companions(track, other)]
        return min(touched, key=lambda other: entry.gap(entry.owns[track], entry.owns[other]), default=None)

    def divide_the_past(self, track: Track, host: Track, entries: Sequence[Entry]) -> None:
        """Give `track` its pieces in the frames before it broke off from `host`. The last entry is this frame."""
        pair = {real: replace(real, velocity=-real.velocity) for real in (host, track)}
        for back in range(1, len(entries)):
            entry, camera = entries[-1 - back], entries[-back].pieces.camera
            found = {real: [one for one in entry.owns if one.final() is real] for real in pair}
            for one in pair.values():
                one.centre = one.centre + one.velocity - camera
            if back <= track.seen - track.born:
                for real, aliases in found.items():
                    if aliases:
                        pair[real].take_look(entry.pieces, np.concatenate([entry.owns[one] for one in aliases]))
            elif not found[host] or not self.divide(pair, found[host], entry):
                return

    def divide(self, pair: dict[Track, Track], owners: list[Track], entry: Entry) -> bool:
        """Divide what `owners` have between a `pair` of tracks and their copies. Returns whether both were there."""
        members = np.concatenate([entry.owns[owner] for owner in owners])
        shares = self.sharing(list(pair.values()), entry.pieces, np.isin(np.arange(len(entry.pieces.areas)), members))
        for one in pair.values():
            visible = shares[one].visible if one in shares else 0
            one.hidden = one.hidden + 1 if visible < self.OWN_SHARE else 0
        if not shares or max(one.hidden for one in pair.values()) > self.GIVEN_UP:
            return False
        for owner in owners:
            del entry.owns[owner]
        for real, one in pair.items():
            if one in shares:
                entry.owns[real] = shares[one].members
                one.velocity = one.velocity + self.STEADINESS_BACK * shares[one].visible ** 2 * shares[one].surprise
        host = next(iter(pair))
        rest = np.setdiff1d(members, np.concatenate([share.members for share in shares.values()]))
        if len(rest):
            entry.owns[host] = np.union1d(rest, entry.owns.get(host, rest))
        return True
