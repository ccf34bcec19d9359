"""Reads a multi-page TIFF or an animated WebP."""

from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchsal.io.damage import Damage, Glitch
from torchsal.io.errors import FileError
from torchsal.io.images import count_pages, is_exotic_tiff, open_image
from torchsal.io.levels import as_bytes, full_scale, levels_of, read_levels
from torchsal.io.source import WHOLE, Part, Stamp, describe_size


class PagesSource:
    """A `part` of an image's pages, at their own delays or else at `rate` frames a second. See `Source`."""

    def __init__(self, path: Path, rate: Fraction, part: Part = WHOLE) -> None:
        self.path, self.files, self.part, self._pages = path, [path], part, count_pages(path)
        self.damage: list[Damage] = []
        self.glitches: dict[str, Glitch] = {}
        self.size = (0, 0)
        durations: list[Fraction] = []

        def noted() -> Iterator[np.ndarray]:
            for image, milliseconds in self._levels():
                self.size = self.size if durations else (image.shape[1], image.shape[2])
                if image.shape[1:] != self.size:
                    sizes = f"is {describe_size(image.shape[1:])} but the first is {describe_size(self.size)}"
                    raise FileError(f"{path}: frames of mixed sizes; page {len(durations)} {sizes}")
                durations.append(Fraction(round(milliseconds), 1000) or 1 / rate)
                yield image

        self._scale, (start, end) = full_scale(noted()), part.bounds()
        times = list(accumulate(durations, initial=Fraction(0)))
        stamps = (Stamp(f"{page:05d}", times[page], duration) for page, duration in enumerate(durations))
        self._stamps = [stamp for stamp in stamps if start <= stamp.time < end]
        if not self._stamps:
            raise part.empty(path, times[-1])
        self.count, self.rate = len(self._stamps), len(durations) / times[-1]

    def _levels(self, first: int = 0) -> Iterator[tuple[np.ndarray, float]]:
        if is_exotic_tiff(self.path):
            yield from ((read_levels(self.path, page), 0) for page in range(first, self._pages))
            return
        with open_image(self.path) as image:
            for page in range(first, self._pages):
                yield levels_of(self.path, image, page), image.info.get("duration", 0)

    def frames(self, every: int = 1) -> Generator[tuple[Stamp, Tensor], None, None]:
        for stamp, (image, _) in zip(self._stamps, self._levels(self.number(self._stamps[0])), strict=False):
            yield stamp, torch.from_numpy(as_bytes(image, self._scale))

    def number(self, stamp: Stamp) -> int:
        return int(stamp.name)
