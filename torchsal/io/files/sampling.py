"""A few frames from all through a video file, mostly without decoding those in between."""

from collections.abc import Iterator
from itertools import filterfalse, islice
from operator import attrgetter
from pathlib import Path

import av
import numpy as np

from torchsal.io.files.decoding import decode_packets, make_decoder, opened_stream, stream_packets
from torchsal.io.files.packets import Packets

LONGEST_GAP = 300  # Keyframes that are more frames apart show too little of what happens.


def _runs(packets: Packets, wanted: range, stride: int) -> Iterator[range]:
    """Yield the runs of packets to decode, each from a keyframe.

    Most are that keyframe alone. A run goes on where no other follows soon, unless damage could smear it.
    """
    starts = np.flatnonzero(packets.keys[: wanted.stop]).tolist()
    due = wanted.start + 1  # The first frame is no later view.
    for start, stop in zip(starts, [*starts[1:], wanted.stop], strict=False):
        is_sparse = stop - start > (stride if stop == wanted.stop else LONGEST_GAP)
        if is_sparse and stop > due and not (packets.broken or packets.blank):
            yield range(start, stop - packets.cut)
            due = stop
        elif (start >= due or (stop == wanted.stop and start > wanted.start)) and packets.ticks[
            start
        ] not in packets.broken:
            yield range(start, start + 1)
            due = start + stride


def sparse_frames(
    path: Path, index: int, packets: Packets, wanted: range, stride: int
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield clean frames of the stream of this `index`, about `stride` or more apart, each after about its place.

    `wanted` and the places count the stream's `packets`.
    """
    with opened_stream(path, index) as (container, stream):
        listed, reached = enumerate(filterfalse(attrgetter("is_discard"), stream_packets(container, stream))), 0
        decoder = make_decoder(stream, threads=True)

        def fed(run: range) -> Iterator[av.Packet]:
            nonlocal reached
            for number, packet in islice(listed, run.start - reached, run.stop - reached):
                packet.pts, reached = number, number + 1  # The frame comes out later, and this says which it is.
                # No other frame depends on those that this skips. The last few show how the clip ends.
                decoder.skip_frame = "NONREF" if run.start < number < run.stop - 4 else "DEFAULT"
                yield packet

        for run in _runs(packets, wanted, stride):
            place, due, last = run.start, max(run.start, wanted.start + 1), None
            for frame, _, failed in decode_packets(stream, decoder, fed(run)):
                if failed or frame.is_corrupt:
                    break
                place, last = max(place, frame.pts or 0), frame
                if due <= place < run.stop - stride // 2:
                    yield place, frame
                    due, last = place + stride, None
            if last and place > wanted.start:
                yield place, last
            decoder.flush_buffers()
