"""Checks and conversions for the flow and the maps that a caller passes in place of a stage's."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize_flow, reverse_flow
from ..ops.tracing import can_read_back
from ..vision.frames import check_tensor


class Overrides(NamedTuple):
    """The optional arguments of `LongTermSaliency.forward`, checked, each with a leading clip axis."""

    flow: Tensor | None
    low_level: Tensor | None
    features: Tensor | None


def has_any(overrides: Overrides) -> bool:
    return overrides.flow is not None or overrides.low_level is not None or overrides.features is not None


def _check_override(
    name: str, override: Tensor | None, video: Tensor, sizes: list[int], note: str = ""
) -> Tensor | None:
    """Return a finite `override`, of `(*sizes, h, w)` for each clip, with a clip axis. A size of -1 is any."""
    if override is None:
        return None
    check_tensor(name, override)
    sizes = list(video.shape[:-4]) + sizes
    fits = override.dim() == len(sizes) + 2 and override.is_floating_point()
    for index, size in enumerate(sizes):
        fits = fits and (size == -1 or size == override.shape[index])
    if not fits:
        layout = ", ".join(["F" if size == -1 else str(size) for size in sizes])
        raise ValueError(
            f"expected {name} as floats of shape ({layout}, h, w){note}, got {override.dtype} of {list(override.shape)}"
        )
    if can_read_back(override) and not bool(override.isfinite().all()):
        raise ValueError(f"expected {name} to be finite, got NaN or infinity")
    return override if video.dim() == 5 else override[None]


def check_overrides(
    video: Tensor, flow: Tensor | None, low_level: Tensor | None, features: Tensor | None, slack: float = 1e-3
) -> Overrides:
    """Check what goes with one `video` or a batch. `low_level` may exceed [0, 1] by `slack`."""
    count = video.shape[-4]
    low_level = _check_override("low_level", low_level, video, [count])
    if low_level is not None and can_read_back(low_level) and bool(((low_level - 0.5).abs() > 0.5 + slack).any()):
        raise ValueError(f"expected low_level in [0, 1], got {float(low_level.min())} to {float(low_level.max())}")
    flow = _check_override("flow", flow, video, [count - 1, 2], ", from each frame to the next")
    return Overrides(flow, low_level, _check_override("features", features, video, [count, -1]))


def flow_both_ways(flow: Tensor, frames: Tensor) -> Tensor:
    """Turn the flow from each of `(B, T, 3, H, W)` frames to the next into `FrontEnd`'s `(B, T, 2, 2, h, w)`."""
    clips, height, width = frames.shape[0], (frames.shape[3] + 1) // 2, (frames.shape[4] + 1) // 2
    if frames.shape[1] == 1:
        return frames.new_zeros(clips, 1, 2, 2, height, width)
    ahead = resize_flow(flow.flatten(0, 1).to(frames.dtype), height, width)
    ahead, behind = ahead.unflatten(0, [clips, -1]), reverse_flow(ahead).unflatten(0, [clips, -1])
    return torch.stack([torch.cat([ahead, behind[:, -1:]], 1), torch.cat([ahead[:, :1], behind], 1)], 2)
