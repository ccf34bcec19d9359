"""The background of each key frame, as the low-rank part of its aligned samples."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import blur, gradient_norm, mean_shift, project, resize
from ..vision.batched import as_rows, ramp
from ..vision.chunks import Chunk, Chunked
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

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, frames, ground = chunk.rows["samples"], chunk.whole["frames"], chunk.whole["ground"]
        homographies, sizes = chunk.rows["homographies"].flatten(0, 1), list(rows.shape)
        height, width = ground.shape[2], ground.shape[3]
        large = project(frames, rows.flatten(), homographies)[0]
        scores, inside = project(ground, rows.flatten(), homographies)
        free, worth = scores.split(1, 1)
        small, weights = resize(large, height, width), inside * (free.square() + self.MARKED_SAY) * worth.square()

        # The key's light is the first guess, and then the picture's.
        key = small.unflatten(0, sizes)[:, 0]
        samples = self.lighting.relit(small, self.lighting(small, key, weights)).unflatten(0, sizes)
        plate = self.picture(samples, weights.unflatten(0, sizes))
        gains = self.lighting(small, plate, weights)
        samples = self.lighting.relit(small, gains).unflatten(0, sizes)
        free, inside, weights = free.unflatten(0, sizes), inside.unflatten(0, sizes), weights.unflatten(0, sizes)
        squares = self.misfit(samples, plate)
        turning = self.turning(samples, plate, inside * free)
        fit = (weights / (1 + squares / self.FIT**2)).sum([3, 4], keepdim=True)
        fit = fit / (weights.sum([3, 4], keepdim=True) + 1e-6)
        fit = (fit / (fit.amax(1, keepdim=True) + 1e-6)) ** self.FIT_POWER

        verdict = self.ghosts(samples, plate, squares, inside)
        verdict = torch.minimum(verdict, verdict * free)  # What motion marked is no ground.
        odds = torch.exp(self.GHOST_ODDS * verdict.clamp(-self.MOST_VERDICT, self.MOST_VERDICT))
        weights, inside = weights * fit * odds, inside * fit
        plate = self.picture(samples, weights)
        squares = self.misfit(samples, plate)
        inliers = 1 / (1 + squares / self.INLIER**2).square()
        uncovered = (inliers * inside * ramp(verdict, 0.0, self.SURE_VERDICT)).amax(1)
        seen = (inliers * inside * free**4).sum(1)
        known = 1 - torch.exp(-seen / self.ENOUGH_SAMPLES) * (1 - uncovered)
        counted = inside * (free.square() + self.MARKED_SAY / 3) * odds.clamp(max=1)
        spread = self.spread(squares, counted * torch.lerp(inliers, torch.ones_like(inliers), 1 - uncovered[:, None]))

        steady = ((inliers * inside).sum(1) / (inside.sum(1) + 1)) ** 4
        edges = gradient_norm(plate)
        exact = 1 / (1 + (squares / (self.NOISE + self.STILL * edges[:, None]).square()).square())
        still = ((exact * inside).sum(1) / (inside.sum(1) + 1)) ** 4 * edges / (edges + self.HALF_TEXTURED)

        # Only the samples that agree with the small picture make the large one.
        large = self.lighting.relit(large, gains).unflatten(0, sizes)
        chosen = resize((weights * inliers).flatten(0, 1), frames.shape[2], frames.shape[3]).unflatten(0, sizes)
        colours = mean_shift(large, chosen, resize(plate, frames.shape[2], frames.shape[3]), 1.0)
        return {
            "colours": colours,
            "spread": spread,
            "known": known,
            "steady": steady,
            "still": still,
            "turning": turning,
        }

    def forward(self, views: Views, ground: Tensor) -> Plates:
        """`ground`, `(B, M, 2, h, w)`, is what `Ground` says of each of `views.frames`."""
        clips, count = ground.shape[0], ground.shape[1]
        samples = as_rows(views.samples.expand(clips, -1, -1), count).flatten(0, 1)
        rows = {"samples": samples, "homographies": views.to_samples.flatten(0, 1)}
        whole = {"frames": views.frames.flatten(0, 1), "ground": ground.flatten(0, 1)}
        pixels = samples.shape[1] * views.frames.shape[3] * views.frames.shape[4]
        found = self.in_chunks(Chunk(rows, whole, []), clips, pixels)
        found = {name: values.unflatten(0, [clips, -1]) for name, values in found.items()}
        return Plates(
            found["colours"], found["spread"], found["known"], found["steady"], found["still"], found["turning"]
        )
