"""Where a reading lost or patched frames."""

from fractions import Fraction
from pathlib import Path
from typing import Literal, NamedTuple

Glitch = Literal["patched", "unsteady", "resumed"]
"""A frame shows damage that lasts, or damage that comes or goes in it, or is the first clean one after lost frames."""


class DamageWarning(UserWarning):
    """A file was read as a player shows it, though frames of it are lost or patched."""


class Damage(NamedTuple):
    """A span of seconds in which frames are `lost`, or `patched` by the decoder or with a neighbour."""

    kind: Literal["lost", "patched"]
    start: Fraction
    end: Fraction


def note(places: list[Damage], damage: Damage) -> None:
    """Add `damage` to `places`, as a part of the last one if it follows on."""
    if places and places[-1].kind == damage.kind and damage.start - places[-1].end < damage.end - damage.start:
        damage = damage._replace(start=places.pop().start)
    places.append(damage)


def describe_damage(path: Path, places: list[Damage], most: int = 3) -> str:
    """Return one line on the first `most` places."""
    spans = [f"{kind} from {float(start):.2f} to {float(end):.2f} s" for kind, start, end in places[:most]]
    others = f", and in {len(places) - most} more places" if len(places) > most else ""
    return f"{path}: damaged; frames are {', '.join(spans)}{others}"
