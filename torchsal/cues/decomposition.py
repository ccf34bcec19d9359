"""The background of each key frame, as the low-rank part of its aligned samples."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import blur, gradient_norm, mean_shift, project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows, ramp
from ..vision.views import Views
from .ghosts import GhostTest
from .lighting import Lighting


class Plates(NamedTuple):
    """The background of `R` key frames. `h x w` is half the working size `H x W`.

    Attributes:
        colours: `(B, R, 3, H, W)`, under the key's light.
        spread: `(B, R, 1, h, w)`, how far the background's samples scatter around those.
        known: `(B, R, 1, h, w)` in [0, 1], how surely the ground itself was seen there.
        steady: likewise, how far nearly all samples agree, whatever they were taken for.
        still: likewise, where a texture stayed exactly as it is in all samples, whatever it was taken for.
        turning: `(B, R)`, the share of the frame that a second component changes as one, as in a dissolve.
    """

    colours: Tensor
    spread: Tensor
    known: Tensor
    steady: Tensor
    still: Tensor
    turning: Tensor


class Samples(NamedTuple):
    """The `S` aligned samples of `n` keys, on the flow's grid.

    Attributes:
        colours: `(n, S, 3, h, w)` under one light.
        weights: `(n, S, 1, h, w)`.
        free: of that shape, where motion marked nothing.
        inside: of that shape, where they exist.
        times: `(n, S)`, their order in time.
    """

    colours: Tensor
    weights: Tensor
    free: Tensor
    inside: Tensor
    times: Tensor


class Solution(NamedTuple):
    """A `plate`, `(n, 3, h, w)`, and as `(n, S, 1, h, w)` what its samples are to it.

    Attributes:
        plate: on the flow's grid.
        squares: their mean squared differences from it.
        inliers: in [0, 1], how far they agree with it.
        weights: what it was solved with.
        verdict: the ghost test's.
    """

    plate: Tensor
    squares: Tensor
    inliers: Tensor
    weights: Tensor
    verdict: Tensor


class Decomposition(Chunked):
    """Robust PCA with missing entries: split aligned samples into one picture under changing light, and the rest.

    It alternates between the picture, each sample's light, and the entries' weights. An object that lingers would
    get into a plain low-rank part, so the weights start from what motion marked, and the `GhostTest` corrects them.
    """

    TOLERANCES = (1.0, 0.12, 0.08, 0.05, 0.04)  # On the colours, narrowing from a plain mean to the densest cluster.
    INLIER = 0.04  # The last of those.
    MARKED_SAY = 0.03  # What a sample counts for where it is marked as an object.
    FIT = 0.03  # A sample counts as far as it lies within this of the picture, all over,
    FIT_POWER = 3  # to this power, which leaves out one that is misaligned or of another scene.
    GHOST_ODDS = 20.0  # The logarithm of the factor on a sample's weight, for a verdict of 1.
    MOST_VERDICT = 0.25  # A larger one counts as this, which lets one sample outweigh all the others.
    SURE_VERDICT = 0.15  # From this verdict on, one sample of the ground is enough to know it.
    UNCOVERED = (0.1, 0.4)  # How well that sample must fit. The object that it lacks has counted against it.
    ENOUGH_SAMPLES = 1.5  # Otherwise the doubt falls by e with this many.
    NEAR = 7  # The first samples, which lie within a second of the key.
    OUTLIERS = 0.2  # The share of a pixel's samples that may be objects without raising its spread.
    FIRST_SPREAD = 0.02
    STILL = 0.15  # A still texture stays within this many pixels of its place,
    NOISE = 0.006  # beside this much noise.
    HALF_TEXTURED = 0.02  # The gradient at which a pixel is half textured.

    def __init__(self) -> None:
        super().__init__()
        self.lighting, self.ghosts = Lighting(), GhostTest()

    def picture(self, samples: Tensor, weights: Tensor) -> Tensor:
        """Return the `(n, 3, h, w)` colour on which most of `(n, S, 3, h, w)` samples agree."""
        plate = samples[:, 0]
        for tolerance in self.TOLERANCES:
            plate = mean_shift(samples, weights, plate, tolerance)
        return plate

    def misfit(self, samples: Tensor, plate: Tensor) -> Tensor:
        return (samples - plate[:, None]).square().mean(2, keepdim=True)

    def spread(self, squares: Tensor, weights: Tensor) -> Tensor:
        """Return a robust scale of the `(n, S, 1, h, w)` squares, over the samples and the pixels around."""
        total = blur(weights.sum(1)) + self.OUTLIERS / 2
        variance = torch.full_like(total, self.FIRST_SPREAD**2)
        for _ in range(4):
            beyond = blur((weights * squares / squares.add(variance[:, None], alpha=4)).sum(1))
            variance = variance * (beyond / self.OUTLIERS + self.OUTLIERS / 2) / total + 1e-7
        return variance.sqrt()

    def turning(self, samples: Tensor, plate: Tensor, weights: Tensor) -> Tensor:
        """Return the `(n,)` largest eigenvalue of the mean Gram matrix of the near samples' saturated residuals."""
        residuals = (samples[:, : self.NEAR] - plate[:, None]).mean(2, keepdim=True)
        signs = (residuals * weights[:, : self.NEAR] / (residuals.abs() + self.INLIER)).flatten(2)
        gram = signs @ signs.mT / (signs.shape[1] * signs.shape[2])
        return ((gram @ gram).square().sum([1, 2]) + 1e-24) ** 0.25

    def fitness(self, squares: Tensor, weights: Tensor) -> Tensor:
        """Return `(n, S, 1, 1, 1)`: how well each sample fits all over, against the best."""
        fit = (weights / (1 + squares / self.FIT**2)).sum([3, 4], keepdim=True)
        fit = fit / (weights.sum([3, 4], keepdim=True) + 1e-6)
        return (fit / (fit.amax(1, keepdim=True) + 1e-6)) ** self.FIT_POWER

    def odds(self, verdict: Tensor) -> Tensor:
        return torch.exp(self.GHOST_ODDS * verdict.clamp(-self.MOST_VERDICT, self.MOST_VERDICT))

    def describe(self, solved: Solution, samples: Samples, counts: Tensor) -> dict[str, Tensor]:
        """Say how far to trust a plate. `counts` is where each sample exists, times its `fitness`."""
        free, inliers, agreeing = samples.free, solved.inliers, solved.inliers * counts
        uncovered = ramp((agreeing * ramp(solved.verdict, 0.0, self.SURE_VERDICT)).amax(1), *self.UNCOVERED)
        known = 1 - torch.exp(-(agreeing * free**4).sum(1) / self.ENOUGH_SAMPLES) * (1 - uncovered)
        # Where the ground was uncovered, the samples that differ show the object, however many they are.
        scattered = counts * (free.square() + self.MARKED_SAY / 3) * self.odds(solved.verdict).clamp(max=1)
        spread = self.spread(solved.squares, scattered * (1 - uncovered[:, None] * (1 - inliers)))
        total, edges = counts.sum(1) + 1, gradient_norm(solved.plate)
        exact = 1 / (1 + (solved.squares / (self.NOISE + self.STILL * edges[:, None]).square()).square())
        still = ((exact * counts).sum(1) / total) ** 4 * edges / (edges + self.HALF_TEXTURED)
        # What the last window did not know for ground may have moved before this one began.
        still = still * (1 - ((samples.times < 0)[..., None, None, None] * (1 - exact * free)).amax(1))
        return {"spread": spread, "known": known, "steady": (agreeing.sum(1) / total) ** 4, "still": still}

    def solve(self, samples: Samples, plate: Tensor, squares: Tensor, rounds: int) -> Solution:
        """Let the ghost test correct the weights of a first `plate`, and solve again, `rounds` times."""
        colours, weights, free, inside, times = samples
        verdict, corrected = torch.zeros_like(squares), weights
        for _ in range(rounds):
            found = self.ghosts(colours, plate, squares, inside, times)
            found = torch.minimum(found, found * free.square())  # What motion marked is no ground.
            verdict = verdict + found.clamp(-self.MOST_VERDICT, self.MOST_VERDICT)
            corrected = weights * self.odds(verdict)
            plate = self.picture(colours, corrected)
            squares = self.misfit(colours, plate)
        return Solution(plate, squares, 1 / (1 + squares / self.INLIER**2).square(), corrected, verdict)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, frames, ground = chunk.rows["samples"], chunk.whole["frames"], chunk.whole["ground"]
        homographies, sizes = chunk.rows["homographies"].flatten(0, 1), list(rows.shape)
        large = project(frames, rows.flatten(), homographies)[0]
        scores, inside = project(ground, rows.flatten(), homographies)
        free, worth = scores.split(1, 1)
        small = resize(large, ground.shape[2], ground.shape[3])
        weights = inside * (free.square() + self.MARKED_SAY) * worth.square()

        # The key's light is the first guess, and then the picture's.
        gains = self.lighting(small, small.unflatten(0, sizes)[:, 0], weights)
        plate = self.picture(self.lighting.relit(small, gains).unflatten(0, sizes), weights.unflatten(0, sizes))
        gains = self.lighting(small, plate, weights)
        samples = self.lighting.relit(small, gains).unflatten(0, sizes)
        free, inside, weights = free.unflatten(0, sizes), inside.unflatten(0, sizes), weights.unflatten(0, sizes)
        squares = self.misfit(samples, plate)
        fitness = self.fitness(squares, weights)
        weighed = Samples(samples, weights * fitness, free, inside, chunk.rows["times"])
        solved = self.solve(weighed, plate, squares, chunk.sizes[0])

        found = self.describe(solved, weighed, inside * fitness)
        found["turning"] = self.turning(samples, plate, inside * free)
        # The large plate is the mean of the samples that agree with the small one, each under its own gain.
        shares = solved.weights * solved.inliers + 1e-12
        shares = (shares / shares.sum(1, keepdim=True)).flatten(0, 1) * resize(gains, small.shape[2], small.shape[3])
        height, width = frames.shape[2], frames.shape[3]
        black = resize(self.lighting.BLACK * (shares.unflatten(0, sizes).sum(1) - 1), height, width)
        found["colours"] = resize(shares, height, width).mul_(large).unflatten(0, sizes).sum(1) + black
        return found

    def forward(self, views: Views, ground: Tensor, rounds: int = 1) -> Plates:
        """`ground`, `(B, M, 2, h, w)`, is what `Ground` says of `views.frames`. See `solve` for `rounds`."""
        clips, count = ground.shape[0], ground.shape[1]
        samples = as_rows(views.samples.expand(clips, -1, -1), count).flatten(0, 1)
        rows = {
            "samples": samples,
            "homographies": views.to_samples.flatten(0, 1),
            "times": views.times.repeat(clips, 1),
        }
        whole = {"frames": views.frames.flatten(0, 1), "ground": ground.flatten(0, 1)}
        pixels = samples.shape[1] * views.frames.shape[3] * views.frames.shape[4]
        found = self.in_chunks(Chunk(rows, whole, [rounds]), clips, pixels)
        found = {name: values.unflatten(0, [clips, -1]) for name, values in found.items()}
        return Plates(
            found["colours"], found["spread"], found["known"], found["steady"], found["still"], found["turning"]
        )
