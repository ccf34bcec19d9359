"""Checks that a container holds all the data that it declares.

FFmpeg treats an early end as the end, and skips over holes, so a cut-off download would pass as a shorter video.
Frame counts and durations cannot tell either: complete files often get them wrong. The chunk sizes do tell.
"""

import os
import re
import zlib
from pathlib import Path
from typing import BinaryIO

from torchsal.io.errors import FileError

MP4_BOXES = {b"ftyp", b"styp", b"moov", b"mdat", b"moof", b"sidx", b"free", b"skip", b"wide"}
EBML, SEGMENT, CLUSTER = 0x1A45DFA3, 0x18538067, 0x1F43B675
ASF = bytes.fromhex("3026b2758e66cf11")
CHECKSUM = b"\xbf\x84"


class _Reader:
    """A file that raises on any step past its end."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file, self.size, self.at = path, file, os.fstat(file.fileno()).st_size, 0

    def need(self, count: int) -> int:
        """Return the position `count` bytes on."""
        if self.at + count > self.size:
            raise FileError(
                f"{self.path}: truncated; it declares data up to byte {self.at + count:,} but ends at {self.size:,}"
            )
        return self.at + count

    def skip(self, count: int) -> None:
        self.at = self.need(count)

    def read(self, count: int) -> bytes:
        self.file.seek(self.at)
        self.skip(count)
        return self.file.read(count)

    def damaged(self) -> FileError:
        return FileError(f"{self.path}: damaged near byte {self.at:,}")


def check_complete(path: Path) -> None:
    """Raise if a file is cut short or has a hole. A format that is not known here passes."""
    with path.open("rb") as file:
        head, reader = file.read(600), _Reader(path, file)
        if head[4:8] in MP4_BOXES:
            _walk_mp4(reader)
        elif head[:4] == EBML.to_bytes(4):
            _walk_matroska(reader)
        elif head[:4] == b"RIFF" and head[8:12] == b"AVI ":
            _walk_avi(reader)
        elif head[:6] in (b"GIF87a", b"GIF89a"):
            _walk_gif(reader)
        elif head[:4] == b"FLV\x01":
            _walk_flv(reader)
        elif head[:4] == b"OggS":
            while reader.at < reader.size:
                reader.skip(sum(reader.read(reader.read(27)[26])))
        elif head[:8] == ASF:
            for _ in ("header", "data"):
                reader.skip(max(0, int.from_bytes(reader.read(24)[16:], "little") - 24))
        else:
            for start, packet in ((0, 188), (4, 192)):
                if head[start::packet] == b"GGGG":
                    reader.need(reader.size + -reader.size % packet)


def has_blanked_slice(packet: bytes, codec: str) -> bool:
    """Return whether a picture in an H.264 or HEVC packet holds a run of zeros, which both standards forbid.

    A hole in a download leaves one, and the decoder often takes it for picture data without complaint.
    """
    units, at = [], 0
    while at < len(packet):
        start, at = at + 4, at + 4 + int.from_bytes(packet[at : at + 4])
        units.append(packet[start:at])
    if at != len(packet):  # Not lengths, then, but start codes.
        units = packet.split(b"\0\0\1")[1:]
    slices = (unit for unit in units if unit and (unit[0] & 31 in (1, 5) if codec == "h264" else unit[0] < 64))
    return any(re.search(rb"\x00\x00\x00[^\x00\x01]", unit) for unit in slices)


def _walk_mp4(reader: _Reader) -> None:
    while reader.size - reader.at >= 8:
        size, kind = int.from_bytes(reader.read(4)), reader.read(4)
        body = int.from_bytes(reader.read(8)) - 16 if size == 1 else size - 8
        # Size 0 runs to the end, and phones append data of their own that is no box.
        if body < 0 or (kind not in MP4_BOXES and reader.at + body > reader.size):
            return
        reader.skip(body)


def _ebml_number(reader: _Reader) -> tuple[int, int]:
    """Return a variable-length number with its marker bit, and that bit."""
    first = reader.read(1)
    if first == b"\0":
        raise reader.damaged()
    length = 9 - first[0].bit_length()
    return int.from_bytes(first + reader.read(length - 1)), 1 << 7 * length


def _walk_matroska(reader: _Reader) -> None:
    end = reader.size
    while reader.at < end:
        kind, _ = _ebml_number(reader)
        size, marker = _ebml_number(reader)
        size -= marker
        if size == marker - 1:  # Live recordings leave sizes unknown; the children follow.
            continue
        if kind == SEGMENT:
            end = reader.need(size)
        elif kind == CLUSTER:
            start, cluster = reader.at, reader.read(size)
            reader.at = start
            if cluster[:2] == CHECKSUM and cluster[2:6] != zlib.crc32(cluster[6:]).to_bytes(4, "little"):
                raise reader.damaged()
        else:
            reader.skip(size)


def _walk_avi(reader: _Reader) -> None:
    end = 0
    while reader.at < end or reader.size - reader.at >= 8:
        beyond = reader.at >= end
        kind, size = reader.read(4), int.from_bytes(reader.read(4), "little")
        if beyond and kind != b"RIFF":
            return
        if kind in (b"RIFF", b"LIST"):
            stop = reader.size if size in (0, 0xFFFFFFFF) else reader.need(size)
            end = stop if beyond else end
            # Only the media lists are entered: writers are careless with padding in the others.
            if reader.read(4) not in (b"movi", b"rec ") and not beyond:
                reader.at = max(reader.at, stop + size % 2)
        elif kind.replace(b" ", b"").isalnum():
            reader.skip(size)
            reader.at += size % 2
        else:
            raise reader.damaged()


def _walk_gif(reader: _Reader) -> None:
    def skip_palette(flags: int) -> None:
        reader.skip(6 << (flags & 7) if flags & 128 else 0)

    skip_palette(reader.read(13)[10])
    while (kind := reader.read(1)) != b";":
        if kind == b",":
            skip_palette(reader.read(9)[8])
        elif kind != b"!":
            raise reader.damaged()
        reader.skip(1)
        while size := reader.read(1)[0]:
            reader.skip(size)


def _walk_flv(reader: _Reader) -> None:
    reader.skip(int.from_bytes(reader.read(9)[5:]) - 5)
    while reader.at < reader.size:
        reader.skip(int.from_bytes(reader.read(11)[1:4]) + 4)
