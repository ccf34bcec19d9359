"""Whether anything moves at all. Self-learning alone would always find an object."""

import torch
from torch import Tensor

from ..vision.scene import Scene
from ..vision.tensors import ramp


def motion_presence(
    scene: Scene, previous_maps: Tensor | None, frames: int = 4, absent: float = 0.2, present: float = 0.5
) -> Tensor:
    """Return `(B, 1, 1)` in [0, 1]: how sure it is that anything in each clip moves, or did in the previous window.

    Args:
        scene: of `B` clips.
        previous_maps: the `(B, S, H, W)` maps that a stream's previous window passed on.
        frames: how many of the clearest frames are averaged. One or two may seem to move by a compression fault.
        absent: the mean certainty up to which nothing moves.
        present: the mean certainty from which something surely moves.
    """
    certainty = scene.motion.certainty
    presence = ramp(certainty.topk(min(certainty.shape[1], frames), 1)[0].mean(1), absent, present)
    if previous_maps is not None:
        presence = torch.maximum(presence, (2 * previous_maps.amax([1, 2, 3])).clamp(max=1))
    return presence.view(-1, 1, 1)
