"""Comparing a frame with the two reference frames around it."""

import torch
from torch import Tensor

from .dispatch import operator
from .projecting import project_reference
from .sampling import warp_reference
from .signature import Limit, floats, int64


def reference_planes_reference(
    frames: Tensor, maps: Tensor, sources: Tensor, flow: Tensor, homographies: Tensor, gains: Tensor
) -> Tensor:
    count, height, width = sources.shape[0], frames.shape[2], frames.shape[3]
    frame_rows, map_rows = sources[:, :3].clamp(0, frames.shape[0] - 1), sources[:, 3:].clamp(0, maps.shape[0] - 1)
    own, references = frames[frame_rows[:, 0]], torch.cat([frames[frame_rows[:, 1:]], maps[map_rows]], 2).flatten(0, 1)
    by_flow = warp_reference(references[:, 1::2], flow.reshape(-1, 2, height, width)).view(count, 2, 2, height, width)
    each = torch.arange(2 * count, device=frames.device)
    by_camera = project_reference(references, each, homographies.flatten(0, 1))[0].view(count, 2, 4, height, width)
    flow_error, change = by_flow[:, :, 0] - own[:, 1:2], (by_camera[:, :, :3] - own[:, None]).abs().mean(2)
    return torch.cat([by_flow[:, :, 1], by_camera[:, :, 3], flow_error * gains, change * gains, own * gains], 1)


@operator(
    reference_planes_reference,
    lambda frames, maps, sources, *_: frames.new_empty(sources.shape[0], 11, *frames.shape[2:]),
    frames=floats("M 3 H W"),
    maps=floats("K 1 H W"),
    sources=int64("B 5"),
    flow=floats("B 4 H W"),
    homographies=floats("B 2 3 3"),
    gains=floats("B 1 1 1"),
    H=Limit(1),
    W=Limit(1),
)
def reference_planes(
    frames: Tensor, maps: Tensor, sources: Tensor, flow: Tensor, homographies: Tensor, gains: Tensor
) -> Tensor:
    """Return `(B, 11, H, W)`: what two references say of each of `B` frames, along the flow and by the camera alone.

    The planes are the references' maps along the flow (2) and through the homographies (2), their green along the flow
    less the frame's (2), their mean distance in colour through the homographies (2), and the frame's colours (3).

    Args:
        frames: `(M, 3, H, W)`.
        maps: `(K, 1, H, W)`.
        sources: `(B, 5)` indices of the frame, of its two references' frames, and of their maps.
        flow: `(B, 4, H, W)` x and y to the first reference, and to the second.
        homographies: `(B, 2, 3, 3)` to each reference, as `project` takes them.
        gains: `(B, 1, 1, 1)` factors on all planes but the maps'.
    """
    return torch.ops.torchsal.reference_planes(frames, maps, sources, flow, homographies, gains)
