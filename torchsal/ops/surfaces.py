"""Quadratic surfaces through values at scattered places."""

import torch
from torch import Tensor

from .dispatch import operator
from .grids import unit_grid
from .signature import Limit, floats


def quadratic(places: Tensor) -> Tensor:
    """Return the terms 1, x, y, xx, xy and yy of `(..., N, 2)` places, as `(..., N, 6)`."""
    x, y = places.split(1, -1)
    return torch.cat([torch.ones_like(x), places, x * places, y * y], -1)


def fit_quadratic_reference(
    places: Tensor,
    values: Tensor,
    weights: Tensor,
    iterations: int,
    stiffness: float = 1e-4,
    noise: float = 0.05,
    convex: int = 3,
) -> Tensor:
    terms, target, weights = quadratic(places).double(), values.double(), weights.double()
    prior, turned = (weights / (weights.sum(1, keepdim=True) + 1e-12))[:, None], terms.mT
    ridge = torch.diag(1e-8 + stiffness * (torch.arange(6, device=terms.device) > 2).double())
    weighted, fit, upper_half = turned * prior, target, (places.shape[1] + 1) // 2
    for iteration in range(iterations):
        if iteration > 0:
            squares = torch.baddbmm(target, terms, fit, alpha=-1).square().sum(2).unsqueeze(1)
            median = squares.topk(upper_half, 2)[0][:, :, -1:]
            spread = 1 + squares / ((median + 1e-10).sqrt() + noise).square()
            weighted = turned * (prior / (spread.sqrt() if iteration < convex else spread))
        fit = torch.linalg.inv_ex(torch.baddbmm(ridge, weighted, terms))[0].bmm(weighted.bmm(target))
    return fit.to(values.dtype)


@operator(
    fit_quadratic_reference,
    lambda places, values, *_: values.new_empty(values.shape[0], 6, values.shape[2]),
    places=floats("B N 2"),
    values=floats("B N C"),
    weights=floats("B N"),
    iterations=Limit(1),
    N=Limit(1),
    C=Limit(1),
)
def fit_quadratic(
    places: Tensor,
    values: Tensor,
    weights: Tensor,
    iterations: int,
    stiffness: float = 1e-4,
    noise: float = 0.05,
    convex: int = 3,
) -> Tensor:
    """Fit a quadratic to `values`, ignoring outliers. Returns `(B, 6, C)`, in the order of `quadratic`.

    Args:
        places: `(B, N, 2)`, from about -1 to 1.
        values: `(B, N, C)`.
        weights: `(B, N)`.
        iterations: the rounds of reweighting.
        stiffness: holds the quadratic terms back. Cameras mostly shift, turn and zoom, and unchecked those terms
            would bend to a large object.
        noise: the error of the values, below which nothing is an outlier.
        convex: this many first iterations use a loss with one minimum. The later ones can then let outliers go.
    """
    return torch.ops.torchsal.fit_quadratic(places, values, weights, iterations, stiffness, noise, convex)


def quadratic_image_reference(fit: Tensor, height: int, width: int) -> Tensor:
    terms = quadratic(unit_grid(fit.new_empty(height, width))[:2].T)
    return (fit.mT @ terms.T).unflatten(2, [height, width]).contiguous()


@operator(
    quadratic_image_reference,
    lambda fit, height, width: fit.new_empty(fit.shape[0], fit.shape[2], height, width),
    fit=floats("B 6 C"),
    height=Limit(1),
    width=Limit(1),
)
def quadratic_image(fit: Tensor, height: int, width: int) -> Tensor:
    """Return the `(B, C, height, width)` values of a `(B, 6, C)` fit. Places run from -1 to 1 across the image."""
    return torch.ops.torchsal.quadratic_image(fit, height, width)
