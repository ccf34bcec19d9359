"""The background of each key frame, from its samples."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import ramp
from ..vision.camera.alignment import Views
from .lighting import Lighting
from .samples import Samples, commonest_colour, ground_weights, misfit, sample_rows, verdict_odds


class Plates(NamedTuple):
    """The background of `R` key frames. All but `colours` are `(B, R, 1, ., .)`, at the fusion's coarse size.

    Attributes:
        colours: `(B, R, 3, ., .)` under the key's light, at the working size or on the flow's grid.
        spread: how far the samples that show the ground scatter around those.
        scatter: the same for all samples, whatever they were taken for.
        known: in [0, 1], how surely the ground itself was seen.
        marked: the share of the samples that were taken for an object.
    """

    colours: Tensor
    spread: Tensor
    scatter: Tensor
    known: Tensor
    marked: Tensor


class PlateFit(Chunked):
    """Take each pixel's weighted mode over a key's samples, and say how far to trust it."""

    INLIER = 0.04  # The difference in colour up to which a sample agrees with the plate.
    SURE_VERDICT = 0.15  # From this verdict of the ghost test on, one sample of the ground is enough to know it.
    ENOUGH_SAMPLES = 1.5  # Otherwise the doubt falls by e with this many.
    BLACK = Lighting.BLACK

    def sharp(self, chunk: Chunk, shares: Tensor) -> Tensor:
        """Return the plate at the working size: the mean of the samples by their `shares`, each under its own gain."""
        frames, rows = chunk.whole["frames"], chunk.rows["samples"]
        height, width, sizes = frames.shape[2], frames.shape[3], list(rows.shape)
        large = project(frames, rows.flatten(), chunk.rows["homographies"].flatten(0, 1))[0]
        gains = resize(chunk.rows["gains"].flatten(0, 1), shares.shape[3], shares.shape[4])
        shares = (shares / shares.sum(1, keepdim=True)).flatten(0, 1) * gains
        black = resize(self.BLACK * (shares.unflatten(0, sizes).sum(1) - 1), height, width)
        return resize(shares, height, width).mul_(large).unflatten(0, sizes).sum(1) + black

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, colours, counts = chunk.rows["samples"], chunk.rows["colours"], chunk.rows["weights"]
        ground = project(chunk.whole["ground"], rows.flatten(), chunk.rows["homographies"].flatten(0, 1))[0]
        free, worth = ground.unflatten(0, list(rows.shape)).split(1, 2)
        verdict = chunk.rows["verdict"]
        verdict = torch.minimum(verdict, verdict * free.square())  # What is marked is no ground.
        weights = counts * ground_weights(free, worth) * verdict_odds(verdict)
        plate = commonest_colour(colours, weights)

        squares = misfit(colours, plate)
        inliers, distances = 1 / (1 + squares / self.INLIER**2).square(), (squares + 1e-9).sqrt()
        witnesses = (
            counts * inliers * (free.square().square() * worth.clamp(min=1) + ramp(verdict, 0.0, self.SURE_VERDICT) * 4)
        )
        total = counts.sum(1) + 1e-3
        fields = [
            (weights * distances).sum(1) / (weights.sum(1) + 1e-6),
            (counts * distances).sum(1) / total,
            1 - torch.exp(-witnesses.sum(1) / self.ENOUGH_SAMPLES),
            1 - (counts * free).sum(1) / total,
        ]
        if "frames" in chunk.whole:
            plate = self.sharp(chunk, weights * inliers + 1e-12)
        return {"colours": plate, "fields": resize(torch.cat(fields, 1), chunk.sizes[0], chunk.sizes[1])}

    def forward(self, views: Views, samples: Samples, ground: Tensor, size: list[int], sharp: bool) -> Plates:
        """`ground` is as in `Sampling`, and `size` the coarse one. If `sharp`, the colours have the working size."""
        given = sample_rows(views)
        given["colours"], given["gains"], given["weights"], given["verdict"] = samples
        whole = {"ground": ground.flatten(0, 1)}
        if sharp:
            whole["frames"] = views.frames.flatten(0, 1)
        found = self.over_clips(
            given, whole, size, views.samples.shape[1] * views.frames.shape[3] * views.frames.shape[4]
        )
        spread, scatter, known, marked = found["fields"].split(1, 2)
        return Plates(found["colours"], spread, scatter, known, marked)
