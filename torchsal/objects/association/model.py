"""From the detections of a window of frames to their ids."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import dilate, region_bounds
from ...ops.track_states import COLUMNS, as_state
from ..detections import Detections
from ..detector import CELL, cells_to_pixels
from .cell_assignment import CellAssignment, TrackClaims
from .linker import TrackLinker, TrackLinks
from .occlusion import TrackPositions, amodal_boxes, locate_tracks
from .part_merger import PartMerger
from .tracklets import NO_FRAME, TrackMemory, TrackRows, average_states, detection_rows, group_sums, last_rows


class IdMaps(NamedTuple):
    """The objects of `n` frames.

    Attributes:
        ids: `(n, H, W)` int32 at the working size, on each object and just around it.
        unique_ids: the `k` ids that occur, in rising order.
        boxes: `(n, k, 2, 4)` as `amodal_boxes` gives them, in shares of the frame's width and height.
    """

    ids: Tensor
    unique_ids: list[int]
    boxes: Tensor

    def slice_frames(self, start: int, stop: int) -> "IdMaps":
        if stop - start == len(self.ids):
            return self
        return IdMaps(self.ids[start:stop], self.unique_ids, self.boxes[start:stop])


class MinimumSize(NamedTuple):
    """An object gets an id if a `side` of its box reaches this many cells, and it lasts this many `frames`."""

    side: float = 0.0
    frames: int = 0


class LinkedWindow(NamedTuple):
    """The tracks in a window of `T` frames.

    Attributes:
        rows: the table, of the remembered tracks and then the detections.
        links: how its `R` rows form tracks.
        located: where the tracks are in each frame.
        claims: which tracks lie on each detection.
        last_rows: `(R,)` each track's last row.
        weights: `(R,)` each track's lifelong weight.
        times: `(T,)` each frame's time, as in `State`.
        origin: `(T, 1, 2)` where the ground's origin lies on the screen.
    """

    rows: TrackRows
    links: TrackLinks
    located: TrackPositions
    claims: TrackClaims
    last_rows: Tensor
    weights: Tensor
    times: Tensor
    origin: Tensor


def first_cells(owners: Tensor, count: int) -> Tensor:
    """Return the index of each of `count` objects' first cell in `owners`, or the number of cells if it has none."""
    bins = (owners + 1).flatten()
    order = torch.arange(len(bins), device=bins.device)
    return order.new_full([count + 1], len(bins)).scatter_reduce_(0, bins, order, "amin")[1:]


def largest_areas(detections: Detections, owners: Tensor, count: int) -> Tensor:
    """Return, for each of `count` objects, the area of the largest detection of which it owns a cell."""
    areas = F.pad(detections.areas, [1, 0]).gather(1, detections.labels.flatten(1).long() + 1).flatten()
    return areas.new_zeros(count + 1).scatter_reduce_(0, owners.flatten() + 1, areas, "amax")[1:]


def longest_sides(memory: TrackMemory, owners: Tensor, masks: Tensor, count: int) -> Tensor:
    """Return the longest side, in cells, that the box of each of `count` objects has had in the `(T, H, W)` `masks`."""
    objects, labels = owners.unique(return_inverse=True)
    pixels = cells_to_pixels(labels.int(), masks.shape[1:]).masked_fill_(~masks, -1)
    first, last = region_bounds(pixels, len(objects)).chunk(2, 2)
    sides = ((last + 1 - first) * (last >= 0)).amax([0, 2]) / CELL
    earlier = F.pad(memory.longest_sides, [1, count - len(memory.longest_sides)])
    return earlier.scatter_reduce_(0, objects + 1, sides, "amax")[1:]


def paint_ids(window: LinkedWindow, owners: Tensor, ids: Tensor, size: torch.Size) -> IdMaps:
    """Return maps of `size` for the window's first `n` frames, from each cell's `(n, h, w)` track and its `(R,)` id."""
    cells = F.pad(ids.float(), [1, 0])[owners[:, None] + 1]
    # The cells around an object get its id too, since a full-size mask may reach there.
    cells = torch.where(owners[:, None] < 0, dilate(cells), cells)[:, 0].int()
    unique = ids.unique()
    numbers = list(filter(None, unique.tolist()))
    columns = torch.searchsorted(unique[len(unique) - len(numbers) :], ids, right=True)
    boxes = amodal_boxes(window.located, columns, len(numbers), window.times, window.origin)[: len(owners)]
    boxes[..., ::2] *= CELL / size[1]
    boxes[..., 1::2] *= CELL / size[0]
    return IdMaps(cells_to_pixels(cells, size), numbers, boxes.clamp_(0, 1))


