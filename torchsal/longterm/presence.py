"""Telling an object that stands still from one that has gone, in the frames whose own maps mark nothing."""

import torch
from torch import Tensor

from ..runtime.stage import Stage
from ..vision.tensors import ramp, soft_mask, softmax_
from .trusted_diffusion import frame_gaps


class Presence(Stage):
    """An object that leaves the frame, or goes behind something, dwindles first. One that stops is whole to the last.

    So a frame that marks nothing keeps the object if the nearest frame that marks it shows about its usual area,
    and the transfer finds much of that again.
    """

    SPAN = 20.0  # A frame's weight in another's usual area falls by a factor of e over this many frames.
    WHOLE = (0.65, 0.8)  # The share of its usual area up to which an object is leaving, and from which it is whole.
    FOUND = (0.35, 0.6)  # The same for what the transfer finds in a frame that marks nothing.
    SHARPNESS = 2.0  # The nearest frame that marks anything outweighs the next by e to this power.

    def forward(self, saliency: Tensor, areas: Tensor, has_object: Tensor) -> Tensor:
        """Return `(B, T)` in [0, 1], for `(B, T, N)` saliency and areas, and `Carried.has_object`."""
        area, gaps = (soft_mask(saliency) * areas).sum(2, keepdim=True), frame_gaps(has_object)
        penalty = (has_object[:, None] - 1) * (1e3 + self.SHARPNESS * saliency.shape[1])  # It outweighs any gap.
        usual_area = softmax_(penalty - gaps / self.SPAN) @ area
        nearest = softmax_(penalty - gaps * self.SHARPNESS)
        was_whole = nearest @ ramp(area / (usual_area + 1e-6), *self.WHOLE)
        is_found = ramp(area / (nearest @ usual_area + 1e-6), *self.FOUND)
        return torch.maximum(has_object, (was_whole * is_found)[..., 0])
