"""The interface that video files, folders of frames, multi-page images and live sources share."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchsal.io.damage import Damage, DamageWarning, MissedFootage, describe_damage
from torchsal.io.frames import Pixels, Stamp, StoredFrame
from torchsal.io.live.pacing import Pacer
from torchsal.io.part import Part
from torchsal.io.threads import prefetch_batches

T = TypeVar("T")


class Source(ABC):
    """A clip. Unless it is live, it can be read any number of times.

    Attributes:
        path: the video file or the folder.
        files: the files that it reads.
        size: the displayed height and width.
        count: how many frames to expect. A video can hold packets that decode to no frame.
        rate: the usual number of frames a second.
        part: the span of seconds that is read.
        damage: where frames are lost or patched, once it has been read to the end.
        pacer: what keeps its reader within the lag, if it is live.
        has_previews: whether its `Pixels` also fill a smaller image, for less than a whole one costs.
        has_true_times: whether it is live, and its times come from the sender or the clock and not from a rate.
    """

    path: Path
    files: list[Path]
    size: tuple[int, int]
    count: int
    rate: Fraction
    part: Part
    damage: list[Damage]
    pacer: Pacer | None = None
    has_previews = False
    has_true_times = False
    _warns_of_damage = True

    @property
    def live(self) -> bool:
        """Whether its frames come as they happen, and can be read only once."""
        return self.pacer is not None

    @abstractmethod
    def stored_frames(self) -> Generator[StoredFrame, None, None]:
        """Yield each frame of the part, not yet converted to RGB."""

    def batch_frames(self, frames: Iterator[StoredFrame], length: int) -> Generator[list[StoredFrame], None, None]:
        """Yield the rest of `frames`, which `stored_frames` has returned, up to `length` at a time."""
        return prefetch_batches(frames, length)

    def _select(self, part: Part) -> None:
        """Read only this `part` from now on. Raises a `FileError` if it has no frame."""
        raise NotImplementedError

    def select_part(self, part: Part) -> Self:
        """Return a source for another `part` of this clip, which must not be live. It warns of no damage."""
        other = copy.copy(self)
        other.damage, other._warns_of_damage = [], False
        other._select(part)
        return other

    def _report_damage(self, damage: list[Damage]) -> None:
        """Keep the `damage` that a reading to the end has found, and warn of it once."""
        if damage and not self.damage:
            self.damage = damage
            if self._warns_of_damage:
                warnings.warn(describe_damage(self.path, damage), DamageWarning, stacklevel=3)

    def damage_so_far(self) -> list[Damage]:
        """Return a copy of `damage`, with any loss that is still going on."""
        return list(self.damage)

    def missed(self) -> MissedFootage:
        """Return how much footage has been skipped or lost so far."""
        return MissedFootage.of(0, self.damage)

    def frame_index(self, stamp: Stamp) -> int:
        """Return a frame's index in the whole clip."""
        return int(stamp.name)

    def sample_frames(self, stride: int) -> Generator[tuple[int, Pixels], None, None]:
        """Yield a few clean frames from all through the part, for far less than it costs to read them all.

        Each follows its approximate index in `stored_frames`. They are `stride` apart or more, and one is near the end.
        """
        yield from ((index, frame.pixels) for index, frame in subsample(self.stored_frames(), stride))

    def close(self) -> None:  # noqa: B027
        """Stop receiving, if it is live."""

    def to_rgb(self, pixels: Pixels) -> Tensor:
        """Return a frame as `(3, H, W)` uint8 RGB."""
        pixels.write_rgb(image := np.empty((3, *self.size), np.uint8))
        return torch.from_numpy(image)

    def frames(self, every: int = 1) -> Generator[tuple[Stamp, Tensor], None, None]:
        """Yield each frame's stamp and its `(3, H, W)` uint8 RGB pixels, as a player shows them.

        Only one frame in `every` has its own pixels. The others repeat the one before.
        """
        with closing(self.stored_frames()) as frames:
            for index, frame in enumerate(frames):
                if index % every == 0:
                    image = self.to_rgb(frame.pixels)
                yield frame.stamp, image


def subsample(items: Iterable[T], stride: int) -> Iterator[tuple[int, T]]:
    """Yield `(index, item)` for one item in `stride`, and for the last."""
    last = None
    for last in enumerate(items):
        if last[0] % stride == 0:
            yield last
    if last is not None and last[0] % stride:
        yield last
