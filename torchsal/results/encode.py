"""Writes a video file."""

import math
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from torchsal.io.display import ACCURATE
from torchsal.io.source import Stamp
from torchsal.io.video import VideoSource
from torchsal.results.audio import Soundtrack

BT709_MATRIX = 1


class Encoding(NamedTuple):
    """How to store a video. `tick` is the unit of its timestamps in seconds."""

    container: str
    codec: str
    pixels: str
    tick: Fraction
    options: dict[str, str]


# Without B-frames, the frames' order and durations survive any frame rate.
H264 = Encoding("mp4", "libx264", "yuv420p", Fraction(1, 120_000), {"preset": "superfast", "crf": "23", "bf": "0"})
VP9_ALPHA = Encoding(
    "webm",
    "libvpx-vp9",
    "yuva420p",
    Fraction(1, 1000),
    {"deadline": "realtime", "cpu-used": "8", "crf": "20", "b": "0"},
)
PRORES = Encoding("mov", "prores_ks", "yuva444p10le", H264.tick, {"profile": "4444", "vendor": "apl0"})


class VideoWriter:
    """Encodes frames of `size` at their stamps' times less `zero`, with the audio of `sound`.

    Call `finish`, then `close`."""

    def __init__(
        self,
        path: Path,
        size: tuple[int, int],
        rate: Fraction,
        encoding: Encoding = H264,
        sound: VideoSource | None = None,
        zero: Fraction = Fraction(0),
    ) -> None:
        self.encoding, self.reformatter, self.zero = encoding, VideoReformatter(), zero
        self.durations: dict[int | None, int] = {}
        self.last = -1
        # The H.264 that browsers play has even sizes, so an odd one repeats its last row or column.
        self.padding = [(0, length % 2 if encoding.codec == "libx264" else 0) for length in size]
        flags = {"movflags": "faststart"} if encoding.container == "mp4" else {}
        with ExitStack() as stack:
            self.container = av.open(str(path.absolute()), "w", encoding.container, container_options=flags)
            stack.callback(self._abandon)
            stream = self.container.add_stream(encoding.codec, rate.limit_denominator(1001), dict(encoding.options))
            assert isinstance(stream, av.VideoStream)
            self.stream, context = stream, stream.codec_context
            context.height, context.width = size[0] + self.padding[0][1], size[1] + self.padding[1][1]
            context.pix_fmt, context.time_base = encoding.pixels, encoding.tick
            context.colorspace, context.color_range = BT709_MATRIX, ColorRange.MPEG
            context.color_primaries, context.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            context.thread_count = 4  # Fixed, so that the file does not depend on the machine.
            self.sound = Soundtrack(sound, self.container, zero) if sound else None
            stack.pop_all()

    def write(self, stamp: Stamp, image: np.ndarray) -> None:
        """Add `(H, W, 3)` uint8 RGB, or `(H, W, 4)` with alpha."""
        if any(extra for _, extra in self.padding):
            image = np.pad(image, [*self.padding, (0, 0)], "edge")
        frame = self.reformatter.reformat(
            av.VideoFrame.from_ndarray(image, "rgba" if image.shape[2] == 4 else "rgb24"),
            format=self.encoding.pixels,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=ACCURATE,
            threads=1,
        )
        frame.color_primaries, frame.color_trc = ColorPrimaries.BT709, ColorTrc.BT709  # ProRes tags each frame.
        tick = self.encoding.tick
        frame.pts = self.last = max(math.floor((stamp.time - self.zero) / tick + Fraction(1, 2)), self.last + 1)
        frame.time_base = tick
        self.durations[frame.pts] = max(1, round(stamp.duration / tick))
        self._encode(frame)

    def finish(self) -> None:
        """Complete the file."""
        self._encode(None)
        if self.sound:
            self.sound.advance(None)
        self.container.close()

    def close(self) -> None:
        """Release the files, complete or not."""
        if self.sound:
            self.sound.close()
        self._abandon()

    def _abandon(self) -> None:
        with suppress(av.FFmpegError):  # On a full disk, this would hide the error that ended the run.
            self.container.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self.durations.pop(packet.pts)
            if self.sound:
                self.sound.advance((packet.pts or 0) * self.encoding.tick)
            self.container.mux(packet)
