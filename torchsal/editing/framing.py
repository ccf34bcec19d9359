"""A crop of another shape that follows the subject."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sized
from fractions import Fraction
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import check_rate, is_number
from .camera_path import CameraPath, CropRanges


def parse_aspect(aspect: str | float) -> Fraction:
    """Return a shape such as `9:16`, or a number, as width over height."""
    try:
        width, _, height = str(aspect).partition(":")
        ratio = Fraction(width) / Fraction(height or 1)
    except (ValueError, ZeroDivisionError):
        ratio = Fraction(0)
    if not Fraction(1, 20) <= ratio <= 20:
        raise ValueError(f"expected an aspect such as 9:16, from 1:20 to 20:1, got {aspect}")
    return ratio


class _Candidate(NamedTuple):
    """An object in one frame. Along the crop's axis its body reaches from `low` to `high`, and a crop that starts
    between `first` and `last` holds about as much of the whole object as any can."""

    frame: float
    id: float
    area: float
    low: float
    high: float
    first: float
    last: float


class Reframer:
    """Takes each frame's ids with `add`, and keeps a few numbers of it. `crops` then gives the path.

    Args:
        size: the frames' height and width.
        aspect: the crop's width over its height. It is as large as the frame allows, in even pixels.
    """

    CANDIDATES = 4  # The largest objects of a frame.
    THIN = 0.15  # A part with under this share of an object's usual thickness, such as a leash, is not of its body.
    HELD = 0.99  # A crop is as good as the best if it holds this share of what that does.
    CLEARANCE = 0.02  # The room that a body needs on either side, as a share of the crop.
    LEAST_LEAD = 0.15  # Ahead, a body also needs the room that it travels in this many seconds.
    MOST_CLEARANCE = 0.4  # The needed room on one side is at most this share of the crop's spare room.
    MARGIN = 0.2  # The preferred room on either side of a body, as a share of the crop.
    LEAD = 0.25  # A body is best behind the middle by what it travels in this many seconds.
    MOST_LEAD = 0.25  # That offset from the middle is at most this share of the crop's spare room.
    AROUND = 0.5  # Travel is what goes one way over this many seconds, both before a frame and after it.
    WHOLE = 0.5  # A subject counts in full if it has this share of the largest area that it has nearby in time.
    LASTING = 1.0  # The seconds that are nearby for `WHOLE`. A subject that shows more briefly counts less.
    TAKEOVER = 4.0  # Another object takes over if it has this many times the subject's area over the whole shot.
    PATIENCE = 0.5  # The seconds for which a subject may be unseen before another does.

    def __init__(self, size: tuple[int, int], aspect: str | float = "9:16") -> None:
        (height, width), ratio = size, parse_aspect(aspect)
        self.is_horizontal = width > ratio * height
        wanted: tuple[int | Fraction, ...] = (height, height * ratio) if self.is_horizontal else (width / ratio, width)
        tall, wide = (max(2 * min(round(side / 2), most // 2), 2) for side, most in zip(wanted, size, strict=True))
        self.size = tall, wide
        self.length, self.room = (wide, width - wide) if self.is_horizontal else (tall, height - tall)
        self.shots, self.candidates, self.path = array("q"), array("d"), CameraPath()

    def add(self, ids: np.ndarray, shot: int = 0) -> None:
        """Take one frame's `(H, W)` ids or mask."""
        rows, columns = np.nonzero(ids)
        owners, places = ids[rows, columns].astype(np.int64), columns if self.is_horizontal else rows
        areas = np.bincount(owners)
        for number in np.argsort(-areas)[: min(self.CANDIDATES, np.count_nonzero(areas))]:
            thickness = np.bincount(places[owners == number], minlength=self.length + self.room)
            before = np.append(0, thickness.cumsum())
            held = before[self.length :] - before[: -self.length]
            best = held.argmax()
            worse = np.flatnonzero(held < self.HELD * held[best])
            first, last = worse[worse < best].max(initial=-1) + 1, worse[worse > best].min(initial=len(held)) - 1
            body = np.cumsum(thickness * (thickness >= self.THIN * np.average(thickness, weights=thickness)))
            low, high = np.searchsorted(body, [(1 - self.HELD) * body[-1], self.HELD * body[-1]])
            self.candidates.extend(_Candidate(len(self.shots), number, areas[number], low, high + 1, first, last))
        self.shots.append(shot)

    def subjects(self, table: np.ndarray, rate: float) -> Iterator[tuple[_Candidate, list[_Candidate]]]:
        """Choose the subject of a shot's frames, and stay with it. Yield it where it shows, with the other objects."""
        totals = defaultdict[float, float](float)
        for candidate in map(_Candidate._make, table):
            totals[candidate.id] += candidate.area
        chosen, last_seen = None, -np.inf
        for frame, group in groupby(map(_Candidate._make, table), lambda candidate: candidate.frame):
            largest_first = sorted(group, key=lambda candidate: -totals[candidate.id])
            present = {candidate.id: candidate for candidate in largest_first}
            best = next(iter(present))
            is_gone = chosen not in present and frame - last_seen > self.PATIENCE * rate
            if chosen is None or is_gone or totals[best] > self.TAKEOVER * totals[chosen]:
                chosen = best
            if chosen in present:
                last_seen = frame
                yield present.pop(chosen), list(present.values())

    def required(self, subject: _Candidate, velocity: float) -> tuple[float, float]:
        """Return the starts that hold the subject's body with room ahead, and its thin parts if they fit in too.

        Its `velocity` is in pixels a second.
        """
        spare = self.length - (subject.high - subject.low)
        if spare <= 0:
            return subject.first, subject.last
        wanted = self.CLEARANCE * self.length + self.LEAST_LEAD * np.maximum([-velocity, velocity], 0)
        left, right = np.minimum(wanted, self.MOST_CLEARANCE * spare)
        first, last = np.clip([subject.high + right - self.length, subject.low - left], 0, self.room)
        if subject.first <= last and first <= subject.last:
            return max(first, subject.first), min(last, subject.last)
        return first, last

    def preferred(self, subject: _Candidate, others: list[_Candidate], velocity: float) -> tuple[float, float]:
        """Return the starts that leave room around the subject, most of it ahead, and around the others that fit."""
        low, high = subject.low, subject.high
        for other in others:
            if max(high, other.high) - min(low, other.low) < self.length:
                low, high = min(low, other.low), max(high, other.high)
        spare = self.length - (high - low)
        most_lead = self.MOST_LEAD * abs(spare)
        lead = np.clip(self.LEAD * velocity, -most_lead, most_lead)
        middle, tolerance = low - spare / 2 + lead, max(spare / 2 - self.MARGIN * self.length - abs(lead), 0)
        return middle - tolerance, middle + tolerance

    def velocities(self, track: list[_Candidate], rate: float) -> np.ndarray:
        """Return how fast a subject travels in each frame of its `track`, in pixels a second. A sway is no travel."""
        frames, middles = np.array([(candidate.frame, (candidate.low + candidate.high) / 2) for candidate in track]).T
        before, now, after = (np.interp(frames + side * self.AROUND * rate, frames, middles) for side in (-1, 0, 1))
        behind, ahead = now - before, after - now
        return np.median([behind, ahead, 0 * now], 0) / self.AROUND

    def weights(self, track: list[_Candidate], shot_length: int, rate: float) -> np.ndarray:
        """Return how much each frame of a subject's `track` counts: little for a remnant, or a thing that flits by."""
        from scipy.ndimage import maximum_filter1d

        areas, lasting = np.array([candidate.area for candidate in track]), math.ceil(self.LASTING * rate)
        whole = self.WHOLE * maximum_filter1d(areas, 2 * lasting + 1)
        return (np.minimum(areas / whole, 1) * min(len(track) / min(lasting, shot_length), 1)) ** 2

    def crop_ranges(self, table: np.ndarray, frames: range, rate: float) -> CropRanges:
        """Return where the crop should start in the `frames` of one shot. `table` has their candidates."""
        ranges, weights = np.full((2, len(frames), 2), np.nan), np.zeros(len(frames))
        for _, group in groupby(self.subjects(table, rate), lambda pair: pair[0].id):
            track, others = map(list, zip(*group, strict=True))
            rows = [int(candidate.frame) - frames.start for candidate in track]
            velocities = self.velocities(track, rate)
            ranges[0, rows] = list(map(self.required, track, velocities))
            ranges[1, rows] = list(map(self.preferred, track, others, velocities))
            weights[rows] = self.weights(track, len(frames), rate)
        required, preferred = ranges / self.length
        return CropRanges(required, preferred.clip(required[:, :1], required[:, 1:]), weights)

    def crops(self, rate: float = 24) -> np.ndarray:
        """Return `(T, 4)` x1, y1, x2, y2. A crop at rest lies on whole pixels. Each shot starts anew."""
        table, starts = np.asarray(self.candidates).reshape(-1, len(_Candidate._fields)), np.zeros(len(self.shots))
        edges = [0, *(np.flatnonzero(np.diff(self.shots)) + 1), len(self.shots)]
        for frames in map(range, edges, edges[1:]):
            first, stop = np.searchsorted(table[:, 0], [frames.start, frames.stop])
            crop_ranges = self.crop_ranges(table[first:stop], frames, rate)
            path = self.length * self.path(crop_ranges, self.room / self.length, rate)
            still = np.abs(np.diff(path)) < 1e-3
            resting = np.flatnonzero(np.append(still, False) | np.append(False, still))
            if len(resting):
                path += np.interp(np.arange(len(path)), resting, (path.round(2).round() - path)[resting])
            starts[frames.start : frames.stop] = path.clip(0, self.room).round(2)
        corners = np.column_stack([starts, 0 * starts] if self.is_horizontal else [0 * starts, starts])
        return np.hstack([corners, corners + self.size[::-1]])


