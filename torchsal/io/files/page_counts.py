"""Counts the whole pages of a TIFF or an animated WebP, with Pillow."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import TiffImagePlugin as tiff

from torchsal.io.files.image_decoding import open_image


class PageCount(NamedTuple):
    """The pages of an image file.

    Attributes:
        whole: how many pages are there in full.
        is_truncated: whether more should follow.
        broken_link: the bytes in which the last whole page of a truncated TIFF points to the next page.
    """

    whole: int
    is_truncated: bool = False
    broken_link: range | None = None


def _tiff_directories(file: BinaryIO, header: bytes) -> Iterator[tiff.ImageFileDirectory_v2 | None]:
    """Yield the tags of each of a TIFF's pages, and None if they are not all there.

    `Image.open` would not do, since it refuses colours in floats.
    """
    directory, offsets = tiff.ImageFileDirectory_v2(header), {0}
    while (offset := directory.next) not in offsets:
        offsets.add(offset)
        file.seek(offset)
        directory.next = -1  # Pillow only warns of a partial directory, and then leaves this as it is.
        with warnings.catch_warnings(action="ignore"):
            directory.load(file)
        yield directory if directory.next >= 0 and tiff.IMAGEWIDTH in directory else None


def _count_tiff_pages(file: BinaryIO, header: bytes, file_size: int) -> PageCount | None:
    link_size = 8 if header[2] == 43 else 4  # BigTIFF has the version 43, and offsets of twice the size.
    whole, first_shape, link = 0, None, None
    for tags in _tiff_directories(file, header[: 2 * link_size]):
        if tags is None:
            return PageCount(whole, True, link) if whole else None
        shape = tags[tiff.IMAGEWIDTH], tags.get(tiff.IMAGELENGTH)
        first_shape = first_shape or shape
        if whole == 1 and shape != first_shape:  # A thumbnail.
            return None
        starts = tags.get(tiff.STRIPOFFSETS) or tags.get(tiff.TILEOFFSETS, ())
        lengths = tags.get(tiff.STRIPBYTECOUNTS) or tags.get(tiff.TILEBYTECOUNTS, ())
        if any(start + length > file_size for start, length in zip(starts, lengths, strict=False)):
            return PageCount(whole, True, link) if whole or tags.next else None
        whole, link = whole + 1, range(file.tell() - link_size, file.tell())  # The link ends a directory.
    return PageCount(whole) if whole > 1 else None


def count_pages(path: Path) -> PageCount | None:
    """Return the pages of a TIFF that has or had several, or of a whole animated WebP. None for any other file."""
    with suppress(OSError, SyntaxError, ValueError, TypeError, LookupError, struct.error), path.open("rb") as file:
        header = file.read(16)
        if header[:4] in tiff.PREFIXES:
            return _count_tiff_pages(file, header, path.stat().st_size)
        if header[8:12] == b"WEBP":
            with open_image(path) as image:
                frame_count = getattr(image, "n_frames", 1)
            return PageCount(frame_count) if frame_count > 1 else None
    return None
