"""The options `--keep`, `--drop` and `--ignore`."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchsal.io import FileError, Source
from torchsal.io.masks import read_ids
from torchsal.objects.hints import Hint

PLACES = "X,Y, X1,Y1,X2,Y2 or a mask's file"
FORMS = {
    "keep": (r"(?:(?P<id>\d+)=)?(?P<frame>\d+):(?P<place>.+)", f"[ID=]FRAME: and then {PLACES}"),
    "drop": (r"(?P<frame>\d+):(?P<place>.+)", f"FRAME: and then {PLACES}"),
    "ignore": (r"(?P<place>.+)", "X1,Y1,X2,Y2 or a mask's file"),
}


def _places(text: str, several: bool) -> Iterator[tuple[int | None, dict[str, Any]]]:
    """Yield a `Hint`'s point, box or mask for each thing in `text`, with its id in a mask that names `several`."""
    if re.fullmatch(r"[-+\d.,\s]+", text):
        numbers = [float(number) for number in text.split(",")]
        yield None, {"point" if len(numbers) <= 2 else "box": numbers}
        return
    ids = read_ids(Path(text).expanduser())
    numbers = np.unique(ids[ids > 0]).tolist()
    if several and len(numbers) > 1:
        yield from ((number, {"mask": torch.from_numpy(ids == number)}) for number in numbers)
    else:
        yield None, {"mask": torch.from_numpy(ids > 0)}


def _parse(option: str, text: str) -> list[tuple[int | None, Hint]]:
    """Return the hints of one use of an option, each with the id that was asked for."""
    pattern, form = FORMS[option]
    try:
        if not (match := re.fullmatch(pattern, text.strip())):
            raise ValueError(f"expected {form}")
        frame, asked = (int(part) if (part := match.groupdict().get(name)) else None for name in ("frame", "id"))
        if asked == 0:
            raise ValueError("ids start from 1")
        asked = asked if option == "keep" else 0
        found = _places(match["place"], asked is None)
        return [(number or asked, Hint(frame, **place, id=1 if asked is None else asked)) for number, place in found]
    except ValueError as error:
        raise ValueError(f"--{option} {text}: {error}") from error


def parse_hints(keep: Sequence[str], drop: Sequence[str], ignore: Sequence[str]) -> tuple[Hint, ...]:
    """Return the hints in the options. What is kept without an id gets the lowest that is free."""
    options = {"keep": keep, "drop": drop, "ignore": ignore}
    found = [one for option, texts in options.items() for text in texts for one in _parse(option, text)]
    taken = {number for number, _ in found}
    free = (number for number in count(1) if number not in taken)
    return tuple(replace(hint, id=next(free) if number is None else number) for number, hint in found)


def recorded(hint: Hint) -> dict[str, Any]:
    """Return a hint for the manifest, with a digest in place of a mask."""
    if hint.mask is None:
        place: dict[str, Any] = {"point": list(hint.point)} if hint.point else {"box": list(hint.box or ())}
    else:
        place = {"mask": hashlib.sha256(hint.mask.numpy().tobytes()).hexdigest()}
    return {"id": hint.id, "frame": hint.frame} | place


def fitted(hints: Sequence[Hint], source: Source) -> list[Hint]:
    """Check `hints` against a clip, and count their frames from the first one that is read."""
    for hint in hints:
        try:
            hint.check_size(*source.size)
        except ValueError as error:
            raise FileError(f"{source.path}: {error}") from error
    wanted, places = {hint.frame for hint in hints if hint.frame is not None}, {}
    with closing(source.frames(every=sys.maxsize)) as frames:  # Only a reading tells which frames a damaged file has.
        for place, (stamp, _) in enumerate(frames if wanted else ()):
            places[source.number(stamp)] = place
            if source.number(stamp) >= max(wanted):
                break
    for frame in sorted(wanted - places.keys()):
        cause = f"starts at frame {min(places)}" if frame < min(places) else f"ends at frame {max(places)}"
        cause = "has lost it" if min(places) < frame < max(places) else cause
        raise FileError(f"{source.path}: the hint's frame {frame} lies outside the clip, which {cause}")
    return [hint if hint.frame is None else replace(hint, frame=places[hint.frame]) for hint in hints]
