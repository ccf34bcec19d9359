"""Registering frames by their pixels, so that the background stands still."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import blur, gradient_norm, project, resize
from ...ops.grids import neighbours, unit_grid
from ...runtime.chunks import Chunk, Chunked
from .fit import border_prior, spatial_spread
from .homography import identity, warp_jacobian


def local_contrast(grey: Tensor, black: float = 0.1) -> Tensor:
    """Return the detail of `(n, 1, h, w)` images over their local brightness plus `black`, to cancel the exposure."""
    fine = blur(grey)
    brightness = blur(blur(fine, 2), 3)
    return (fine - brightness) / (brightness + black)


class ContrastPyramid(Chunked):
    """Return the `local_contrast` of `(B, M, 3, h, w)` frames as `B * M` grey images: `fine` and `coarse`."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        height, width = chunk.rows["frames"].shape[2:]
        grey = resize(chunk.rows["frames"].mean(1, keepdim=True), height // 2, width // 2)
        return {"fine": local_contrast(grey), "coarse": local_contrast(resize(grey, height // 4, width // 4))}

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        clips, _, _, height, width = frames.shape
        return self.in_chunks(Chunk({"frames": frames.flatten(0, 1)}, {}, []), clips, height * width)


class Registration(Chunked):
    """Refine the homographies from key frames to other frames, by reweighted Lucas-Kanade steps at two scales.

    A guess that was chained over many frames has drifted, and one from a flat background has followed the object. So
    at each scale the identity is tried too, and the homography under which more texture agrees is kept.
    """

    STEPS = 3  # The Lucas-Kanade steps at each scale.
    BORDER_DECAY = 1.5  # The decay of the `border_prior`. It is milder than the flow's, as outliers show clearly here.
    NOISE = 0.004  # The error that is tolerated without texture, in units of `local_contrast`.
    TOLERANCES = (1.0, 0.35)  # The misalignment in pixels up to which a pixel counts: in the first step, and later.
    TEXTURE_MIDPOINT = 0.01  # The gradient at which a pixel counts as half textured.
    DAMPING = 1e-3  # The damping for each pixel. It holds back the parameters that the texture does not fix.
    MIN_TEXTURE_SPREAD = 0.4  # Edges of less `spatial_spread` than this are one object on a plain background.
    IDENTITY_BONUS = 1.02  # A factor on the identity's score. Resampling blurs noise, which would favour any motion.

    def __init__(self) -> None:
        super().__init__()
        self.pyramid = ContrastPyramid()

    def inliers(self, errors: Tensor, squared_tolerance: Tensor) -> Tensor:
        """Return 1 where the errors around a pixel are 0, and 0.5 where they reach the tolerance."""
        return squared_tolerance / (squared_tolerance + blur(errors.square()))

    def refine(self, images: Tensor, keys: Tensor, others: Tensor, homographies: Tensor) -> Tensor:
        """Refine `(n * P, 3, 3)` homographies from `n` keys to `P` others each. Both index `(M, 1, h, w)` images."""
        template, height, width = images[keys], images.shape[2], images.shape[3]
        shape, flat = [template.shape[0], -1, height, width], [template.shape[0], -1, height * width]
        grid, texture = unit_grid(template), blur(gradient_norm(template))
        left, right, up, down = neighbours(template)
        x_jacobian, y_jacobian = warp_jacobian(grid).unbind(0)
        jacobian = (right - left).view(flat) * (x_jacobian * (width / 4))
        jacobian = jacobian.addcmul((down - up).view(flat), y_jacobian, value=height / 4)
        prior = border_prior(grid[:2].T, self.BORDER_DECAY)
        weighted = jacobian * prior
        products, weighted = (jacobian[:, :, None] * weighted[:, None]).flatten(1, 2).mT, weighted.mT
        damping = (self.DAMPING * height * width * torch.eye(8, dtype=images.dtype, device=images.device)).flatten()
        loose, tight = [torch.rsub(texture, self.NOISE, alpha=-pixels).square() for pixels in self.TOLERANCES]
        for step in range(self.STEPS):
            warped, inside = project(images, others, homographies)
            errors = warped.view(shape) - template
            weights = self.inliers(errors, tight if step > 0 else loose).square().view(flat) * inside.view(flat)
            hessian = torch.baddbmm(damping, weights, products).view(-1, 8, 8)
            update = torch.linalg.solve_ex(hessian, (weights * errors.view(flat)).bmm(weighted).view(-1, 8))[0]
            homographies = homographies.baddbmm(homographies, F.pad(update, [0, 1]).view(-1, 3, 3), alpha=-1)

        warped, inside = project(images, others, homographies)
        weights = prior.view(height, width) * (texture / (texture + self.TEXTURE_MIDPOINT))
        score = (self.inliers(warped.view(shape) - template, tight) * inside.view(shape) * weights).sum([2, 3])
        identity_score = (self.inliers(images[others].view(shape) - template, tight) * weights).sum([2, 3])
        is_at_rest = self.IDENTITY_BONUS * identity_score >= score
        return torch.where(is_at_rest.view(-1, 1, 1), identity(images), homographies)

    def has_plain_background(self, frames: Tensor) -> Tensor:
        """Return whether all texture of each of `(n, 3, h, w)` frames is one object, which the steps would follow."""
        edges = gradient_norm(blur(frames)).square()
        textured = (edges / (edges + self.TEXTURE_MIDPOINT**2)).flatten(1) ** 4
        return spatial_spread(unit_grid(edges)[:2].T, textured) < self.MIN_TEXTURE_SPREAD

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        keys, others, guesses = chunk.rows["keys"], chunk.rows["others"].flatten(), chunk.rows["guesses"]
        homographies = guesses.flatten(0, 1)
        for scale in ["coarse", "fine"]:
            homographies = self.refine(chunk.whole[scale], keys, others, homographies)
        is_plain = self.has_plain_background(chunk.whole["frames"][keys]).view(-1, 1, 1, 1)
        return {"homographies": torch.where(is_plain, identity(guesses), homographies.view(guesses.shape))}

    def forward(self, frames: Tensor, keys: Tensor, others: Tensor, guesses: Tensor) -> Tensor:
        """Refine `(B, R, P, 3, 3)` guesses from `(B, R)` keys to `(B, R, P)` others, which index all clips' frames."""
        whole = self.pyramid(frames)
        whole["frames"] = frames.flatten(0, 1)
        rows = {"keys": keys, "others": others, "guesses": guesses}
        return self.over_clips(rows, whole, [], 2 * whole["fine"][0].numel() * others.shape[2])["homographies"]
