"""A hint, its checks, and the warnings about it."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from ..errors import HintWarning

MIN_UNIGNORED = 0.05  # At least this share of what a hint keeps or adds must lie outside the ignored area.


class MissWarning(HintWarning):
    """Warns that a `hint` names nothing."""

    def __init__(self, text: str, hint: "Hint | None" = None) -> None:
        super().__init__(text)
        self.hint = hint


def _as_numbers(name: str, raw: Sequence[float], layout: str) -> tuple[float, ...]:
    try:
        values = () if isinstance(raw, str | bytes) else tuple(float(value) for value in raw)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        values = ()
    if len(values) != len(layout.split()) or not all(map(math.isfinite, values)):
        raise ValueError(f"expected a hint's {name} as ({layout}), got {raw!r}")
    return values


def _as_mask(raw: Tensor) -> Tensor:
    try:
        mask = raw if isinstance(raw, Tensor) else torch.from_numpy(np.array(raw))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"expected a hint's mask as an (H, W) tensor or array, got {type(raw).__name__}") from error
    if mask.dim() != 2 or mask.is_complex():
        raise ValueError(f"expected a hint's mask as (H, W) real numbers, got {mask.dtype} of {list(mask.shape)}")
    return mask > 0.5 if mask.is_floating_point() else mask != 0


@dataclass(frozen=True, eq=False)
class Hint:
    """Names an object on one frame, by exactly one of `point`, `box` and `mask`, in the frame's pixels.

    Attributes:
        frame: the frame's index, from 0. With `None`, a box or a mask of id 0 holds for that part of every frame.
        point: x and y, somewhere on the object.
        box: x1, y1, x2, y2 around it.
        mask: `(H, W)`, true or not 0 on all of it and on nothing else. A float mask is cut at one half.
        id: the id that it gets. 0 makes it background. The default is 1, or with `add` one that no found object has.
        add: leave all else as it was found. With the id of a found object, the named one becomes a part of that.

    Example:
        >>> Hint(12, point=(320, 180), id=2).frame
        12
    """

    frame: int | None
    point: Sequence[float] | None = None
    box: Sequence[float] | None = None
    mask: Tensor | None = None
    id: int | None = None
    add: bool = False

    def __post_init__(self) -> None:
        if sum(part is not None for part in (self.point, self.box, self.mask)) != 1:
            raise ValueError("expected a hint with exactly one of point, box and mask")
        if not isinstance(self.add, bool | np.bool_):
            raise ValueError(f"expected a hint's add as True or False, got {self.add!r}")
        if self.id is None and not self.add:
            object.__setattr__(self, "id", 1)
        if self.id is not None and (not isinstance(self.id, Integral) or not 0 <= self.id < 2**16):
            raise ValueError(f"expected a hint's id from 0 to 65535, got {self.id!r}")
        if self.add and self.drops:
            raise ValueError("expected a hint that adds to have an id from 1, or none")
        if self.frame is None and (self.id != 0 or self.point is not None):
            raise ValueError("expected a hint for every frame to be a box or a mask with id 0")
        if self.frame is not None and (not isinstance(self.frame, Integral) or self.frame < 0):
            raise ValueError(f"expected a hint's frame as an index from 0, got {self.frame!r}")
        if self.point is not None:
            object.__setattr__(self, "point", _as_numbers("point", self.point, "x, y"))
        if self.box is not None:
            x1, y1, x2, y2 = box = _as_numbers("box", self.box, "x1, y1, x2, y2")
            if x2 <= x1 or y2 <= y1:
                raise ValueError(f"expected a hint's box with x1 < x2 and y1 < y2, got {box}")
            object.__setattr__(self, "box", box)
        if self.mask is not None:
            object.__setattr__(self, "mask", _as_mask(self.mask))

    @property
    def skipped(self) -> int:
        """The number that a message adds to a frame's index, if the user counts from an earlier frame."""
        return 0

    @property
    def drops(self) -> bool:
        return self.id == 0

    @property
    def keeps(self) -> bool:
        """Whether it leaves out all that no hint names."""
        return not self.drops and not self.add

    @property
    def location(self) -> str:
        """The point, box or mask, as a message names it."""
        numbers = ",".join(f"{value:g}" for value in self.box or self.point or ())
        return "mask" if self.mask is not None else f"{'box' if self.box else 'point'} {numbers}"

    @property
    def verb(self) -> str:
        return "drops" if self.drops else "keeps" if self.keeps else "adds"

    def report_miss(self) -> None:
        """Warn that the hint names nothing."""
        text = (
            f"the hint's {self.location} hits nothing, so it {self.verb} nothing: no object is found there, and "
            "none stands out in colour; click on the object, or give a box or a mask"
        )
        warnings.warn(MissWarning(text, self), stacklevel=2)

    def report_empty_box(self) -> None:
        """Warn that the hint's box holds nothing but background."""
        text = f"no object is found in the hint's {self.location}, and none stands out, so it {self.verb} the whole box"
        warnings.warn(MissWarning(text, self), stacklevel=2)

    def check_unignored(self, region: Tensor, allowed: Tensor) -> None:
        """Raise if the hint keeps or adds a bool `region` that lies almost wholly outside the `allowed` pixels."""
        if not self.drops and (region & allowed).sum() < MIN_UNIGNORED * region.sum():
            raise ValueError(f"what the hint's {self.location} {self.verb} lies in an ignored part of the frame")

    def check_size(self, height: int, width: int) -> None:
        """Raise unless the hint lies within a frame of this size."""
        if self.mask is not None:
            if self.mask.shape != (height, width):
                size = "x".join(map(str, self.mask.shape[::-1]))
                raise ValueError(f"the hint's mask is {size}, but the frame is {width}x{height}")
            if not self.mask.any():
                raise ValueError("the hint's mask is empty")
        if self.point is not None and not (0 <= self.point[0] < width and 0 <= self.point[1] < height):
            raise ValueError(f"the hint's {self.location} lies outside the frame of {width}x{height}")
        if self.box is not None and (min(self.box) < 0 or self.box[2] > width or self.box[3] > height):
            raise ValueError(f"the hint's {self.location} reaches outside the frame of {width}x{height}")

    def check_length(self, count: int) -> None:
        """Raise unless the hint lies within a clip of `count` frames."""
        if self.frame is not None and self.frame >= count:
            raise ValueError(f"the hint's frame {self.frame} lies outside the clip, whose last frame is {count - 1}")

    def region(self, height: int, width: int, device: torch.device) -> Tensor:
        """Return `(H, W)` bool: the mask, the box, or the point's pixel."""
        if self.mask is not None:
            return self.mask.to(device)
        x1, y1, x2, y2 = self.box or [math.floor(value) + step for step in (0, 1) for value in self.point or ()]
        region = torch.zeros(height, width, dtype=torch.bool, device=device)
        region[math.floor(y1) : math.ceil(y2), math.floor(x1) : math.ceil(x2)] = True
        return region


