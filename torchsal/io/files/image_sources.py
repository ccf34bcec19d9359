"""Reads a folder of frames, a multi-page TIFF or an animated WebP."""

import math
import shutil
import weakref
from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock

import numpy as np

from torchsal.io.colour.bit_depth import find_white_level, planes_to_rgb
from torchsal.io.damage import Truncation
from torchsal.io.errors import FileError
from torchsal.io.files.image_decoding import read_image, read_pages
from torchsal.io.files.images import images_by_stem
from torchsal.io.files.page_counts import PageCount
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
        self.size = height, width
        self._white_level = 0.0  # It is found when an image of more than 8 bits is first read.
        self._white_lock = Lock()

    def _select(self, part: Part) -> None:
        first, stop = (math.ceil(seconds * self.rate) for seconds in part.bounds())
        self._numbers = range(len(self.files))[first:stop]
        if not self._numbers:
            raise part.no_frames_error(self.path, len(self.files) / self.rate)
        self.part, self.count = part, len(self._numbers)

    def _read_rgb(self, path: Path) -> np.ndarray:
        image = read_image(path)
        if image.shape[1:] != self.size:
            sizes = f"is {describe_size(image.shape[1:])} but {self.files[0].name} is {describe_size(self.size)}"
            raise FileError(f"{path}: frames of mixed sizes; this one {sizes}")
        with self._white_lock:
            if image.dtype != np.uint8 and not self._white_level:
                self._white_level = find_white_level(map(read_image, self.files))
        return planes_to_rgb(image, self._white_level)

    def stored_frames(self) -> Generator[StoredFrame, None, None]:
        duration = 1 / self.rate
        for number in self._numbers:
            path = self.files[number]
            yield StoredFrame(Stamp(path.stem, duration * number, duration), ImagePixels(partial(self._read_rgb, path)))

    def frame_index(self, stamp: Stamp) -> int:
        return round(stamp.time * self.rate)


class MultiPageSource(Source):
    """A `part` of an image's pages, at their own delays or else at `rate` frames a second. See `Source`."""

    def __init__(self, path: Path, pages: PageCount, rate: Fraction, part: Part) -> None:
        self.path, self.files, self.damage, self._pages = path, [path], [], pages
        if not pages.whole:
            raise FileError(f"{path}: truncated or damaged; no frame can be decoded")
        self._file = path
        if link := pages.broken_link:  # libtiff would print errors at each page, so it reads a copy without the link.
            folder = Path(mkdtemp(prefix="torchsal-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._file = shutil.copyfile(path, folder / path.name)
            with self._file.open("r+b") as file:
                file.seek(link.start)
                file.write(bytes(len(link)))
        durations: list[Fraction] = []

        def check_and_time_pages() -> Iterator[np.ndarray]:
            for image, milliseconds in self._read_from(0):
                if not durations:
                    self.size = image.shape[1], image.shape[2]
                if image.shape[1:] != self.size:
                    sizes = f"is {describe_size(image.shape[1:])} but the first is {describe_size(self.size)}"
                    raise FileError(f"{path}: frames of mixed sizes; page {len(durations)} {sizes}")
                durations.append(Fraction(round(milliseconds), 1000) or 1 / rate)
                yield image

        self._white_level = find_white_level(check_and_time_pages())
        times = accumulate(durations, initial=Fraction(0))
        self._all_stamps = [Stamp(f"{page:05d}", next(times), duration) for page, duration in enumerate(durations)]
        self._seconds = next(times)
        self.rate = len(durations) / self._seconds
        self._select(part)

    def _select(self, part: Part) -> None:
        start, end = part.bounds()
        self._stamps = [stamp for stamp in self._all_stamps if start <= stamp.time < end]
        if not self._stamps:
            raise part.no_frames_error(self.path, self._seconds)
        self.part, self.count = part, len(self._stamps)

    def _read_from(self, page: int) -> Iterator[tuple[np.ndarray, float]]:
        """Yield each page from number `page` on, with its delay in milliseconds. Errors name the original file."""
        try:
            yield from read_pages(self._file, range(page, self._pages.whole))
        except FileError as error:
            raise FileError(str(error).replace(str(self._file), str(self.path))) from error

    def stored_frames(self) -> Generator[StoredFrame, None, None]:
        for stamp, (image, _) in zip(self._stamps, self._read_from(self.frame_index(self._stamps[0])), strict=False):
            yield StoredFrame(stamp, ImagePixels(partial(planes_to_rgb, image, self._white_level)))
        if self._pages.is_truncated and self._seconds < self.part.bounds()[1]:
            self._report_damage([Truncation("lost", self._seconds, self._seconds + 1 / self.rate)])
