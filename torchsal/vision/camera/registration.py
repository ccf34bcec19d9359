"""Laying frames over one another, so that the background stands still."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import blur, gradient_norm, project, resize
from ...ops.grids import neighbours, unit_grid
from ...runtime.chunks import Chunk, Chunked
from .fit import extent, rim_weights
from .homography import identity, shifts_by_parameter


def contrast(grey: Tensor, dark: float = 0.1) -> Tensor:
    """Return fine detail, relative to the brightness around it plus `dark`, so that exposure does not change it."""
    fine = blur(grey)
    around = blur(blur(fine, 2), 3)
    return (fine - around) / (around + dark)


class Greys(Chunked):
    """Turn `(B, M, 3, h, w)` frames into the `contrast` of their brightness at two smaller sizes."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        frames = chunk.rows["frames"]
        height, width = frames.shape[2], frames.shape[3]
        fine = resize(frames.mean(1, keepdim=True), height // 2, width // 2)
        return {"fine": contrast(fine), "coarse": contrast(resize(fine, height // 4, width // 4))}

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        """Each has a row for each frame of each clip."""
        everything = Chunk({"frames": frames.flatten(0, 1)}, {}, [])
        return self.in_chunks(everything, frames.shape[0], frames.shape[3] * frames.shape[4])


class Registration(Chunked):
    """Refine the homographies from key frames to other frames, on their pixels, by reweighted Lucas-Kanade steps.

    A guess that was chained over many frames has drifted, and one from flat ground has followed the object. So at
    each level, no motion at all is tried too, and the hypothesis under which more texture agrees is kept.
    """

    RIM_FADING = 1.5  # Milder than the flow's, since outliers show more clearly here.
    NOISE = 0.004  # In units of `contrast`.
    FIRST_SLACK = 1.0  # The misplacement, in pixels, up to which a pixel counts in a level's first step,
    SLACK = 0.35  # and in the later ones.
    HALF_TEXTURED = 0.01  # The gradient at which a pixel has half its say between the hypotheses.
    DAMPING = 1e-3  # Holds back the parameters that the texture does not fix.
    COMPACT_EXTENT = 0.4  # If all of a key's edges lie within this `extent`, they are an object on a bare ground.
    REST_BONUS = 1.02  # Resampling blurs noise, which would favour any motion over none.

    def __init__(self, steps: int = 3) -> None:
        super().__init__()
        self.steps = steps

    def closeness(self, errors: Tensor, allowed: Tensor) -> Tensor:
        return allowed / (allowed + blur(errors.square()))

    def level(self, images: Tensor, keys: Tensor, others: Tensor, homographies: Tensor) -> Tensor:
        """Refine the `(n * P, 3, 3)` homographies from `n` keys to the `n * P` others."""
        own, height, width = images[keys], images.shape[2], images.shape[3]
        shape, rows = [own.shape[0], -1, height, width], [own.shape[0], -1, height * width]
        grid, texture = unit_grid(own), blur(gradient_norm(own))
        places = grid[:2].T
        left, right, up, down = neighbours(own)
        across, downward = shifts_by_parameter(grid).unbind(0)
        slopes = ((right - left).view(rows) * (across * (width / 4))).addcmul(
            (down - up).view(rows), downward, value=height / 4
        )
        rim = rim_weights(places, self.RIM_FADING)
        pulls = slopes * rim
        products, pulls = (slopes[:, :, None] * pulls[:, None]).flatten(1, 2).mT, pulls.mT
        damping = (self.DAMPING * height * width * torch.eye(8, dtype=own.dtype, device=own.device)).flatten()
        at_first, allowed = [(self.NOISE + slack * texture).square() for slack in [self.FIRST_SLACK, self.SLACK]]
        for step in range(self.steps):
            seen, inside = project(images, others, homographies)
            errors = seen.view(shape) - own
            weights = self.closeness(errors, allowed if step > 0 else at_first).square().view(rows) * inside.view(rows)
            normal = torch.baddbmm(damping, weights, products).view(-1, 8, 8)
            change = torch.linalg.solve_ex(normal, (weights * errors.view(rows)).bmm(pulls).view(-1, 8))[0]
            homographies = homographies.baddbmm(homographies, F.pad(change, [0, 1]).view(-1, 3, 3), alpha=-1)

        seen, inside = project(images, others, homographies)
        textured = texture / (texture + self.HALF_TEXTURED)
        say = rim.view(height, width) * textured
        moved = (self.closeness(seen.view(shape) - own, allowed) * inside.view(shape) * say).sum([2, 3])
        resting = (self.closeness(images[others].view(shape) - own, allowed) * say).sum([2, 3])
        return torch.where((self.REST_BONUS * resting >= moved).view(-1, 1, 1), identity(own), homographies)

    def is_bare(self, frames: Tensor) -> Tensor:
        """Return whether all the texture of `(n, 3, h, w)` frames is one thing, which a registration would follow."""
        edges = gradient_norm(blur(frames)).square()
        textured = (edges / (edges + self.HALF_TEXTURED**2)).flatten(1) ** 4
        return extent(unit_grid(edges)[:2].T, textured) < self.COMPACT_EXTENT

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        keys, others, homographies = (
            chunk.rows["keys"],
            chunk.rows["others"].flatten(),
            chunk.rows["guesses"].flatten(0, 1),
        )
        for name in ["coarse", "fine"]:
            homographies = self.level(chunk.whole[name], keys, others, homographies)
        is_bare = self.is_bare(chunk.whole["halves"][keys]).view(-1, 1, 1, 1)
        return {
            "homographies": torch.where(is_bare, identity(homographies), homographies.view(chunk.rows["guesses"].shape))
        }

    def forward(self, levels: dict[str, Tensor], keys: Tensor, others: Tensor, guesses: Tensor) -> Tensor:
        """Return `(B, R, P, 3, 3)`, from `(B, R)` `keys` to their `(B, R, P)` `others`, all rows of `levels`.

        Those are what `Greys` returns, and the frames themselves as `halves`.
        """
        rows = {"keys": keys.flatten(), "others": others.flatten(0, 1), "guesses": guesses.flatten(0, 1)}
        found = self.in_chunks(Chunk(rows, levels, []), keys.shape[0], 2 * levels["fine"][0].numel() * others.shape[2])
        return found["homographies"].view(guesses.shape)
