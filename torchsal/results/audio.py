"""Carries a source's sound over to an output video."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby

import av
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.stream import Disposition

from torchsal.io.decoding import Clock, stream_packets
from torchsal.io.errors import blaming
from torchsal.io.packets import open_container
from torchsal.io.video import VideoSource

# For each output format: the codecs that browsers or editors play from it, and the encoder for any other.
CODECS = {
    "mp4": ({"aac"}, "aac"),
    "webm": ({"opus", "vorbis"}, "libopus"),
    "mov": ({"aac", "pcm_s16le", "pcm_s24le"}, "pcm_s16le"),
}


class Soundtrack:
    """The audio track that a player would choose, if there is one: copied where `output` allows, else encoded.

    It covers the source's part, whose time `zero` becomes the output's 0.
    """

    def __init__(self, source: VideoSource, output: OutputContainer, zero: Fraction) -> None:
        self.output = output
        self.packets = _packets(source, output, zero)
        self.waiting = next(self.packets, None)  # This adds the stream, which must precede the first video packet.

    def advance(self, time: Fraction | None) -> None:
        """Write the audio up to `time`, or all that is left."""
        while (packet := self.waiting) is not None and (time is None or (packet.pts or 0) * packet.time_base <= time):
            self.output.mux(packet)
            self.waiting = next(self.packets, None)

    def close(self) -> None:
        self.packets.close()


def _packets(source: VideoSource, output: OutputContainer, zero: Fraction) -> Generator[av.Packet, None, None]:
    with blaming(source.path, "its audio is damaged", av.FFmpegError), open_container(source.path) as container:
        tracks = [track for track in container.streams.audio if track.codec_context and track.codec_context.rate]
        if not tracks:
            return
        track = max(tracks, key=lambda one: bool(one.disposition & Disposition.default))
        copied, encoder = CODECS[output.format.name]
        start, end = source.part.bounds()
        packets = _between(_timed(container, track, source.origin + zero), start - zero if start else None, end - zero)
        if track.codec_context.codec.canonical_name in copied:
            copy = output.add_stream_from_template(track)
            for packet in packets:
                packet.stream = copy
                yield packet
            return
        stream = output.add_stream(encoder, 48000, layout="mono" if track.codec_context.channels == 1 else "stereo")
        assert isinstance(stream, av.AudioStream)
        context = stream.codec_context
        context.bit_rate = 80_000 * context.channels
        # Broadcasts switch between stereo and surround, and a resampler takes only one kind of input.
        for _, frames in groupby(_decoded(track, packets), lambda one: (one.format.name, one.layout.name, one.rate)):
            resampler = av.AudioResampler(context.format, context.layout, context.rate)
            for frame in chain(frames, [None]):
                for converted in resampler.resample(frame):
                    yield from stream.encode(converted)
        yield from stream.encode(None)


def _decoded(track: av.AudioStream, packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame]:
    for packet in packets:
        with suppress(av.FFmpegError):  # A player passes over a damaged packet too.
            yield from track.decode(packet)


def _between(packets: Iterator[av.Packet], start: Fraction | None, end: Fraction) -> Iterator[av.Packet]:
    """Yield the packets that sound between two times. With no `start`, those that prime a decoder stay."""
    for packet in packets:
        time = (packet.pts or 0) * packet.time_base
        if time >= end:
            return
        if start is None or time + (packet.duration or 0) * packet.time_base > start:
            yield packet


def _timed(container: InputContainer, track: av.AudioStream, origin: Fraction) -> Iterator[av.Packet]:
    """Yield a track's packets on the output's clock."""
    clock, packets = Clock(origin, Flags.ts_discont in Flags(container.format.flags)), stream_packets(container, track)
    if container.format.name == "mpegts" and track.codec_context.name == "aac":
        packets = _without_scraps(packets)
    for packet in packets:
        unit = packet.time_base
        time = clock(None if packet.pts is None else packet.pts * unit, (packet.duration or 1) * unit)
        packet.pts = packet.dts = round(time / unit)
        yield packet


def _without_scraps(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Leave out what a lost packet has left of broadcast AAC, which a muxer would refuse."""
    decoder = av.AudioCodecContext.create("aac", "r")
    for packet in packets:
        try:
            decoder.decode(packet)  # type: ignore[attr-defined]
        except av.FFmpegError:
            continue
        yield packet
