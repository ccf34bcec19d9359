"""Where a reading lost or patched frames."""

from fractions import Fraction
from pathlib import Path
from typing import Literal, NamedTuple

from torchsal.io.errors import FileError

FOLLOWS_ON = Fraction(1, 10)  # Places that lie further apart than these seconds are never one.

Glitch = Literal["patched", "unsteady", "resumed"]
"""A frame shows damage that lasts, or damage that comes or goes in it, or is the first clean one after lost frames."""


class DamageWarning(UserWarning):
    """A file was read as a player shows it, though frames of it are lost or patched."""


class Damage(NamedTuple):
    """A span of seconds in which frames are `lost`, or `patched` by the decoder or with a neighbour."""

    kind: Literal["lost", "patched"]
    start: Fraction
    end: Fraction


class Truncation(Damage):
    """The loss at the end of a file that is cut short by an unknown amount. Its span is one frame."""


class MissedFootage(NamedTuple):
    """What was never analysed, and so is in no count."""

    skipped_frames: int
    lost_spans: int
    lost_seconds: float

    @classmethod
    def of(cls, skipped_frames: int, places: list[Damage]) -> "MissedFootage":
        lengths = [float(end - start) for kind, start, end in places if kind == "lost"]
        return cls(skipped_frames, len(lengths), round(sum(lengths), 6))

    def sentence(self) -> str:
        """Return what a reader of the counts should know, or nothing."""
        causes = [f"{self.skipped_frames} frames were skipped"] if self.skipped_frames else []
        causes += [f"{self.lost_seconds:.2f} s of footage were lost"] if self.lost_spans else []
        return f"{' and '.join(causes)}, so the counts may be too low" if causes else ""


def note(places: list[Damage], damage: Damage) -> None:
    """Add `damage` to `places`, as a part of the last one if it follows on."""
    slack = min(damage.end - damage.start, FOLLOWS_ON)
    if places and places[-1].kind == damage.kind and damage.start - places[-1].end < slack:
        places[-1] = damage._replace(start=min(places[-1].start, damage.start))
    else:
        places.append(damage)


def describe_damage(path: Path, places: list[Damage], most: int = 3) -> str:
    """Return one line on the first `most` places."""
    known = [place for place in places if not isinstance(place, Truncation)]
    spans = [f"{kind} from {float(start):.2f} to {float(end):.2f} s" for kind, start, end in known[:most]]
    others = f", and in {len(known) - most} more places" if len(known) > most else ""
    causes = [f"frames are {', '.join(spans)}{others}"] if known else []
    causes += [f"it is truncated, and what followed {float(one.start):.2f} s is lost" for one in places[len(known) :]]
    return f"{path}: damaged; {'; '.join(causes)}"


def check_missing(path: Path, share: float, partial: bool, most: float = 0.25) -> None:
    """Refuse a file that lacks a `share` of more than `most`, unless it is to be read as `partial`."""
    if share > most and not partial:
        raise FileError(
            f"{path}: truncated; {min(share, 1):.0%} of it is missing. "
            "--partial, or partial=True in Python, reads what there is"
        )
