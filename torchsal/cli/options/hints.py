"""The options `--keep`, `--add`, `--drop` and `--ignore`."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from torchsal.hints.hint import Hint, checked_hints
from torchsal.io import FileError, Source

if TYPE_CHECKING:
    from torchsal.io.labels.painted import PaintedMask

PLACES = "X,Y, X1,Y1,X2,Y2 or a mask's file"
WITH_ID = r"(?:(?P<id>\d+)=)?(?P<frame>\d+):(?P<place>.+)", f"[ID=]FRAME: and then {PLACES}"
FORMS = {
    "keep": WITH_ID,
    "add": WITH_ID,
    "drop": (r"(?P<frame>\d+):(?P<place>.+)", f"FRAME: and then {PLACES}"),
    "ignore": (r"(?P<place>.+)", "X1,Y1,X2,Y2 or a mask's file"),
}


@dataclass(frozen=True, eq=False)
class _PaintedHint(Hint):
    """A hint whose `painting` may lie on its frame. Only that frame tells, so its mask is not final."""

    painting: "PaintedMask | None" = None


def _hints(frame: int | None, text: str, asked: int | None) -> Iterator[tuple[int | None, Hint]]:
    """Yield a hint for each thing in `text`, with the id that was `asked` for or that a mask of several gives it."""
    number = 1 if asked is None else asked
    if re.fullmatch(r"[-+\d.,\s]+", text):
        numbers = [float(one) for one in text.split(",")]
        yield asked, Hint(frame, point=numbers, id=number) if len(numbers) <= 2 else Hint(frame, box=numbers, id=number)
        return
    from torchsal.io.labels.painted import read_painting  # Only a mask needs SciPy.

    painting = read_painting(Path(text).expanduser(), is_object=frame is not None)
    labels, mask = np.unique(painting.ids[painting.ids > 0]).tolist(), torch.from_numpy(painting.ids > 0)
    if asked is None and len(labels) > 1:
        yield from ((label, Hint(frame, mask=torch.from_numpy(painting.ids == label))) for label in labels)
    elif painting.picture is None:
        yield asked, Hint(frame, mask=mask, id=number)
    else:
        yield asked, _PaintedHint(frame, mask=mask, id=number, painting=painting)


def _parse(option: str, text: str) -> list[tuple[int | None, Hint]]:
    """Return the hints of one use of an option, each with the id that was asked for."""
    pattern, form = FORMS[option]
    try:
        if not (match := re.fullmatch(pattern, text.strip())):
            raise ValueError(f"expected {form}")
        frame, asked = (int(part) if (part := match.groupdict().get(name)) else None for name in ("frame", "id"))
        if asked == 0:
            raise ValueError("ids start from 1")
        hints = list(_hints(frame, match["place"], asked if option in ("keep", "add") else 0))
        return [(asked, hint) for _, hint in hints] if option == "add" else hints
    except ValueError as error:
        raise ValueError(f"--{option} {text}: {error}") from error


def parse_hints(
    keep: Sequence[str], drop: Sequence[str], ignore: Sequence[str], add: Sequence[str] = ()
) -> tuple[Hint, ...]:
    """Return the hints in the options.

    What is kept without an id gets the lowest that is free. What is added without one is new, whatever its mask's ids.
    """
    options = {"keep": keep, "drop": drop, "ignore": ignore}
    found = [one for option, texts in options.items() for text in texts for one in _parse(option, text)]
    added = [replace(hint, id=asked, add=True) for text in add for asked, hint in _parse("add", text)]
    taken = {number for number, _ in found} | {hint.id for hint in added}
    free = (number for number in count(1) if number not in taken)
    return (*(replace(hint, id=next(free) if number is None else number) for number, hint in found), *added)


def recorded(hint: Hint) -> dict[str, Any]:
    """Return a hint for the manifest, with a digest in place of a mask."""
    if hint.mask is None:
        place: dict[str, Any] = {"point": list(hint.point)} if hint.point else {"box": list(hint.box or ())}
    else:
        picture = painting.picture.colours if (painting := getattr(hint, "painting", None)) else hint.mask.numpy()
        place = {"mask": hashlib.sha256(picture.tobytes()).hexdigest()}
    return {"id": hint.id, "frame": hint.frame} | place | ({"add": True} if hint.add else {})


def _find_frames(hints: Sequence[Hint], source: Source) -> tuple[dict[int, int], dict[int, np.ndarray]]:
    """Return each hinted frame's place among those that are read, and the pixels of those that may be painted on."""
    wanted, places = {hint.frame for hint in hints if hint.frame is not None}, {}
    painted, pictures = {hint.frame for hint in hints if isinstance(hint, _PaintedHint)}, {}
    # Only a reading tells which frames a damaged file has.
    with closing(source.frames(every=1 if painted else sys.maxsize)) as frames:
        for place, (stamp, image) in enumerate(frames if wanted else ()):
            places[number := source.number(stamp)] = place
            if number in painted:
                pictures[number] = image.numpy()
            if number >= max(wanted):
                break
    for frame in sorted(wanted - places.keys()):
        cause = f"starts at frame {min(places)}" if frame < min(places) else f"ends at frame {max(places)}"
        cause = "has lost it" if min(places) < frame < max(places) else cause
        raise ValueError(f"the hint's frame {frame} lies outside the clip, which {cause}")
    return places, pictures


@dataclass(frozen=True, eq=False)
class PartHint(Hint):
    """A hint whose `frame` counts from the first that is read. It is the `source_frame` of the whole clip."""

    source_frame: int = 0

    @property
    def skipped(self) -> int:
        return self.source_frame - (self.frame or 0)


def fitted(hints: Sequence[Hint], source: Source) -> list[Hint]:
    """Check `hints` against a clip, and count their frames from the first one that is read."""

    def fit(hint: Hint) -> Hint:
        if hint.frame is None:
            return hint
        painting = getattr(hint, "painting", None)
        mask = torch.from_numpy(painting.on_frame(pictures[hint.frame])) if painting else hint.mask
        return PartHint(places[hint.frame], hint.point, hint.box, mask, hint.id, hint.add, hint.frame)

    try:
        for hint in hints:
            hint.check_size(*source.size)
        places, pictures = _find_frames(hints, source)
        return checked_hints(map(fit, hints), source.size, None)
    except FileError:
        raise
    except ValueError as error:
        raise FileError(f"{source.path}: {error}") from error
