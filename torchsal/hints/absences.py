"""Telling the user in which frames a kept object is lost."""

from dataclasses import dataclass, field

from torch import Tensor

from ..result import mask_boxes
from .hint import Hint, warn

EDGE = 4  # An object within this many pixels of the picture's edge may leave.


@dataclass
class Absences:
    """The spans of one shot in which the object of a `hint` is nowhere, for no plain reason.

    Attributes:
        seen: the latest frame that shows it.
        mask: its pixels there.
        is_excused: whether it touches the picture's edge there, or another kept object takes its place next.
        spans: the first and the last frame of each.
    """

    hint: Hint
    seen: int | None = None
    mask: Tensor | None = None
    is_excused: bool = False
    spans: list[tuple[int, int]] = field(default_factory=list)

    def add(self, ids: Tensor, number: int, frames: range) -> None:
        """Take the `(n, h, w)` `ids` of the next `frames`, among which it has this `number`."""
        masks, (height, width) = ids == number, ids.shape[1:]
        for row, (left, top, right, bottom) in enumerate(mask_boxes(masks).tolist()):
            if right > 0:
                self.close(frames[row])
                self.seen, self.mask = frames[row], masks[row]
                self.is_excused = min(left, top, width - right, height - bottom) <= EDGE
            elif self.mask is not None and self.seen == frames[row] - 1:
                self.is_excused |= bool(2 * (self.mask & (ids[row] > 0)).sum() > self.mask.sum())

    def close(self, frame: int) -> None:
        """End any absence before `frame`."""
        if self.seen is not None and frame > self.seen + 1 and not self.is_excused:
            self.spans.append((self.seen + 1, frame - 1))

    def report(self, end: int, most: int = 8) -> None:
        """Warn of the `most` first spans, in a shot that stops before the frame `end`."""
        self.close(end)
        if self.spans:
            spans = [" to ".join(str(frame + self.hint.skipped) for frame in sorted({*span})) for span in self.spans]
            listed = ", ".join(spans[:most]) + ", and later ones" * (len(spans) > most)
            noun = "frame" if listed.isdigit() else "frames"
            warn(
                f"what the hint's {self.hint.place} keeps is hidden or lost in {noun} {listed}; "
                "if it shows there, give another hint with the same id"
            )
