"""Robust PCA (Eq. 3) by inexact augmented Lagrange multipliers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .dispatch import like_first, operator
from .signature import Shaped, floats
from .switch import Switchable
from .tracing import can_read_back


def sparse_step_reference(
    matrix: Tensor, shifted: Tensor, low_rank: Tensor, thresholds: Tensor, decay: float
) -> tuple[Tensor, Tensor]:
    multiplier = (shifted - low_rank) * decay
    rest, limit = matrix - low_rank + multiplier, thresholds[:, None, None]
    sparse = rest - rest.clamp(-limit, limit)
    return sparse.contiguous(), (matrix - sparse + multiplier).contiguous()


def orthogonal_rows_reference(matrix: Tensor) -> Tensor:
    _, values, right = torch.linalg.svd(matrix.detach(), full_matrices=False)
    return (values[:, :, None] * right).contiguous()


@operator(
    sparse_step_reference,
    lambda matrix, *_: (matrix.new_empty(matrix.shape), matrix.new_empty(matrix.shape)),
    matrix=floats("B m n"),
    shifted=floats("B m n"),
    low_rank=floats("B m n"),
    thresholds=floats("B"),
)
def sparse_step(
    matrix: Tensor, shifted: Tensor, low_rank: Tensor, thresholds: Tensor, decay: float
) -> tuple[Tensor, Tensor]:
    """The element-wise half of an iteration. Returns the sparse part, and the next matrix to shrink.

    `shifted` is the matrix whose singular values were shrunk to give `low_rank`.
    """
    return torch.ops.torchsal.sparse_step(matrix, shifted, low_rank, thresholds, decay)


@operator(orthogonal_rows_reference, like_first, matrix=Shaped(("B", "m", "n"), (torch.float64,)))
def orthogonal_rows(matrix: Tensor) -> Tensor:
    """Turn the rows of `(B, m, n)` matrices, `m <= n`, until they are orthogonal. No gradient passes."""
    return torch.ops.torchsal.orthogonal_rows(matrix)


def eigenvectors(gram: Tensor, start: Tensor, widest: int = 32) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues of `gram` and its eigenvectors as rows, starting from the rows of `start`.

    Up to `widest` columns one block of threads suits a matrix, and nothing waits for the device. Past that, torch's
    solver is the faster one.
    """
    if gram.shape[1] > widest:
        values, vectors = torch.linalg.eigh(gram)
        return values, vectors.mT
    # The shift gives every row a length, so that the vectors stay a whole basis.
    shift = 1e-10 * gram.diagonal(dim1=1, dim2=2).sum(1, keepdim=True) + 1e-30
    rows = orthogonal_rows(torch.baddbmm(shift[:, :, None] * start, start, gram))
    lengths = torch.linalg.vector_norm(rows, dim=2)
    return lengths - shift, rows / lengths[:, :, None]


def shrink_factor(gram: Tensor, squares: Tensor, basis: Tensor, threshold: Tensor) -> Tensor:
    """Return `W` such that `M @ W` is `M` with its singular values lowered by `threshold`, `(B, 1)`.

    The rows of `basis` are the eigenvectors of `gram = M.mT @ M`, and `squares` its eigenvalues. Both are constants.
    The gradient for `gram` comes from divided differences of the shrinking function, which are bounded where the
    eigenvectors' own gradient is not: at repeated and at zero singular values.
    """
    values = squares.clamp(min=threshold.square()).sqrt()
    kept = 1 - threshold / values
    factor = basis.mT @ (kept[:, :, None] * basis)
    if not gram.requires_grad:
        return factor
    down, across, active = values[:, :, None], values[:, None], squares > threshold.square()
    both = threshold[:, :, None] / (down * across * (down + across))
    mixed = active[:, :, None] != active[:, None]
    only_one = (kept[:, :, None] - kept[:, None]) / torch.where(mixed, squares[:, :, None] - squares[:, None], 1.0)
    slopes = torch.where(mixed, only_one, both * active[:, None]).detach()
    return factor + basis.mT @ (slopes * (basis @ (gram - gram.detach()) @ basis.mT)) @ basis


