"""Running the association on clips whose truth is known, and noting what it should have decided."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...objects.detections import DetectionDecoder, Detections, joined
from ...objects.identities import Association, MinimumSize, TrackMemory, Window, no_memory
from ...objects.linking import Candidates, TrackLinker, Tracks
from ...objects.occlusion import as_boxes
from ...objects.parts import PartMerger, TrackPairs
from ...objects.sharing import contested_cells
from ...objects.tracklets import FADING, Rows
from ...ops.track_states import PLACE, as_state
from ...vision.boxes import box_overlaps
from ..scenes.rng import Rng
from .examples import Examples
from .filming import MOST_ACTORS, UNKNOWN, uneven_times

CELLS = 24  # The cells of each detection that are kept for the fit.
EASY = 0.12  # The share of the pairs in consecutive frames that are kept.


class DetectedClip(NamedTuple):
    """A clip's detections with their truth.

    Attributes:
        found: without its masks. While it is stored, it has only the `(M, .)` embeddings of the marked cells.
        owners: `(T, h * w)` as in `Filmed`.
        overlaps: `(T, D, 1 + K)` the share of each detection that shows nothing, and its IoU with each true object.
    """

    found: Detections
    owners: Tensor
    overlaps: Tensor


class PairLessons(NamedTuple):
    """The `(n, .)` `features` of pairs, and the `(n,)` `targets` of their score, from 0 to 1."""

    features: Tensor
    targets: Tensor


class ShareLessons(NamedTuple):
    """For `n` detections: the `features` and `is_there` of their `TrackClaims`, and whether each `is_true`.

    For `CELLS` cells of each: their `evidence`, as in `Contested`, and which claims `are_right`, if any is.
    """

    features: Tensor
    is_there: Tensor
    is_true: Tensor
    evidence: Tensor
    are_right: Tensor


@torch.no_grad()
def detected(detecting: DetectionDecoder, examples: Examples, clip: int) -> DetectedClip:
    frames, saliency, flow = examples.frames[clip], examples.saliency[clip] / 255, examples.flow[clip].float()
    found = detecting(frames, saliency, flow, examples.camera[clip] / 2, None)
    owners = examples.owners[clip].flatten(1).long()
    labels = found.labels.flatten(1).long()
    owners, count = owners.masked_fill(labels < 0, UNKNOWN), MOST_ACTORS + 2
    shared = flow.new_zeros(len(flow), (found.states.shape[1] + 1) * count)
    shared = shared.scatter_add_(1, (labels + 1) * count + owners + 1, torch.ones_like(owners).float())
    shared = shared.view(len(flow), -1, count)[:, 1:]
    areas = shared.sum(2, keepdim=True)
    unions = areas + shared.sum(1, keepdim=True) - shared
    overlaps = torch.cat([shared[..., 1:2] / areas.clamp(min=1), (shared / unions.clamp(min=1))[..., 2:]], 2)
    overlaps = overlaps[..., : max(int(owners.max()), 1) + 1]
    found = found._replace(masks=found.masks[:, :1, :1], embeddings=found.embeddings[labels >= 0])
    return DetectedClip(
        Detections(*(field.to("cpu", copy=True) for field in found)), owners.char().cpu(), overlaps.cpu()
    )


def restored(clip: DetectedClip) -> DetectedClip:
    """Return a stored clip with an embedding for every cell."""
    is_marked, stored = clip.found.labels.flatten(1) >= 0, clip.found.embeddings
    embeddings = stored.new_zeros(*is_marked.shape, stored.shape[1]).index_put_((is_marked,), stored)
    return clip._replace(found=clip.found._replace(embeddings=embeddings))


def with_look_alikes(clip: DetectedClip) -> DetectedClip:
    """Return the clip and then the same again, as if other objects that look the same came the same ways."""
    (false, true), count = clip.overlaps.tensor_split([1], 2), clip.overlaps.shape[2] - 1
    overlaps = torch.cat([F.pad(clip.overlaps, [0, count]), torch.cat([false, torch.zeros_like(true), true], 2)])
    owners = torch.cat([clip.owners.long(), clip.owners + count * (clip.owners > 0)])
    return DetectedClip(joined([clip.found] * 2), owners, overlaps)


def replayed(rng: Rng, clip: DetectedClip) -> DetectedClip:
    """Return the clip, perhaps twice, perhaps backwards, and perhaps with frames that repeat, freeze or are skipped."""
    shows = clip.overlaps[..., 1:].amax(1) > 0
    if not (shows[:4].any(0) & shows[-4:].any(0)).any() and rng.chance(0.6):  # No object stays throughout.
        clip = with_look_alikes(clip)
    length = len(clip.owners)
    order = torch.from_numpy(uneven_times(rng, length)).long()
    order, states = order[order < length], clip.found.states.clone()
    if rng.chance(0.5):
        order, forwards, backwards = length - 1 - order, as_state(clip.found.states), as_state(states)
        backwards.ahead[:], backwards.behind[:] = -forwards.behind, -forwards.ahead
        is_repeat = clip.found.is_repeat.roll(-1)
    else:
        is_repeat = clip.found.is_repeat
    origin, is_again = clip.found.camera.cumsum(0)[order], F.pad(order.diff() == 0, [1, 0])
    found = Detections(*(field[order] for field in clip.found._replace(states=states)))
    found = found._replace(camera=origin.diff(dim=0, prepend=origin[:1]), is_repeat=is_repeat[order] | is_again)
    return DetectedClip(found, clip.owners[order], clip.overlaps[order])


def noted(features: Tensor, targets: Tensor, rates: Tensor) -> PairLessons:
    """Return each pair as often as its `rates` say on average, so that those which matter more weigh more."""
    rows = torch.repeat_interleave((rates + torch.rand_like(rates)).long().flatten())
    return PairLessons(features.flatten(0, -2)[rows].half(), targets.flatten()[rows])


def chain_truth(truth: Tensor, frames: Tensor, chains: Tensor, at: Tensor) -> Tensor:
    """Return, for the chain of each row in `at`, the mean of the rows' `truth` near that row's frame."""
    rows, places = at.unique(return_inverse=True)
    weights = (chains == chains[rows, None]) * (-FADING[1] * (frames - frames[rows, None]).abs()).exp()
    return (weights @ truth / weights.sum(1, keepdim=True))[places]


class TaughtLinking(TrackLinker):
    """Notes the target of each pair that it scores.

    Attributes:
        rows: the window's.
        truth: `(R, 1 + K)` theirs, as in `DetectedClip`.
        peeks: whether it goes by the targets, with some noise, in place of its score.
    """

    rows: Rows
    truth: Tensor
    peeks = False

    def __init__(self) -> None:
        super().__init__()
        self.lessons: list[PairLessons] = []

    def forward(self, rows: Rows, frames: int, width: int) -> Tracks:
        self.rows = rows
        return super().forward(rows, frames, width)

    def stakes(self, chains: Tensor, pairs: Tensor) -> Tensor:
        """Return how much the links between `(2, ...)` pairs of rows matter: more if both their chains are long."""
        weights = chains.bincount(self.rows.states[:, -1, -1])[chains[pairs]]
        return 0.7 * weights.clamp(max=8).prod(0) ** 0.375

    def log_odds(self, candidates: Candidates, chains: Tensor | None) -> Tensor:
        _, end_rows, start_rows, is_barred, features = candidates
        both = torch.stack([start_rows, end_rows])
        start, end = self.truth[both] if chains is None else chain_truth(self.truth, self.rows.frames, chains, both)

        # Two are the same as far as they show the same objects, and about as much of them.
        masses = torch.stack(torch.broadcast_tensors(start[..., 1:].sum(3), end[..., 1:].sum(3)))
        same = torch.minimum(*(F.normalize(one[..., 1:], 1, 3) for one in (start, end))).sum(3)
        targets = same * (1.5 * masses.amin(0) / masses.amax(0).clamp(min=1e-6)).clamp(max=1)
        # A false mark that stays where it is goes on, or each of its frames would be a new object.
        boxes, is_false = as_boxes(self.rows.states[:, 0, PLACE]), (start[..., 0] > 0.5) & (end[..., 0] > 0.5)
        is_soon = self.rows.frames[start_rows] - self.rows.frames[end_rows] < 12
        targets = torch.where(is_false, box_overlaps(boxes[start_rows], boxes[end_rows]).sqrt() * is_soon, targets)

        is_known = ~is_barred & ((masses.amax(0) > 0.05) | is_false)
        rates = EASY if chains is None else self.stakes(chains, both)
        self.lessons.append(noted(features, targets, rates * is_known))
        if self.peeks:
            return targets.logit(0.02) + 1.5 * torch.randn_like(targets) - 0.02 * (start_rows - end_rows).abs().log1p()
        return super().log_odds(candidates, chains)


def claimants_truth(window: Window, truth: Tensor) -> Tensor:
    """Return `(T, D, k, 1 + K)`: what each claim's track shows around that time, in shares. `truth` is the rows'."""
    rows, frames = window.rows, len(window.times)
    tracks, dense = window.tracks.chains.unique(return_inverse=True)
    is_row, times = rows.frames > -TrackLinker.LONGEST_GAP, torch.arange(frames + 1)
    shown = torch.zeros(frames + 1, len(tracks), truth.shape[1])
    weighted = truth * as_state(rows.states[:, -1]).weight.clamp(min=1)
    shown.index_put_((rows.frames[is_row].clamp(min=-1) + 1, dense[is_row]), weighted[is_row], accumulate=True)
    nearby = ((-FADING[1] * (times[1:, None] - times).abs()).exp() @ shown.flatten(1)).view(frames, *shown.shape[1:])
    return F.normalize(nearby[times[:-1, None, None], torch.searchsorted(tracks, window.claims.tracks)], 1, 3, 1e-20)


def share_lessons(window: Window, clip: DetectedClip, shown: Tensor) -> ShareLessons:
    """Return who should get the cells of a window's detections. `shown` is as `claimants_truth` gives it."""
    claims, is_known = window.claims, (clip.overlaps.sum(2) > 0.02) & (clip.found.areas > 0)
    cells, detections, evidence = contested_cells(clip.found, claims)
    owners = clip.owners.flatten()[cells, None]
    are_right = (shown.argmax(3).flatten(0, 1)[detections] == owners) & claims.is_there.flatten(0, 1)[detections]
    # A track beyond its own ends is right only for want of another, and the detection's own for want of any.
    is_carried = claims.is_carried.flatten(0, 1)[detections]
    are_right &= ~(is_carried & (are_right & ~is_carried).any(1, keepdim=True))
    are_right[:, 0] |= ~are_right.any(1) & (owners[:, 0] != UNKNOWN)

    # Each detection draws its cells at random, some more than once.
    order, counts = detections.argsort(), detections.bincount(minlength=is_known.numel())
    picks = (counts.cumsum(0) - counts)[:, None] + (torch.rand(len(counts), CELLS) * counts[:, None]).long()
    picks.masked_fill_(counts[:, None] == 0, len(order))  # One that is not contested gets padding.
    picks = F.pad(order, [0, 1], value=len(order))[picks[is_known.flatten()]]
    evidence, are_right = F.pad(evidence, [0, 0, 0, 0, 0, 1])[picks], F.pad(are_right, [0, 0, 0, 1])[picks]
    features, is_true = claims.features[is_known].half(), clip.overlaps[is_known][:, 0] < 0.5
    return ShareLessons(features, claims.is_there[is_known], is_true, evidence.half(), are_right)


