"""Running the association on clips with ground truth, and recording each of its decisions with the right answer."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...objects.association.cell_assignment import find_contested_cells
from ...objects.association.linker import LinkCandidates, TrackLinker, TrackLinks
from ...objects.association.model import Association, LinkedWindow, MinimumSize
from ...objects.association.occlusion import as_boxes
from ...objects.association.part_merger import PartMerger, TrackPairs
from ...objects.association.tracklets import DECAY_RATES, TrackMemory, TrackRows
from ...objects.detections import Detections
from ...ops.track_states import PLACE, as_state
from ...vision.boxes import box_ious
from .detected_clips import DetectedClip
from .generator import UNKNOWN

SAMPLED_CELLS = 24  # How many cells of each detection are recorded.
CONSECUTIVE_RATE = 0.12  # The share of the pairs in consecutive frames that are recorded. Most of those are easy.
TRUTH_DECAY = DECAY_RATES[1]  # The decay per frame of a detection's weight in its track's true identity.
PairSamples = tuple[Tensor, Tensor]
"""The `(n, .)` features of pairs, and the `(n,)` targets of their score, from 0 to 1."""


class CellSamples(NamedTuple):
    """Samples for `CellAssignment`: the `features` and `is_valid` of `TrackClaims` for `n` detections, and their truth.

    Attributes:
        is_object: `(n,)` whether most of the detection shows true objects.
        evidence: `(n, SAMPLED_CELLS, k, 4)` as `find_contested_cells` gives it.
        is_correct: `(n, SAMPLED_CELLS, k)` which claims are right for each cell. None is if that is not known.
    """

    features: Tensor
    is_valid: Tensor
    is_object: Tensor
    evidence: Tensor
    is_correct: Tensor


def sample_pairs(features: Tensor, targets: Tensor, rates: Tensor) -> PairSamples:
    """Return each pair as often as its `rates` say on average, so that those which matter more weigh more."""
    rows = torch.repeat_interleave((rates + torch.rand_like(rates)).long().flatten())
    return features.flatten(0, -2)[rows].half(), targets.flatten()[rows]


def tracklet_overlaps(overlaps: Tensor, frames: Tensor, tracks: Tensor, queries: Tensor) -> Tensor:
    """Return, for each row in `queries`, the mean `(R, 1 + K)` `overlaps` of its tracklet's rows near its frame."""
    rows, inverse = queries.unique(return_inverse=True)
    weights = (tracks == tracks[rows, None]) * (-TRUTH_DECAY * (frames - frames[rows, None]).abs()).exp()
    return (weights @ overlaps / weights.sum(1, keepdim=True))[inverse]


def claimant_overlaps(window: LinkedWindow, overlaps: Tensor) -> Tensor:
    """Return `(T, D, k, 1 + K)`: the share of each true object in each claim's track, around that frame."""
    rows, length = window.rows, len(window.times)
    tracks, inverse = window.links.tracks.unique(return_inverse=True)
    is_recent = rows.frames > -TrackLinker.MAX_GAP
    times = torch.arange(length + 1)  # Time 0 stands for all frames before the window.
    weighted = overlaps * as_state(rows.states[:, -1]).weight.clamp(min=1)
    table = torch.zeros(length + 1, len(tracks), overlaps.shape[1])
    table.index_put_((rows.frames[is_recent].clamp(min=-1) + 1, inverse[is_recent]), weighted[is_recent], True)
    nearby = ((-TRUTH_DECAY * (times[1:, None] - times).abs()).exp() @ table.flatten(1)).view(length, *table.shape[1:])
    return F.normalize(nearby[times[:-1, None, None], torch.searchsorted(tracks, window.claims.tracks)], 1, 3, 1e-20)


