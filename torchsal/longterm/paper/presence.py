"""Whether anything moves at all. The paper always finds an object."""

import torch
from torch import Tensor

from ...vision.batched import ramp
from ...vision.scene import Scene


def presence(
    scene: Scene, remembered: Tensor | None, frames: int = 4, absent: float = 0.2, present: float = 0.5
) -> Tensor:
    """Return `(B, 1, 1)` in [0, 1]: how sure it is that anything in each clip moves, or did in the last window.

    Args:
        scene: of `B` clips.
        remembered: that window's `(B, S, H, W)` maps.
        frames: it is judged on this many of the clearest. One or two that seem to move are often a compression fault.
        absent: up to this mean clarity of theirs, nothing moves.
        present: from this one on, something does for sure.
    """
    clarity = scene.motion.clarity
    sure = ramp(clarity.topk(min(clarity.shape[1], frames), 1)[0].mean(1), absent, present)
    if remembered is not None:
        sure = torch.maximum(sure, (2 * remembered.amax([1, 2, 3])).clamp(max=1))
    return sure.view(-1, 1, 1)
