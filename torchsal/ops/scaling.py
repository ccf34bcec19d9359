"""Scaling a network's input in one pass."""

import torch
from torch import Tensor

from .dispatch import like_first, operator
from .signature import floats


def soft_scale_reference(values: Tensor, scales: Tensor, offsets: Tensor, limit: float) -> Tensor:
    scaled = torch.addcmul(offsets, values, scales)
    return (scaled / scaled.abs().mul_(1 / limit).add_(1)).contiguous()


@operator(soft_scale_reference, like_first, values=floats("B C N"), scales=floats("C 1"), offsets=floats("C 1"))
def soft_scale(values: Tensor, scales: Tensor, offsets: Tensor, limit: float) -> Tensor:
    """Scale and offset each channel of `(B, C, N)` values, and bend large results towards `limit` by a softsign.

    That is `x / (1 + |x| / limit)` for `x = values * scales + offsets`, where both are `(C, 1)`.
    """
    return torch.ops.torchsal.soft_scale(values, scales, offsets, limit)