class Decomposition(NamedTuple):
    low_rank: Tensor
    sparse: Tensor


def _solve(
    matrix: Tensor, tolerance: float, max_iterations: int, growth: float, between_checks: int = 10
) -> Decomposition:
    """Decompose `(B, m, n)` matrices of norm 1 or 0, with `m >= n`."""
    count, rows, columns = matrix.shape[0], matrix.shape[1], matrix.shape[2]
    basis = torch.eye(columns, dtype=matrix.dtype, device=matrix.device).expand(count, -1, -1)
    low_rank, sparse, shifted = torch.zeros_like(matrix), torch.zeros_like(matrix), matrix
    best = Decomposition(low_rank, sparse)
    threshold = matrix.new_full([count, 1], 1 / 2)  # Half of the most that a singular value can be.
    done = torch.zeros(count, 1, 1, dtype=torch.bool, device=matrix.device)
    for start in range(0, max_iterations, between_checks):
        if start > 0 and can_read_back(done) and bool(done.all()):
            break
        for _ in range(min(between_checks, max_iterations - start)):
            sparse, shifted = sparse_step(matrix, shifted, low_rank, threshold[:, 0] / math.sqrt(rows), 1 / growth)
            gram = shifted.mT @ shifted
            squares, basis = eigenvectors(gram.detach(), basis)
            low_rank = shifted @ shrink_factor(gram, squares, basis, threshold)
            threshold = threshold / growth
        # A matrix keeps the answer with which it converged, so that its batch does not affect the result.
        best = Decomposition(torch.where(done, best.low_rank, low_rank), torch.where(done, best.sparse, sparse))
        gap = torch.linalg.vector_norm((matrix - low_rank - sparse).detach(), dim=[1, 2], keepdim=True)
        done = done | (gap <= tolerance)
    return best


def robust_pca(matrix: Tensor, tolerance: float = 1e-6, max_iterations: int = 80, growth: float = 1.5) -> Decomposition:
    """Split `(..., m, n)` matrices into a low-rank and a sparse part, with `lambda = 1 / sqrt(max(m, n))`.

    It works in float64 on the Gram matrix of the shorter side.

    Args:
        matrix: the matrices, of any floating type.
        tolerance: it stops once the parts add up to the input within this share of its norm. That check reads back,
            so it is made once every ten iterations.
        max_iterations: the most iterations that run.
        growth: the factor on the penalty in each iteration. A larger one converges sooner, and less exactly.

    Example:
        >>> robust_pca(torch.ones(20, 5)).sparse.abs().max() < 1e-4
        tensor(True)
    """
    if matrix.dim() < 2 or not matrix.is_floating_point():
        raise ValueError(f"expected floating-point matrices of shape (..., m, n), got shape {matrix.shape}")
    if matrix.numel() == 0:
        return Decomposition(matrix.clone(), matrix.clone())
    wide = matrix.shape[-2] < matrix.shape[-1]
    tall = (matrix.mT if wide else matrix).double()
    scale = torch.linalg.vector_norm(tall, dim=[-2, -1], keepdim=True).clamp(min=1e-100)
    stack = (tall / scale).reshape(-1, tall.shape[-2], tall.shape[-1]).contiguous()
    low_rank, sparse = _solve(stack, tolerance, max_iterations, growth)
    parts = (torch.stack([low_rank.view(tall.shape), sparse.view(tall.shape)]) * scale).to(matrix.dtype)
    parts = parts.mT if wide else parts
    return Decomposition(parts[0], parts[1])


class RobustPCA(Switchable):
    """`robust_pca` as a module."""

    def __init__(self, tolerance: float = 1e-6, max_iterations: int = 80, growth: float = 1.5) -> None:
        super().__init__()
        self.tolerance, self.max_iterations, self.growth = tolerance, max_iterations, growth

    def forward(self, matrix: Tensor) -> Decomposition:
        return robust_pca(matrix, self.tolerance, self.max_iterations, self.growth)
