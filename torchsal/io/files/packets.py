"""What a container holds, as FFmpeg lists it without decoding."""

import io
import re
from array import array
from contextlib import suppress
from fractions import Fraction
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from torchsal.io.errors import FileError
from torchsal.io.files.truncation import UNFRAMED, is_only_padding, picture_is_cut, read_ending

NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg renders text files as video.
# These formats name other files or addresses, which FFmpeg would open while it reads their header.
INDIRECT = {"concat", "hls", "dash", "imf", "sdp", "rtp", "rtsp", "sap", "lavfi", "vobsub", "avisynth", "vapoursynth"}
SELF_CONTAINED = {"format_whitelist": ",".join(sorted(av.formats_available - INDIRECT))}
# Tags are often not UTF-8. PyAV 19 reads them without being asked.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
NO_TIME = np.iinfo(np.int64).min


def exact(ratio: Any) -> Fraction:
    """Return one of PyAV's rates, units or aspects, whose type differs between its releases. An unknown one is 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


class WatchedFile(io.FileIO):
    """Notes the `farthest` byte that FFmpeg asks for. An index past the end shows that a file was longer."""

    farthest = 0

    def seek(self, offset: int, whence: int = 0, /) -> int:
        place = super().seek(offset, whence)
        self.farthest = max(self.farthest, place)
        return place


def open_container(file: Path | WatchedFile, **options: str) -> InputContainer:
    """Open a file for reading. An absolute path keeps a name such as `take:1.mp4` from being read as a protocol."""
    options |= SELF_CONTAINED | {"protocol_whitelist": "file"}
    return av.open(
        str(file.absolute()) if isinstance(file, Path) else file, "r", container_options=options, **LENIENT_TAGS
    )


def _rank(stream: av.VideoStream) -> tuple[bool, bool, int]:
    moves, context = stream.frames != 1, stream.codec_context  # An animated AVIF starts with a still of itself.
    return moves, bool(stream.disposition & Disposition.default), context.width * context.height


def main_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """Return the stream that a player shows: the default one, or else the largest."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if container.format.name in NOT_VIDEO or not streams:
        audio_only = container.streams.audio and not streams
        raise FileError(f"{path}: {'audio only, with no video stream' if audio_only else 'not a video'}")
    streams = [stream for stream in streams if stream.codec_context]
    if not streams:
        raise FileError(f"{path}: FFmpeg has no decoder for its video codec")
    return max(streams, key=_rank)


def holds_video(path: Path) -> bool:
    """Return whether FFmpeg finds moving pictures in a file."""
    try:
        with open_container(path) as container:
            stream = main_stream(path, container)
            sizes = (packet.size for packet in container.demux(stream))
            return stream.codec_context.width > 0 and bool(next(sizes, 0) and next(sizes, 0))
    except (av.FFmpegError, FileError):
        return False


class Packets(NamedTuple):
    """The `n` packets of a video stream that are meant to be shown, in the file's order.

    Attributes:
        ticks: `(n,)` their times in the stream's unit, or `NO_TIME`.
        keys: `(n,)` bool, whether decoding can start there.
        broken: the times of those that lack a part.
        blank: how many hold only zeros, as where a download has not arrived.
        runs_back: whether the decoding times ever do, as where two streams were joined.
        seconds: the time at which the file ends.
        lacking: how many more it declares, if more than that length says so.
        cut: whether it is known to stop before its end, with a declared length or without.
    """

    ticks: np.ndarray
    keys: np.ndarray
    broken: set[int]
    blank: int
    runs_back: bool
    seconds: float
    lacking: float
    cut: bool


def _declared_seconds(container: InputContainer, stream: av.VideoStream, size: int) -> float:
    if container.format.name == "avi":  # FFmpeg scales its duration to what is left of the file.
        is_placeholder = stream.frames > size  # A live recording declares a billion frames.
        return 0 if is_placeholder else float(stream.frames * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base


def _tag_agrees(stream: av.VideoStream, declared: float) -> bool:
    """Return whether Matroska's second statement of the length bears out the first."""
    found = re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", ""))
    return found is not None and abs(3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) - declared) < 0.1


