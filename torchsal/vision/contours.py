"""Contour maps from the colour gradient, which need no trained weights."""

from torch import Tensor

from ..ops import gradient_norm, resize


def contours(frames: Tensor, height: int, width: int, midpoint: float = 0.1) -> Tensor:
    """Return the `(B, height, width)` contour strength of frames, in [0, 1). A gradient of `midpoint` gives 0.5."""
    gradient = gradient_norm(resize(frames, height, width))[:, 0]
    return gradient / (gradient + midpoint)


def moving_contours(frames: Tensor, flow: Tensor) -> Tensor:
    """Return Eq. A3, `(B, h, w)`: the frames' contours times the lesser gradient of their `(B, 2, 2, h, w)` flows."""
    height, width = flow.shape[3], flow.shape[4]
    return contours(frames, height, width) * gradient_norm(flow.flatten(0, 1)).view(-1, 2, height, width).amin(1)
