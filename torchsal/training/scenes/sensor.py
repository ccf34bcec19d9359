"""What a sensor and an encoder do to an image."""

from fractions import Fraction

import av
import cv2
import numpy as np

from .arrays import Size, float32
from .rng import Rng


class Sensor:
    """Turns float images of `size` into bytes: at times soft, dark, grey or grainy."""

    MARGIN = 48  # Each frame's grain is cut from one sheet, which is larger by this many pixels.

    def __init__(self, rng: Rng, size: Size) -> None:
        self.rng, self.size = rng, size
        self.gain = rng.log_uniform(0.12, 0.7) if rng.chance(0.12) else 1.0
        self.is_grey, self.blur = rng.chance(0.1), rng.uniform(0.4, 1.1) * rng.chance(0.3)
        grain = rng.normals(size[0] + self.MARGIN, size[1] + self.MARGIN, 4)
        colour = cv2.GaussianBlur(grain[..., 1:], (0, 0), rng.uniform(0.3, 1.5))
        colour = colour * rng.uniform(0, 2) * (not self.is_grey)
        grain = cv2.GaussianBlur(grain[..., 0], (0, 0), rng.uniform(0.2, 0.8))[..., None] + colour
        level = rng.log_uniform(0.012, 0.08) if rng.chance(0.13) else rng.log_uniform(0.001, 0.012)
        self.grain = float32(grain * (level * self.gain**0.5 * rng.chance(0.85) / grain.std()))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if self.is_grey:
            image = cv2.transform(image, np.full((3, 3), 1 / 3))
        if self.blur:
            image = cv2.GaussianBlur(image, (5, 5), self.blur)
        top, left = self.rng.integer(self.MARGIN), self.rng.integer(self.MARGIN)
        grain = self.grain[top : top + self.size[0], left : left + self.size[1]]
        return cv2.addWeighted(image, 255 * self.gain, grain, 255 * self.rng.sign(), 0, dtype=cv2.CV_8U)


def compress_h264(rng: Rng, frames: np.ndarray) -> np.ndarray:
    """Return `(T, H, W, 3)` frames as they come back from H.264, at any quality and with any rate of keyframes."""
    quality = rng.uniform(12, 27) if rng.chance(0.85) else rng.uniform(27, 36)
    settings = f"keyint={rng.pick([8, 16, 30, 250, 250])}:scenecut=0:bframes={rng.pick([0, 3])}:log-level=none"
    settings += ":cpu-independent=1"  # Otherwise x264's AVX-512 code gives other bytes from run to run.
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], "yuv420p"
    encoder.time_base, encoder.thread_count, decoder.thread_count = Fraction(1, 24), 1, 1
    encoder.options = {"crf": f"{quality:.1f}", "preset": "veryfast", "x264-params": settings}
    packets = []
    for number, image in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), "yuv420p")
        frame.pts = number
        packets += encoder.encode(frame)
    decoded = [frame for packet in [*packets, *encoder.encode(), None] for frame in decoder.decode(packet)]
    return np.stack([cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420) for frame in decoded])