def _unparsed_damage(path: Path, index: int) -> tuple[set[int], bool]:
    """Return the ticks of a stream's packets that lack a part, and whether the last one of any stream does.

    The packets are read as the container stores them, since a codec's parser would lose that flag.
    """
    ticks, lasts = set(), dict[int, av.Packet]()
    with suppress(av.FFmpegError), open_container(path, fflags="+noparse+nofillin") as container:
        for packet in filter(lambda packet: packet.size, container.demux()):
            last, lasts[packet.stream_index] = lasts.get(packet.stream_index), packet
            if packet.stream_index != index or last is None or not last.is_corrupt:
                continue
            if packet.dts is not None and last.dts is not None:
                is_join = not 0 < (packet.dts - last.dts) * packet.time_base < 1
                ticks.update([] if is_join or last.pts is None else [last.pts])
    return ticks, any(packet.is_corrupt for packet in lasts.values())


def _index_passes(container: InputContainer, stream: av.VideoStream, file: WatchedFile, size: int) -> bool:
    """Return whether the index lies past the file's end, or lists data there."""
    with suppress(av.FFmpegError):
        container.seek(0)  # Matroska reads its index only now.
    if container.format.name == "avi":  # Its index ends the outer chunk, to which FFmpeg may read without seeking.
        file.seek(4)
        file.seek(int.from_bytes(file.read(4), "little"))
    return file.farthest > size or any(entry.pos + entry.size > size for entry in stream.index_entries)


def list_packets(container: InputContainer, stream: av.VideoStream, file: WatchedFile, unread: float = 0.2) -> Packets:
    """Go through the whole file. It ends abruptly, among other signs, if the share `unread` of it holds no packet."""
    path, kind, context = Path(file.name), container.format.name, stream.codec_context
    ticks, keys, broken = array("q"), array("b"), set[int]()
    blank, runs_back, dts, reached, failed, end = 0, False, NO_TIME, 0, False, 0.0
    farthest = key = last = None
    try:
        for packet in filter(lambda packet: packet.size, container.demux()):
            farthest = packet if farthest is None or (packet.pos or 0) >= (farthest.pos or 0) else farthest
            reached = max(reached, (packet.pos or 0) + packet.size)
            if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((tick + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index != stream.index:
                continue
            key, last = packet if packet.is_keyframe or key is None else key, packet
            if packet.dts is not None:
                runs_back, dts = runs_back or packet.dts < dts, packet.dts
            if not packet.is_discard:
                ticks.append(NO_TIME if packet.pts is None else packet.pts)
                keys.append(packet.is_keyframe)
                broken.update(ticks[-1:] if packet.is_corrupt else ())
                blank += context.name != "rawvideo" and not np.frombuffer(bytes(packet), np.uint8).any()
    except av.FFmpegError:  # A player, too, shows what comes before.
        failed = True
    size = path.stat().st_size
    declared, cut = _declared_seconds(container, stream, size), False
    if farthest is not None and key is not None and last is not None:
        with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            ending, failed = read_ending(data, kind, farthest), failed and not is_only_padding(data, reached)
        declared, cut = ending.seconds or declared, ending.cut or farthest.is_corrupt or failed
        if kind in ("mpegts", "mpeg", "flv", "rm") or (kind == "avi" and not declared):
            unparsed, stops = _unparsed_damage(path, stream.index)
            broken, cut = unparsed if kind == "mpegts" else broken, cut or stops
        if (kind in UNFRAMED and picture_is_cut(context, key, last)) or (kind in ("gif", "dv") and cut):
            broken, cut = broken | set(ticks[-1:]), True
    if end > 0 and declared - end > 0.5 / (stream.guessed_rate or 25):
        cut = cut or _index_passes(container, stream, file, size)
    # Many complete files declare a wrong length, so that alone proves nothing. FLV has nothing else to go by.
    abrupt = cut or reached < (1 - unread) * size or kind == "flv" or _tag_agrees(stream, declared)
    lacking = max(0.0, declared - end) if abrupt and end > 0 else 0.0
    return Packets(
        np.frombuffer(ticks, np.int64), np.frombuffer(keys, bool), broken, blank, runs_back, end, lacking, cut
    )