def sample_cells(window: LinkedWindow, clip: DetectedClip, shares: Tensor) -> CellSamples:
    """Sample each detection's cells, with the tracks that should get them. `shares` are the `claimant_overlaps`."""
    claims = window.claims
    is_labelled = (clip.overlaps.sum(2) > 0.02) & (clip.detections.areas > 0)
    cells, slots, evidence = find_contested_cells(clip.detections, claims)
    owners = clip.owners.flatten()[cells, None]
    is_correct = (shares.argmax(3).flatten(0, 1)[slots] == owners) & claims.is_valid.flatten(0, 1)[slots]
    # An extrapolated track is correct only if no other is. If none is, the detection's own track counts as correct.
    is_extrapolated = claims.is_extrapolated.flatten(0, 1)[slots]
    is_correct &= ~(is_extrapolated & (is_correct & ~is_extrapolated).any(1, keepdim=True))
    is_correct[:, 0] |= ~is_correct.any(1) & (owners[:, 0] != UNKNOWN)

    # Each detection draws its cells at random, some more than once.
    order, counts = slots.argsort(), slots.bincount(minlength=is_labelled.numel())
    picks = (counts.cumsum(0) - counts)[:, None] + (torch.rand(len(counts), SAMPLED_CELLS) * counts[:, None]).long()
    picks.masked_fill_(counts[:, None] == 0, len(order))  # A detection without contested cells gets padding.
    picks = F.pad(order, [0, 1], value=len(order))[picks[is_labelled.flatten()]]
    evidence, is_correct = F.pad(evidence, [0, 0, 0, 0, 0, 1])[picks], F.pad(is_correct, [0, 0, 0, 1])[picks]
    features, is_object = claims.features[is_labelled].half(), clip.overlaps[is_labelled][:, 0] < 0.5
    return CellSamples(features, claims.is_valid[is_labelled], is_object, evidence.half(), is_correct)


class RecordingLinker(TrackLinker):
    """Adds each pair that it scores to its `samples`.

    Attributes:
        rows: the current window's table.
        overlaps: `(R, 1 + K)` the ground truth of those rows, as in `DetectedClip`.
        teacher_forcing: whether it links by the targets, with some noise, in place of its score.
    """

    rows: TrackRows
    overlaps: Tensor
    teacher_forcing = False

    def __init__(self) -> None:
        super().__init__()
        self.samples: list[PairSamples] = []

    def forward(self, rows: TrackRows, length: int, slots: int) -> TrackLinks:
        self.rows = rows
        return super().forward(rows, length, slots)

    def importance(self, tracks: Tensor, pairs: Tensor) -> Tensor:
        """Return how much the links between `(2, ...)` pairs of rows matter: more if both their tracklets are long."""
        weights = tracks.bincount(as_state(self.rows.states[:, -1]).weight[:, 0])[tracks[pairs]]
        return 0.7 * weights.clamp(max=8).prod(0) ** 0.375

    def log_odds(self, candidates: LinkCandidates, tracks: Tensor | None) -> Tensor:
        _, end_rows, start_rows, is_padding, features = candidates
        pairs, frames = torch.stack([start_rows, end_rows]), self.rows.frames
        start, end = self.overlaps[pairs] if tracks is None else tracklet_overlaps(self.overlaps, frames, tracks, pairs)

        # A pair's target is high if both rows show the same true objects, and about as much of them.
        masses = torch.stack([start[..., 1:].sum(3), end[..., 1:].sum(3)])
        shared = torch.minimum(*(F.normalize(side[..., 1:], 1, 3) for side in (start, end))).sum(3)
        targets = shared * (1.5 * masses.amin(0) / masses.amax(0).clamp(min=1e-6)).clamp(max=1)
        # A false positive that stays where it is gets linked, or each of its frames would be a new object.
        boxes = as_boxes(self.rows.states[:, 0, PLACE])
        is_spurious = (start[..., 0] > 0.5) & (end[..., 0] > 0.5)
        is_soon = frames[start_rows] - frames[end_rows] < 12
        targets = torch.where(is_spurious, box_ious(boxes[start_rows], boxes[end_rows]).sqrt() * is_soon, targets)

        is_labelled = ~is_padding & ((masses.amax(0) > 0.05) | is_spurious)
        rates = CONSECUTIVE_RATE if tracks is None else self.importance(tracks, pairs)
        self.samples.append(sample_pairs(features, targets, rates * is_labelled))
        if self.teacher_forcing:
            return targets.logit(0.02) + 1.5 * torch.randn_like(targets) - 0.02 * (start_rows - end_rows).abs().log1p()
        return super().log_odds(candidates, tracks)


