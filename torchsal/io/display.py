"""Turns a decoded video frame into what a player shows."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from torchsal.io.images import over_black
from torchsal.io.tones import YCGCO, is_hdr, planes_of, signal, tone_mapped

UNSPECIFIED = 2
FULL_RANGE = np.interp(np.arange(256), (16, 235), (0, 255)).round().astype(np.uint8)
# Without accurate rounding, FFmpeg's RGB is over one level too dark.
ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND


class Display:
    """The size, rotation and mirroring of a stream, which its first frame declares, and the `peak` of its HDR."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None, peak: float = 0.0) -> None:
        self.width, self.height, self.peak = max(1, round(first.width * (pixel_aspect or 1))), first.height, peak
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        # The matrix sends (x, y) to (a x + c y, b x + d y).
        self.transposed = abs(b) > abs(a)
        self.flips = [axis for axis, sign in enumerate((b, c) if self.transposed else (d, a), 1) if sign < 0]
        self.size = (self.width, first.height) if self.transposed else (first.height, self.width)
        self.reformatter = VideoReformatter()

    def converted(self, frame: av.VideoFrame) -> np.ndarray:
        high_definition = frame.width >= 1280 or frame.height > 576
        untagged = frame.colorspace == UNSPECIFIED and not frame.format.is_rgb
        alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        planar = self.reformatter.reformat(
            frame,
            width=self.width,
            height=self.height,
            format="gbrap" if alpha else "gbrp",
            src_colorspace=Colorspace.ITU709 if untagged and high_definition else None,
            interpolation=ACCURATE,
            threads=0 if high_definition else 1,
        )
        green, blue, red, *cover = planes_of(planar, np.uint8)
        image = np.stack([red, green, blue])
        if frame.format.name.startswith("gray") and frame.color_range == ColorRange.MPEG:  # FFmpeg ignores the tag.
            image = FULL_RANGE[image]
        return over_black(image, cover[0]) if cover else image

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        """Return `(3, H, W)` uint8 RGB at the first frame's size. What is transparent is shown over black."""
        if is_hdr(frame):
            image = tone_mapped(frame, self.width, self.height, self.peak)
        elif frame.colorspace == YCGCO:
            image = (255 * signal(frame, self.width, self.height).clip(0, 1)).round().astype(np.uint8)
        else:
            image = self.converted(frame)
        return np.ascontiguousarray(np.flip(image.swapaxes(1, 2) if self.transposed else image, self.flips))
