"""Spans in which something moves."""

from collections.abc import Collection

from ..errors import is_number
from .events import Activity, FrameTime

GAP = 1.0
"""The default for the seconds of stillness that end a span."""
PAD = 1.0
"""The default for the seconds that a span's clip shows before and after it."""
UNKNOWN = -1.0
"""The motion in a frame that was not measured. Such a frame goes with the next that was."""


class ActivitySpans:
    """Joins frames in which objects move into spans. Those that are closer than `gap` seconds are one."""

    LEAST_MOTION = 0.1  # An object moves if this share of it does.
    LEAST_SECONDS = 0.15  # Less movement than this in a span is a glitch.
    ROUNDING = 1e-3  # Of frames' times, in seconds.

    def __init__(self, gap: float = GAP) -> None:
        if not is_number(gap, 0):
            raise ValueError(f"expected the gap in seconds from 0, got {gap!r}")
        self.gap = max(gap, self.ROUNDING)
        self.span: tuple[FrameTime, FrameTime] | None = None
        self.ids: set[int] = set()
        self.seconds = 0.0
        self.unknown: tuple[FrameTime, FrameTime] | None = None  # The latest run of frames that were not measured.

    def update(self, now: FrameTime, ids: Collection[int], motion: Collection[float]) -> list[Activity]:
        """Take a frame's objects with their `MotionMeter` readings, and return the span that is over, if any."""
        first = self.unknown[0] if self.unknown else now
        self.unknown = (first, now) if UNKNOWN in motion else None
        if self.unknown:
            return []
        over = self.end_span() if self.span and first.start - self.span[1].end >= self.gap - 1e-9 else []
        if moving := {number for number, share in zip(ids, motion, strict=True) if share >= self.LEAST_MOTION}:
            self.span = (self.span[0] if self.span else first), now
            self.ids |= moving
            self.seconds += now.end - first.start
        return over

    def finish(self) -> list[Activity]:
        """Return the span that the end of the footage ends, if any. Frames that were not measured go with the last."""
        if self.span and self.unknown and self.unknown[0].start - self.span[1].end < self.ROUNDING:
            self.span = self.span[0], self.unknown[1]
        self.unknown = None
        return self.end_span()

    def end_span(self) -> list[Activity]:
        span, ids, seconds = self.span, self.ids, self.seconds
        self.span, self.ids, self.seconds = None, set(), 0.0
        if span is None or seconds < self.LEAST_SECONDS:
            return []
        first, last = span
        return [Activity(first.start, last.end, first.frame, last.frame, len(ids))]
