"""Telling the user in which frames a kept object is lost."""

from dataclasses import dataclass, field

from torch import Tensor

from ..result import mask_boxes
from .hint import Hint, warn

BORDER = 4  # An object within this many pixels of the frame's border may leave without a warning.
MAX_LISTED = 8  # A warning lists up to this many spans.


@dataclass
class AbsenceLog:
    """The spans of one shot in which the object of a `hint` is missing for no plain reason.

    Attributes:
        last_frame: the latest frame that shows the object.
        last_mask: its `(h, w)` mask in that frame.
        is_explained: whether it touches the border in that frame, or another kept object takes its place in the next.
        spans: the first and the last frame of each absence.
    """

    hint: Hint
    last_frame: int | None = None
    last_mask: Tensor | None = None
    is_explained: bool = False
    spans: list[tuple[int, int]] = field(default_factory=list)

    def update(self, ids: Tensor, object_id: int, frames: range) -> None:
        """Take the `(n, h, w)` `ids` of the next `frames`."""
        masks, (height, width) = ids == object_id, ids.shape[1:]
        for row, (left, top, right, bottom) in enumerate(mask_boxes(masks).tolist()):
            if right > 0:
                self.close_span(frames[row])
                self.last_frame, self.last_mask = frames[row], masks[row]
                self.is_explained = min(left, top, width - right, height - bottom) <= BORDER
            elif self.last_mask is not None and self.last_frame == frames[row] - 1:
                self.is_explained |= bool(2 * (self.last_mask & (ids[row] > 0)).sum() > self.last_mask.sum())

    def close_span(self, frame: int) -> None:
        """End any absence before `frame`."""
        if self.last_frame is not None and frame > self.last_frame + 1 and not self.is_explained:
            self.spans.append((self.last_frame + 1, frame - 1))

    def report(self, end: int) -> None:
        """Warn of the absences, in a shot that stops before the frame `end`."""
        self.close_span(end)
        if self.spans:
            spans = [" to ".join(str(frame + self.hint.skipped) for frame in sorted({*span})) for span in self.spans]
            listed = ", ".join(spans[:MAX_LISTED]) + ", and later ones" * (len(spans) > MAX_LISTED)
            noun = "frame" if listed.isdigit() else "frames"
            warn(
                f"what the hint's {self.hint.location} keeps is hidden or lost in {noun} {listed}; "
                "if it shows there, give another hint with the same id"
            )
