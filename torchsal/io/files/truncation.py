"""Whether a file stops in the middle of something, for the formats whose demuxers take that for the end."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from mmap import mmap
from typing import NamedTuple
from uuid import UUID

import av

ASF_FILE_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
MATROSKA_SEGMENT, MATROSKA_CLUSTER, MATROSKA_BLOCKS = 0x18538067, 0x1F43B675, (0xA0, 0xA3)
NUT_INDEX = bytes.fromhex("4e58dd672f23e64e")  # It follows the last packet.
LONGEST_OGG_PAGE = 65307
DV_FRAMES = (120_000, 144_000)  # The bytes of any frame are a multiple of one of these.
# These leave a picture's length unsaid, so only its content shows whether it is whole.
UNFRAMED = {"h264", "hevc", "mjpeg", "jpeg_pipe", "mpegts", "mpeg"}
SLICE_STARTS = {"h264": rb"\0\0\x01[\x01\x05\x21\x25\x41\x45\x61\x65]", "hevc": rb"\0\0\x01[\0-\x3f]"}


class Ending(NamedTuple):
    """Whether a file is `cut` short, and the `seconds` that it declares where FFmpeg then leaves them out."""

    cut: bool
    seconds: float = 0.0


def _asf(data: mmap) -> Ending:
    """The header counts the packets, which have one size. That of a live recording does not."""
    if (place := data.find(ASF_FILE_PROPERTIES)) < 0:
        return Ending(False)
    count, ticks, _, preroll, flags, size = struct.unpack_from("<4Q2I", data, place + 56)
    held, rest = divmod(len(data) - struct.unpack_from("<Q", data, 16)[0] - 50, max(size, 1))
    if flags & 1 or not count:
        return Ending(rest > 0 and data[len(data) - rest] == 0x82)  # A packet starts so, and an index does not.
    return Ending(True, ticks / 1e7 - preroll / 1e3) if held < count else Ending(False)


def _gif_is_cut(data: mmap) -> bool:
    """Follow the blocks. A file that lacks only its closing byte has all its frames."""

    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    place, awaits_image = 13 + palette(data[10]), False
    try:
        while (kind := data[place : place + 1]) in (b"!", b","):
            awaits_image = kind == b"!"
            place += 2 if awaits_image else 11 + palette(data[place + 9])
            while data[place]:
                place += data[place] + 1
            place += 1
    except IndexError:
        return True
    return awaits_image and not kind


def _matroska_is_cut(data: mmap) -> bool:
    """Follow the elements. A live recording leaves the sizes of the outer ones open."""
    place = 0
    while place < len(data) and data[place] >= 0x10:
        id_end = place + 9 - data[place].bit_length()
        kind, width = int.from_bytes(data[place:id_end]), 9 - int.from_bytes(data[id_end : id_end + 1]).bit_length()
        unknown = (1 << 7 * width) - 1
        size, place = int.from_bytes(data[id_end : id_end + width]) & unknown, id_end + width
        if kind != MATROSKA_SEGMENT and size != unknown:
            place += size
        if place > len(data):
            return kind == MATROSKA_CLUSTER or kind in MATROSKA_BLOCKS
    return False


def _ogg_is_cut(data: mmap) -> bool:
    """The last page must be whole, and marked as the end of its stream."""
    page = data.rfind(b"OggS\0", max(len(data) - 2 * LONGEST_OGG_PAGE, 0))
    if page < 0 or (table := page + 27) > len(data):
        return page >= 0
    body = table + data[table - 1]
    return body + sum(data[table:body]) > len(data) or not data[page + 5] & 4


def _transport_stream_is_cut(data: mmap, start: int) -> bool:
    """Look for a part of a packet after the whole ones from `start` on. Blu-ray puts four bytes before each."""
    for size, sync in ((188, 0), (192, 4), (204, 0)):
        count, rest = divmod(len(data) - start, size)
        if set(data[start + sync : start + count * size : size]) <= {0x47}:
            tail = data[len(data) - rest :]
            return any(tail) and tail[sync : sync + 1] in (b"\x47", b"")
    return False


def read_ending(data: mmap, format_name: str, last: av.Packet) -> Ending:
    """Judge the end of a file's `data`. `last` is the packet that lies farthest in it."""
    start = max(last.pos or 0, 0)
    match format_name.partition(",")[0]:
        case "apng":
            return Ending(data.find(b"IEND", max(start - 12, 0)) < 0)
        case "asf":
            return _asf(data)
        case "dv":
            return Ending(all(any(data[len(data) - len(data) % size :]) for size in DV_FRAMES))
        case "gif":
            return Ending(_gif_is_cut(data))
        case "matroska":
            return Ending(_matroska_is_cut(data))
        case "ogg":
            return Ending(_ogg_is_cut(data))
        case "mpegts":
            return Ending(_transport_stream_is_cut(data, start))
        case "yuv4mpegpipe":
            return Ending(data[start + last.size : start + last.size + 1] == b"F")
    return Ending(False)


def is_only_padding(data: mmap, start: int) -> bool:
    """Return whether no packet can follow the one that ends at `start`, though a demuxer failed on what comes next."""
    following = data[start : start + 64]
    return not any(following) or following.startswith(NUT_INDEX)


def _pictures(context: av.VideoCodecContext, packets: Sequence[bytes]) -> list[bytes]:
    decoder = av.VideoCodecContext.create(context.name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count, decoder.extradata = 1, context.extradata
    decoder.options = {"flags": "+output_corrupt", "flags2": "+showall"}
    frames: list[av.VideoFrame] = []
    for packet in (*map(av.Packet, packets), None):
        with suppress(av.FFmpegError):
            frames += decoder.decode(packet)
    return [frame.to_ndarray(format="gray").tobytes() for frame in frames]


def picture_is_cut(context: av.VideoCodecContext, key: av.Packet, last: av.Packet) -> bool:
    """Return whether the `last` packet of a stream holds only a part of its picture. `key` is its keyframe.

    Decoders often read on past the end without a word. A whole picture is the same whatever bytes follow it.
    """
    data, before = bytes(last), [] if key is last else [bytes(key)]
    if context.name == "mjpeg":
        return data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\xda")  # No end marker follows the scan.
    if context.name not in SLICE_STARTS:
        return False
    if not re.search(SLICE_STARTS[context.name], data):
        return len(data) > 16  # Headers for a picture that never came. The marks that end a stream are shorter.
    return _pictures(context, [*before, data]) != _pictures(context, [*before, data + b"\xa5\x3c" * 32])
