"""A few frames from all through a video file, mostly without decoding those in between."""

from collections.abc import Iterator
from itertools import filterfalse, islice
from operator import attrgetter
from pathlib import Path

import av
import numpy as np

from torchsal.io.files.containers import open_stream, stream_packets
from torchsal.io.files.decoding import decode_packets, make_decoder
from torchsal.io.files.packets import PacketIndex

MAX_KEYFRAME_GAP = 300  # If keyframes are more frames apart than this, frames between them are sampled too.


def _plan_runs(packets: PacketIndex, wanted: range, stride: int) -> Iterator[range]:
    """Yield the runs of packets to decode, each from a keyframe.

    Most are that keyframe alone. A run goes on where no other follows soon, unless damage could smear it.
    """
    starts = np.flatnonzero(packets.is_keyframe[: wanted.stop]).tolist()
    next_wanted = wanted.start + 1  # The first frame is not sampled, since the reader has it already.
    for start, stop in zip(starts, [*starts[1:], wanted.stop], strict=False):
        is_sparse = stop - start > (stride if stop == wanted.stop else MAX_KEYFRAME_GAP)
        is_wanted = start >= next_wanted or (stop == wanted.stop and start > wanted.start)
        if is_sparse and stop > next_wanted and not (packets.corrupt_ticks or packets.zeroed_count):
            yield range(start, stop - packets.is_truncated)
            next_wanted = stop
        elif is_wanted and packets.ticks[start] not in packets.corrupt_ticks:
            yield range(start, start + 1)
            next_wanted = start + stride


def sample_video_frames(
    path: Path, index: int, packets: PacketIndex, wanted: range, stride: int
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield `(position, frame)` for clean frames of the stream of this `index`, about `stride` or more apart.

    `wanted` and the positions count the stream's `packets`, so a position is only near the frame's index.
    """
    with open_stream(path, index) as (container, stream):
        numbered_packets = enumerate(filterfalse(attrgetter("is_discard"), stream_packets(container, stream)))
        decoder, fed_count = make_decoder(stream, threads=True), 0

        def feed_packets(run: range) -> Iterator[av.Packet]:
            nonlocal fed_count
            for number, packet in islice(numbered_packets, run.start - fed_count, run.stop - fed_count):
                packet.pts, fed_count = number, number + 1  # The pts identifies the frame when it is decoded.
                # No other frame depends on those that this skips. The last few show how the clip ends.
                decoder.skip_frame = "NONREF" if run.start < number < run.stop - 4 else "DEFAULT"
                yield packet

        for run in _plan_runs(packets, wanted, stride):
            position, next_wanted, last = run.start, max(run.start, wanted.start + 1), None
            for frame, _, failed in decode_packets(stream, decoder, feed_packets(run)):
                if failed or frame.is_corrupt:
                    break
                position, last = max(position, frame.pts or 0), frame
                if next_wanted <= position < run.stop - stride // 2:
                    yield position, frame
                    next_wanted, last = position + stride, None
            if last and position > wanted.start:
                yield position, last
            decoder.flush_buffers()
