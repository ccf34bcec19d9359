"""Dividing each detection's cells among the tracks that lie on it, once the whole window is linked.

A detection may hold two objects that touch. Its own track, those of its neighbours and hidden ones each claim it, and
a small network weighs those claims.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import relations
from ...ops.track_states import PLACE, RELATIONS, as_state
from ...vision.boxes import box_ious
from ..detections import Detections
from .layers import mlp
from .occlusion import INTERPOLATED, TrackPositions, as_boxes
from .tracklets import CONFIRMED_WEIGHT

CLAIM_FEATURES = RELATIONS + 10
"""The number of features that describe one claim."""


class TrackClaims(NamedTuple):
    """The `k` tracks that may own cells of each of `(T, D)` detections. The first is the detection's own track.

    Attributes:
        tracks: `(T, D, k)` the claiming tracks.
        is_valid: `(T, D, k)` false for padding.
        is_extrapolated: `(T, D, k)` whether the track is beyond its own ends here, and moves with an occluder.
        is_tentative: `(T, D, k)` whether it is unconfirmed and has no id. Such a track yields to a confirmed one.
        features: `(T, D, k, CLAIM_FEATURES)` the input of the network.
        templates: `(T, D, k, .)` the track's centre on the screen, its logarithmic size and its embedding.
    """

    tracks: Tensor
    is_valid: Tensor
    is_extrapolated: Tensor
    is_tentative: Tensor
    features: Tensor
    templates: Tensor


def find_contested_cells(detections: Detections, claims: TrackClaims) -> tuple[Tensor, Tensor, Tensor]:
    """Return the flat `(M,)` indices of the cells that several tracks claim, those of their detections, and evidence.

    The evidence is `(M, k, 4)`. For each claim it has a one, the similarity of the embeddings, and minus the squared
    distances from the track's centre in x and y.
    """
    (_, height, width), slots_per_frame = detections.labels.shape, detections.states.shape[1]
    labels = detections.labels.flatten(1).long()
    cells = F.pad(claims.is_valid[..., 1], [1, 0]).gather(1, labels + 1).flatten().nonzero()[:, 0]
    slots = labels.flatten()[cells] + cells // (height * width) * slots_per_frame
    centre, log_size, embedding = claims.templates.flatten(0, 1)[slots].tensor_split([2, 4], 2)
    points = torch.stack([cells % width, cells // width % height], 1)[:, None] + 0.5
    distances = ((points - centre) / (log_size.exp() / 2 + 0.5)).square_().clamp_(max=6)
    similarity = embedding @ detections.embeddings.flatten(0, 1)[cells, :, None].float()
    return cells, slots, torch.cat([torch.ones_like(similarity), similarity / 2, -distances], 2)


class CellAssignment(nn.Module):
    """Gives each cell its track, and scores whether each detection is an object or a false positive of the model."""

    MAX_CLAIMS = 4  # The most tracks among which one detection is divided.
    MAX_MARGIN = 1.5  # Two boxes make a claim if they meet once each grows by a quarter, up to this in cells.
    WIDTH = 48  # The channels of the hidden layers.

    def __init__(self) -> None:
        super().__init__()
        self.encoder = mlp(CLAIM_FEATURES, self.WIDTH, self.WIDTH)
        self.decoder = mlp(3 * self.WIDTH, self.WIDTH, 5)

    def choose_claimants(self, located: TrackPositions, weights: Tensor, slots: int) -> tuple[Tensor, Tensor]:
        """Return the `(T, D, k)` claimants of each detection, as indices among all positions, and which are valid.

        Its own track comes first, and then those that overlap it most and have the greatest `(T, ., 1)` `weights`.
        """
        margin = (located.positions[..., 2:].amax(2, keepdim=True).exp_() / 4).clamp_(max=self.MAX_MARGIN)
        (length, count), boxes = located.tracks.shape, as_boxes(located.positions, margin)
        priorities = weights.log1p().mT * located.is_valid[:, None]
        priorities = box_ious(boxes[:, :slots, None], boxes[:, None]) * priorities
        priorities.mul_(located.is_valid[:, :slots, None]).diagonal(0, 1, 2).fill_(torch.inf)
        priorities, chosen = priorities.topk(self.MAX_CLAIMS)
        return chosen + torch.arange(0, length * count, count, device=chosen.device).view(-1, 1, 1), priorities > 0

    def find_claims(
        self, states: Tensor, located: TrackPositions, means: Tensor, status: Tensor, slots: int, origin: Tensor
    ) -> TrackClaims:
        """Find and describe the claims on each frame's detections.

        `states` and `means` are `(R, .)`: each row's `State`, and each track's lifelong average of those. `status` is
        `(R, 2)`: whether each track has an id, and how long before the window's end it is lost. The first `slots` of
        each frame's positions are detections, and `origin` is as in `LinkedWindow`.
        """
        means, current = means[located.tracks], states[located.rows]
        current[..., PLACE] = located.positions
        current[:, slots:, :2] = current[:, :1, :2].clone()  # A hidden track gets the frame and time of the detections.
        lifelong = as_state(means)
        chosen, is_valid = self.choose_claimants(located, lifelong.weight, slots)

        tracks, occluders = located.tracks.take(chosen), located.occluders.take(chosen)
        claimed, is_extrapolated = chosen[..., :1].expand_as(chosen), occluders >= 0
        table = torch.stack([current, current, means, means], 2).flatten(0, 1)
        flags = [chosen == claimed, occluders == INTERPOLATED, is_extrapolated, occluders == tracks[..., :1]]
        features = [
            relations(table, claimed.flatten(), chosen.flatten()).unflatten(0, chosen.shape),
            torch.stack(flags, 3),
            located.uncertainty.flatten(0, 1)[chosen].clamp_(0, 1e3).log1p_(),
            status[tracks],
            status[tracks[..., :1]].expand(-1, -1, self.MAX_CLAIMS, -1),
        ]
        centre, log_size = located.positions.chunk(2, 2)
        templates = torch.cat([centre + origin, log_size, F.normalize(lifelong.embedding, dim=2)], 2).flatten(0, 1)
        is_tentative = (lifelong.weight.take(chosen) < CONFIRMED_WEIGHT) & (status[tracks, 0] == 0)
        valid_features = torch.cat(features, 3) * is_valid[..., None]
        return TrackClaims(tracks, is_valid, is_extrapolated, is_tentative, valid_features, templates[chosen])

    def weigh_claims(self, features: Tensor, is_valid: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(..., k, 4)` weights of each claim's evidence, and the detection's `(...)` objectness logit."""
        codes = self.encoder(features).relu() * is_valid[..., None]
        first, others = codes[..., :1, :], codes[..., 1:, :].amax(-2, keepdim=True)
        in_context = torch.cat([codes, first.expand_as(codes), others.expand_as(codes)], -1)
        weights, objectness = self.decoder(in_context).split([4, 1], -1)
        return weights, objectness[..., 0, 0]

    def forward(self, detections: Detections, claims: TrackClaims) -> tuple[Tensor, Tensor]:
        """Return the `(T, h, w)` track of each cell, or -1, and the `(T, D)` objectness logit of each detection."""
        weights, objectness = self.weigh_claims(claims.features, claims.is_valid)
        cells, slots, evidence = find_contested_cells(detections, claims)
        scores = (weights.flatten(0, 1)[slots] * evidence).sum(2)
        is_confirmed = claims.is_valid & ~(claims.is_tentative | claims.is_extrapolated)
        is_excluded = ~claims.is_valid | (claims.is_tentative & is_confirmed.any(2, keepdim=True))
        winners = scores.masked_fill_(is_excluded.flatten(0, 1)[slots], -torch.inf).argmax(1)
        owners = F.pad(claims.tracks[..., 0], [1, 0], value=-1).gather(1, detections.labels.flatten(1).long() + 1)
        owners.view(-1)[cells] = claims.tracks.flatten(0, 1)[slots, winners]
        return owners.view(detections.labels.shape), objectness * (detections.areas > 0)
