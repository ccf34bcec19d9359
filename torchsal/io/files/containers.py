"""Opens a video file with PyAV, and finds the stream that a player shows."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from operator import attrgetter
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from torchsal.io.errors import FileError

TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg renders text files as video.
# These formats name other files or addresses, which FFmpeg would open while it reads their header.
INDIRECT = {"concat", "hls", "dash", "imf", "sdp", "rtp", "rtsp", "sap", "lavfi", "vobsub", "avisynth", "vapoursynth"}
# The FFmpeg option that refuses the `INDIRECT` formats.
SELF_CONTAINED = {"format_whitelist": ",".join(sorted(av.formats_available - INDIRECT))}
# The arguments with which `av.open` accepts tags that are not UTF-8. PyAV 19 needs none.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def to_fraction(ratio: Any) -> Fraction:
    """Return one of PyAV's rates, units or aspects, whose type differs between its releases. An unknown one is 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def open_container(file: Path | io.FileIO, **options: str) -> InputContainer:
    """Open a file for reading. An absolute path keeps a name such as `take:1.mp4` from being read as a protocol."""
    options |= SELF_CONTAINED | {"protocol_whitelist": "file"}
    return av.open(
        str(file.absolute()) if isinstance(file, Path) else file, "r", container_options=options, **LENIENT_TAGS
    )


@contextmanager
def open_stream(path: Path, index: int) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a file, and the video stream of this `index` in it."""
    with open_container(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.VideoStream)
        yield container, stream


def stream_packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator[av.Packet]:
    """Yield the packets of these `streams`, or else of all, as far as the container can be read."""
    with suppress(av.FFmpegError):
        yield from filter(attrgetter("size"), container.demux(*streams))


def _stream_priority(stream: av.VideoStream) -> tuple[bool, bool, int]:
    moves, context = stream.frames != 1, stream.codec_context  # An animated AVIF starts with a still of itself.
    return moves, bool(stream.disposition & Disposition.default), context.width * context.height


def main_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """Return the stream that a player shows: the default one, or else the largest."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if container.format.name in TEXT_FORMATS or not streams:
        audio_only = container.streams.audio and not streams
        raise FileError(f"{path}: {'audio only, with no video stream' if audio_only else 'not a video'}")
    streams = [stream for stream in streams if stream.codec_context]
    if not streams:
        raise FileError(f"{path}: FFmpeg has no decoder for its video codec")
    return max(streams, key=_stream_priority)


def holds_video(path: Path) -> bool:
    """Return whether FFmpeg finds at least two frames of video in a file."""
    try:
        with open_container(path) as container:
            stream = main_stream(path, container)
            sizes = (packet.size for packet in container.demux(stream))
            return stream.codec_context.width > 0 and bool(next(sizes, 0) and next(sizes, 0))
    except (av.FFmpegError, FileError):
        return False


def is_animated_webp(path: Path) -> bool:
    """Return whether FFmpeg takes a file for an animated WebP. It does so even if the file is truncated."""
    with suppress(av.FFmpegError), open_container(path) as container:
        return container.format.name == "webp_anim"
    return False
