"""Reads a folder of frames."""

import math
from collections.abc import Generator
from fractions import Fraction
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np

from torchsal.io.colour.bit_depth import find_white_level, planes_to_rgb
from torchsal.io.errors import FileError
from torchsal.io.files.image_decoding import read_image
from torchsal.io.files.images import images_by_stem
from torchsal.io.frame_size import describe_size
from torchsal.io.frames import ImagePixels, Stamp, StoredFrame
from torchsal.io.part import Part
from torchsal.io.source import Source


class FolderSource(Source):
    """A `part` of the images in a folder, in natural order, shown at `rate` frames a second. See `Source`."""

    def __init__(self, path: Path, rate: Fraction, part: Part) -> None:
        self.path, self.rate, self.damage = path, rate, []
        self.files = list(images_by_stem(path).values())
        if not self.files:
            raise FileError(f"{path}: the folder holds no frames; for a folder of videos, use `torchsal batch`")
        self._select(part)
        _, height, width = read_image(self.files[0]).shape
        self.size, self._white = (height, width), 0.0
        self._white_lock = Lock()

    def _select(self, part: Part) -> None:
        self._numbers = range(len(self.files))[slice(*(math.ceil(bound * self.rate) for bound in part.bounds()))]
        if not self._numbers:
            raise part.no_frames_error(self.path, len(self.files) / self.rate)
        self.part, self.count = part, len(self._numbers)

    def _read_rgb(self, path: Path) -> np.ndarray:
        image = read_image(path)
        if image.shape[1:] != self.size:
            raise FileError(
                f"{path}: frames of mixed sizes; this one is {describe_size(image.shape[1:])} "
                f"but {self.files[0].name} is {describe_size(self.size)}"
            )
        with self._white_lock:
            if image.dtype != np.uint8 and not self._white:
                self._white = find_white_level(map(read_image, self.files))
        return planes_to_rgb(image, self._white)

    def stored_frames(self) -> Generator[StoredFrame, None, None]:
        duration = 1 / self.rate
        for number in self._numbers:
            path = self.files[number]
            yield StoredFrame(Stamp(path.stem, duration * number, duration), ImagePixels(partial(self._read_rgb, path)))

    def frame_index(self, stamp: Stamp) -> int:
        return round(stamp.time * self.rate)
