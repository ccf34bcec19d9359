"""Robust PCA (Eq. 3) by inexact augmented Lagrange multipliers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .native import Operator, register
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


register("sparse_step", sparse_step_reference, lambda m, *_: (m.new_empty(m.shape), m.new_empty(m.shape)))
register("orthogonal_rows", orthogonal_rows_reference, lambda matrix: matrix.new_empty(matrix.shape))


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
    a, b, active = values[:, :, None], values[:, None], squares > threshold.square()
    both = threshold[:, :, None] / (a * b * (a + b))
    mixed = active[:, :, None] != active[:, None]
    one = (kept[:, :, None] - kept[:, None]) / torch.where(mixed, squares[:, :, None] - squares[:, None], 1.0)
    slopes = torch.where(mixed, one, both * active[:, None]).detach()
    return factor + basis.mT @ (slopes * (basis @ (gram - gram.detach()) @ basis.mT)) @ basis


def shrink_leading(matrix: Tensor, gram: Tensor, threshold: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """Lower the singular values of `matrix` by `threshold`. Also returns the next call's `start`, as rows.

    At a large size and a low rank it tries subspace iteration from `start`. It keeps that only if it has converged
    and, as a Cholesky factor proves, has missed no value above the threshold.
    """
    floor, vectors, squares, proven = threshold.square(), start.mT, threshold, False
    if 4 * start.shape[1] + 50 <= gram.shape[1]:
        for _ in range(4):
            vectors = torch.linalg.qr(gram @ vectors)[0]
        squares, turn = torch.linalg.eigh(vectors.mT @ gram @ vectors)
        vectors = vectors @ turn
        found, scaled = vectors * (squares > floor)[:, None], vectors * squares[:, None]
        error = (gram @ found - scaled * (squares > floor)[:, None]).square().sum(1)
        rest = torch.diag_embed(floor.expand(-1, gram.shape[1])) - gram + found @ scaled.mT
        proven = bool((error <= 1e-16 * squares.abs()).all()) and not bool(torch.linalg.cholesky_ex(rest)[1].any())
    if not proven:
        squares, vectors = torch.linalg.eigh(gram)
    first = max(int((squares <= floor).sum(1).min()) - 6, 0)
    kept, vectors = 1 - threshold / squares[:, first:].clamp(min=floor).sqrt(), vectors[:, :, first:]
    return (matrix @ vectors * kept[:, None]) @ vectors.mT, vectors.mT


class Decomposition(NamedTuple):
    low_rank: Tensor
    sparse: Tensor


class RobustPCA(Operator):
    """Split `(..., m, n)` matrices into a low-rank and a sparse part, with `lambda = 1 / sqrt(max(m, n))`.

    It works in float64 on the Gram matrix of the shorter side, and reads back once every ten iterations to ask
    whether the two parts add up to the input within `tolerance`, relative to its norm.

    With `lapack`, CPU tensors that need no gradient take a faster way, which reads the rank on every iteration.

    Example:
        >>> RobustPCA()(torch.ones(20, 5)).sparse.abs().max() < 1e-4
        tensor(True)
    """

    def __init__(
        self, tolerance: float = 1e-6, max_iterations: int = 80, growth: float = 1.5, lapack: bool = True
    ) -> None:
        super().__init__()
        self.tolerance, self.max_iterations, self.growth, self.lapack = tolerance, max_iterations, growth, lapack

    def eigen(self, gram: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        """Return the eigenvalues of `gram`, and its eigenvectors as rows, starting from the rows of `start`."""
        if self.native:  # noqa: SIM102  TorchScript drops a branch only where the flag stands alone.
            if gram.shape[1] <= 128:
                # The shift gives every row a length, so that the vectors stay a whole basis.
                shift = 1e-10 * gram.diagonal(dim1=1, dim2=2).sum(1, keepdim=True) + 1e-30
                rows = torch.ops.torchsal.orthogonal_rows(torch.baddbmm(shift[:, :, None] * start, start, gram))
                lengths = torch.linalg.vector_norm(rows, dim=2)
                return lengths - shift, rows / lengths[:, :, None]
        values, vectors = torch.linalg.eigh(gram)
        return values, vectors.mT

    def step(self, matrix: Tensor, shifted: Tensor, low_rank: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        if self.native:
            return torch.ops.torchsal.sparse_step(matrix, shifted, low_rank, limit, 1 / self.growth)
        else:
            return sparse_step_reference(matrix, shifted, low_rank, limit, 1 / self.growth)

    def solve(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """Decompose `(B, m, n)` matrices of norm 1 or 0, with `m >= n`."""
        count, rows, columns = matrix.shape[0], matrix.shape[1], matrix.shape[2]
        basis = torch.eye(columns, dtype=matrix.dtype, device=matrix.device).expand(count, -1, -1)
        low_rank, sparse, shifted = torch.zeros_like(matrix), torch.zeros_like(matrix), matrix
        best_low_rank, best_sparse = low_rank, sparse
        threshold = matrix.new_full([count, 1], 0.5)
        done = torch.zeros(count, 1, 1, dtype=torch.bool, device=matrix.device)
        fast = self.lapack and matrix.is_cpu and not matrix.requires_grad and can_read_back()
        fast = fast and bool(matrix.sum().isfinite())
        for _ in range((self.max_iterations + 9) // 10):
            for _iteration in range(10):
                sparse, shifted = self.step(matrix, shifted, low_rank, threshold[:, 0] / math.sqrt(rows))
                gram = shifted.mT @ shifted
                if fast:
                    low_rank, basis = shrink_leading(shifted, gram, threshold, basis)
                else:
                    squares, basis = self.eigen(gram.detach(), basis)
                    low_rank = shifted @ shrink_factor(gram, squares, basis, threshold)
                threshold = threshold / self.growth
            # A matrix keeps the answer with which it converged, so that its batch has no say in the result.
            best_low_rank = torch.where(done, best_low_rank, low_rank)
            best_sparse = torch.where(done, best_sparse, sparse)
            gap = torch.linalg.vector_norm((matrix - low_rank - sparse).detach(), dim=[1, 2], keepdim=True)
            done = done | (gap <= self.tolerance)
            if can_read_back() and bool(done.all()):
                break
        return best_low_rank, best_sparse

    def forward(self, matrix: Tensor) -> Decomposition:
        if matrix.dim() < 2 or not matrix.is_floating_point():
            raise ValueError(f"expected floating-point matrices of shape (..., m, n), got shape {matrix.shape}")
        if matrix.numel() == 0:
            return Decomposition(matrix.clone(), matrix.clone())
        wide = matrix.shape[-2] < matrix.shape[-1]
        tall = (matrix.mT if wide else matrix).double()
        scale = torch.linalg.vector_norm(tall, dim=[-2, -1], keepdim=True).clamp(min=1e-100)
        low_rank, sparse = self.solve((tall / scale).reshape(-1, tall.shape[-2], tall.shape[-1]).contiguous())
        parts = (torch.stack([low_rank.view(tall.shape), sparse.view(tall.shape)]) * scale).to(matrix.dtype)
        parts = parts.mT if wide else parts
        return Decomposition(parts[0], parts[1])
