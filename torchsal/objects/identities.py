"""Who is who in one shot, a window of frames at a time."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.tracks import TRACK_FIELDS, as_tracks
from ..runtime.stage import Stage
from .association import Association, Ends
from .chains import Chains, chains_of, label_pieces
from .pieces import Detections
from .specks import NEVER, SpeckFilter, Tally
from .tracklets import Following, Passes, Tracklets


class KnownObjects(NamedTuple):
    """What is carried from the frames that have their ids to the later ones, which count from 0.

    Attributes:
        slots: `(K, .)` the tracks of the forward pass.
        tracks: `(M, .)` the latest objects, each as it was last seen.
        slot: `(M,)` the slot that still follows it, or -1.
        ids: `(M,)`, or 0 for one that has not proved to be an object.
        tally: theirs.
        issued: the largest id so far, as a scalar.
    """

    slots: Tensor
    tracks: Tensor
    slot: Tensor
    ids: Tensor
    tally: Tally
    issued: Tensor


def nothing_known(issued: Tensor) -> KnownObjects:
    """Return the state at the start of a shot. Its one row is padding."""
    table, never = torch.zeros(1, sum(TRACK_FIELDS), device=issued.device), issued.new_full([1], NEVER)
    tally = Tally(table[:, :5], table[:, 0], -never, never)
    return KnownObjects(table.float(), table.float(), never.clamp(min=-1), torch.zeros_like(never), tally, issued)


def after_a_pause(known: KnownObjects, frames: int) -> KnownObjects:
    """Return what is `known` after some more `frames` that show nothing."""
    tally = known.tally._replace(first=known.tally.first - frames, last=known.tally.last - frames)
    return known._replace(slots=torch.zeros_like(known.slots[:1]), slot=torch.full_like(known.slot, -1), tally=tally)


def _moved(tracks: Tensor, shift: Tensor) -> Tensor:
    return tracks + F.pad(shift, [0, tracks.shape[1] - 2])


class Identities(Stage):
    """Follow the pieces both ways, link the tracklets, and number the chains that are objects and not specks."""

    REMEMBERED = 128  # The latest objects that are lost may come back.

    def __init__(self, specks: SpeckFilter | None = None) -> None:
        super().__init__()
        self.following, self.association = Following(), Association()
        self.specks = specks or SpeckFilter()

    def ends(self, known: KnownObjects, passes: Passes, tracklets: Tracklets) -> tuple[Ends, Ends]:
        """Return the last frames of the `known` objects and of the tracklets, and the tracklets' first frames."""
        forward, backward = passes.followed.unbind(0)
        start, end, ahead, behind, _ = tracklets
        last, slot = torch.cat([known.tally.last, end]), torch.cat([known.slot, ahead])
        reach = passes.reach[last.clamp(min=0), slot]
        reach = torch.where((slot >= 0) & (reach >= 0), reach, last)
        tracks = backward[len(backward) - 1 - start, behind - passes.slots]
        ends = Ends(last, torch.cat([known.tracks, forward[end, ahead]]), slot, reach)
        return ends, Ends(start, tracks, behind, passes.reach[start, behind])

    def numbered(self, ids: Tensor, due: Tensor, first: Tensor, issued: Tensor) -> tuple[Tensor, Tensor]:
        """Give the objects that are `due` and have no id the next ones, in the order of their `first` frames."""
        new = due & (ids == 0)
        ranks = torch.where(new, first, -NEVER).argsort(stable=True).argsort()
        return torch.where(new, issued + 1 + ranks, ids), issued + new.sum()

    def carried(
        self, known: KnownObjects, passes: Passes, chains: Chains, tally: Tally, ids: Tensor, due: int
    ) -> KnownObjects:
        """Return what is known after the first `due` frames."""
        slots, earlier = passes.slots, len(known.ids)
        last, kept = tally.last[:-1].topk(min(len(ids) - 1, slots + self.REMEMBERED))
        frame, before = last.clamp(min=0), kept.clamp(max=earlier - 1)
        followers = chains.objects[frame, :slots] == kept[:, None]
        slot = torch.where(followers.any(1), followers.byte().argmax(1), chains.best[frame, kept])
        is_forward = slot < slots
        in_pass = torch.where(is_forward, frame, len(passes.reach) - 1 - frame)
        tracks = passes.followed[(~is_forward).long(), in_pass, slot % slots]
        as_tracks(tracks).velocity.mul_(torch.where(is_forward, 1, -1)[:, None])
        tracks = torch.where(last[:, None] >= 0, tracks, known.tracks[before])
        slot = torch.where(last >= 0, torch.where(is_forward, slot, -1), known.slot[before])

        forward, shift = passes.followed[0, due - 1], passes.origin[due - 1]
        goes_on = as_tracks(forward).age[slot, 0] >= due - last
        sums, side, first, _ = (field[kept] for field in tally)
        tally = Tally(sums, side, first - due, (last - due).clamp_(min=NEVER))
        slot = torch.where(goes_on, slot, -1)
        return KnownObjects(_moved(forward, shift), _moved(tracks, shift), slot, ids[kept], tally, known.issued)

    def forward(
        self, known: KnownObjects, found: Detections, due: int, enough: int, goes_on: bool
    ) -> tuple[KnownObjects, Tensor, Tensor]:
        """Give the first `due` of the frames their ids. The others are seen only to make those surer.

        Args:
            known: from the frames before.
            found: the frames.
            due: at least 1.
            enough: the frames that there is time to wait for, before a thing counts as an object.
            goes_on: whether the shot has more frames. If not, nothing is carried on but the count of ids.

        Returns:
            What is known after them, the `(due, N)` id of each of their pieces or 0, and the ids that may be among
            those, padded with 0.
        """
        passes = self.following(found, known.slots)
        tracklets = self.following.tracklets(passes)
        ends, starts = self.ends(known, passes, tracklets)
        following = self.association(passes, ends, starts) if len(starts.frame) else torch.zeros_like(ends.frame)
        chains = chains_of(passes, ends, starts, following)
        whole, so_far = self.specks.tallies(known.tally, found, passes, chains, tracklets.alone, due)

        ids = F.pad(known.ids, [0, len(starts.frame) + 1])
        standing = self.specks(whole, ids, enough)
        labels = label_pieces(found, passes, chains, standing)
        real = (ids > 0) | self.specks.confirmed(standing, whole, found, labels)
        labels = labels[:due]
        shown = real & torch.zeros_like(real).index_fill_(0, labels.flatten(), True)
        ids, issued = self.numbered(ids, shown, whole.first, known.issued)
        after = self.carried(known, passes, chains, so_far, ids, due) if goes_on else known
        return after._replace(issued=issued), ids[labels], ids * shown
