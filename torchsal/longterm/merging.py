"""Setting the background's opinion against motion's."""

import torch
from torch import Tensor

from ..cues.change import Change
from ..cues.evidence import Evidence
from ..cues.walks import Graph, smoothed
from ..runtime.stage import Stage
from ..vision.batched import object_shares


class Merging(Stage):
    """Weigh each superpixel's saliency against how it compares with the background. Nothing is rescaled."""

    MOTION = 2.0  # The weight of the saliency so far.
    CHANGED = 6.0  # That of a superpixel that differs all over,
    UNCHANGED = 6.0  # of one that matches all over,
    STILL = 10.0  # and of a texture that never moved.

    def forward(self, saliency: Tensor, change: Change, graph: Graph | None) -> Tensor:
        """Take and return `(B, K, T, N)`."""
        alone = change.alone[:, None] * object_shares(saliency)
        changed = self.CHANGED * change.changed[:, None] * torch.maximum(alone, saliency)
        against = self.UNCHANGED * change.unchanged.square() + self.STILL * change.still
        weight = self.MOTION + changed + against[:, None]
        return smoothed(Evidence((self.MOTION * saliency + changed) / weight, weight), graph)
