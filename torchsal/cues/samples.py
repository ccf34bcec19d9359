"""The samples of each key frame's background: aligned, under one light, and weighed."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import mean_shift, project
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows
from ..vision.camera.alignment import Views
from .ghosts import GhostTest
from .lighting import Lighting


class Samples(NamedTuple):
    """The `S` samples of `R` key frames, on the flow's grid `h x w`.

    Attributes:
        colours: `(B, R, S, 3, h, w)`, under the key's light.
        gains: `(B, R, S, 3, ., .)`, which brought them there.
        weights: `(B, R, S, 1, h, w)`: 0 where a sample has no pixels, and low for one that fits badly all over.
        verdict: of that shape, the `GhostTest`'s. It is positive where this sample shows the ground and most do not.
    """

    colours: Tensor
    gains: Tensor
    weights: Tensor
    verdict: Tensor


def commonest_colour(samples: Tensor, weights: Tensor) -> Tensor:
    """Return the `(n, 3, h, w)` colour on which most of `(n, S, 3, h, w)` samples agree: their weighted mode."""
    plate = samples[:, 0]
    for tolerance in [1.0, 0.12, 0.07, 0.04]:  # It narrows from a plain mean to the densest cluster.
        plate = mean_shift(samples, weights, plate, tolerance)
    return plate


def misfit(samples: Tensor, plate: Tensor) -> Tensor:
    """Return the `(n, S, 1, h, w)` mean squared differences of samples from their plate."""
    return (samples - plate[:, None]).square().mean(2, keepdim=True)


def ground_weights(free: Tensor, worth: Tensor, marked: float = 0.03) -> Tensor:
    """Return a sample's weight, from what `BackgroundWeights` says of it. A marked pixel keeps the weight `marked`."""
    return (free.square() + marked) * worth.square()


def verdict_odds(verdict: Tensor, most: float = 0.25, steepness: float = 20.0) -> Tensor:
    """Return the factor on a sample's weight. At the `most` verdict, one sample outweighs all the others."""
    return torch.exp(steepness * verdict.clamp(-most, most))


def sample_rows(views: Views) -> dict[str, Tensor]:
    """Return each key's `(B, R, S)` samples, as rows among all clips' frames, and the homographies to them."""
    clips, count = views.frames.shape[0], views.frames.shape[1]
    return {"samples": as_rows(views.samples.expand(clips, -1, -1), count), "homographies": views.to_samples}


class Sampling(Chunked):
    """Model a key's samples as one picture under smoothly changing light, plus outliers.

    It alternates between the picture and each sample's light. An object that lingers would get into the picture, so
    what motion marked has a low weight, and the `GhostTest` says where it got in all the same.
    """

    FIT = 0.03  # A sample counts as far as it lies within this of the picture, all over,
    FIT_POWER = 3  # to this power, which leaves out one that is misaligned or of another scene.

    def __init__(self) -> None:
        super().__init__()
        self.lighting, self.ghosts = Lighting(), GhostTest()

    def fitness(self, squares: Tensor, weights: Tensor) -> Tensor:
        """Return `(n, S, 1, 1, 1)`: how well each sample fits all over, against the best."""
        fit = (weights / (1 + squares / self.FIT**2)).sum([3, 4], keepdim=True)
        fit = fit / (weights.sum([3, 4], keepdim=True) + 1e-6)
        return (fit / (fit.amax(1, keepdim=True) + 1e-6)) ** self.FIT_POWER

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, homographies = chunk.rows["samples"], chunk.rows["homographies"].flatten(0, 1)
        seen, inside = project(chunk.whole["halves"], rows.flatten(), homographies)
        free, worth = project(chunk.whole["ground"], rows.flatten(), homographies)[0].split(1, 1)
        weights, sizes = inside * ground_weights(free, worth), list(rows.shape)

        # The key's light is the first guess, and then the picture's.
        gains = self.lighting(seen, seen.unflatten(0, sizes)[:, 0], weights)
        plate = commonest_colour(self.lighting.relit(seen, gains).unflatten(0, sizes), weights.unflatten(0, sizes))
        gains = self.lighting(seen, plate, weights)
        colours, gains, free, inside, weights = [
            one.unflatten(0, sizes) for one in [self.lighting.relit(seen, gains), gains, free, inside, weights]
        ]
        squares = misfit(colours, plate)
        fitness = self.fitness(squares, weights)
        verdict = self.ghosts(colours, plate, squares, inside, chunk.rows["times"])
        for _ in range(chunk.sizes[0] - 1):
            verdict = torch.minimum(verdict, verdict * free.square())
            plate = commonest_colour(colours, weights * fitness * verdict_odds(verdict))
            verdict = verdict + self.ghosts(colours, plate, misfit(colours, plate), inside, chunk.rows["times"])
        return {"colours": colours, "gains": gains, "weights": inside * fitness, "verdict": verdict}

    def forward(self, views: Views, ground: Tensor, rounds: int) -> Samples:
        """`ground` is the `BackgroundWeights` of `views.frames`. The ghost test runs `rounds` times."""
        given = sample_rows(views)
        given["times"] = views.times.expand(ground.shape[0], -1, -1)
        whole = {"halves": views.halves.flatten(0, 1), "ground": ground.flatten(0, 1)}
        found = self.over_clips(given, whole, [rounds], 2 * views.times.shape[1] * ground.shape[3] * ground.shape[4])
        return Samples(found["colours"], found["gains"], found["weights"], found["verdict"])
