"""Dividing each detection's cells among the tracks that lie on it, now that the whole window is known.

A detection may hold two objects that touch. A small network weighs its own track against those of its neighbours and
against hidden ones.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import relations
from ..ops.track_states import PLACE, RELATIONS, as_state
from ..vision.boxes import box_overlaps
from .detections import Detections
from .layers import perceptron
from .occlusion import BETWEEN, Places, as_boxes
from .tracklets import FIRM

FEATURES = RELATIONS + 10
"""Of a claim."""


class TrackClaims(NamedTuple):
    """The `k` tracks that may have cells of each of `(T, D)` detections. The first is its own.

    Attributes:
        tracks: `(T, D, k)`.
        is_there: `(T, D, k)` false for padding.
        is_carried: `(T, D, k)` whether it lies beyond its own ends here, on a host.
        is_slight: `(T, D, k)` whether it has no id yet and is not `FIRM`. It gets no cell that a firm one may have.
        features: `(T, D, k, .)` what the network reads.
        models: `(T, D, k, .)` each one's centre on the screen, its logarithmic size and its embedding.
    """

    tracks: Tensor
    is_there: Tensor
    is_carried: Tensor
    is_slight: Tensor
    features: Tensor
    models: Tensor


class Contested(NamedTuple):
    """The `M` cells whose detections are claimed by several tracks.

    Attributes:
        cells: `(M,)` their indices among all cells of the window.
        detections: `(M,)` those of their detections, among all `T * D`.
        evidence: `(M, k, 4)` a one, the likeness to each track, and the squared distances from its centre in x and y.
    """

    cells: Tensor
    detections: Tensor
    evidence: Tensor


def contested_cells(found: Detections, claims: TrackClaims) -> Contested:
    (_, height, width), slots = found.labels.shape, found.states.shape[1]
    labels = found.labels.flatten(1).long()
    cells = F.pad(claims.is_there[..., 1], [1, 0]).gather(1, labels + 1).flatten().nonzero()[:, 0]
    detections = labels.flatten()[cells] + cells // (height * width) * slots
    centre, log_size, embedding = claims.models.flatten(0, 1)[detections].tensor_split([2, 4], 2)
    places = torch.stack([cells % width, cells // width % height], 1)[:, None] + 0.5
    offsets = ((places - centre) / (log_size.exp() / 2 + 0.5)).square_().clamp_(max=6)
    likeness = embedding @ found.embeddings.flatten(0, 1)[cells, :, None].float()
    return Contested(cells, detections, torch.cat([torch.ones_like(likeness), likeness / 2, -offsets], 2))


class CellAssignment(nn.Module):
    """Gives each cell its track, and tells which detections are false marks of the model."""

    CLAIMS = 4  # The most tracks among which one detection is divided.
    REACH = 1.5  # For a claim, two boxes must meet once each grows by a quarter of its length, up to this many cells.
    WIDTH = 48

    def __init__(self) -> None:
        super().__init__()
        self.encoder = perceptron(FEATURES, self.WIDTH, self.WIDTH)
        self.decoder = perceptron(3 * self.WIDTH, self.WIDTH, 5)

    def claimants(self, placed: Places, weights: Tensor, slots: int) -> tuple[Tensor, Tensor]:
        """Return the `(T, D, k)` claimants of each detection, as indices among all places, and which are there.

        Its own track comes first, and then those that overlap it most and have the greatest `(T, ., 1)` `weights`.
        """
        reach = (placed.places[..., 2:].amax(2, keepdim=True).exp_() / 4).clamp_(max=self.REACH)
        (frames, count), boxes = placed.tracks.shape, as_boxes(placed.places, reach)
        merits = weights.log1p().mT * placed.is_there[:, None]
        merits = box_overlaps(boxes[:, :slots, None], boxes[:, None]) * merits
        merits.mul_(placed.is_there[:, :slots, None]).diagonal(0, 1, 2).fill_(torch.inf)
        merits, chosen = merits.topk(self.CLAIMS)
        return chosen + torch.arange(0, frames * count, count, device=chosen.device).view(-1, 1, 1), merits > 0

    def claims(
        self, states: Tensor, placed: Places, lives: Tensor, known: Tensor, slots: int, origin: Tensor
    ) -> TrackClaims:
        """Find and describe the claims on each frame's detections.

        Args:
            states: `(R, .)` the rows' own.
            placed: the tracks in each frame.
            lives: `(R, .)` each track's lifelong `State`.
            known: `(R, 2)` whether each track has an id, and how long before the window's end it is lost.
            slots: how many of each frame's places are detections.
            origin: `(T, 1, 2)` where the ground's origin lies on the screen.
        """
        life, now = lives[placed.tracks], states[placed.rows]
        now[..., PLACE] = placed.places
        now[:, slots:, :2] = now[:, :1, :2].clone()  # A hidden track gets the frame and time of the detections.
        lifelong = as_state(life)
        chosen, is_there = self.claimants(placed, lifelong.weight, slots)

        tracks, hosts = placed.tracks.take(chosen), placed.hosts.take(chosen)
        own, is_carried = chosen[..., :1].expand_as(chosen), hosts >= 0
        related = relations(torch.stack([now, now, life, life], 2).flatten(0, 1), own.flatten(), chosen.flatten())
        features = [
            related.unflatten(0, chosen.shape),
            torch.stack([chosen == own, hosts == BETWEEN, is_carried, hosts == tracks[..., :1]], 3),
            placed.doubt.flatten(0, 1)[chosen].clamp_(0, 1e3).log1p_(),
            known[tracks],
            known[tracks[..., :1]].expand(-1, -1, self.CLAIMS, -1),
        ]
        centre, log_size = placed.places.chunk(2, 2)
        models = torch.cat([centre + origin, log_size, F.normalize(lifelong.embedding, dim=2)], 2).flatten(0, 1)
        is_slight = (lifelong.weight.take(chosen) < FIRM) & (known[tracks, 0] == 0)
        described = torch.cat(features, 3) * is_there[..., None]
        return TrackClaims(tracks, is_there, is_carried, is_slight, described, models[chosen])

    def weigh(self, features: Tensor, is_there: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(..., k, 4)` weights of each claim's evidence, and the `(...)` log-odds of a true mark."""
        each = self.encoder(features).relu() * is_there[..., None]
        own, others = each[..., :1, :], each[..., 1:, :].amax(-2, keepdim=True)
        together = torch.cat([each, own.expand_as(each), others.expand_as(each)], -1)
        weights, truth = self.decoder(together).split([4, 1], -1)
        return weights, truth[..., 0, 0]

    def forward(self, found: Detections, claims: TrackClaims) -> tuple[Tensor, Tensor]:
        """Return the `(T, h, w)` track of each cell, or -1, and the `(T, D)` log-odds that each detection is true."""
        weights, truth = self.weigh(claims.features, claims.is_there)
        cells, detections, evidence = contested_cells(found, claims)
        scores = (weights.flatten(0, 1)[detections] * evidence).sum(2)
        is_firm = claims.is_there & ~(claims.is_slight | claims.is_carried)
        is_out = ~claims.is_there | (claims.is_slight & is_firm.any(2, keepdim=True))
        winners = scores.masked_fill_(is_out.flatten(0, 1)[detections], -torch.inf).argmax(1)
        owners = F.pad(claims.tracks[..., 0], [1, 0], value=-1).gather(1, found.labels.flatten(1).long() + 1)
        owners.view(-1)[cells] = claims.tracks.flatten(0, 1)[detections, winners]
        return owners.view(found.labels.shape), truth * (found.areas > 0)
