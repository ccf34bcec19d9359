"""The features that flow matches, and whether a flow stays within the frame."""

import torch
from torch import Tensor

from .colour import opponent_reference
from .dispatch import operator
from .signature import floats
from .stencils import blur_reference


def flow_features_reference(image: Tensor, brightness: float = 0.2, detail: float = 2.0, hue: float = 1.5) -> Tensor:
    grey, red, yellow = opponent_reference(image).split(1, 1)
    return torch.stack([brightness * grey, detail * (grey - blur_reference(grey, 2)), hue * red, hue * yellow], 4)[:, 0]


def stays_inside_reference(flow: Tensor) -> Tensor:
    height, width = flow.shape[2], flow.shape[3]
    xs = flow[:, :1] + torch.arange(width, dtype=flow.dtype, device=flow.device)
    ys = flow[:, 1:] + torch.arange(height, dtype=flow.dtype, device=flow.device)[:, None]
    return (xs >= -0.5) & (xs <= width - 0.5) & (ys >= -0.5) & (ys <= height - 0.5)


@operator(
    flow_features_reference,
    lambda image, *_: image.new_empty(image.shape[0], *image.shape[2:], 4),
    image=floats("B 3 H W"),
)
def flow_features(image: Tensor, brightness: float = 0.2, detail: float = 2.0, hue: float = 1.5) -> Tensor:
    """Turn `(B, 3, H, W)` RGB into `(B, H, W, 4)`, weighted towards detail and hue, which outlast a change of light."""
    return torch.ops.torchsal.flow_features(image, brightness, detail, hue)


@operator(
    stays_inside_reference,
    lambda flow: flow.new_empty(flow.shape[0], 1, *flow.shape[2:], dtype=torch.bool),
    flow=floats("B 2 H W"),
)
def stays_inside(flow: Tensor) -> Tensor:
    """Return `(B, 1, H, W)` bool: whether each pixel's `(B, 2, H, W)` flow ends inside the frame."""
    return torch.ops.torchsal.stays_inside(flow)
