"""Carries a source's sound over to an output video."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import takewhile

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.stream import Disposition

from torchsal.io.errors import as_file_error
from torchsal.io.files.containers import open_container
from torchsal.io.files.decoding import PlaybackClock
from torchsal.io.files.video import VideoSource

# The codecs that browsers or editors play from each output format.
COPIED_CODECS = {"mp4": {"aac"}, "webm": {"opus", "vorbis"}, "mov": {"aac", "pcm_s16le", "pcm_s24le"}}
# The encoder for all other audio. A MOV gets PCM.
LOSSY_CODECS = {"mp4": "aac", "webm": "libopus"}
SILENT_PEAK = 0.001  # A track is silent if no sample passes this share of full scale, which is -60 dB.
SILENT_SECONDS = 60  # How much of each track is searched for sound.


class Soundtrack:
    """The source's audio tracks, or without `every_track` the one that a player should start with.

    They cover the source's part, whose time `zero` becomes the output's 0. Make it before the header is written.
    """

    def __init__(self, source: VideoSource, output: OutputContainer, zero: Fraction, every_track: bool) -> None:
        self.source, self.tracks = source, dict[int, _CopiedTrack | _EncodedTrack]()
        with ExitStack() as stack, as_file_error(source.path, "its audio is damaged", av.FFmpegError):
            container = stack.enter_context(open_container(source.path))
            tracks = [track for track in container.streams.audio if track.codec_context and track.codec_context.rate]
            defaults = _choose_default_tracks(source, tracks, zero)
            tracks = [track for track in tracks if every_track or track.index == defaults[0]]
            # Packets can be cut only whole, and those of a broadcast may be damaged or change their format.
            copying = not (zero or source.part.end or _is_broadcast(container))
            for track in tracks:
                copied = copying and track.codec_context.codec.canonical_name in COPIED_CODECS[output.format.name]
                output_track = self.tracks[track.index] = (_CopiedTrack if copied else _EncodedTrack)(track, output)
                output_track.stream.disposition = Disposition.default if track.index in defaults else Disposition(0)
                output_track.stream.metadata.update(_read_tags(track))
            self.packets = _retime_packets(container, tracks, source.origin, zero)
            self.next_packet = next(self.packets, None)
            self.close = stack.pop_all().close

    def advance(self, time: Fraction) -> None:
        """Write the audio that is over by `time`."""
        while (packet := self.next_packet) is not None and _start_time(packet) + _duration(packet) <= time:
            self.tracks[packet.stream_index].write(packet)
            self.next_packet = next(self.packets, None)

    def finish(self, end: Fraction) -> None:
        """Write the rest. The sound of a part that has an end stops with its last frame, at `end`."""
        limit, unfinished = None if self.source.part.end is None else end, set(self.tracks)
        for track in self.tracks.values():
            track.end = limit
        while (packet := self.next_packet) is not None and unfinished:
            if limit is not None and _start_time(packet) > limit:
                unfinished.discard(packet.stream_index)
            self.tracks[packet.stream_index].write(packet)
            self.next_packet = next(self.packets, None)
        for track in self.tracks.values():
            track.finish()


class _CopiedTrack:
    """A track whose packets pass unchanged."""

    end: Fraction | None = None

    def __init__(self, track: av.AudioStream, output: OutputContainer) -> None:
        self.output, self.stream = output, output.add_stream_from_template(track)
        self.last: int | None = None

    def write(self, packet: av.Packet) -> None:
        if self.last is not None and (packet.pts or 0) <= self.last:  # A muxer refuses a time twice.
            packet.pts = packet.dts = self.last + 1
        self.last, packet.stream = packet.pts, self.stream
        self.output.mux(packet)

    def finish(self) -> None:
        """Nothing is held back."""


class _EncodedTrack:
    """A track that is encoded anew as one unbroken run of samples, from time 0 to `end`.

    Silence fills a gap and an overlap is dropped, so that damage moves no later sound against the picture.
    """

    end: Fraction | None = None
    JITTER = 0.01  # The seconds by which a packet may be early or late without making a gap or an overlap.

    def __init__(self, track: av.AudioStream, output: OutputContainer) -> None:
        self.decoder, self.output, self.written = track.codec_context, output, 0
        channels, lossy = self.decoder.channels, LOSSY_CODECS.get(output.format.name)
        if lossy:
            stream = output.add_stream(lossy, 48000, layout="mono" if channels == 1 else "stereo")
        else:
            is_24_bit = self.decoder.format is not None and self.decoder.format.name.startswith("s32")
            layout = {1: "mono", 2: "stereo"}.get(channels, self.decoder.layout.name)
            stream = output.add_stream("pcm_s24le" if is_24_bit else "pcm_s16le", self.decoder.rate, layout=layout)
        assert isinstance(stream, av.AudioStream)
        self.stream, self.encoder = stream, stream.codec_context
        if lossy:
            self.encoder.bit_rate = 80_000 * self.encoder.channels
        self.input_format: tuple[str, str, int] | None = None
        self.resampler = av.AudioResampler()

    def write(self, packet: av.Packet) -> None:
        for frame in _decode(self.decoder, packet):
            # Broadcasts switch between stereo and surround, and a resampler takes only one kind of input.
            if self.input_format != (input_format := (frame.format.name, frame.layout.name, frame.rate)):
                self._convert(None)
                self.input_format = input_format
                self.resampler = av.AudioResampler("s32", self.encoder.layout, self.encoder.rate)
            self._convert(frame)

    def finish(self) -> None:
        self._convert(None)
        self._pad(round((self.end or 0) * self.encoder.rate) - self.written)
        self.output.mux(self.stream.encode(None))

    def _convert(self, frame: av.AudioFrame | None) -> None:
        rate, channels = self.encoder.rate, self.encoder.channels
        for converted in filter(None, self.resampler.resample(frame)):
            gap = 0 if converted.time is None else round(converted.time * rate) - self.written
            gap = 0 if self.written and abs(gap) < self.JITTER * rate else gap
            self._pad(gap)
            self._append(converted.to_ndarray().reshape(-1, channels)[max(-gap, 0) :])

    def _pad(self, count: int) -> None:
        for done in range(0, count, self.encoder.rate):
            self._append(np.zeros((min(count - done, self.encoder.rate), self.encoder.channels), np.int32))

    def _append(self, samples: np.ndarray) -> None:
        rate = self.encoder.rate
        if self.end is not None:
            samples = samples[: max(round(self.end * rate) - self.written, 0)]
        if len(samples):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s32", self.encoder.layout.name)
            frame.rate, frame.pts, frame.time_base = rate, self.written, Fraction(1, rate)
            self.written += len(samples)
            self.output.mux(self.stream.encode(frame))


def _start_time(packet: av.Packet) -> Fraction:
    return (packet.pts or 0) * packet.time_base


def _duration(packet: av.Packet) -> Fraction:
    return (packet.duration or 0) * packet.time_base


def _is_broadcast(container: InputContainer) -> bool:
    return Flags.ts_discont in Flags(container.format.flags)


def _read_tags(track: av.AudioStream) -> dict[str, str]:
    """Return a track's language and title. A tag that is not UTF-8 loses those bytes."""
    tags = {name: track.metadata.get(name) for name in ("language", "title")}
    return {name: text.encode(errors="replace").decode() for name, text in tags.items() if text}