class TaughtJoining(PartMerger):
    """Notes the target of each pair that it scores. `shown` is the window's, as `claimants_truth` gives it."""

    shown: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.lessons: list[PairLessons] = []

    def log_odds(self, pairs: TrackPairs) -> Tensor:
        same, is_known = torch.minimum(self.shown, self.shown[:, :, :1]).sum(3), self.shown.sum(3) > 0
        weights = (is_known & is_known[..., :1]).flatten().float()
        counts = pairs.of_claims.flatten().bincount(weights, len(pairs.lesser))
        targets = pairs.of_claims.flatten().bincount(weights * same.flatten(), len(pairs.lesser)) / counts
        self.lessons.append(
            noted(pairs.features, targets, counts.sqrt() * pairs.stays * (pairs.lesser != pairs.greater))
        )
        return super().log_odds(pairs)


class TaughtAssociation(Association):
    """Goes through clips as a stream would, and gathers lessons on links, parts and shares."""

    linking: TaughtLinking
    joining: TaughtJoining

    def __init__(self) -> None:
        super().__init__()
        self.linking, self.joining = TaughtLinking(), TaughtJoining()
        self.lessons: list[ShareLessons] = []

    def associated(self, memory: TrackMemory, found: Detections) -> Window:
        window = super().associated(memory, found)
        self.joining.shown = claimants_truth(window, self.linking.truth)
        self.lessons.append(share_lessons(window, self.clip, self.joining.shown))
        return window

    def remembered(
        self, window: Window, of_objects: TrackMemory, objects: Tensor, due: int
    ) -> tuple[TrackMemory, Tensor]:
        memory, kept = super().remembered(window, of_objects, objects, due)
        frames, chains = window.rows.frames, window.tracks.chains
        age = (memory.rows.frames[:, None] + due - frames).clamp(min=0)
        weights = (chains == kept[:, None]) * (frames < due) * (-FADING[1] * age).exp()
        self.earlier = weights @ self.linking.truth / weights.sum(1, keepdim=True).clamp(min=1e-9)
        return memory, kept

    @torch.no_grad()
    def study(self, clip: DetectedClip, stride: int, ahead: int, steps: int) -> None:
        """Take `stride` frames at a time, with so many more `ahead`. All but the last `steps` go as one window."""
        memory, self.earlier, length = no_memory(torch.tensor(0)), clip.overlaps[:0, 0], len(clip.owners)
        starts = sorted({0, *range(length)[::stride][-steps:]})
        for start, stop in zip(starts, [*starts[1:], length], strict=True):
            seen = slice(start, stop + ahead)
            self.clip = DetectedClip(clip.found.frames(seen.start, seen.stop), clip.owners[seen], clip.overlaps[seen])
            self.linking.truth = torch.cat([self.earlier, self.clip.overlaps.flatten(0, 1)])
            memory = self(memory, self.clip.found, stop - start, stop < length, MinimumSize())[0]
