"""Turns a decoded video frame into what a player shows."""

import re
import threading
from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import av
import numpy as np
import torch
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from torch import Tensor

from torchsal.io.colour.aperture import Margins
from torchsal.io.colour.bit_depth import over_black
from torchsal.io.colour.tone_mapping import WIDE_PRIMARIES, YCGCO, is_hdr, peak_light, plane_views, to_bt709, tone_map
from torchsal.io.colour.yuv import LUMA_WEIGHTS, YuvFormat, yuv_to_rgb

# The full-range level of each 8-bit level in video's limited range.
FULL_RANGE = np.interp(np.arange(256), (16, 235), (0, 255)).round().astype(np.uint8)
# The flags with which FFmpeg converts frames. Without accurate rounding, its RGB is over one level too dark.
ACCURATE_BILINEAR = Interpolation.BILINEAR | Interpolation.ACCURATE_RND
# The names of the pixel formats that `yuv_to_rgb` converts.
PLANAR_YUV = re.compile(r"yuv(?P<full>j?)4(?P<sampling>20|22|44)p(?P<deep>10le)?")
PROBE_SIDE = 16  # The side, in pixels, of the frame of noise that shows where chroma samples lie.


class _PerThread(threading.local):
    """A reformatter keeps its tables from one frame to the next, and serves one thread."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_THREAD = _PerThread()


def _has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any([part.is_alpha for part in frame.format.components])


def _convert_planes(frame: av.VideoFrame, width: int, height: int, layout: str) -> list[np.ndarray]:
    converted = _THREAD.reformatter.reformat(frame, width, height, layout, interpolation=ACCURATE_BILINEAR, threads=1)
    return plane_views(converted, np.uint8)


def _sample_planes(frame: av.VideoFrame, yuv: YuvFormat) -> list[np.ndarray]:
    return plane_views(frame, np.uint8 if yuv.bits == 8 else np.uint16)


def _pack_planes(frame: av.VideoFrame, yuv: YuvFormat, row: np.ndarray) -> None:
    start = 0
    for plane in _sample_planes(frame, yuv):
        np.ndarray(plane.shape, plane.dtype, row, start)[:] = plane
        start += plane.nbytes


def _find_format(frame: av.VideoFrame) -> YuvFormat | None:
    """Return the format in which `yuv_to_rgb` gives FFmpeg's colours, if there is one.

    PyAV does not say where the chroma samples lie. So FFmpeg converts a small frame of noise with the same tags, and
    each siting is compared with that.
    """
    kind = PLANAR_YUV.fullmatch(frame.format.name)
    if not kind or frame.colorspace not in LUMA_WEIGHTS or frame.width % 2 or frame.height % 2:
        return None
    side = PROBE_SIDE + 2 * (frame.width == PROBE_SIDE)  # At its own size, the frame itself would come back.
    probe, bits = VideoReformatter().reformat(frame, side, side, threads=1), 10 if kind["deep"] else 8
    full_range = bool(kind["full"]) or frame.color_range == ColorRange.JPEG
    halved = kind["sampling"] == "20", kind["sampling"] != "44"
    sitings: Any = product(*((0.0, 0.5) if half else (None,) for half in halved))
    formats = [YuvFormat((side, side), siting, bits, frame.colorspace, full_range) for siting in sitings]
    for plane in _sample_planes(probe, formats[0]):
        plane[:] = np.random.default_rng(plane.size).integers(2**bits // 3, 2**bits * 2 // 3, plane.shape)
    _pack_planes(probe, formats[0], packed := np.empty(formats[0].nbytes, np.uint8))
    green, blue, red = _convert_planes(probe, side, side, "gbrp")
    expected = np.stack([red, green, blue]).astype(int)
    for yuv in formats:
        if np.abs(np.from_dlpack(yuv_to_rgb(torch.from_numpy(packed)[None], yuv)) - expected).max() <= 1:
            return yuv._replace(size=(frame.height, frame.width))
    return None


def _rgb_planes(frame: av.VideoFrame, width: int, height: int, peak: float) -> Sequence[np.ndarray] | np.ndarray:
    """Return a frame's red, green and blue at this size, unturned. What is transparent is shown over black."""
    grey, alpha = frame.format.name.startswith("gray"), []
    if is_hdr(frame):
        return tone_map(frame, width, height, peak)
    if frame.colorspace == YCGCO:
        return to_bt709(frame, width, height)
    if frame.color_primaries in WIDE_PRIMARIES and not grey:
        image = list(to_bt709(frame, width, height))
        alpha = _convert_planes(frame, width, height, "gbrap")[3:] if _has_alpha(frame) else []
    else:
        green, blue, red, *alpha = _convert_planes(frame, width, height, "gbrap" if _has_alpha(frame) else "gbrp")
        image = [red, green, blue]
        if grey and frame.color_range == ColorRange.MPEG:  # FFmpeg ignores the tag.
            image = [FULL_RANGE[plane] for plane in image]
    return over_black(np.stack(image), alpha[0]) if alpha else image


