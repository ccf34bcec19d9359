"""Where each track is in the frames in which it has no detection of its own."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.track_states import PLACE, as_state
from ..vision.boxes import box_areas, shared_areas
from .linking import Tracks
from .tracklets import Rows

SPARE = 8
"""A frame has room for this many more hidden tracks than detections."""
DETECTED, BETWEEN = -2, -1
"""The host of a track that has a detection of its own, and of one that lies between two such."""


class Places(NamedTuple):
    """Where the tracks are in each of `T` frames: the `D` that are detected, and then `G` that are hidden.

    Attributes:
        places: `(T, D + G, 4)` the centre and the logarithmic size, as in `State`.
        tracks: `(T, D + G)`.
        rows: `(T, D + G)` the detection from which each is placed.
        hosts: `(T, D + G)` the track that each is taken to move with, or else `DETECTED` or `BETWEEN`.
        doubt: `(T, D + G, 2)` the frames to its nearest detection, and the length of its gap or its host's cover of it.
        is_there: `(T, D + G)` false for padding.
    """

    places: Tensor
    tracks: Tensor
    rows: Tensor
    hosts: Tensor
    doubt: Tensor
    is_there: Tensor


def as_boxes(places: Tensor, margin: Tensor | float = 0) -> Tensor:
    """Return the boxes of `(..., 4)` centres and logarithmic sizes, with a `margin` on each side."""
    centre, log_size = places.chunk(2, -1)
    half = log_size.exp() / 2 + margin
    return torch.cat([centre - half, centre + half], -1)


class Detected(NamedTuple):
    """The `(T, D, 4)` `places` of a window's detections, their `(T, D)` `tracks`, and which of them `is_there`."""

    places: Tensor
    tracks: Tensor
    is_there: Tensor


class Hosts(NamedTuple):
    """For each of `A` ends of tracklets, the detection in the frame beyond it that covers most of it.

    Attributes:
        guest: `(A, 4)` where the end's own motion takes it in that frame.
        cover: `(A,)` the share of its box that the host covers there.
        track: `(A,)` the host's.
        place: `(A, 4)` the host's.
    """

    guest: Tensor
    cover: Tensor
    track: Tensor
    place: Tensor


def hosts_of(states: Tensor, frame: Tensor, direction: Tensor, detected: Detected) -> Hosts:
    """Take the `(A, 4, .)` states of the ends, their `frame`, and the `direction` in time that leads away from each."""
    beside = (frame + direction).clamp_(0, len(detected.places) - 1)
    guest = states[:, 0, PLACE] + F.pad(as_state(states[:, 2]).ahead * (beside - frame)[:, None], [0, 2])
    boxes = as_boxes(guest)
    shared, slot = (shared_areas(boxes[:, None], as_boxes(detected.places[beside])) * detected.is_there[beside]).max(1)
    return Hosts(guest, shared / box_areas(boxes), detected.tracks[beside, slot], detected.places[beside, slot])


def carried_along(hosts: Hosts, detected: Detected) -> tuple[Tensor, Tensor]:
    """Return the `(T, G, 4)` places of `(T, G)` guests that move and grow with their hosts, and if those show."""
    is_seen, slot = (detected.tracks[:, None] == hosts.track[..., None]).max(2)
    (centre, log_size), (first_centre, first_log_size) = hosts.guest.chunk(2, 2), hosts.place.chunk(2, 2)
    host_centre, host_log_size = detected.places.take_along_dim(slot[..., None], 1).chunk(2, 2)
    growth = (host_log_size - first_log_size).mean(2, keepdim=True)
    return torch.cat([host_centre.addcmul(centre - first_centre, growth.exp()), log_size + growth], 2), is_seen


def track_places(rows: Rows, tracks: Tracks, last: Tensor, weights: Tensor, frames: int, width: int) -> Places:
    """Place the tracks in every frame: on their detections, in their gaps, and beyond their ends.

    In a gap, a track moves evenly from one side to the other. One that begins or ends within another detection, its
    host, keeps its place in that one for as long as the host lasts: the two may have been taken for one.

    Args:
        rows: those of the earlier objects, and of the window's detections.
        tracks: their association.
        last: as `last_rows` gives it.
        weights: `(R,)` how much each track rests on. The greater ones come first, where there is no room for all.
        frames: the window's length.
        width: the detections in each of its frames, with the padding.
    """
    places, count, device = rows.states[:, 0, PLACE], tracks.tracklets.shape[1], last.device
    own_rows = torch.arange(len(places) - frames * width, len(places), device=device).view(frames, width)
    detected = Detected(places[own_rows], tracks.chains[own_rows], rows.frames[own_rows] >= 0)

    # From each tracklet, one stretch leads back from its start, and one leads on from its end.
    ends = tracks.tracklets.flatten()
    frame, track, before = rows.frames[ends], tracks.chains[ends], tracks.previous[ends]
    is_onward = torch.arange(2 * count, device=device) >= count
    direction, is_outer = 2 * is_onward - 1, torch.where(is_onward, last[track], track) == ends
    gap, hosts = frame - rows.frames[before], hosts_of(rows.states[ends], frame, direction, detected)

    # Each frame has room for some of the stretches that reach it.
    time = torch.arange(frames, device=device)[:, None]
    distance = (time - frame) * direction
    with_host = (time >= rows.frames[hosts.track]) & (time <= rows.frames[last[hosts.track]]) & (hosts.cover > 0)
    is_there = (distance > 0) & torch.where(is_outer, with_host, ~is_onward & (distance < gap))
    distance = torch.where(is_outer, distance, torch.minimum(distance, gap - distance))
    merits, chosen = (weights[track] / (4 + distance) * is_there).topk(min(width + SPARE, 2 * count))

    ends, gap, is_carried, hosts = ends[chosen], gap[chosen], is_outer[chosen], Hosts(*(one[chosen] for one in hosts))
    way_back = ((frame[chosen] - time) / gap.clamp(min=1)).clamp_(0, 1)
    between = torch.lerp(places[ends], places[before[chosen]], way_back[..., None])
    carried, is_seen = carried_along(hosts, detected)
    doubt = torch.stack([distance.gather(1, chosen), torch.where(is_carried, hosts.cover, gap)], 2)
    sources = torch.cat([own_rows, ends], 1)
    return Places(
        places=torch.cat([detected.places, torch.where(is_carried[..., None], carried, between)], 1),
        tracks=tracks.chains[sources],
        rows=sources,
        hosts=F.pad(hosts.track.masked_fill_(~is_carried, BETWEEN), [width, 0], value=DETECTED),
        doubt=F.pad(doubt, [0, 0, width, 0]),
        is_there=torch.cat([detected.is_there, (merits > 0) & (is_seen | ~is_carried)], 1),
    )
