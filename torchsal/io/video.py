"""Reads a video file."""

from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import torch
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from torch import Tensor

from torchsal.io.containers import check_complete, has_blanked_slice
from torchsal.io.display import Display
from torchsal.io.errors import FileError, blaming
from torchsal.io.source import Stamp, check_size, describe_size

# FFmpeg renders text files as video, and follows playlists to other files.
NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"}
# FFmpeg's own VP8 and VP9 decoders drop alpha.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# Tags are often not UTF-8. PyAV 19, which needs Python 3.12, reads them without being asked.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def open_container(path: Path) -> InputContainer:
    """Open a file for reading. An absolute path keeps a name such as `take:1.mp4` from being read as a protocol."""
    return av.open(str(path.absolute()), **LENIENT_TAGS)


def _rank(stream: av.VideoStream) -> tuple[bool, int]:
    """A player shows the default stream, or else the largest."""
    return bool(stream.disposition & Disposition.default), stream.codec_context.width * stream.codec_context.height


class VideoSource:
    """A video file, checked for completeness on opening. See `Source`.

    Attributes:
        origin: the file's timestamp, in seconds, that a player shows as zero.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, [path]
        if path.stat().st_size == 0:
            raise FileError(f"{path}: the file is empty")
        check_complete(path)
        with blaming(path, "not a video, or its header is damaged", av.FFmpegError), open_container(path) as container:
            stream = self._main_stream(container)
            check_size(path, stream.codec_context.height, stream.codec_context.width)
            self.rate = Fraction(stream.guessed_rate or stream.average_rate or 25)
            self._index, self._pixel_aspect = stream.index, stream.sample_aspect_ratio
            # Broadcast streams carry a running clock, of which players show only the time elapsed.
            broadcast = Flags.ts_discont in Flags(container.format.flags)
            self.origin = Fraction(container.start_time or 0, av.time_base) if broadcast else Fraction(0)
            self.first, self.count = 0, self._count(container)
        with closing(self._decode()) as decoded:
            start, _, first = next(decoded)
        self.origin = min(self.origin, start or Fraction(0))
        self._stored = first.height, first.width
        self.size = Display(first, self._pixel_aspect).size
        check_size(path, *self.size)

    def frames(self) -> Generator[tuple[Stamp, Tensor], None, None]:
        display, last = None, None
        for index, (time, duration, frame) in enumerate(self._decode()):
            if (size := (frame.height, frame.width)) != self._stored:
                raise FileError(
                    f"{self.path}: frames of mixed sizes; frame {index} is {describe_size(size)} "
                    f"but the first is {describe_size(self._stored)}"
                )
            if time is not None and (last is None or time - self.origin > last.time):
                time -= self.origin
            else:
                time = last.time + last.duration if last else Fraction(0)
            last = Stamp(f"{index:05d}", time, duration)
            display = display or Display(frame, self._pixel_aspect)
            with blaming(self.path, "its colours cannot be converted", av.FFmpegError):
                image = display(frame)
            yield last, torch.from_numpy(image)

    def _main_stream(self, container: InputContainer) -> av.VideoStream:
        kind = container.format.name
        if kind == "image2" or kind.endswith("_pipe"):
            raise FileError(f"{self.path}: a still image, not a video; pass the folder that holds the frames")
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        if kind in NOT_VIDEO or not streams:
            audio_only = container.streams.audio and not streams
            raise FileError(f"{self.path}: {'audio only, with no video stream' if audio_only else 'not a video'}")
        streams = [stream for stream in streams if stream.codec_context]
        if not streams:
            raise FileError(f"{self.path}: FFmpeg has no decoder for its video codec")
        return max(streams, key=_rank)

    def _count(self, container: InputContainer) -> int:
        """Count the packets that are shown: the header's frame count is often missing or wrong."""
        end = self.path.stat().st_size
        if "mp4" in container.format.name:
            for stream in (*container.streams.video, *container.streams.audio):
                if any(entry.pos + entry.size > end for entry in stream.index_entries):
                    raise FileError(f"{self.path}: truncated; its index lists data past the end of the file")
        count, used = 0, end
        with blaming(self.path, "truncated or damaged", av.FFmpegError):
            for packet in container.demux():
                ours = packet.stream.index == self._index and packet.size > 0
                codec = packet.stream.codec_context.name if ours else ""
                if packet.is_corrupt or (codec in ("h264", "hevc") and has_blanked_slice(bytes(packet), codec)):
                    raise FileError(f"{self.path}: truncated or damaged after {count} frames")
                count += ours and not packet.is_discard
                used = (packet.pos or 0) + packet.size if ours else used
        if container.format.name == "yuv4mpegpipe" and used < end:
            raise FileError(f"{self.path}: truncated in the middle of frame {count}")
        return count

    def _decode(self) -> Generator[tuple[Fraction | None, Fraction, av.VideoFrame], None, None]:
        """Yield at least one frame, with its time in the file, if it has one, and its duration."""
        count, delay = 0, None
        with blaming(self.path, "truncated or damaged", av.FFmpegError), open_container(self.path) as container:
            stream = container.streams[self._index]
            assert isinstance(stream, av.VideoStream)
            unit = Fraction(stream.time_base or 1 / self.rate)
            for frame in _decode_strictly(container, stream):
                if frame.is_corrupt:
                    raise FileError(f"{self.path}: frame {count} is damaged")
                ticks = frame.pts
                if container.format.name == "avi":  # It stores only decoding times, which run ahead by a fixed delay.
                    delay = (frame.dts or 0) - (stream.start_time or 0) if delay is None else delay
                    ticks = None if frame.dts is None else frame.dts - delay
                duration = frame.duration * unit if frame.duration > 0 else 1 / self.rate
                yield None if ticks is None else ticks * unit, duration, frame
                count += 1
        if count == 0:
            raise FileError(f"{self.path}: its video stream holds no frame")


def _decode_strictly(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Decode, raising on the damage that a decoder would otherwise paint over."""
    decoder = stream.codec_context
    if decoder.name in ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
        decoder = av.VideoCodecContext.create(ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
    decoder.options = {"err_detect": "crccheck+explode"}
    decoder.thread_count = 1  # Slice threads turn off the part of the H.264 decoder that reports damage.
    for packet in container.demux(stream):
        if packet.size:
            yield from decoder.decode(packet)
    yield from decoder.decode(None)