class DisplayTransform:
    """Scales, crops, turns and colours a stream's frames as a player does.

    Args:
        first: the stream's first frame, which declares its size, rotation and mirroring.
        pixel_aspect: a pixel's width over its height, or 0 if that is unknown.
        margins: the stored pixels to hide.
    """

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction, margins: Margins) -> None:
        stretch = pixel_aspect or 1
        self.width, self.height = max(1, round(first.width * stretch)), first.height
        self.peak = peak_light(first) if is_hdr(first) else 0.0  # A file raises it to the peak of several frames.
        width = max(1, round((first.width - margins.left - margins.right) * stretch))
        height = first.height - margins.top - margins.bottom
        left = min(round(margins.left * stretch), self.width - width)
        self.crop = np.s_[..., margins.top : margins.top + height, left : left + width]
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        # The matrix sends (x, y) to (a x + c y, b x + d y).
        self.transposed = abs(b) > abs(a)
        self.flips = [axis for axis, sign in enumerate((b, c) if self.transposed else (d, a), -2) if sign < 0]
        self.size = (width, height) if self.transposed else (height, width)
        self._formats: dict[tuple[Any, ...], YuvFormat | None] = {}

    def write_rgb(self, frame: av.VideoFrame, image: np.ndarray) -> None:
        """Fill a `(3, H, W)` uint8 `image`, which has this `size` or is a small preview."""
        image = np.flip(image, self.flips) if self.flips else image
        image, (rows, columns) = image.swapaxes(1, 2) if self.transposed else image, self.crop[1:]
        y_scale, x_scale = image.shape[1] / (rows.stop - rows.start), image.shape[2] / (columns.stop - columns.start)
        top, left = int(rows.start * y_scale), int(columns.start * x_scale)
        bottom, right = top + image.shape[1], left + image.shape[2]
        width, height = max(round(self.width * x_scale), right), max(round(self.height * y_scale), bottom)
        for colour, plane in zip(image, _rgb_planes(frame, width, height, self.peak), strict=True):
            colour[:] = plane[top:bottom, left:right]

    def yuv_format(self, frame: av.VideoFrame) -> YuvFormat | None:
        """Return a frame's format for a device, or None if it is scaled, interlaced, HDR or of a wide gamut."""
        scaled = (frame.width, frame.height) != (self.width, self.height)
        if scaled or frame.interlaced_frame or is_hdr(frame) or frame.color_primaries in WIDE_PRIMARIES:
            return None
        if (tags := (frame.format.name, frame.colorspace, frame.color_range)) not in self._formats:
            self._formats[tags] = _find_format(frame)
        return self._formats[tags]


class VideoPixels(NamedTuple):
    """The `Pixels` of a decoded video frame."""

    frame: av.VideoFrame
    display: DisplayTransform

    def write_rgb(self, image: np.ndarray) -> None:
        self.display.write_rgb(self.frame, image)

    def planar_format(self) -> "PlanarFormat | None":
        yuv = self.display.yuv_format(self.frame)
        return yuv and PlanarFormat(yuv, self.display)


class PlanarFormat(NamedTuple):
    """Frames as their YUV planes, which travel to a device in fewer bytes than RGB."""

    yuv: YuvFormat
    display: DisplayTransform

    def write(self, pixels: Any, row: np.ndarray) -> None:
        """Fill a `(yuv.nbytes,)` row with the planes of `VideoPixels`."""
        _pack_planes(pixels.frame, self.yuv, row)

    def unpack(self, packed: Tensor) -> Tensor:
        """Return what `write_rgb` would for each such row, on its device."""
        frames = yuv_to_rgb(packed, self.yuv)[self.display.crop]
        frames = frames.swapaxes(2, 3) if self.display.transposed else frames
        return (frames.flip(self.display.flips) if self.display.flips else frames).contiguous()
