"""Plates: an image of the background alone for each key frame, fitted to its samples."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.alignment import AlignedFrames
from ..vision.tensors import ramp
from .lighting import LightingFit
from .samples import BackgroundSamples, ghost_weights, sample_rows, sample_weights, squared_errors, weighted_mode


class Plates(NamedTuple):
    """The background images of `R` key frames. The last four fields have a quarter of the working size.

    Attributes:
        colours: `(B, R, 3, ., .)` RGB under the key's lighting, at the working size, or half that in the first pass.
        spread: `(B, R, 1, ., .)`, the mean distance in colour from the plate to the samples that show the background.
        scatter: `(B, R, 1, ., .)`, the mean distance in colour from the plate to all samples, objects included.
        known: `(B, R, 1, ., .)` in [0, 1], how sure it is that some samples showed the background.
        object_share: `(B, R, 1, ., .)`, the share of the samples that were masked as an object.
    """

    colours: Tensor
    spread: Tensor
    scatter: Tensor
    known: Tensor
    object_share: Tensor


class PlateFit(Chunked):
    """Take each pixel's weighted mode over a key frame's samples, and measure how far to trust it."""

    TOLERANCE = 0.04  # The difference in colour up to which a sample agrees with the plate.
    SURE_GHOST_SCORE = 0.15  # From this score of the `GhostTest` on, one sample is enough to know the background.
    SUPPORT_SCALE = 1.5  # The doubt in a plate falls by a factor of e with this many samples that agree with it.
    BLACK_OFFSET = LightingFit.BLACK_OFFSET

    def sharp_plate(self, chunk: Chunk, weights: Tensor) -> Tensor:
        """Return `(n, 3, H, W)`: the mean of the relit samples at the working size, by `(n, S, 1, h, w)` weights."""
        frames, samples = chunk.whole["frames"], chunk.rows["samples"]
        height, width, sizes = frames.shape[2], frames.shape[3], list(samples.shape)
        warped = project(frames, samples.flatten(), chunk.rows["homographies"].flatten(0, 1))[0]
        gains = resize(chunk.rows["gains"].flatten(0, 1), weights.shape[3], weights.shape[4])
        factors = (weights / weights.sum(1, keepdim=True)).flatten(0, 1) * gains
        offset = resize(self.BLACK_OFFSET * (factors.unflatten(0, sizes).sum(1) - 1), height, width)
        return resize(factors, height, width).mul_(warped).unflatten(0, sizes).sum(1) + offset

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        samples, colours, quality = chunk.rows["samples"], chunk.rows["colours"], chunk.rows["quality"]
        warped = project(chunk.whole["weights"], samples.flatten(), chunk.rows["homographies"].flatten(0, 1))[0]
        background, reliability = warped.unflatten(0, list(samples.shape)).split(1, 2)
        ghost_score = chunk.rows["ghost_score"]
        ghost_score = torch.minimum(ghost_score, ghost_score * background.square())  # A masked object is no background.
        weights = quality * sample_weights(background, reliability) * ghost_weights(ghost_score)
        plate = weighted_mode(colours, weights)

        errors = squared_errors(colours, plate)
        inliers, distances = torch.rsub(errors, 1, alpha=-(self.TOLERANCE**-2)).pow(-2), (errors + 1e-9).sqrt()
        agreement = quality * inliers
        credit = background.square().square() * reliability.clamp(min=1)
        support = agreement * (credit + ramp(ghost_score, 0.0, self.SURE_GHOST_SCORE) * 4)
        total = quality.sum(1) + 1e-3
        spread = (weights * distances).sum(1) / (weights.sum(1) + 1e-6)
        scatter = (quality * distances).sum(1) / total
        confidence = 1 - torch.exp(-support.sum(1) / self.SUPPORT_SCALE)
        fields = torch.cat([spread, scatter, confidence, 1 - (quality * background).sum(1) / total], 1)
        if "frames" in chunk.whole:
            plate = self.sharp_plate(chunk, weights * inliers + 1e-12)
        return {"colours": plate, "fields": resize(fields, chunk.sizes[0], chunk.sizes[1])}

    def forward(
        self, aligned: AlignedFrames, samples: BackgroundSamples, weights: Tensor, size: list[int], sharp: bool
    ) -> Plates:
        """Take the frames' `BackgroundWeights`. The colours have the working size if `sharp`, and the rest `size`."""
        rows = sample_rows(aligned)
        rows["colours"], rows["gains"], rows["quality"], rows["ghost_score"] = samples
        whole = {"weights": weights.flatten(0, 1)}
        if sharp:
            whole["frames"] = aligned.frames.flatten(0, 1)
        pixels = aligned.samples.shape[1] * aligned.frames.shape[3] * aligned.frames.shape[4]
        plates = self.over_clips(rows, whole, size, pixels)
        spread, scatter, confidence, object_share = plates["fields"].split(1, 2)
        return Plates(plates["colours"], spread, scatter, confidence, object_share)
