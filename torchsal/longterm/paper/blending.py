"""The paper's weights for a frame."""

import torch
from torch import Tensor

from ...vision.tensors import min_max_scale
from ..blending import Blending


class MinMaxBlending(Blending):
    """Eq. 8 and 9: eta 1 rises to 1 from the most trusted frame to the least, and eta 2 drops in outlying frames."""

    LEAST_RANGE = 0.1  # Sparse norms that differ by less do not span the whole rise.
    OUTLYING = 2.0  # Eq. 9: a frame whose sparse norm is this many times the mean.
    LOWERED = 0.7  # Eq. 9: the factor on eta 2 in such an outlying frame.

    def __init__(self, eta1: float = 0.7, eta2: float = 0.7) -> None:
        super().__init__(eta1, eta2)

    def blend(self, sparse: Tensor) -> Tensor:
        eta1 = (1 - self.eta1) * min_max_scale(sparse, self.LEAST_RANGE) + self.eta1
        outlying = sparse > self.OUTLYING * sparse.mean(-1, keepdim=True) + 1e-3
        return torch.stack([eta1, torch.where(outlying, self.LOWERED * self.eta2, self.eta2)], -1)