def unignored_mask(hints: Sequence[Hint], size: Sequence[int], device: torch.device) -> Tensor | None:
    """Return `(H, W)` bool, the part of frames of `size` that no hint ignores, or None if no hint ignores any."""
    ignored = [hint.region(size[0], size[1], device) for hint in hints if hint.frame is None]
    return ~torch.stack(ignored).any(0) if ignored else None


def check_hints(hints: Iterable[Hint], size: Sequence[int], count: int | None) -> list[Hint]:
    """Return `hints`, if they fit frames of `size`, and a clip of `count` frames where that is known."""
    if not isinstance(hints, Iterable):
        raise ValueError(f"expected hints as a list of torchsal.Hint, got {type(hints).__name__}")
    hints, cpu = list(hints), torch.device("cpu")
    for hint in hints:
        if not isinstance(hint, Hint):
            raise ValueError(f"expected hints as a list of torchsal.Hint, got {type(hint).__name__}")
        hint.check_size(*size)
        if count is not None:
            hint.check_length(count)
    if (allowed := unignored_mask(hints, size, cpu)) is not None:
        for hint in hints:
            hint.check_unignored(hint.region(size[0], size[1], cpu), allowed)
    return hints


def warn(message: str) -> None:
    warnings.warn(message, HintWarning, stacklevel=3)


def report_split(first: Hint, second: Hint) -> None:
    """Warn that two hints name one object as two."""
    how = "between them" if first.frame == second.frame else "in time, at a frame between theirs"
    advice = "" if first.drops or second.drops else "; give them one id if they mean one object"
    warn(f"the hints' {first.location} and {second.location} name the same object, so it is divided {how}{advice}")
