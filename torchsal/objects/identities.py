"""Who is who in one shot, a window of frames at a time."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import dilate, region_bounds
from ..ops.track_states import COLUMNS, EMBEDDING, as_state
from .detections import Detections
from .detector import CELL, at_pixels
from .linking import TrackLinker, Tracks
from .occlusion import Places, track_places
from .parts import PartMerger
from .sharing import CellAssignment, TrackClaims
from .tracklets import FADING, NEIGHBOURS, NEVER, Rows, averaged, chain_sums, last_rows, rows_of_detections
from .trajectories import whole_boxes


class TrackMemory(NamedTuple):
    """What is carried from the frames that have their ids to the later ones, which count from 0.

    Attributes:
        rows: the ends of the `K` latest tracks.
        ids: `(K,)`, or 0 for one that has none yet.
        first: `(K,)` the frame in which each began.
        sides: `(K,)` the longest side that its box has had, if that is asked for.
        time: `(1,)` that of the last frame, as in `State`.
        issued: the largest id so far, as a scalar.
    """

    rows: Rows
    ids: Tensor
    first: Tensor
    sides: Tensor
    time: Tensor
    issued: Tensor


def no_memory(issued: Tensor) -> TrackMemory:
    """Return the state at the start of a shot."""
    none, table = issued.new_zeros(0), torch.zeros(0, device=issued.device)
    shapes = [1 + len(FADING), COLUMNS], [NEIGHBOURS, 2 + EMBEDDING]
    rows = Rows(none, *(table.view(0, *shape) for shape in shapes))
    return TrackMemory(rows, none, none, table, issued.new_full([1], -1), issued)


def frames_later(memory: TrackMemory, frames: int, shift: Tensor | None = None) -> TrackMemory:
    """Return `memory` as it is after so many more `frames`, in which the ground has moved on the screen by `shift`."""
    rows, states = memory.rows, memory.rows.states.clone()
    frame, time, centre, *_ = as_state(states)
    frame -= frames
    time -= frames
    if shift is not None:
        centre += shift
    rows = rows._replace(frames=(rows.frames - frames).clamp_(min=NEVER), states=states)
    return memory._replace(rows=rows, first=memory.first - frames, time=memory.time - frames)


class Window(NamedTuple):
    """The association of `T` frames.

    Attributes:
        rows: the memory's, and then those of the detections.
        tracks: over those.
        places: of the tracks.
        claims: of the tracks on the detections.
        last: as `last_rows` gives it.
        weights: `(R,)` how much each track rests on.
        times: `(T,)` as in `State`.
        origin: `(T, 1, 2)` where the ground's origin lies on the screen.
    """

    rows: Rows
    tracks: Tracks
    places: Places
    claims: TrackClaims
    last: Tensor
    weights: Tensor
    times: Tensor
    origin: Tensor


class IdMaps(NamedTuple):
    """The objects of `n` frames.

    Attributes:
        ids: `(n, H, W)` int32 at the working size, on each object and just around it.
        numbers: the `k` ids among those, rising.
        boxes: `(n, k, 2, 4)` as `whole_boxes` gives them, in shares of the frame's width and height.
    """

    ids: Tensor
    numbers: list[int]
    boxes: Tensor

    def frames(self, start: int, stop: int) -> "IdMaps":
        if stop - start == len(self.ids):
            return self
        return IdMaps(self.ids[start:stop], self.numbers, self.boxes[start:stop])


class MinimumSize(NamedTuple):
    """An object gets an id if a `side` of its box reaches this many cells, and it lasts this many `frames`."""

    side: float = 0.0
    frames: int = 0


def first_cells(owners: Tensor, count: int) -> Tensor:
    """Return the index of each of `count` tracks' first cell among all of `owners`, or their number if it has none."""
    places = (owners + 1).flatten()
    order = torch.arange(len(places), device=places.device)
    return order.new_full([count + 1], len(places)).scatter_reduce_(0, places, order, "amin")[1:]


