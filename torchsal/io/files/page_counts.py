"""How many whole pages a TIFF or an animated WebP holds. Pillow counts neither once the file is cut short."""

import shutil
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import TiffImagePlugin as tiff


class Pages(NamedTuple):
    """The pages of a file.

    Attributes:
        whole: how many are there in full.
        cut: whether more should follow.
        missing: the share of its declared bytes that the file lacks.
        repair: where to write what, so that decoders take the file to end with its last whole page.
    """

    whole: int
    cut: bool
    missing: float = 0.0
    repair: tuple[int, bytes] | None = None


def repaired_copy(path: Path, repair: tuple[int, bytes], folder: Path) -> Path:
    """Copy a file into `folder`, and apply the `repair` of its `Pages` there."""
    with (copy := shutil.copyfile(path, folder / path.name)).open("r+b") as file:
        file.seek(repair[0])
        file.write(repair[1])
    return copy


def _directories(file: BinaryIO, header: bytes) -> Iterator[tiff.ImageFileDirectory_v2 | None]:
    """Yield the directory of each of a TIFF's pages, and None for one that is not all there."""
    directory, seen = tiff.ImageFileDirectory_v2(header if header[2] == 43 else header[:8]), {0}
    while (offset := directory.next) not in seen:
        seen.add(offset)
        file.seek(offset)
        directory.next = -1  # Pillow only warns of a partial directory, and then leaves this as it is.
        with warnings.catch_warnings(action="ignore"):
            directory.load(file)
        if directory.next < 0 or tiff.IMAGEWIDTH not in directory:
            yield None
            return
        yield directory


def _tiff_pages(file: BinaryIO, header: bytes, size: int) -> Pages | None:
    whole, first, repair, pointer = 0, None, None, 8 if header[2] == 43 else 4
    for number, tags in enumerate(_directories(file, header)):
        if tags is None:
            return Pages(whole, True, repair=repair) if number else None
        shape = tags[tiff.IMAGEWIDTH], tags.get(tiff.IMAGELENGTH)
        if (first := first or shape) != shape and number == 1:  # A thumbnail.
            return None
        starts = tags.get(tiff.STRIPOFFSETS) or tags.get(tiff.TILEOFFSETS, ())
        lengths = tags.get(tiff.STRIPBYTECOUNTS) or tags.get(tiff.TILEBYTECOUNTS, ())
        if any(start + length > size for start, length in zip(starts, lengths, strict=False)):
            return Pages(whole, True, repair=repair) if number or tags.next else None
        whole, repair = (
            whole + 1,
            (file.tell() - pointer, bytes(pointer)),
        )  # The link to the next page ends a directory.
    return Pages(whole, False) if whole > 1 else None


def _webp_pages(file: BinaryIO, header: bytes, size: int) -> Pages | None:
    declared, place, ends = 8 + int.from_bytes(header[4:8], "little"), 12, [12]
    file.seek(20)
    if header[12:16] != b"VP8X" or not file.read(1)[0] & 2:  # The flag of an animation.
        return None
    kind = b""
    while place < declared:
        file.seek(place)
        kind, length = file.read(4), int.from_bytes(file.read(4), "little")
        if not any(kind) or (end := place + 8 + length + length % 2) > size:
            break
        place = end
        ends += [end] * (kind == b"ANMF")
    whole, repair = len(ends) - 1, (4, struct.pack("<I", ends[-1] - 8)) if place < declared else None
    if place >= declared or kind in (b"EXIF", b"XMP "):  # These follow the last frame.
        return Pages(whole, False, repair=repair) if whole > 1 else None
    return Pages(whole, True, 1 - min(size if any(kind) else place, declared) / declared, repair)


def list_pages(path: Path) -> Pages | None:
    """Return the pages of a TIFF or a WebP that has, or had, more than one."""
    with suppress(OSError, SyntaxError, ValueError, TypeError, LookupError, struct.error), path.open("rb") as file:
        header, size = file.read(16), path.stat().st_size
        if header[:4] in tiff.PREFIXES:
            return _tiff_pages(file, header, size)
        if header[:4] == b"RIFF" and header[8:12] == b"WEBP":
            return _webp_pages(file, header, size)
    return None
