"""Where each track is, also in the frames in which it is hidden, and each object's amodal box."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.track_states import PLACE, as_state
from ...vision.boxes import box_areas, intersection_areas
from .linker import TrackLinks
from .tracklets import TrackRows

EXTRA_SLOTS = 8
"""A frame has room for this many more hidden tracks than detections."""
DETECTED = -2
"""Stands for the occluder of a track that has a detection of its own in this frame."""
INTERPOLATED = -1
"""Stands for the occluder of a track that is between two of its detections."""
SIGMA = 3.0
"""The deviation, in frames, of the Gaussian weights with which a straight line is fitted to each side of a box."""


class TrackPositions(NamedTuple):
    """Where the tracks are in each of `T` frames: first the `D` that are detected, and then `G` that are hidden.

    Attributes:
        positions: `(T, D + G, 4)` the centre and the logarithmic size, as in `State`.
        tracks: `(T, D + G)` the track in each slot.
        rows: `(T, D + G)` the row of the detection from which each position is derived.
        occluders: `(T, D + G)` the track that each is taken to move with, or else `DETECTED` or `INTERPOLATED`.
        uncertainty: `(T, D + G, 2)` the frames to the track's nearest detection. Then the length of its gap, or the
            share of it that its occluder covers.
        is_valid: `(T, D + G)` false for padding.
    """

    positions: Tensor
    tracks: Tensor
    rows: Tensor
    occluders: Tensor
    uncertainty: Tensor
    is_valid: Tensor


class VisibleTracks(NamedTuple):
    """The `(T, D, 4)` `positions` of a window's detections, their `(T, D)` `tracks`, and which are no padding."""

    positions: Tensor
    tracks: Tensor
    is_valid: Tensor


class Occluders(NamedTuple):
    """For each of `A` ends of tracklets, the detection that covers most of it in the frame beyond that end.

    Attributes:
        predicted: `(A, 4)` the position to which the tracklet's own motion takes it in that frame.
        coverage: `(A,)` the share of the predicted box that the occluder covers.
        track: `(A,)` the occluder's track.
        position: `(A, 4)` the occluder's position in that frame.
    """

    predicted: Tensor
    coverage: Tensor
    track: Tensor
    position: Tensor


def as_boxes(positions: Tensor, margin: Tensor | float = 0) -> Tensor:
    """Return the boxes of `(..., 4)` centres and logarithmic sizes, with a `margin` on each side."""
    centre, log_size = positions.chunk(2, -1)
    half = log_size.exp() / 2 + margin
    return torch.cat([centre - half, centre + half], -1)


def find_occluders(states: Tensor, frame: Tensor, direction: Tensor, visible: VisibleTracks) -> Occluders:
    """Take the `(A, 4, .)` states of the ends, their `frame`, and the `direction` in time that leads away from each."""
    beyond = (frame + direction).clamp_(0, len(visible.positions) - 1)
    predicted = states[:, 0, PLACE] + F.pad(as_state(states[:, 2]).ahead * (beyond - frame)[:, None], [0, 2])
    boxes = as_boxes(predicted)
    intersections = intersection_areas(boxes[:, None], as_boxes(visible.positions[beyond]))
    shared, slot = (intersections * visible.is_valid[beyond]).max(1)
    coverage = shared / box_areas(boxes)
    return Occluders(predicted, coverage, visible.tracks[beyond, slot], visible.positions[beyond, slot])


def follow_occluders(occluders: Occluders, visible: VisibleTracks) -> tuple[Tensor, Tensor]:
    """Move and scale `(T, G)` hidden tracks with their occluders.

    Returns their `(T, G, 4)` positions, and whether the occluder is detected in that frame.
    """
    is_detected, slot = (visible.tracks[:, None] == occluders.track[..., None]).max(2)
    (centre, log_size), (centre_then, log_size_then) = occluders.predicted.chunk(2, 2), occluders.position.chunk(2, 2)
    centre_now, log_size_now = visible.positions.take_along_dim(slot[..., None], 1).chunk(2, 2)
    growth = (log_size_now - log_size_then).mean(2, keepdim=True)
    return torch.cat([centre_now.addcmul(centre - centre_then, growth.exp()), log_size + growth], 2), is_detected


