"""Reads a folder of frames."""

import math
from collections.abc import Generator
from fractions import Fraction
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np

from torchsal.io.colour.bit_depth import as_bytes, full_scale, read_levels
from torchsal.io.damage import Damage
from torchsal.io.errors import FileError
from torchsal.io.files.images import images_by_stem
from torchsal.io.source import WHOLE, ImagePixels, Part, Source, Stamp, StoredFrame, describe_size


class FolderSource(Source):
    """A `part` of the images in a folder, in natural order, shown at `rate` frames a second. See `Source`."""

    def __init__(self, path: Path, rate: Fraction, part: Part = WHOLE) -> None:
        self.path, self.rate = path, rate
        self.damage: list[Damage] = []
        self.files = list(images_by_stem(path).values())
        if not self.files:
            raise FileError(f"{path}: the folder holds no frames; for a folder of videos, use `torchsal batch`")
        self._select(part)
        _, height, width = read_levels(self.files[0]).shape
        self.size, self._scale = (height, width), 0.0
        self._scaling = Lock()

    def _select(self, part: Part) -> None:
        self._numbers = range(len(self.files))[slice(*(math.ceil(bound * self.rate) for bound in part.bounds()))]
        if not self._numbers:
            raise part.empty(self.path, len(self.files) / self.rate)
        self.part, self.count = part, len(self._numbers)

    def _image(self, path: Path) -> np.ndarray:
        image = read_levels(path)
        if image.shape[1:] != self.size:
            raise FileError(
                f"{path}: frames of mixed sizes; this one is {describe_size(image.shape[1:])} "
                f"but {self.files[0].name} is {describe_size(self.size)}"
            )
        with self._scaling:
            if image.dtype != np.uint8 and not self._scale:
                self._scale = full_scale(map(read_levels, self.files))
        return as_bytes(image, self._scale)

    def stored(self) -> Generator[StoredFrame, None, None]:
        duration = 1 / self.rate
        for number in self._numbers:
            path = self.files[number]
            yield StoredFrame(Stamp(path.stem, duration * number, duration), ImagePixels(partial(self._image, path)))

    def number(self, stamp: Stamp) -> int:
        return round(stamp.time * self.rate)
