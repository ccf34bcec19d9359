"""The targets that hints name, and the ids that those get."""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

from .hint import Hint

MAX_PALETTE_ID = 254  # The highest id that a palette PNG holds.
HEADROOM = 2  # New ids leave room for this many times the objects that have been detected so far.


def number_targets(hints: Sequence[Hint]) -> dict[Hint, int]:
    """Number what `hints` name from 1: each id, what is dropped on each frame, and each addition without an id."""
    numbers: dict[object, int] = {}
    keys = [("dropped", hint.frame) if hint.drops else hint if hint.id is None else int(hint.id) for hint in hints]
    return {hint: numbers.setdefault(key, len(numbers) + 1) for hint, key in zip(hints, keys, strict=True)}


class TargetIds(NamedTuple):
    """`ids` has each target's id, after a 0 for none. Those of new objects are `reserved`: detected ids skip them."""

    ids: list[int]
    reserved: range


def choose_ids(targets: dict[Hint, int], highest_detected: int) -> TargetIds:
    """Give new objects the ids from 254 down, or from 999, 9999 and so on if detected ids may get that far."""
    asked = {target: hint.id for hint, target in targets.items()}
    new_count = sum(number is None for number in asked.values())
    needed = max(HEADROOM * highest_detected, *(number or 0 for number in asked.values())) + new_count
    top = next(top for top in chain([MAX_PALETTE_ID], (10**digits - 1 for digits in count(3))) if top >= needed)
    free = count(top, -1)
    ids = [next(free) if asked[target] is None else int(asked[target] or 0) for target in sorted(asked)]
    return TargetIds([0, *ids], range(top - new_count + 1, top + 1))
