"""A crop of another shape that follows the subject."""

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
from .camera_path import CameraPath, Wishes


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
    """An object in one frame. Along the crop's axis it reaches from `low` to `high`, and a crop that starts between
    `first` and `last` holds about as much of it as any can."""

    frame: float
    id: float
    area: float
    low: float
    high: float
    first: float
    last: float


class Framing:
    """Takes each frame's ids with `add`, and keeps a few numbers of it. `crops` then gives the path.

    Args:
        size: the frames' height and width.
        aspect: the crop's width over its height. It is as large as the frame allows, in even pixels.
    """

    CANDIDATES = 4  # The largest objects of a frame.
    HELD = 0.99  # A crop is as good as the best if it holds this share of what that does.
    MARGIN = 0.2  # The room that a subject likes on either side, as a share of the crop.
    OUTSHINE = 4.0  # Another object takes over if it has this many times the subject's area over the whole shot.
    PATIENCE = 0.5  # The seconds for which a subject may be unseen before another does.

    def __init__(self, size: tuple[int, int], aspect: str | float = "9:16") -> None:
        (height, width), ratio = size, parse_aspect(aspect)
        self.across = width > ratio * height
        wanted: tuple[int | Fraction, ...] = (height, height * ratio) if self.across else (width / ratio, width)
        tall, wide = (max(2 * min(round(side / 2), most // 2), 2) for side, most in zip(wanted, size, strict=True))
        self.size, self.length, self.room = (
            (tall, wide),
            *((wide, width - wide) if self.across else (tall, height - tall)),
        )
        self.shots, self.candidates, self.path = array("q"), array("d"), CameraPath()

    def add(self, ids: np.ndarray, shot: int = 0) -> None:
        """Take one frame's `(H, W)` ids or mask."""
        rows, columns = np.nonzero(ids)
        owners, places = ids[rows, columns].astype(np.int64), columns if self.across else rows
        areas = np.bincount(owners)
        for number in np.argsort(-areas)[: min(self.CANDIDATES, np.count_nonzero(areas))]:
            before = np.append(0, np.bincount(places[owners == number], minlength=self.length + self.room).cumsum())
            held = before[self.length :] - before[: -self.length]
            best = held.argmax()
            worse = np.flatnonzero(held < self.HELD * held[best])
            first, last = worse[worse < best].max(initial=-1) + 1, worse[worse > best].min(initial=len(held)) - 1
            low, high = np.searchsorted(before, [(1 - self.HELD) * before[-1], self.HELD * before[-1]])
            self.candidates.extend(_Candidate(len(self.shots), number, areas[number], low, high, first, last))
        self.shots.append(shot)

    def liked(self, subject: _Candidate, others: list[_Candidate]) -> tuple[float, float]:
        """Return the starts that leave room around the subject, and around the others that fit in beside it."""
        low, high = subject.low, subject.high
        for other in others:
            if max(high, other.high) - min(low, other.low) < self.length:
                low, high = min(low, other.low), max(high, other.high)
        middle, play = (low + high - self.length) / 2, max((1 - 2 * self.MARGIN) * self.length - (high - low), 0) / 2
        first, last = np.clip([middle - play, middle + play], subject.first, subject.last)
        return first, last

    def wishes(self, table: np.ndarray, frames: range, rate: float) -> Wishes:
        """Choose the subject of each frame of a shot, and stay with it."""
        totals = defaultdict[float, float](float)
        for one in map(_Candidate._make, table):
            totals[one.id] += one.area
        ranges, chosen, seen = np.full((2, len(frames), 2), np.nan), None, -np.inf
        for frame, group in groupby(map(_Candidate._make, table), lambda one: int(one.frame)):
            present = {one.id: one for one in sorted(group, key=lambda one: -totals[one.id])}
            best = next(iter(present))
            is_gone = chosen not in present and frame - seen > self.PATIENCE * rate
            if chosen is None or is_gone or totals[best] > self.OUTSHINE * totals[chosen]:
                chosen = best
            if chosen in present:
                subject, seen = present.pop(chosen), frame
                ranges[:, frame - frames.start] = (
                    (subject.first, subject.last),
                    self.liked(subject, list(present.values())),
                )
        return Wishes(*ranges / self.length)

    def crops(self, rate: float = 24) -> np.ndarray:
        """Return `(T, 4)` x1, y1, x2, y2. A crop at rest lies on whole pixels. Each shot starts anew."""
        table, starts = np.asarray(self.candidates).reshape(-1, len(_Candidate._fields)), np.zeros(len(self.shots))
        edges = [0, *(np.flatnonzero(np.diff(self.shots)) + 1), len(self.shots)]
        for frames in map(range, edges, edges[1:]):
            wishes = self.wishes(table[slice(*np.searchsorted(table[:, 0], [frames.start, frames.stop]))], frames, rate)
            path = self.length * self.path(wishes, self.room / self.length, rate)
            still = np.abs(np.diff(path)) < 1e-3
            resting = np.flatnonzero(np.append(still, False) | np.append(False, still))
            if len(resting):
                path += np.interp(np.arange(len(path)), resting, (path.round(2).round() - path)[resting])
            starts[frames.start : frames.stop] = path.clip(0, self.room).round(2)
        corners = np.column_stack([starts, 0 * starts] if self.across else [0 * starts, starts])
        return np.hstack([corners, corners + self.size[::-1]])


def _each(values: Iterable[Any], name: str) -> Iterator[Any]:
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
    framing, size, numbers = None, None, repeat(0) if shots is None else _each(shots, "shots")
    for frame in map(_as_ids, _each(ids, "ids")):
        if frame.shape != (size := size or frame.shape):
            raise ValueError(f"expected each frame's ids to have one size, got {list(size)} and {list(frame.shape)}")
        framing = framing or Framing(size, aspect)
        shot: Any = next(numbers, None)
        if not (isinstance(shot, bool) or is_number(shot, -np.inf)) or shot != int(shot):
            raise ValueError(f"expected shots as one integer for each frame, got {shot!r}")
        framing.add(frame, int(shot))
    if isinstance(shots, Sized) and next(numbers, None) is not None:
        raise ValueError("expected shots as one integer for each frame, got more")
    return torch.zeros(0, 4) if framing is None else torch.from_numpy(framing.crops(float(fps))).float()