def _iterate(values: Iterable[Any], name: str) -> Iterator[Any]:
    try:
        return iter(values)
    except TypeError as error:
        raise ValueError(f"expected {name} for each frame, got {type(values).__name__}") from error


def _as_ids(frame: Tensor) -> np.ndarray:
    if not isinstance(frame, Tensor):
        raise ValueError(f"expected each frame's ids as a tensor, got {type(frame).__name__}")
    if frame.dim() != 2 or min(frame.shape) < 2 or frame.is_floating_point() or frame.is_complex():
        raise ValueError(f"expected each frame's ids as (H, W) integers, got {frame.dtype} of {list(frame.shape)}")
    ids = frame.numpy(force=True)
    if ids.min() < 0:
        raise ValueError(f"expected ids from 0, got {ids.min()}")
    return ids


def reframe(
    ids: Iterable[Tensor], aspect: str | float = "9:16", *, shots: Iterable[int] | None = None, fps: float = 24
) -> Tensor:
    """Return the `(T, 4)` x1, y1, x2, y2 of a crop that follows the subject, as floats on the CPU.

    Args:
        ids: each frame's `(H, W)` ids or mask, such as `model.objects(video).ids`. Only a few numbers of each are kept.
        aspect: the crop's shape.
        shots: each frame's shot, if there are cuts.
        fps: the frame rate.

    Example:
        >>> reframe(torch.zeros(1, 32, 64, dtype=torch.bool)).tolist()
        [[23.0, 0.0, 41.0, 32.0]]
    """
    parse_aspect(aspect)
    check_rate(fps)
    reframer, size, numbers = None, None, repeat(0) if shots is None else _iterate(shots, "shots")
    for frame in map(_as_ids, _iterate(ids, "ids")):
        if frame.shape != (size := size or frame.shape):
            raise ValueError(f"expected each frame's ids to have one size, got {list(size)} and {list(frame.shape)}")
        reframer = reframer or Reframer(size, aspect)
        shot: Any = next(numbers, None)
        if not (isinstance(shot, bool) or is_number(shot, -np.inf)) or shot != int(shot):
            raise ValueError(f"expected shots as one integer for each frame, got {shot!r}")
        reframer.add(frame, int(shot))
    if isinstance(shots, Sized) and next(numbers, None) is not None:
        raise ValueError("expected shots as one integer for each frame, got more")
    return torch.zeros(0, 4) if reframer is None else torch.from_numpy(reframer.crops(float(fps))).float()
