"""Contours without weights."""

from torch import Tensor

from ..ops import gradient_norm, resize


def contours(frames: Tensor, height: int, width: int, half: float = 0.1) -> Tensor:
    """Return the `(B, height, width)` contour strength in [0, 1) of frames. A gradient of `half` gives one half."""
    gradient = gradient_norm(resize(frames, height, width))[:, 0]
    return gradient / (gradient + half)


def moving_contours(frames: Tensor, flow: Tensor) -> Tensor:
    """Eq. A3: the `(B, h, w)` contours of frames times the lesser gradient of their `(B, 2, 2, h, w)` flow."""
    height, width = flow.shape[3], flow.shape[4]
    return contours(frames, height, width) * gradient_norm(flow.flatten(0, 1)).view(-1, 2, height, width).amin(1)
