"""The samples of each key frame's background: other frames, warped onto it and under its lighting."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import mean_shift, project
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.alignment import AlignedFrames
from ..vision.tensors import flat_index
from .ghosts import GhostTest
from .lighting import LightingFit


class BackgroundSamples(NamedTuple):
    """The `S` samples of each of `R` key frames, warped onto it at half size, `h x w`.

    Attributes:
        colours: `(B, R, S, 3, h, w)` RGB, under the key's lighting.
        gains: `(B, R, S, 3, ., .)`, the `LightingFit`'s gains that were applied.
        quality: `(B, R, S, 1, h, w)`: 0 where a sample does not cover the key, and low if it fits badly all over.
        ghost_score: `(B, R, S, 1, h, w)`, positive where the `GhostTest` finds that this sample shows the background
            and most others show an object.
    """

    colours: Tensor
    gains: Tensor
    quality: Tensor
    ghost_score: Tensor


def weighted_mode(samples: Tensor, weights: Tensor) -> Tensor:
    """Return the `(n, 3, h, w)` colour on which most of `(n, S, 3, h, w)` samples agree, by mean shift."""
    mode = samples[:, 0]
    for tolerance in [1.0, 0.12, 0.07, 0.04]:  # It narrows from a plain mean to the densest cluster.
        mode = mean_shift(samples, weights, mode, tolerance)
    return mode


def squared_errors(samples: Tensor, plate: Tensor) -> Tensor:
    """Return the `(n, S, 1, h, w)` mean squared differences of `(n, S, 3, h, w)` samples from their plate."""
    return (samples - plate[:, None]).square().mean(2, keepdim=True)


def sample_weights(background: Tensor, reliability: Tensor, floor: float = 0.03) -> Tensor:
    """Combine the two maps of `BackgroundWeights` into one weight. A pixel on an object keeps the weight `floor`."""
    return (background.square() + floor) * reliability.square()


def ghost_weights(score: Tensor, limit: float = 0.25, steepness: float = 20.0) -> Tensor:
    """Turn a ghost score into a factor on a sample's weight. At the `limit`, one sample outweighs all the others."""
    return torch.exp(steepness * score.clamp(-limit, limit))


def sample_rows(aligned: AlignedFrames) -> dict[str, Tensor]:
    """Return each key's `(B, R, S)` samples, as indices among all clips' frames, and the homographies to them."""
    clips, count = aligned.frames.shape[:2]
    return {"samples": flat_index(aligned.samples.expand(clips, -1, -1), count), "homographies": aligned.to_samples}


class BackgroundSampler(Chunked):
    """Warp each key frame's samples onto it, match their lighting, and judge how well they show the background.

    It alternates between a rough plate and each sample's lighting. An object that lingers would get into the plate, so
    salient pixels have a low weight, and the `GhostTest` finds where an object got in all the same.
    """

    TOLERANCE = 0.03  # The difference in colour up to which a pixel agrees with the plate.
    QUALITY_POWER = 3  # The exponent on a sample's agreement, which drops one that is misaligned or of another scene.

    def __init__(self) -> None:
        super().__init__()
        self.lighting, self.ghosts = LightingFit(), GhostTest()

    def quality(self, errors: Tensor, weights: Tensor) -> Tensor:
        """Return `(n, S, 1, 1, 1)`: how well each whole sample agrees with the plate, against the best sample."""
        agreement = (weights / (1 + errors / self.TOLERANCE**2)).sum([3, 4], keepdim=True)
        agreement = agreement / (weights.sum([3, 4], keepdim=True) + 1e-6)
        return (agreement / (agreement.amax(1, keepdim=True) + 1e-6)) ** self.QUALITY_POWER

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        samples, times = chunk.rows["samples"], chunk.rows["times"]
        homographies = chunk.rows["homographies"].flatten(0, 1)
        warped, inside = project(chunk.whole["half_frames"], samples.flatten(), homographies)
        background, reliability = project(chunk.whole["weights"], samples.flatten(), homographies)[0].split(1, 1)
        weights, sizes = inside * sample_weights(background, reliability), list(samples.shape)

        # Match the lighting first to the key frame, and then to the plate that this gives.
        gains = self.lighting(warped, warped.unflatten(0, sizes)[:, 0], weights)
        plate = weighted_mode(self.lighting.apply_gains(warped, gains).unflatten(0, sizes), weights.unflatten(0, sizes))
        gains = self.lighting(warped, plate, weights)
        colours = self.lighting.apply_gains(warped, gains)
        colours, gains, background, inside, weights = [
            maps.unflatten(0, sizes) for maps in [colours, gains, background, inside, weights]
        ]
        errors = squared_errors(colours, plate)
        quality = self.quality(errors, weights)
        score = self.ghosts(colours, plate, errors, inside, times)
        for _ in range(chunk.sizes[0] - 1):
            score = torch.minimum(score, score * background.square())
            plate = weighted_mode(colours, weights * quality * ghost_weights(score))
            score = score + self.ghosts(colours, plate, squared_errors(colours, plate), inside, times)
        return {"colours": colours, "gains": gains, "quality": inside * quality, "ghost_score": score}

    def forward(self, aligned: AlignedFrames, weights: Tensor, rounds: int) -> BackgroundSamples:
        """`weights` are the `(B, M, 2, h, w)` `BackgroundWeights` of the frames. The ghost test runs `rounds` times."""
        rows = sample_rows(aligned)
        rows["times"] = aligned.times.expand(weights.shape[0], -1, -1)
        whole = {"half_frames": aligned.half_frames.flatten(0, 1), "weights": weights.flatten(0, 1)}
        pixels = 2 * aligned.samples.shape[1] * weights.shape[3] * weights.shape[4]
        fields = self.over_clips(rows, whole, [rounds], pixels)
        return BackgroundSamples(fields["colours"], fields["gains"], fields["quality"], fields["ghost_score"])