def _decode(decoder: av.AudioCodecContext, packet: av.Packet) -> list[av.AudioFrame]:
    with suppress(av.FFmpegError):  # A player passes over a damaged packet too.
        return decoder.decode(packet)
    return []


def _retime_packets(
    container: InputContainer, tracks: list[av.AudioStream], origin: Fraction, zero: Fraction
) -> Iterator[av.Packet]:
    """Yield the tracks' packets on the output's clock, from a little before its start, for the decoders to settle."""
    clocks = {track.index: PlaybackClock(origin, _is_broadcast(container)) for track in tracks}
    with suppress(av.FFmpegError):  # As far as the container can be read.
        for packet in container.demux(*tracks) if tracks else ():
            if packet.size:
                start = None if packet.pts is None else _start_time(packet)
                time = clocks[packet.stream_index](start, _duration(packet))
                packet.pts = packet.dts = round((time - zero) / packet.time_base)
                if time + _duration(packet) > zero - 1:
                    yield packet


def _choose_default_tracks(source: VideoSource, tracks: list[av.AudioStream], zero: Fraction) -> list[int]:
    """Return the indices of the tracks that a player should start with.

    They are those that the source marks, or else its first. If these are silent, as a camera's unused input is, it
    is the first that has sound.
    """
    indices = [track.index for track in tracks]
    marked = [track.index for track in tracks if track.disposition & Disposition.default] or indices[:1]
    if len(tracks) < 2:
        return marked
    audible = set()
    end = min(source.part.bounds()[1] - zero, Fraction(SILENT_SECONDS))
    with open_container(source.path) as container:
        reopened = [track for track in container.streams.audio if track.index in indices]
        packets = _retime_packets(container, reopened, source.origin, zero)
        for packet in takewhile(lambda packet: _start_time(packet) < end, packets):
            track = packet.stream
            assert isinstance(track, av.AudioStream)
            frames = [] if track.index in audible else _decode(track.codec_context, packet)
            if _start_time(packet) >= 0 and any(map(_has_sound, frames)):
                audible.add(track.index)
            if marked[0] in audible:
                break
    if audible.isdisjoint(marked):
        return sorted(audible)[:1] or marked
    return sorted(marked, key=lambda index: index not in audible)


def _has_sound(frame: av.AudioFrame) -> bool:
    blocks = (converted.to_ndarray() for converted in av.AudioResampler("flt").resample(frame))
    return any(np.abs(block).max(initial=0) > SILENT_PEAK for block in blocks)
