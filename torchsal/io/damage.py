"""Records and describes the spans of a clip in which frames are lost or patched."""

from fractions import Fraction
from pathlib import Path
from typing import Literal, NamedTuple

MAX_MERGED_GAP = Fraction(1, 10)  # Spans of damage that lie this many seconds apart, or more, are never merged.
MAX_DESCRIBED_SPANS = 3  # A warning gives the times of this many spans of damage.

Glitch = Literal["patched", "unsteady", "resumed"]
"""What is wrong with a frame.

A `patched` frame shows damage that lasts. In an `unsteady` one, damage comes or goes. A `resumed` one is the first
clean frame after lost ones.
"""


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
    def of(cls, skipped_frames: int, spans: list[Damage]) -> "MissedFootage":
        lengths = [float(end - start) for kind, start, end in spans if kind == "lost"]
        return cls(skipped_frames, len(lengths), round(sum(lengths), 6))

    def caveat(self) -> str:
        """Return a caveat for the counts, or an empty string if nothing was missed."""
        causes = [f"{self.skipped_frames} frames were skipped"] if self.skipped_frames else []
        causes += [f"{self.lost_seconds:.2f} s of footage were lost"] if self.lost_spans else []
        return f"{' and '.join(causes)}, so the counts may be too low" if causes else ""


def add_damage(spans: list[Damage], damage: Damage) -> None:
    """Add `damage` to `spans`, or merge it with the last span if that is of its kind and ends just before."""
    slack = min(damage.end - damage.start, MAX_MERGED_GAP)
    if spans and spans[-1].kind == damage.kind and damage.start - spans[-1].end < slack:
        spans[-1] = damage._replace(start=min(spans[-1].start, damage.start))
    else:
        spans.append(damage)


def describe_damage(path: Path, spans: list[Damage]) -> str:
    """Return the one line that warns of a file's damage."""
    inner = [span for span in spans if not isinstance(span, Truncation)]
    described, others = inner[:MAX_DESCRIBED_SPANS], inner[MAX_DESCRIBED_SPANS:]
    times = ", ".join(f"{kind} from {float(start):.2f} to {float(end):.2f} s" for kind, start, end in described)
    rest = f", and in {len(others)} more places" if others else ""
    causes = [f"frames are {times}{rest}"] if inner else []
    causes += [f"it is truncated, and what followed {float(cut.start):.2f} s is lost" for cut in spans[len(inner) :]]
    return f"{path}: damaged; {'; '.join(causes)}"
