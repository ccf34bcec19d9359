"""Reads a multi-page TIFF or an animated WebP."""

import functools
import shutil
import weakref
from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from torchsal.io.colour.bit_depth import as_bytes, full_scale, levels_of, read_levels
from torchsal.io.damage import Damage, Truncation, check_missing
from torchsal.io.errors import FileError
from torchsal.io.files.images import is_exotic_tiff, open_image
from torchsal.io.files.page_counts import Pages, repaired_copy
from torchsal.io.source import WHOLE, ImagePixels, Part, Source, Stamp, StoredFrame, describe_size


class PagesSource(Source):
    """A `part` of an image's pages, at their own delays or else at `rate` frames a second. See `Source`."""

    def __init__(self, path: Path, pages: Pages, rate: Fraction, part: Part = WHOLE, partial: bool = False) -> None:
        self.path, self.files, self._pages = path, [path], pages
        if not pages.whole:
            raise FileError(f"{path}: truncated or damaged; no frame can be decoded")
        check_missing(path, pages.missing, partial)
        self._file = path
        if pages.repair:
            weakref.finalize(self, shutil.rmtree, folder := Path(mkdtemp(prefix="torchsal-")), ignore_errors=True)
            self._file = repaired_copy(path, pages.repair, folder)
        self.damage: list[Damage] = []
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

        self._scale, times = full_scale(noted()), accumulate(durations, initial=Fraction(0))
        self._all = [Stamp(f"{page:05d}", next(times), duration) for page, duration in enumerate(durations)]
        self._length = next(times)
        self.rate = len(durations) / self._length
        self._select(part)

    def _select(self, part: Part) -> None:
        (start, end), length = part.bounds(), self._length
        self._stamps = [stamp for stamp in self._all if start <= stamp.time < end]
        if not self._stamps:
            raise part.empty(self.path, length)
        self.part, self.count = part, len(self._stamps)
        self._loss = Truncation("lost", length, length + 1 / self.rate) if self._pages.cut and length < end else None

    def _levels(self, first: int = 0) -> Iterator[tuple[np.ndarray, float]]:
        pages = range(first, self._pages.whole)
        try:
            if is_exotic_tiff(self._file):
                yield from ((read_levels(self._file, page), 0) for page in pages)
                return
            with open_image(self._file) as image:
                yield from ((levels_of(self._file, image, page), image.info.get("duration", 0)) for page in pages)
        except FileError as error:
            raise FileError(str(error).replace(str(self._file), str(self.path))) from error

    def stored(self) -> Generator[StoredFrame, None, None]:
        for stamp, (image, _) in zip(self._stamps, self._levels(self.number(self._stamps[0])), strict=False):
            yield StoredFrame(stamp, ImagePixels(functools.partial(as_bytes, image, self._scale)))
        self._report([self._loss] if self._loss else [])
