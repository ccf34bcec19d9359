"""Robust PCA of bounded rank, from matrix products alone."""

import math

import torch
from torch import Tensor

from .rpca import Decomposition, sparse_step


def _ridge_solution(matrix: Tensor, factor: Tensor, identity: Tensor, ridge: float) -> Tensor:
    """Return the `X` for which `X @ factor.mT` best fits `matrix`, under a `ridge` times the `(k, k)` `identity`."""
    return matrix.bmm(factor).bmm(torch.linalg.inv_ex(torch.baddbmm(identity, factor.mT, factor, beta=ridge))[0])


def factored_pca(
    matrix: Tensor, rank: int = 16, iterations: int = 10, growth: float = 2.0, least: float = 1e-5, stir: float = 0.2
) -> Decomposition:
    """Split `(..., m, n)` matrices like `robust_pca`, into a part of at most `rank` and a sparse part.

    It works in the matrix's own precision, has no eigensolver and never reads back. The nuclear norm of a product is
    the least mean of its two factors' squared norms, so two ridge regressions stand in for shrinking singular values
    (Cabral et al., 2013).

    Args:
        matrix: float32 or float64.
        rank: the width of the factors.
        iterations: the number of iterations. None is skipped.
        growth: the factor by which the penalty grows from one iteration to the next.
        least: the smallest threshold, as a share of the matrix's norm. It keeps the regressions well conditioned.
        stir: how much of the first factor each iteration adds back. A direction that a large threshold has shrunk
            away could otherwise never return.

    Example:
        >>> factored_pca(torch.ones(20, 5), iterations=20).sparse.abs().max() < 1e-3
        tensor(True)
    """
    if matrix.dim() < 2 or matrix.dtype not in [torch.float32, torch.float64] or matrix.numel() == 0:
        raise ValueError(f"expected float32 or float64 matrices of shape (..., m, n), got shape {matrix.shape}")
    if rank < 1 or iterations < 1:
        raise ValueError(f"expected a rank and iterations of at least 1, got {rank} and {iterations}")
    rows, columns = matrix.shape[-2], matrix.shape[-1]
    scale = torch.linalg.vector_norm(matrix, dim=[-2, -1], keepdim=True).clamp(min=1e-18)
    stack = (matrix / scale).reshape(-1, rows, columns).contiguous()
    steps = torch.arange(columns, dtype=matrix.dtype, device=matrix.device)
    cosines = ((steps[:, None] + 0.5) * steps[:rank] * (math.pi / columns)).cos() / math.sqrt(columns)
    identity = torch.eye(cosines.shape[1], dtype=matrix.dtype, device=matrix.device)

    low_rank, sparse, shifted, right = torch.zeros_like(stack), stack, stack, cosines.expand(stack.shape[0], -1, -1)
    threshold, decay = 0.5, 1 / growth  # Half of the most that a singular value can be.
    for _ in range(iterations):
        limits = stack.new_full([stack.shape[0]], threshold / math.sqrt(max(rows, columns)))
        sparse, shifted = sparse_step(stack, shifted, low_rank, limits, decay)
        left = _ridge_solution(shifted, right.add(cosines, alpha=stir * math.sqrt(threshold)), identity, threshold)
        right = _ridge_solution(shifted.mT, left, identity, threshold)
        low_rank = left.bmm(right.mT)
        decay = max(1 / growth, least / threshold)
        threshold = threshold * decay
    return Decomposition(low_rank.view(matrix.shape) * scale, sparse.view(matrix.shape) * scale)
