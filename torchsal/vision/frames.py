"""Checks on input frames, and the size at which they are analysed."""

import math

import torch
from torch import Tensor

from ..ops.tracing import can_read_back


def check_video(video: Tensor) -> None:
    """Raise unless `video` is `(T, 3, H, W)` RGB, as uint8 or as float in [0, 1]."""
    if video.dim() != 4 or video.shape[1] != 3:
        hint = "; use video.permute(0, 3, 1, 2)" if video.dim() == 4 and video.shape[3] == 3 else ""
        raise ValueError(f"expected RGB frames of shape (T, 3, H, W), got {list(video.shape)}{hint}")
    if video.shape[0] == 0 or min(video.shape[2], video.shape[3]) < 8:
        raise ValueError(f"expected at least one frame of at least 8 x 8 pixels, got shape {list(video.shape)}")
    if video.is_floating_point():
        if can_read_back():
            low, high = float(video.detach().min()), float(video.detach().max())
            if math.isnan(low):
                raise ValueError("expected float frames in [0, 1], got NaN")
            if low < -1e-3 or high > 1 + 1e-3:
                raise ValueError(f"expected float frames in [0, 1] or uint8 frames, got floats from {low} to {high}")
    elif video.dtype != torch.uint8:
        raise ValueError(f"expected frames of dtype uint8, or float in [0, 1], got dtype {video.dtype}")


def readable(frames: Tensor, like: Tensor) -> Tensor:
    """Return `frames` in a type that kernels read: float64 if it or `like` is, and otherwise uint8 or float32."""
    if frames.dtype == torch.float64 or like.dtype == torch.float64:
        return frames.double() / 255 if frames.dtype == torch.uint8 else frames.double()
    return frames if frames.dtype == torch.uint8 else frames.float()


def working_size(height: int, width: int, short_side: int) -> tuple[int, int]:
    """Shrink to `short_side`, and further for a panorama. No side comes out under 32."""
    scale = min(1.0, short_side / min(height, width), short_side * math.sqrt(3 / (height * width)))
    return max(int(height * scale + 0.5), 32), max(int(width * scale + 0.5), 32)