def locate_tracks(
    rows: TrackRows, links: TrackLinks, last: Tensor, weights: Tensor, length: int, slots: int
) -> TrackPositions:
    """Place the tracks in every frame: on their detections, in their gaps, and beyond their ends.

    In a gap, a track moves evenly from one side to the other. One that begins or ends within another detection keeps
    its place in that occluder for as long as the occluder lasts: the two may have been taken for one.

    The window has `length` frames of `slots` detections each. `last` and `weights` are `(R,)`: each track's last row
    and weight. The heavier tracks are placed first, where there is no room for all.
    """
    positions, count, device = rows.states[:, 0, PLACE], links.tracklets.shape[1], last.device
    grid = torch.arange(len(positions) - length * slots, len(positions), device=device).view(length, slots)
    visible = VisibleTracks(positions[grid], links.tracks[grid], rows.frames[grid] >= 0)

    # Each tracklet is extended backwards from its start, and forwards from its end.
    ends = links.tracklets.flatten()
    frame, track, previous = rows.frames[ends], links.tracks[ends], links.previous[ends]
    is_forward = torch.arange(2 * count, device=device) >= count
    direction, ends_track = 2 * is_forward - 1, torch.where(is_forward, last[track], track) == ends
    gap, occluders = frame - rows.frames[previous], find_occluders(rows.states[ends], frame, direction, visible)

    # Each frame has room for some of the extensions that reach it.
    time = torch.arange(length, device=device)[:, None]
    distance = (time - frame) * direction
    occluder_lasts = (time >= rows.frames[occluders.track]) & (time <= rows.frames[last[occluders.track]])
    is_occluded, is_in_gap = occluder_lasts & (occluders.coverage > 0), ~is_forward & (distance < gap)
    reaches = (distance > 0) & torch.where(ends_track, is_occluded, is_in_gap)
    distance = torch.where(ends_track, distance, torch.minimum(distance, gap - distance))
    priorities, chosen = (weights[track] / (4 + distance) * reaches).topk(min(slots + EXTRA_SLOTS, 2 * count))

    ends, gap, is_extrapolated = ends[chosen], gap[chosen], ends_track[chosen]
    occluders = Occluders(*(field[chosen] for field in occluders))
    share_of_gap = ((frame[chosen] - time) / gap.clamp(min=1)).clamp_(0, 1)
    interpolated = torch.lerp(positions[ends], positions[previous[chosen]], share_of_gap[..., None])
    extrapolated, has_occluder = follow_occluders(occluders, visible)
    hidden = torch.where(is_extrapolated[..., None], extrapolated, interpolated)
    uncertainty = torch.stack([distance.gather(1, chosen), torch.where(is_extrapolated, occluders.coverage, gap)], 2)
    sources = torch.cat([grid, ends], 1)
    return TrackPositions(
        positions=torch.cat([visible.positions, hidden], 1),
        tracks=links.tracks[sources],
        rows=sources,
        occluders=F.pad(occluders.track.masked_fill_(~is_extrapolated, INTERPOLATED), [slots, 0], value=DETECTED),
        uncertainty=F.pad(uncertainty, [0, 0, slots, 0]),
        is_valid=torch.cat([visible.is_valid, (priorities > 0) & (has_occluder | ~is_extrapolated)], 1),
    )


def amodal_boxes(located: TrackPositions, columns: Tensor, count: int, times: Tensor, origin: Tensor) -> Tensor:
    """Return `(T, count, 2, 4)` boxes on the screen: as located in each frame, and smoothed. Zeros stand for none.

    `columns` is `(R,)`: each track's object among `count`, from 1, or 0 to leave it out. `times` and `origin` are as in
    `LinkedWindow`.
    """
    index = (2 * columns[located.tracks] + (located.occluders != DETECTED)) * located.is_valid
    rows = F.pad(as_boxes(located.positions), [0, 1], value=1)
    table = rows.new_zeros(len(rows), 2 * count + 2, 5).scatter_add_(1, index[..., None].expand_as(rows), rows)
    detected, hidden = table[:, 2:].unflatten(1, [count, 2]).unbind(2)
    table = torch.where(detected[..., 4:] > 0, detected, hidden)
    table *= table[..., 4:] == 1  # An object that is in parts has no one box.

    # Weighted least squares, from the zeroth, first and second moments in time.
    steps = (times - times[:, None]) / SIGMA
    weights = (-steps.square() / 2).exp_() * steps ** torch.arange(3, device=times.device).view(3, 1, 1)
    box_moments, time_moments = (weights @ table.flatten(1)).unflatten(2, [count, 5]).split([4, 1], 3)
    (box_0, box_1, _), (time_0, time_1, time_2) = box_moments, time_moments
    time_2 = time_2 + 0.03  # A lone frame has no slope.
    smoothed = (time_2 * box_0 - time_1 * box_1) / (time_0 * time_2 - time_1.square()).clamp_(min=1e-9)
    boxes, has_box = table.split([4, 1], 2)
    return (torch.stack([boxes, smoothed], 2) + origin.repeat(1, 1, 2)[:, None]) * has_box[..., None]
