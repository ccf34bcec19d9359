"""Asks FFmpeg and Pillow whether a video file is truncated. Most demuxers take a cut for the end, without an error."""

import io
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

from torchsal.io.errors import FileError
from torchsal.io.files.containers import capture_log, open_container, stream_packets
from torchsal.io.files.image_decoding import open_image

FILLER = b"\xa5\x3c"  # Bytes that are repeated after the end of some data, to see whether FFmpeg takes them in.
# How often `FILLER` is repeated after a file, by format: enough to complete a packet, or a page of Ogg.
FILLER_REPEATS = {"asf": 32_768, "matroska": 0, "mpegts": 102, "ogg": 32_768}
# What FFmpeg logs for a cut in Matroska, an Ogg page that `FILLER` has completed, a cut JPEG and a cut frame of a GIF.
CUT_MESSAGES = "File ended prematurely", "CRC mismatch", "EOI missing", "LZW decode failed"
# In these formats FFmpeg does not flag a cut packet, so only decoding shows whether the last frame is whole.
UNFRAMED = {"h264", "hevc", "mjpeg", "jpeg_pipe", "mpegts", "mpeg", "gif", "nut"}
# The start code of a slice of a frame, by codec.
SLICE_STARTS = {"h264": rb"\0\0\x01[\x01\x05\x21\x25\x41\x45\x61\x65]", "hevc": rb"\0\0\x01[\0-\x3f]"}


class ProbedFile(io.FileIO):
    """A file that shows whether FFmpeg expects it to be longer.

    Attributes:
        farthest_seek: the highest byte offset that FFmpeg has asked for.
        filler: bytes that FFmpeg gets, once, when it reads on past the end.
    """

    farthest_seek = 0
    filler = b""

    @property
    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def seek(self, offset: int, whence: int = 0, /) -> int:
        position = super().seek(offset, whence)
        self.farthest_seek = max(self.farthest_seek, position)
        return position

    def read(self, size: int | None = -1, /) -> bytes:
        if not (data := super().read(size)):
            data, self.filler = self.filler[:size], self.filler[size:]
        return data

    def riff_size(self) -> int:
        """Return the size in bytes that an AVI or a WebP declares in its first chunk. No library passes it on."""
        with Path(self.name).open("rb") as file:
            return int.from_bytes(file.read(8)[4:], "little") + 8

    def has_data_at(self, offset: int) -> bool:
        """Return whether anything but padding with zeros starts at this byte `offset`."""
        with Path(self.name).open("rb") as file:
            file.seek(offset)
            return any(file.read(64))


class _UnseekableFile(io.FileIO):
    def seekable(self) -> bool:
        return False


def declared_seconds(container: InputContainer, stream: av.VideoStream, file: ProbedFile) -> float:
    """Return the length that a file's header states, or FFmpeg's estimate, or 0."""
    if container.format.name == "avi":  # FFmpeg scales its duration to what is left of the file.
        is_placeholder = stream.frames > file.size  # A live recording declares a billion frames.
        return 0 if is_placeholder else float(stream.frames * (stream.time_base or 0))
    duration = container.duration
    if container.format.name == "asf":  # FFmpeg drops its duration if it sees that the file has the wrong size.
        with suppress(av.FFmpegError), _UnseekableFile(file.name) as pipe, open_container(pipe) as piped:
            duration = piped.duration
    return (duration or 0) / av.time_base


def duration_tag_agrees(stream: av.VideoStream, seconds: float) -> bool:
    """Return whether Matroska's second statement of the length, a tag of the stream, is also these `seconds`."""
    tag = re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", ""))
    return tag is not None and abs(3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - seconds) < 0.1


def declares_more_bytes(container: InputContainer, stream: av.VideoStream, file: ProbedFile) -> bool:
    """Return whether the header or the index refers to bytes past the file's end."""
    with suppress(av.FFmpegError):
        container.seek(av.time_base)  # Matroska and ASF look for their index only now, and ASF not for a seek to 0.
    size = file.size
    if container.format.name == "avi" and file.riff_size() - 8 > size:  # FFmpeg may read to its index without seeking.
        return True
    return file.farthest_seek > size or any(entry.pos + entry.size > size for entry in stream.index_entries)


def _logs_cut(log: list[tuple[int, str, str]]) -> bool:
    return any(text.startswith(CUT_MESSAGES) for _, _, text in log)


def _demuxer_expects_more(container: InputContainer, file: ProbedFile, keyframe: av.Packet, filler: bytes) -> bool:
    """Demux again from the last `keyframe`. Return whether FFmpeg logs a cut, or puts the `filler` into a packet."""
    with suppress(av.FFmpegError):
        container.seek(keyframe.dts or keyframe.pts or 0, stream=keyframe.stream)
    file.filler = filler
    with capture_log(av.logging.ERROR) as log:
        has_filler = any(FILLER * 4 in bytes(packet) for packet in stream_packets(container))
    return has_filler or _logs_cut(log)


def ends_mid_packet(container: InputContainer, file: ProbedFile, keyframe: av.Packet, last: av.Packet) -> bool:
    """Return whether a file stops within a packet, in the formats whose demuxers do not flag that.

    `keyframe` is the video's last keyframe, and `last` is the packet that lies farthest in the file.
    """
    kind, start = container.format.name.partition(",")[0], max(last.pos or 0, 0)
    if kind in FILLER_REPEATS:
        return _demuxer_expects_more(container, file, keyframe, FILLER * FILLER_REPEATS[kind])
    if kind in ("apng", "webp_anim"):
        with suppress(FileError), open_image(Path(file.name)) as image:
            image.verify()
            return False
        return True
    if kind == "dv":  # FFmpeg gives a part of a frame as a whole one.
        return start + last.size > file.size and file.has_data_at(start)
    return kind == "yuv4mpegpipe" and file.has_data_at(start + last.size)  # FFmpeg drops a part of a frame.


def _decode_packets(context: av.VideoCodecContext, packets: Sequence[bytes]) -> list[av.VideoFrame]:
    decoder = av.VideoCodecContext.create(context.name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count, decoder.extradata = 1, context.extradata
    decoder.options = {"flags": "+output_corrupt", "flags2": "+showall"}
    frames: list[av.VideoFrame] = []
    for packet in (*map(av.Packet, packets), None):
        with suppress(av.FFmpegError):
            frames += decoder.decode(packet)
    return frames


def last_frame_is_cut(context: av.VideoCodecContext, keyframe: av.Packet, last: av.Packet) -> bool:
    """Return whether the `last` packet of a stream holds only a part of its frame. `keyframe` is the one before it.

    H.264 and HEVC decoders read on past the end without an error, but a whole frame is the same whatever follows it.
    """
    data, before = bytes(last), [] if keyframe is last else [bytes(keyframe)]
    if context.name in ("mjpeg", "gif"):
        with capture_log(av.logging.WARNING) as log:
            frames = _decode_packets(context, [*before, data])
        return _logs_cut(log) or (len(frames) <= len(before) and any(data))
    if context.name not in SLICE_STARTS:
        return False
    if not re.search(SLICE_STARTS[context.name], data):
        return len(data) > 16  # Headers for a frame that never came. The marks that end a stream are shorter.
    plain, filled = (
        [frame.to_ndarray(format="gray").tobytes() for frame in _decode_packets(context, [*before, data + tail])]
        for tail in (b"", FILLER * 32)
    )
    return plain != filled
