"""What a container holds, as FFmpeg lists it without decoding."""

import io
import re
from array import array
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from torchsal.io.errors import FileError

# FFmpeg renders text files as video, and follows playlists to other files.
NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"}
# Tags are often not UTF-8. PyAV 19, which needs Python 3.12, reads them without being asked.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
NO_TIME = np.iinfo(np.int64).min


class WatchedFile(io.FileIO):
    """Notes the `farthest` byte that FFmpeg asks for. An index past the end shows that a file was longer."""

    farthest = 0

    def seek(self, offset: int, whence: int = 0, /) -> int:
        place = super().seek(offset, whence)
        self.farthest = max(self.farthest, place)
        return place


def open_container(file: Path | WatchedFile, **options: str) -> InputContainer:
    """Open a file for reading. An absolute path keeps a name such as `take:1.mp4` from being read as a protocol."""
    return av.open(
        str(file.absolute()) if isinstance(file, Path) else file, "r", container_options=options, **LENIENT_TAGS
    )


def _rank(stream: av.VideoStream) -> tuple[bool, int]:
    return bool(stream.disposition & Disposition.default), stream.codec_context.width * stream.codec_context.height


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
        corrupt: `(n,)` bool, whether the container says that a part is missing.
        blank: how many hold only zeros, as where a download has not arrived.
        runs_back: whether the decoding times ever do, as where two streams were joined.
        seconds: the time at which the file ends.
        lacking: how many more it declares, if more than that length says so.
    """

    ticks: np.ndarray
    keys: np.ndarray
    corrupt: np.ndarray
    blank: int
    runs_back: bool
    seconds: float
    lacking: float


def _declared_seconds(container: InputContainer, stream: av.VideoStream, size: int) -> float:
    if container.format.name == "avi":  # FFmpeg scales its duration to what is left of the file.
        is_placeholder = stream.frames > size  # A live recording declares a billion frames.
        return 0 if is_placeholder else float(stream.frames * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base


def _tag_agrees(stream: av.VideoStream, declared: float) -> bool:
    """Return whether Matroska's second statement of the length bears out the first."""
    found = re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", ""))
    return found is not None and abs(3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) - declared) < 0.1


def broken_ticks(path: Path, index: int) -> set[int]:
    """Return the ticks of a transport stream's packets that lack a part. A codec's parser would lose that flag."""
    ticks, last = set(), None
    with suppress(av.FFmpegError), open_container(path, fflags="+noparse+nofillin") as container:
        for packet in container.demux(container.streams[index]):
            if packet.dts is not None and last is not None and last.is_corrupt and last.dts is not None:
                is_join = not 0 < (packet.dts - last.dts) * packet.time_base < 1
                ticks.update([] if is_join or last.pts is None else [last.pts])
            last = packet
    return ticks


def _index_passes(container: InputContainer, stream: av.VideoStream, file: WatchedFile, size: int) -> bool:
    """Return whether the index lies past the file's end, or lists data there."""
    with suppress(av.FFmpegError):
        container.seek(0)  # Matroska reads its index only now.
    return file.farthest > size or any(entry.pos + entry.size > size for entry in stream.index_entries)


def list_packets(container: InputContainer, stream: av.VideoStream, file: WatchedFile, unread: float = 0.2) -> Packets:
    """Go through the whole file. It ends abruptly, among other signs, if the share `unread` of it holds no packet."""
    ticks, keys, corrupt = array("q"), array("b"), array("b")
    blank, runs_back, last, reached, cut, end = 0, False, NO_TIME, 0, False, 0.0
    with suppress(av.FFmpegError):  # A player, too, shows what comes before.
        for packet in container.demux():
            if not packet.size:
                continue
            reached, cut = max(reached, (packet.pos or 0) + packet.size), packet.is_corrupt
            if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((tick + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if packet.dts is not None:
                runs_back, last = runs_back or packet.dts < last, packet.dts
            if not packet.is_discard:
                ticks.append(NO_TIME if packet.pts is None else packet.pts)
                keys.append(packet.is_keyframe)
                corrupt.append(packet.is_corrupt)
                blank += stream.codec_context.name != "rawvideo" and not np.frombuffer(bytes(packet), np.uint8).any()
    size = Path(file.name).stat().st_size
    declared = _declared_seconds(container, stream, size)
    # Many complete files declare a wrong length, so that alone proves nothing. FLV has nothing else to go by.
    abrupt = cut or reached < (1 - unread) * size or container.format.name == "flv" or _tag_agrees(stream, declared)
    lacking = 0.0
    if declared > 0 and end > 0 and (abrupt or _index_passes(container, stream, file, size)):
        lacking = max(0.0, declared - end)
    flags = (np.frombuffer(flag, bool) for flag in (keys, corrupt))
    return Packets(np.frombuffer(ticks, np.int64), next(flags), next(flags), blank, runs_back, end, lacking)
