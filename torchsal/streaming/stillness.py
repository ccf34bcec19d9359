"""Telling, for far less than a model costs, that nothing happens before a fixed camera."""

from functools import reduce

import torch
from torch import Tensor

from ..ops import gradient_norm, resize
from ..runtime.chunks import Chunked
from ..vision.frames import ExposureGain, chunk_cost, working_size
from ..vision.tensors import dilate_maps, median


class StillnessTest(Chunked):
    """Whether every pixel stays as it is, but for noise, a change of exposure and a slight tremor.

    Its bound lies at about the least change that the models mark. A false alarm costs only time.

    Args:
        kept: `(H, W)` bool, the part of the frames that counts, if not all does.
    """

    SHORT_SIDE = 120  # The size at which the models compare a frame with its background.
    LEAST_RANGE = 0.025  # The range of colours that any pixel of a bright picture is allowed.
    NOISE = 1.8  # The allowed range grows by this many times the median pixel's range.
    NOISIEST = 0.05  # The largest median range that counts as noise.
    TREMOR = 0.15  # The allowed range grows by this much for each unit of the gradient beside the pixel.
    STRIDE = 2  # One frame in this many is looked at. What shows in a single frame is a glitch.
    LEAST_FRAMES = 64  # Over fewer, a slow object may not have moved yet.

    def __init__(self, kept: Tensor | None = None) -> None:
        super().__init__()
        self.kept = kept

    def extremes(self, frames: Tensor, size: tuple[int, int], counted: Tensor) -> Tensor:
        """Return `(3, 3, h, w)`: each colour's maximum and negated minimum at equal exposure, and the top exposure."""
        small = resize(frames, *size)
        light = (small * counted).mean([2, 3], keepdim=True) + 1e-3
        small = small / light
        return torch.stack([small.amax(0), -small.amin(0), light.amax(0).expand(-1, *size)])

    def largest_excess(self, batches: list[Tensor]) -> Tensor:
        """Return the largest range of any pixel over what is allowed there."""
        video = batches[0]
        size = working_size(video.shape[2], video.shape[3], self.SHORT_SIDE)
        first, step = resize(video[:1], *size), self.frames_at_once(video, 1, chunk_cost(video))
        counted = torch.ones_like(first[:, :1])
        if self.kept is not None:
            counted = 1 - dilate_maps(resize((~self.kept)[None, None].to(first), *size) > 0).to(first)
        chunks = (self.extremes(chunk, size, counted) for batch in batches for chunk in batch.split(step))
        most, least, light = reduce(torch.maximum, chunks).split(1)
        ranges = (most + least) * light
        darkness = (first.amax() / ExposureGain.TARGET_BRIGHTNESS).clamp(1 / ExposureGain.MAX_GAIN, 1)
        ranges = ranges.square().mean(1, keepdim=True).sqrt() * counted
        noise = median(ranges.flatten()).clamp(max=self.NOISIEST * darkness)
        allowed = self.LEAST_RANGE * darkness + self.NOISE * noise + self.TREMOR * dilate_maps(gradient_norm(first))
        return (ranges / allowed).amax()

    def forward(self, batches: list[Tensor]) -> bool:
        """Take batches of `(n, 3, H, W)` frames of one place, in a type that kernels read."""
        return bool(self.largest_excess(batches) < 1)
