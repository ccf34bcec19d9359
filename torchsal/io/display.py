"""Turns a decoded video frame into what a player shows."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from torchsal.io.aperture import Margins
from torchsal.io.images import over_black
from torchsal.io.tones import BT709, WIDE_PRIMARIES, YCGCO, in_bt709, is_hdr, planes_of, tone_mapped

UNSPECIFIED = 2
FULL_RANGE = np.interp(np.arange(256), (16, 235), (0, 255)).round().astype(np.uint8)
# Without accurate rounding, FFmpeg's RGB is over one level too dark.
ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND


def _is_high_definition(frame: av.VideoFrame) -> bool:
    return frame.width >= 1280 or frame.height > 576


def _has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(part.is_alpha for part in frame.format.components)


class Display:
    """A stream's size, rotation and mirroring, which its first frame declares, its `margins` and its HDR's `peak`."""

    def __init__(
        self, first: av.VideoFrame, pixel_aspect: Fraction | None, margins: Margins, peak: float = 0.0
    ) -> None:
        stretch = pixel_aspect or 1
        self.width, self.height, self.peak = max(1, round(first.width * stretch)), first.height, peak
        width = max(1, round((first.width - margins.left - margins.right) * stretch))
        height, left = (
            first.height - margins.top - margins.bottom,
            min(round(margins.left * stretch), self.width - width),
        )
        self.shown = np.s_[:, margins.top : margins.top + height, left : left + width]
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        # The matrix sends (x, y) to (a x + c y, b x + d y).
        self.transposed = abs(b) > abs(a)
        self.flips = [axis for axis, sign in enumerate((b, c) if self.transposed else (d, a), 1) if sign < 0]
        self.size = (width, height) if self.transposed else (height, width)
        self.reformatter = VideoReformatter()

    def planes(self, frame: av.VideoFrame, layout: str) -> list[np.ndarray]:
        threads = 0 if _is_high_definition(frame) else 1
        planar = self.reformatter.reformat(
            frame, self.width, self.height, layout, interpolation=ACCURATE, threads=threads
        )
        return planes_of(planar, np.uint8)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        """Return `(3, H, W)` uint8 RGB at the first frame's size. What is transparent is shown over black."""
        if frame.colorspace == UNSPECIFIED and not frame.format.is_rgb and _is_high_definition(frame):
            frame.colorspace = BT709
        grey, cover = frame.format.name.startswith("gray"), []
        if is_hdr(frame):
            image = tone_mapped(frame, self.width, self.height, self.peak)
        elif frame.colorspace == YCGCO:
            image = in_bt709(frame, self.width, self.height)
        elif frame.color_primaries in WIDE_PRIMARIES and not grey:
            image = in_bt709(frame, self.width, self.height)
            cover = self.planes(frame, "gbrap")[3:] if _has_alpha(frame) else []
        else:
            green, blue, red, *cover = self.planes(frame, "gbrap" if _has_alpha(frame) else "gbrp")
            image = np.stack([red, green, blue])
            if grey and frame.color_range == ColorRange.MPEG:  # FFmpeg ignores the tag.
                image = FULL_RANGE[image]
        image = (over_black(image, cover[0]) if cover else image)[self.shown]
        return np.ascontiguousarray(np.flip(image.swapaxes(1, 2) if self.transposed else image, self.flips))
