"""Writes a video file."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.codec.context import Flags
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from torch import Tensor

from torchsal.io.colour.display import ACCURATE_BILINEAR
from torchsal.io.colour.tone_mapping import plane_views
from torchsal.io.files.video import VideoSource
from torchsal.io.frames import Stamp
from torchsal.io.source import Source
from torchsal.io.threads import usable_cores
from torchsal.results.record import FrameRecord, Writer
from torchsal.results.videos.audio import Soundtrack
from torchsal.results.videos.interlacing import BOTTOM_FIRST, PROGRESSIVE, mark_interlaced
from torchsal.results.videos.timing import Timing
from torchsal.results.videos.yuv_planes import BT709_MATRIX, PlaneLayout

# A live video is written in fragments of this many seconds, each of which plays without what follows it.
FRAGMENT_SECONDS = 1
FRAGMENTED_MOV = {
    "movflags": "hybrid_fragmented+empty_moov+default_base_moof",  # It becomes a plain file when it is closed.
    "frag_duration": str(FRAGMENT_SECONDS * 10**6),
    "flush_packets": "1",
}
FRAGMENTED_WEBM = {"cluster_time_limit": str(FRAGMENT_SECONDS * 10**3), "flush_packets": "1"}
LOW_LATENCY = {"libx264": {"tune": "zerolatency"}, "libvpx-vp9": {"lag-in-frames": "0"}}
MAX_THREADS = 16  # The most threads of one encoder. More cost memory and gain nothing.


class VideoEncoding(NamedTuple):
    """How to store a video, in FFmpeg's names.

    `tick` is the unit of its timestamps in seconds, where the container fixes that. `has_fields` is whether it can
    be interlaced.
    """

    container: str
    codec: str
    pixels: str
    options: dict[str, str]
    tick: Fraction | None = None
    has_fields: bool = True


# Without B-frames, the frames' order and durations survive any frame rate.
H264 = VideoEncoding("mp4", "libx264", "yuv420p", {"preset": "superfast", "crf": "23", "bf": "0"})
H264_HIGH_QUALITY = H264._replace(options=H264.options | {"preset": "veryfast", "crf": "18"})
VP9_OPTIONS = {"deadline": "realtime", "cpu-used": "8", "crf": "20", "b": "0"}
VP9_ALPHA = VideoEncoding("webm", "libvpx-vp9", "yuva420p", VP9_OPTIONS, tick=Fraction(1, 1000), has_fields=False)
PRORES = VideoEncoding("mov", "prores_ks", "yuva444p10le", {"profile": "4444", "vendor": "apl0"})
ENCODINGS = {"overlay": H264, "cutout": VP9_ALPHA, "prores": PRORES, "clips": H264_HIGH_QUALITY}


def plane_layout(size: tuple[int, int], timing: Timing, encoding: VideoEncoding) -> PlaneLayout:
    """Return what the encoder takes for frames of `size`."""
    fields = encoding.has_fields and timing.field_order != PROGRESSIVE
    # The H.264 that browsers play has even sizes, in each field too, so the last row or column is repeated.
    rows, columns = (4 if fields else 2, 2) if encoding.codec == "libx264" else (1, 1)
    padded = size[0] + -size[0] % rows, size[1] + -size[1] % columns
    bits = av.VideoFormat(encoding.pixels).components[0].bits
    return PlaneLayout(padded, "420" in encoding.pixels, bits, fields)


class VideoWriter(Writer):
    """Encodes frames of `size` with this `timing`, and with the audio of `source` if that is a video file.

    `picture` names the picture of each record that `write` takes. The video of the picture `report` is for a page, and
    has no timecode and one audio track. Call `finish`, then `close`.
    """

    def __init__(
        self,
        path: Path,
        size: tuple[int, int],
        timing: Timing,
        encoding: VideoEncoding = H264,
        source: Source | None = None,
        picture: str = "",
    ) -> None:
        self.timing, self.encoding, self.source, self.picture = timing, encoding, source, picture
        self.tick, self.reformatter = encoding.tick or timing.tick(), VideoReformatter()
        self.ticks_per_second = float(1 / self.tick)
        self.field_order = timing.field_order if encoding.has_fields else PROGRESSIVE
        self.durations: dict[int | None, int] = {}
        self.first: Stamp | None = None
        self.sound: Soundtrack | None = None
        self.failure: Exception | None = None
        self.last_pts, self.end_pts = -1, 0
        self.layout = plane_layout(size, timing, encoding)
        self.padding = [(0, padded - length) for length, padded in zip(size, self.layout.size, strict=True)]
        flags = {"movflags": "faststart"} if encoding.container == "mp4" else {}
        is_live = source is not None and source.live
        if is_live:
            flags |= FRAGMENTED_WEBM if encoding.container == "webm" else FRAGMENTED_MOV
        if encoding.container != "webm":  # Or the video's start and length are rounded to milliseconds.
            flags["movie_timescale"] = str(self.tick.denominator)
        self.container = av.open(str(path.absolute()), "w", encoding.container, container_options=flags)
        stream = self.container.add_stream(encoding.codec, min(timing.rate, 1 / self.tick), dict(encoding.options))
        assert isinstance(stream, av.VideoStream)
        self.stream, context = stream, stream.codec_context
        context.height, context.width = self.layout.size
        context.pix_fmt, context.time_base = encoding.pixels, self.tick
        context.colorspace, context.color_range = BT709_MATRIX, ColorRange.MPEG
        context.color_primaries, context.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        # A thread for each of several frames is quickest, but holds those back.
        context.thread_type, context.thread_count = "SLICE" if is_live else "AUTO", min(usable_cores(), MAX_THREADS)
        if is_live:
            context.options |= LOW_LATENCY.get(encoding.codec, {})
        context.field_order = self.field_order
        if self.field_order != PROGRESSIVE:
            context.flags |= Flags.interlaced_dct | Flags.interlaced_me
        # The headers of x264 ignore the frames' own marks.
        if self.field_order in BOTTOM_FIRST and encoding.codec == "libx264":
            context.options["x264-params"] = "bff=1"

    def write(self, record: FrameRecord) -> None:
        self.write_planes(record.stamp, record.pictures[self.picture])

    def write_rgb(self, frames: Iterable[tuple[Stamp, Tensor]]) -> None:
        """Add `(3, H, W)` uint8 RGB frames from the host, each after its stamp."""
        options: dict[str, Any] = {"format": self.encoding.pixels, "interpolation": ACCURATE_BILINEAR, "threads": 1}
        options |= {"dst_colorspace": Colorspace.ITU709, "dst_color_range": ColorRange.MPEG}
        for stamp, pixels in frames:
            image = pixels.permute(1, 2, 0).contiguous().numpy()
            if any(extra for _, extra in self.padding):
                image = np.pad(image, [*self.padding, (0, 0)], "edge")
            rgb = self._mark_fields(av.VideoFrame.from_ndarray(image, "rgb24"))
            self._add(stamp, self.reformatter.reformat(rgb, **options))

    def write_planes(self, stamp: Stamp, planes: Sequence[np.ndarray]) -> None:
        """Add a frame as `RGBToYUV` gives it for this writer's `layout`."""
        self._add(stamp, self._mark_fields(self.make_frame(planes)))

    def make_frame(self, planes: Sequence[np.ndarray]) -> av.VideoFrame:
        frame = av.VideoFrame(self.layout.size[1], self.layout.size[0], self.encoding.pixels)
        for target, plane in zip(plane_views(frame, planes[0].dtype.type), planes, strict=True):
            target[:] = plane
        frame.colorspace, frame.color_range = BT709_MATRIX, ColorRange.MPEG
        return frame

    def _mark_fields(self, frame: av.VideoFrame) -> av.VideoFrame:
        return frame if self.field_order == PROGRESSIVE else mark_interlaced(frame, self.field_order)

    def _add(self, stamp: Stamp, frame: av.VideoFrame) -> None:
        with self._remember_failure():
            if self.first is None:
                self.first = stamp
                self._start(stamp)
            time, duration = self.timing.frame_times(stamp, self.first)
            frame.pts = self.last_pts = max(math.floor(time * self.ticks_per_second + 0.5), self.last_pts + 1)
            frame.time_base = self.tick
            frame.duration = self.durations[frame.pts] = max(1, round(duration * self.ticks_per_second))
            frame.color_primaries, frame.color_trc = ColorPrimaries.BT709, ColorTrc.BT709  # ProRes tags each frame.
            self.end_pts = frame.pts + frame.duration
            self._encode(frame)

    def finish(self) -> None:
        """Complete the file."""
        with self._remember_failure():
            self._encode(None)
            if self.sound:
                self.sound.finish(self.end_pts * self.tick)
            self.container.close()

    def close(self) -> None:
        """Release the files, complete or not."""
        if self.sound:
            self.sound.close()
        with suppress(av.FFmpegError):  # On a full disk, this would hide the error that ended the run.
            self.container.close()

    @contextmanager
    def _remember_failure(self) -> Iterator[None]:
        """Raise the first error again. FFmpeg frees a muxer whose header fails, and crashes if it is used after."""
        if self.failure:
            raise self.failure
        try:
            yield
        except Exception as error:
            self.failure = error
            raise

    def _start(self, first: Stamp) -> None:
        """Add what depends on the first frame's time, and must be in the header."""
        is_for_page = self.picture == "report"
        if not is_for_page and (timecode := self.timing.timecode_at(first)):
            self.stream.metadata["timecode"] = timecode
        if isinstance(self.source, VideoSource):
            self.sound = Soundtrack(self.source, self.container, self.timing.start_time(first), not is_for_page)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self.durations.pop(packet.pts)
            if self.sound and self.sound.next_packet is not None:
                self.sound.advance((packet.pts or 0) * self.tick)
            self.container.mux(packet)
