"""Lists the packets of a video file without decoding them, and judges from them how much of the file is missing."""

from array import array
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from torchsal.io.files import truncation
from torchsal.io.files.containers import open_container, stream_packets, to_fraction

NO_TIME = np.iinfo(np.int64).min  # The tick of a packet that has no time.
MAX_UNREAD_SHARE = 0.2  # A file ends abruptly if more than this share of its bytes follows its last packet.


class PacketIndex(NamedTuple):
    """The `n` packets of a video stream that are meant to be shown, in the file's order.

    Attributes:
        ticks: `(n,)` their times in the stream's unit, or `NO_TIME`.
        is_keyframe: `(n,)` bool, whether decoding can start there.
        corrupt_ticks: the ticks of the packets that lack a part.
        zeroed_count: how many packets hold only zeros, as where a download has not arrived.
        time_runs_back: whether a decoding time is ever before the last one, as where two streams were joined.
        seconds: the time at which the file ends.
        missing_seconds: by how much the declared length is longer, if something else also shows a cut. Or else 0.
        is_truncated: whether the file is known to stop before its end, with a declared length or without.
    """

    ticks: np.ndarray
    is_keyframe: np.ndarray
    corrupt_ticks: set[int]
    zeroed_count: int
    time_runs_back: bool
    seconds: float
    missing_seconds: float
    is_truncated: bool


def _find_corrupt_packets(path: Path, index: int) -> tuple[set[int], bool]:
    """Return the ticks of a stream's packets that lack a part, and whether the last packet of any stream does.

    The packets are read as the container stores them, since a codec's parser would lose that flag.
    """
    ticks, last_packets = set(), dict[int, av.Packet]()
    with suppress(av.FFmpegError), open_container(path, fflags="+noparse+nofillin") as container:
        for packet in stream_packets(container):
            last, last_packets[packet.stream_index] = last_packets.get(packet.stream_index), packet
            if packet.stream_index != index or last is None or not last.is_corrupt:
                continue
            if packet.dts is not None and last.dts is not None:
                is_join = not 0 < (packet.dts - last.dts) * packet.time_base < 1
                ticks.update([] if is_join or last.pts is None else [last.pts])
    return ticks, any(packet.is_corrupt for packet in last_packets.values())


def index_packets(container: InputContainer, stream: av.VideoStream, file: truncation.ProbedFile) -> PacketIndex:
    """Demux the whole `container`, which reads from `file`, and return the index of its video `stream`."""
    kind, context = container.format.name, stream.codec_context
    ticks, is_keyframe, corrupt_ticks = array("q"), array("b"), set[int]()
    zeroed_count, time_runs_back, dts, end_offset, has_failed = 0, False, NO_TIME, 0, False
    end_ticks: dict[int, int] = {}  # By stream.
    farthest = keyframe = last = None
    try:
        for packet in filter(lambda packet: packet.size, container.demux()):
            farthest = packet if farthest is None or (packet.pos or 0) >= (farthest.pos or 0) else farthest
            end_offset = max(end_offset, (packet.pos or 0) + packet.size)
            index = packet.stream_index
            if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
                end_ticks[index] = max(end_ticks.get(index, 0), tick + (packet.duration or 0))
            if index != stream.index:
                continue
            keyframe, last = packet if packet.is_keyframe or keyframe is None else keyframe, packet
            if packet.dts is not None:
                time_runs_back, dts = time_runs_back or packet.dts < dts, packet.dts
            if not packet.is_discard:
                ticks.append(NO_TIME if packet.pts is None else packet.pts)
                is_keyframe.append(packet.is_keyframe)
                corrupt_ticks.update(ticks[-1:] if packet.is_corrupt else ())
                zeroed_count += context.name != "rawvideo" and not np.frombuffer(bytes(packet), np.uint8).any()
    except av.FFmpegError:  # A player, too, shows what comes before.
        # Zeros after a whole file are no damage. In NUT they follow the index, and not the last packet.
        has_failed = file.has_data_at(file.size - 1 if kind == "nut" else end_offset)
    ends = (float(tick * to_fraction(container.streams[index].time_base)) for index, tick in end_ticks.items())
    seconds, declared = max(ends, default=0.0), truncation.declared_seconds(container, stream, file)
    is_short = seconds > 0 and declared - seconds > 0.5 / (stream.guessed_rate or 25)
    is_truncated = is_short and truncation.declares_more_bytes(container, stream, file)
    if farthest is not None and keyframe is not None and last is not None:
        is_truncated = is_truncated or has_failed or farthest.is_corrupt
        is_truncated = is_truncated or truncation.ends_mid_packet(container, file, keyframe, farthest)
        if kind in ("mpegts", "mpeg", "flv", "rm") or (kind == "avi" and not declared):
            unparsed_ticks, ends_corrupt = _find_corrupt_packets(Path(file.name), stream.index)
            corrupt_ticks = unparsed_ticks if kind == "mpegts" else corrupt_ticks
            is_truncated = is_truncated or ends_corrupt
        ends_mid_frame = kind in truncation.UNFRAMED and truncation.last_frame_is_cut(context, keyframe, last)
        if ends_mid_frame or (kind == "dv" and is_truncated):
            corrupt_ticks, is_truncated = corrupt_ticks | set(ticks[-1:]), True
    # Many complete files declare a wrong length, so that alone proves nothing. FLV has nothing else to go by, and
    # FFmpeg drops the duration of an ASF file that does not have its declared size.
    trusts_length = is_truncated or end_offset < (1 - MAX_UNREAD_SHARE) * file.size or kind == "flv"
    trusts_length = trusts_length or (kind == "asf" and not container.duration)
    trusts_length = trusts_length or truncation.duration_tag_agrees(stream, declared)
    missing = max(0.0, declared - seconds) if trusts_length and seconds > 0 else 0.0
    times, keyframes = np.frombuffer(ticks, np.int64), np.frombuffer(is_keyframe, bool)
    return PacketIndex(times, keyframes, corrupt_ticks, zeroed_count, time_runs_back, seconds, missing, is_truncated)