def largest_areas(found: Detections, owners: Tensor, count: int) -> Tensor:
    """Return, for each of `count` tracks, the area of the largest detection in which it is among the `owners`."""
    areas = F.pad(found.areas, [1, 0]).gather(1, found.labels.flatten(1).long() + 1).flatten()
    return areas.new_zeros(count + 1).scatter_reduce_(0, owners.flatten() + 1, areas, "amax")[1:]


class Association(nn.Module):
    """Links a window's detections into tracks, divides the cells among those, and numbers them."""

    SPECK = 5e-4  # A track under this share of the frame gets no id if it is judged no object, or lasts one frame.
    REMEMBERED = 128  # How many lost tracks may come back.
    LONGEST_FREEZE = 32  # In frames. A picture that stays the same for longer shows things that rest.

    def __init__(self) -> None:
        super().__init__()
        self.linking, self.joining, self.sharing = TrackLinker(), PartMerger(), CellAssignment()

    def associated(self, memory: TrackMemory, found: Detections) -> Window:
        (frames, width), origin = found.areas.shape, found.camera.cumsum(0)[:, None]
        numbers = torch.arange(frames, device=origin.device)
        times = torch.where(found.is_repeat, memory.time.maximum(numbers - self.LONGEST_FREEZE), numbers).cummax(0)[0]
        on_ground = torch.cat([numbers.view(-1, 1, 1), times.view(-1, 1, 1), -origin], 2)  # Frame, time and centre.
        states = found.states + F.pad(on_ground, [0, COLUMNS - 4])
        rows = Rows(*map(torch.cat, zip(memory.rows, rows_of_detections(states, found.areas == 0), strict=True)))
        tracks = self.linking(rows, frames, width)

        last = last_rows(tracks.chains)
        lives = averaged(rows.states, tracks.chains, last, self.linking.fading)[:, -1]
        weights = lives[:, -1]
        places = track_places(rows, tracks, last, weights, frames, width)
        has_id, left = F.pad(memory.ids, [0, frames * width]) > 0, frames - 1 - rows.frames[last]
        known = torch.stack([has_id, left.clamp_(max=8) / 4], 1)
        claims = self.sharing.claims(rows.states[:, 0], places, lives, known, width, origin)
        return Window(rows, tracks, places, claims, last, weights, times, origin)

    def longest_sides(self, memory: TrackMemory, owners: Tensor, masks: Tensor, count: int) -> Tensor:
        """Return the longest side of each of `count` tracks' boxes, from the `(T, H, W)` `masks` of the pixels."""
        numbers, dense = owners.unique(return_inverse=True)
        pixels = at_pixels(dense.int(), masks.shape[1:]).masked_fill_(~masks, -1)
        first, last = region_bounds(pixels, len(numbers)).chunk(2, 2)
        sides = ((last + 1 - first) * (last >= 0)).amax([0, 2]) / CELL
        earlier = F.pad(memory.sides, [1, count - len(memory.sides)])
        return earlier.scatter_reduce_(0, numbers + 1, sides, "amax")[1:]

    def remembered(
        self, window: Window, of_objects: TrackMemory, objects: Tensor, due: int
    ) -> tuple[TrackMemory, Tensor]:
        """Return the memory after the first `due` frames, and its tracks.

        `objects` has each track's, and `of_objects` has a value for each of those.
        """
        rows, chains = window.rows, window.tracks.chains
        is_due = rows.frames < due
        states, ends = rows.states.clone(), last_rows(chains, is_due)
        as_state(states).weight.mul_(is_due.view(-1, 1, 1))
        own = torch.arange(len(chains), device=chains.device)
        last = rows.frames[ends].masked_fill_(~is_due | (chains != own), NEVER)

        # Of an object's tracks, the one that lasts longest takes its id on. The others must prove again to be parts.
        ranks = rows.frames[window.last].masked_fill_(last == NEVER, NEVER) * len(own) - own
        ids = of_objects.ids[objects] * (ranks == ranks.scatter_reduce(0, objects, ranks, "amax")[objects])
        merits = last + self.linking.LONGEST_GAP * (ids > 0)
        kept = merits.topk(min(len(merits), window.claims.tracks.shape[1] + self.REMEMBERED))[1]
        ids, first, sides = ids[kept], of_objects.first[objects[kept]], of_objects.sides[objects[kept]]
        averages = averaged(states, chains, ends, self.linking.fading)
        kept_rows = Rows(last[kept], averages[kept], rows.neighbours[ends[kept]])
        memory = TrackMemory(kept_rows, ids, first, sides, window.times[due - 1 : due], of_objects.issued)
        return frames_later(memory, due, window.origin[due - 1]), kept

    def painted(self, window: Window, found: Detections, owners: Tensor, ids: Tensor) -> IdMaps:
        """Return the first frames' objects, from the track that `owners` gives each cell, and the tracks' `ids`."""
        due, (height, width) = len(owners), found.masks.shape[1:]
        cells = F.pad(ids.float(), [1, 0])[owners[:, None] + 1]
        # The cells around an object get its id too, since a full-size mask may reach there.
        cells = torch.where(owners[:, None] < 0, dilate(cells), cells)[:, 0].int()
        rising = ids.unique()
        numbers = list(filter(None, rising.tolist()))
        columns = torch.searchsorted(rising[len(rising) - len(numbers) :], ids, right=True)
        boxes = whole_boxes(window.places, columns, len(numbers), window.times, window.origin)[:due]
        boxes[..., ::2] *= CELL / width
        boxes[..., 1::2] *= CELL / height
        return IdMaps(at_pixels(cells, (height, width)), numbers, boxes.clamp_(0, 1))

    def forward(
        self, memory: TrackMemory, found: Detections, due: int, goes_on: bool, least: MinimumSize
    ) -> tuple[TrackMemory, IdMaps]:
        """Give the first `due` of the frames their ids. The others are seen only to make those surer.

        Args:
            memory: of the frames before.
            found: the frames.
            due: at least 1.
            goes_on: whether the shot has more frames. If not, nothing is carried on but the count of ids.
            least: what an object must reach.

        Returns:
            The memory after them, and their objects.
        """
        window = self.associated(memory, found)
        rows, chains = window.rows, window.tracks.chains
        earlier, count = len(memory.ids), len(chains)
        ids, first = F.pad(memory.ids, [0, count - earlier]), torch.cat([memory.first, rows.frames[earlier:]])
        spans = torch.stack([rows.frames, rows.frames[window.last]], 1).clamp_(min=0)

        # An object goes by the greatest of its tracks.
        objects = self.joining(window.claims, spans, window.weights, ids > 0)
        of_rows, (owners, truth) = objects[chains], self.sharing(found, window.claims)
        owners = F.pad(objects, [1, 0], value=-1)[owners + 1]
        first = first.scatter_reduce(0, objects, first, "amin")

        areas = largest_areas(found, owners, count)
        duration = rows.frames.scatter_reduce(0, of_rows, rows.frames, "amax") - first + 1
        is_true = (chain_sums(truth.view(-1, 1), of_rows[earlier:], count).flatten() > 0) & (duration > 1)
        is_wanted = is_true | (areas > self.SPECK * owners[0].numel())
        sides = self.longest_sides(memory, owners, found.masks, count) if least.side else areas
        if any(least):
            is_wanted &= (sides >= least.side) & (duration >= least.frames)

        shown = first_cells(owners[:due], count)
        is_shown = shown < due * owners.shape[1] * owners.shape[2]
        is_new = is_shown & is_wanted & (ids == 0)
        ranks = shown.masked_fill_(~is_new, owners.numel()).argsort().argsort()  # Ids go by the order of coming.
        ids = torch.where(is_new, memory.issued + 1 + ranks, ids)
        memory = memory._replace(issued=memory.issued + is_new.sum())
        if goes_on:
            memory = self.remembered(window, memory._replace(ids=ids, first=first, sides=sides), objects, due)[0]
        return memory, self.painted(window, found, owners[:due], (ids * is_shown)[objects])
