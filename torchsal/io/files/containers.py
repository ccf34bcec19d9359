"""Opens a video file with PyAV, and finds the stream that a player shows and its crop."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from operator import attrgetter
from pathlib import Path
from threading import Lock
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from torchsal.io.colour.aperture import Margins
from torchsal.io.errors import FileError

TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg renders text files as video.
# These formats name other files or addresses, which FFmpeg would open while it reads their header.
INDIRECT = {"concat", "hls", "dash", "imf", "sdp", "rtp", "rtsp", "sap", "lavfi", "vobsub", "avisynth", "vapoursynth"}
# The FFmpeg option that refuses the `INDIRECT` formats.
SELF_CONTAINED = {"format_whitelist": ",".join(sorted(av.formats_available - INDIRECT))}
# The arguments with which `av.open` accepts tags that are not UTF-8. PyAV 19 needs none.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_LOG_SETTINGS = Lock()  # All threads share FFmpeg's log settings.


def to_fraction(ratio: Any) -> Fraction:
    """Return one of PyAV's rates, units or aspects, whose type differs between its releases. An unknown one is 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


@contextmanager
def capture_log(level: int) -> Iterator[list[tuple[int, str, str]]]:
    """Collect the level, source and text of what FFmpeg logs on this thread, at `level` or more severe.

    FFmpeg tells some facts only there. Keep the block short: meanwhile, other threads log to Python's `logging`.
    """
    with _LOG_SETTINGS, av.logging.Capture() as entries:
        earlier_level, skipped_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(level)
        av.logging.set_skip_repeated(False)  # The last message may have been the same one, about another file.
        try:
            yield entries
        finally:
            av.logging.set_level(earlier_level)
            av.logging.set_skip_repeated(skipped_repeats)


def open_container(file: Path | io.FileIO, **options: str) -> InputContainer:
    """Open a file for reading. An absolute path keeps a name such as `take:1.mp4` from being read as a protocol."""
    options |= SELF_CONTAINED | {"protocol_whitelist": "file"}
    source = str(file.absolute()) if isinstance(file, Path) else file
    return av.open(source, "r", container_options=options, **LENIENT_TAGS)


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


def declared_margins(container: InputContainer, stream: av.VideoStream) -> Margins:
    """Return what lies outside a MOV's or MP4's clean aperture, or a Matroska file's crop.

    PyAV gives these only in FFmpeg's description of the file, which it collects from the log.
    """
    if not container.format.name.startswith(("mov", "matroska")):
        return Margins()
    with capture_log(av.logging.INFO):
        description = container.dumps_format()  # type: ignore[attr-defined]
    section = next((text for text in description.split("  Stream #0:")[1:] if re.match(rf"{stream.index}\b", text)), "")
    crop = re.search(r"^ +Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)$", section, re.MULTILINE | re.IGNORECASE)
    margins, context = Margins(*map(int, crop.groups() if crop else ())), stream.codec_context
    fits = margins.left + margins.right < context.width and margins.top + margins.bottom < context.height
    return margins if fits else Margins()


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
