"""The options `--keep`, `--add`, `--drop` and `--ignore`."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from torchsal.hints.hint import Hint, check_hints
from torchsal.io import FileError, Source

if TYPE_CHECKING:
    from torchsal.io.labels.painted import PaintedMask

PLACES = "X,Y, X1,Y1,X2,Y2 or a mask's file"
WITH_ID = r"(?:(?P<id>\d+)=)?(?P<frame>\d+):(?P<place>.+)", f"[ID=]FRAME: and then {PLACES}"
# Each option's regular expression, and how an error message describes it.
FORMS = {
    "keep": WITH_ID,
    "add": WITH_ID,
    "drop": (r"(?P<frame>\d+):(?P<place>.+)", f"FRAME: and then {PLACES}"),
    "ignore": (r"(?P<place>.+)", "X1,Y1,X2,Y2 or a mask's file"),
}


@dataclass(frozen=True, eq=False)
class _PaintedHint(Hint):
    """A hint whose image may be its frame with paint on it. Its mask is final once that frame has been compared."""

    painting: "PaintedMask" = field(kw_only=True)


def _parse_place(frame: int | None, text: str, typed_id: int | None) -> Iterator[tuple[int | None, Hint]]:
    """Yield the hints of a point, a box or a mask's file, each after its explicit id: `typed_id`, or the mask's."""
    object_id = 1 if typed_id is None else typed_id
    if re.fullmatch(r"[-+\d.,\s]+", text):
        numbers = [float(part) for part in text.split(",")]
        point, box = (numbers, None) if len(numbers) <= 2 else (None, numbers)
        yield typed_id, Hint(frame, point, box, id=object_id)
        return
    from torchsal.io.labels.painted import read_painted_mask  # Only a mask needs SciPy.

    painting = read_painted_mask(Path(text).expanduser(), is_object=frame is not None)
    labels, mask = np.unique(painting.ids[painting.ids > 0]).tolist(), torch.from_numpy(painting.ids > 0)
    if typed_id is None and len(labels) > 1:
        yield from ((label, Hint(frame, mask=torch.from_numpy(painting.ids == label))) for label in labels)
    elif painting.possible_frame is None:
        yield typed_id, Hint(frame, mask=mask, id=object_id)
    else:
        yield typed_id, _PaintedHint(frame, mask=mask, id=object_id, painting=painting)


def _parse_option(option: str, text: str) -> list[tuple[int | None, Hint]]:
    """Return the hints of one use of an option, each after its explicit id, or None."""
    pattern, form = FORMS[option]
    try:
        if not (match := re.fullmatch(pattern, text.strip())):
            raise ValueError(f"expected {form}")
        frame, typed_id = (int(part) if (part := match.groupdict().get(name)) else None for name in ("frame", "id"))
        if typed_id == 0:
            raise ValueError("ids start from 1")
        hints = list(_parse_place(frame, match["place"], typed_id if option in ("keep", "add") else 0))
        return [(typed_id, hint) for _, hint in hints] if option == "add" else hints
    except ValueError as error:
        raise ValueError(f"--{option} {text}: {error}") from error


def parse_hints(
    keep: Sequence[str], drop: Sequence[str], ignore: Sequence[str], add: Sequence[str] = ()
) -> tuple[Hint, ...]:
    """Return the hints in the options.

    What is kept without an id gets the lowest that is free. What is added without one is new, whatever its mask's ids.
    """
    options = {"keep": keep, "drop": drop, "ignore": ignore}
    parsed = [pair for option, texts in options.items() for text in texts for pair in _parse_option(option, text)]
    added = [replace(hint, id=typed_id, add=True) for text in add for typed_id, hint in _parse_option("add", text)]
    taken = {typed_id for typed_id, _ in parsed} | {hint.id for hint in added}
    free = (number for number in count(1) if number not in taken)
    return (*(replace(hint, id=next(free) if typed_id is None else typed_id) for typed_id, hint in parsed), *added)


def find_hint_files(options: dict[str, Any]) -> tuple[Path, ...]:
    """Return the masks that the hints among a command's `options` name."""
    matches = (re.fullmatch(form[0], text.strip()) for name, form in FORMS.items() for text in options[name] or ())
    paths = (Path(match["place"]).expanduser() for match in matches if match)
    return tuple(path for path in paths if path.is_file())


def hint_to_manifest(hint: Hint) -> dict[str, Any]:
    """Return a hint for the manifest, with a digest in place of a mask."""
    if hint.mask is None:
        place: dict[str, Any] = {"point": list(hint.point)} if hint.point else {"box": list(hint.box or ())}
    else:
        picture = hint.painting.possible_frame if isinstance(hint, _PaintedHint) else None
        pixels = hint.mask.numpy() if picture is None else picture.colours
        place = {"mask": hashlib.sha256(pixels.tobytes()).hexdigest()}
    return {"id": hint.id, "frame": hint.frame} | place | ({"add": True} if hint.add else {})


def _find_frames(hints: Sequence[Hint], source: Source) -> tuple[dict[int, int], dict[int, np.ndarray]]:
    """Return each hinted frame's index among those that are read, and the pixels of those that may be painted on."""
    hinted, indices = {hint.frame for hint in hints if hint.frame is not None}, {}
    painted, images = {hint.frame for hint in hints if isinstance(hint, _PaintedHint)}, {}
    # Only a reading tells which frames a damaged file has.
    with closing(source.frames(every=1 if painted else sys.maxsize)) as frames:
        for index, (stamp, image) in enumerate(frames if hinted else ()):
            indices[number := source.frame_index(stamp)] = index
            if number in painted:
                images[number] = image.numpy()
            if number >= max(hinted):
                break
    for frame in sorted(hinted - indices.keys()):
        cause = f"starts at frame {min(indices)}" if frame < min(indices) else f"ends at frame {max(indices)}"
        cause = "has lost it" if min(indices) < frame < max(indices) else cause
        raise ValueError(f"the hint's frame {frame} lies outside the clip, which {cause}")
    return indices, images


@dataclass(frozen=True, eq=False)
class PartHint(Hint):
    """A hint whose `frame` counts from the first that is read. `source_frame` counts in the whole clip."""

    source_frame: int = 0

    @property
    def skipped(self) -> int:
        return self.source_frame - (self.frame or 0)


def resolve_hints(hints: Sequence[Hint], source: Source) -> list[Hint]:
    """Check `hints` against a clip, and count their frames from the first one that is read."""

    def resolve(hint: Hint) -> Hint:
        if hint.frame is None:
            return hint
        mask = hint.mask
        if isinstance(hint, _PaintedHint):
            mask = torch.from_numpy(hint.painting.compare_with_frame(images[hint.frame]))
        return PartHint(indices[hint.frame], hint.point, hint.box, mask, hint.id, hint.add, hint.frame)

    try:
        for hint in hints:
            hint.check_size(*source.size)
        indices, images = _find_frames(hints, source)
        return check_hints(map(resolve, hints), source.size, None)
    except FileError:
        raise
    except ValueError as error:
        raise FileError(f"{source.path}: {error}") from error
