"""Counts what `model.objects` or `torchsal.stream` gives."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import check_rate
from ..result import FrameObjects, Objects, StreamedObjects
from .activity import GAP, ActivitySpans
from .box_motion import moving_boxes
from .counter import TrackCounter
from .events import Activity, Crossing, Event, FrameTime, Totals, ZoneVisit, start_of
from .motion import MotionMeter
from .shapes import Line, Zone


class Counts(NamedTuple):
    """A clip's events, each kind by its time, and their `totals`. Frames are indices."""

    crossings: list[Crossing]
    visits: list[ZoneVisit]
    activity: list[Activity]
    totals: Totals


class _FrameRows(NamedTuple):
    """The objects of a frame whose height and width are `size`."""

    size: torch.Size
    shot: int
    ids: list[int]
    boxes: list[list[float]]
    motion: list[float]
    span: tuple[float, float] | None = None  # When it is shown, in seconds, if its source says.


def _rows_of_objects(objects: Objects, video: Tensor | None, fps: float) -> Iterator[_FrameRows]:
    length, size = len(objects.ids), objects.ids.shape[1:]
    shown = (objects.boxes[..., 2:] > objects.boxes[..., :2]).all(2)
    numbers = shown * torch.arange(1, shown.shape[1] + 1, device=shown.device)
    if video is None:
        motion = moving_boxes(objects.boxes, shown, fps).float()
    elif isinstance(video, Tensor) and video.shape == (length, 3, *size):
        motion = MotionMeter(fps).measure(video, objects.ids, numbers, 0, None)
    else:
        raise ValueError(f"expected the video of these objects, as a tensor of shape {(length, 3, *size)}")
    for ids, boxes, shares, is_shown in zip(numbers.cpu(), objects.boxes.cpu(), motion.cpu(), shown.cpu(), strict=True):
        yield _FrameRows(size, 0, ids[is_shown].tolist(), boxes[is_shown].tolist(), shares[is_shown].tolist())


def _rows_of_stream(results: Iterable[FrameObjects], fps: float) -> Iterator[_FrameRows]:
    meter, origin = MotionMeter(fps), None
    for item in results:
        if not isinstance(item, FrameObjects):
            wanted = "the Objects of one clip, or what stream(..., objects=True) yields"
            raise TypeError(f"expected {wanted}, got {type(item).__name__} items")
        result = item if isinstance(item, StreamedObjects) else StreamedObjects._make(item)
        seen, span = result.seen, None
        shares = meter.measure(result.frame[None], result.ids[None], seen.ids[None], result.shot, result.motion)[0]
        if (stamp := result.stamp) is not None:
            origin = stamp.time if origin is None else origin
            scale = result.rate / Fraction(fps) if result.rate else 1  # The caller's rate goes before an assumed one.
            start = (stamp.time - origin) * scale
            span = float(start), float(start + stamp.duration * scale)
        yield _FrameRows(result.ids.shape, result.shot, seen.ids.tolist(), seen.boxes.tolist(), shares.tolist(), span)


def iter_events(
    objects: Objects | Iterable[FrameObjects],
    fps: float,
    *,
    lines: Iterable[Line] = (),
    zones: Iterable[Zone] = (),
    gap: float = GAP,
    video: Tensor | None = None,
) -> Iterator[Event]:
    """Yield each `Crossing`, `ZoneVisit` and `Activity` as it is decided, in bounded memory. See `count`."""
    check_rate(fps)
    fps, spans = float(fps), ActivitySpans(gap)
    rows = _rows_of_objects(objects, video, fps) if isinstance(objects, Objects) else _rows_of_stream(objects, fps)
    if (first := next(rows, None)) is None:
        return
    counter = TrackCounter(first.size, lines, zones)
    for index, row in enumerate(chain([first], rows)):
        now = FrameTime(index, *(row.span or (index / fps, (index + 1) / fps)))
        yield from counter.update(now, row.ids, row.boxes, row.shot)
        yield from spans.update(now, row.ids, row.motion)
    yield from counter.finish()
    yield from spans.finish()


def count(
    objects: Objects | Iterable[FrameObjects],
    fps: float,
    *,
    lines: Iterable[Line] = (),
    zones: Iterable[Zone] = (),
    gap: float = GAP,
    video: Tensor | None = None,
) -> Counts:
    """Return a clip's crossings, visits and spans of activity.

    Args:
        objects: what `model.objects` returns for one clip, or what `stream(..., objects=True)` yields.
        fps: the frames a second. A stream of `iter_frames` knows where frames were lost or skipped, and keeps that
            time; if its source is live, its own times hold whatever `fps` is.
        lines: whose crossings are counted, at each object's feet.
        zones: whose visits are timed.
        gap: activity that is closer than this many seconds is one span.
        video: the `(T, 3, H, W)` frames of `Objects`. Without them an object is active while its box travels, also
            through a camera's motion. A stream brings its own.

    Example:
        >>> boxes = torch.tensor([[[x, 20.0, x + 10, 40]] for x in range(10, 80, 2)])
        >>> walker = Objects(torch.zeros(35, 60, 100, dtype=torch.int32), boxes, torch.ones(35, 1))
        >>> count(walker, 10, lines=[Line("door", (50, 60), (50, 0))]).crossings
        [Crossing(frame=18, time=1.8, line='door', id=1, direction='right')]
    """
    lines, zones = list(lines), list(zones)
    events = sorted(iter_events(objects, fps, lines=lines, zones=zones, gap=gap, video=video), key=start_of)
    totals = Totals(lines, zones)
    for event in events:
        totals.add(event)
    return Counts(
        [event for event in events if isinstance(event, Crossing)],
        [event for event in events if isinstance(event, ZoneVisit)],
        [event for event in events if isinstance(event, Activity)],
        totals,
    )