class Association(nn.Module):
    """Links a window's detections into tracks, merges those into objects, divides the cells, and issues ids."""

    SPECK_AREA = 5e-4  # An object under this share of the frame gets no id if it is judged false, or lasts one frame.
    MAX_LOST_TRACKS = 128  # How many lost tracks are remembered, so that they may come back.
    MAX_FREEZE = 32  # A frame that stays the same for longer than this, in frames, is not frozen: its objects rest.

    def __init__(self) -> None:
        super().__init__()
        self.linking, self.joining, self.sharing = TrackLinker(), PartMerger(), CellAssignment()

    def link(self, memory: TrackMemory, detections: Detections) -> LinkedWindow:
        """Link the detections to each other and to the remembered tracks, and find the tracks' claims on them."""
        (length, slots), origin = detections.areas.shape, detections.camera.cumsum(0)[:, None]
        frames = torch.arange(length, device=origin.device)
        times = torch.where(detections.is_repeat, memory.time.maximum(frames - self.MAX_FREEZE), frames).cummax(0)[0]
        offsets = torch.cat([frames.view(-1, 1, 1), times.view(-1, 1, 1), -origin], 2)  # Frame, time and centre.
        new_rows = detection_rows(detections.states + F.pad(offsets, [0, COLUMNS - 4]), detections.areas == 0)
        rows = TrackRows(*map(torch.cat, zip(memory.rows, new_rows, strict=True)))
        links = self.linking(rows, length, slots)

        last = last_rows(links.tracks)
        means = average_states(rows.states, links.tracks, last, self.linking.decay_rates)[:, -1]
        weights = means[:, -1]
        located = locate_tracks(rows, links, last, weights, length, slots)
        has_id, frames_lost = F.pad(memory.ids, [0, length * slots]) > 0, length - 1 - rows.frames[last]
        status = torch.stack([has_id, frames_lost.clamp_(max=8) / 4], 1)
        claims = self.sharing.find_claims(rows.states[:, 0], located, means, status, slots, origin)
        return LinkedWindow(rows, links, located, claims, last, weights, times, origin)

    def remember(
        self, window: LinkedWindow, by_object: TrackMemory, objects: Tensor, stride: int
    ) -> tuple[TrackMemory, Tensor]:
        """Return the memory after the window's first `stride` frames, and the `(K,)` tracks that it holds.

        `objects` gives each track's object, at whose index `by_object` has the id, first frame and longest side.
        """
        rows, tracks = window.rows, window.links.tracks
        is_final = rows.frames < stride
        states, ends = rows.states.clone(), last_rows(tracks, is_final)
        as_state(states).weight.mul_(is_final.view(-1, 1, 1))
        index = torch.arange(len(tracks), device=tracks.device)
        last_frames = rows.frames[ends].masked_fill_(~is_final | (tracks != index), NO_FRAME)

        # Of an object's tracks, the one that lasts longest takes its id on. The others must prove again to be parts.
        ranks = rows.frames[window.last_rows].masked_fill_(last_frames == NO_FRAME, NO_FRAME) * len(index) - index
        ids = by_object.ids[objects] * (ranks == ranks.scatter_reduce(0, objects, ranks, "amax")[objects])
        priorities = last_frames + self.linking.MAX_GAP * (ids > 0)
        kept = priorities.topk(min(len(priorities), window.claims.tracks.shape[1] + self.MAX_LOST_TRACKS))[1]
        averages = average_states(states, tracks, ends, self.linking.decay_rates)
        memory = TrackMemory(
            rows=TrackRows(last_frames[kept], averages[kept], rows.neighbours[ends[kept]]),
            ids=ids[kept],
            first_frames=by_object.first_frames[objects[kept]],
            longest_sides=by_object.longest_sides[objects[kept]],
            time=window.times[stride - 1 : stride],
            last_id=by_object.last_id,
        )
        return memory.advance(stride, window.origin[stride - 1]), kept

    def forward(
        self, memory: TrackMemory, detections: Detections, stride: int, has_more: bool, minimum: MinimumSize
    ) -> tuple[TrackMemory, IdMaps]:
        """Return the memory after a window's first `stride` frames, at least 1, and their ids.

        The later frames only make those ids surer. Unless the shot `has_more` frames, only the memory's `last_id` is
        brought up to date.
        """
        window = self.link(memory, detections)
        rows, tracks = window.rows, window.links.tracks
        remembered, count = len(memory.ids), len(tracks)
        ids = F.pad(memory.ids, [0, count - remembered])
        spans = torch.stack([rows.frames, rows.frames[window.last_rows]], 1).clamp_(min=0)

        # An object is named by the highest ranking of its tracks.
        objects = self.joining(window.claims, spans, window.weights, ids > 0)
        owners, objectness = self.sharing(detections, window.claims)
        row_objects, owners = objects[tracks], F.pad(objects, [1, 0], value=-1)[owners + 1]
        first_frames = torch.cat([memory.first_frames, rows.frames[remembered:]])
        first_frames = first_frames.scatter_reduce(0, objects, first_frames, "amin")

        # Specks get no id, and nor does what is too small or too brief for the user.
        areas = largest_areas(detections, owners, count)
        durations = rows.frames.scatter_reduce(0, row_objects, rows.frames, "amax") - first_frames + 1
        is_real = (group_sums(objectness.view(-1, 1), row_objects[remembered:], count).flatten() > 0) & (durations > 1)
        is_wanted = is_real | (areas > self.SPECK_AREA * owners[0].numel())
        sides = longest_sides(memory, owners, detections.masks, count) if minimum.side else areas
        if any(minimum):
            is_wanted &= (sides >= minimum.side) & (durations >= minimum.frames)

        # New ids are issued in order of appearance.
        entries = first_cells(owners[:stride], count)
        is_visible = entries < stride * owners.shape[1] * owners.shape[2]
        is_new = is_visible & is_wanted & (ids == 0)
        ranks = entries.masked_fill_(~is_new, owners.numel()).argsort().argsort()
        ids = torch.where(is_new, memory.last_id + 1 + ranks, ids)
        memory = memory._replace(last_id=memory.last_id + is_new.sum())
        if has_more:
            by_object = memory._replace(ids=ids, first_frames=first_frames, longest_sides=sides)
            memory = self.remember(window, by_object, objects, stride)[0]
        return memory, paint_ids(window, owners[:stride], (ids * is_visible)[objects], detections.masks.shape[1:])