class RecordingMerger(PartMerger):
    """Adds each pair that it scores to its `samples`. `shares` is the current window's `claimant_overlaps`."""

    shares: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.samples: list[PairSamples] = []

    def log_odds(self, pairs: TrackPairs) -> Tensor:
        shared = torch.minimum(self.shares, self.shares[:, :, :1]).sum(3)
        is_labelled = self.shares.sum(3) > 0
        weights = (is_labelled & is_labelled[..., :1]).flatten().float()
        index = pairs.claim_pairs.flatten()
        counts = index.bincount(weights, len(pairs.children))
        targets = index.bincount(weights * shared.flatten(), len(pairs.children)) / counts
        rates = counts.sqrt() * pairs.stay_together * (pairs.children != pairs.parents)
        self.samples.append(sample_pairs(pairs.features, targets, rates))
        return super().log_odds(pairs)


class RecordingAssociation(Association):
    """Goes through clips as a stream would, and records samples for the linker, the merger and the cell assignment.

    Attributes:
        samples: the samples for the cell assignment. The linker and the merger keep theirs.
        clip: the current window's frames.
        memory_overlaps: `(K, .)` the ground truth of the remembered tracks.
    """

    linking: RecordingLinker
    joining: RecordingMerger

    def __init__(self) -> None:
        super().__init__()
        self.linking, self.joining = RecordingLinker(), RecordingMerger()
        self.samples: list[CellSamples] = []

    def link(self, memory: TrackMemory, detections: Detections) -> LinkedWindow:
        window = super().link(memory, detections)
        self.joining.shares = claimant_overlaps(window, self.linking.overlaps)
        self.samples.append(sample_cells(window, self.clip, self.joining.shares))
        return window

    def remember(
        self, window: LinkedWindow, by_object: TrackMemory, objects: Tensor, stride: int
    ) -> tuple[TrackMemory, Tensor]:
        memory, kept = super().remember(window, by_object, objects, stride)
        frames, tracks = window.rows.frames, window.links.tracks
        age = (memory.rows.frames[:, None] + stride - frames).clamp(min=0)
        weights = (tracks == kept[:, None]) * (frames < stride) * (-TRUTH_DECAY * age).exp()
        self.memory_overlaps = weights @ self.linking.overlaps / weights.sum(1, keepdim=True).clamp(min=1e-9)
        return memory, kept

    @torch.no_grad()
    def record(self, clip: DetectedClip, stride: int, lookahead: int, windows: int) -> None:
        """Go through `clip` in windows of `stride + lookahead` frames. All but the last `windows` are merged."""
        memory, length = TrackMemory.empty(torch.tensor(0)), len(clip.owners)
        self.memory_overlaps = clip.overlaps[:0, 0]
        starts = sorted({0, *range(length)[::stride][-windows:]})
        for start, stop in zip(starts, [*starts[1:], length], strict=True):
            end = stop + lookahead
            detections = clip.detections.slice_frames(start, end)
            self.clip = DetectedClip(detections, clip.owners[start:end], clip.overlaps[start:end])
            self.linking.overlaps = torch.cat([self.memory_overlaps, self.clip.overlaps.flatten(0, 1)])
            memory = self(memory, detections, stop - start, stop < length, MinimumSize())[0]
