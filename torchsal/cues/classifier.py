"""A linear classifier on superpixel features, fitted to the rough labels of one clip."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.stage import Stage
from ..vision.tensors import median


class RidgeClassifier(Stage):
    """Fit labels by weighted ridge regression on the features of a whole clip, and return the predictions.

    Args:
        ridges: the penalties, with one fit for each. A strong one ignores a minority of wrong labels, such as a shadow.
    """

    PRESENT_AREA = 0.005  # The labelled share of a frame from about which the object counts as present in it.
    MIN_USUAL_SHARE = 0.6  # The object's usual area is at least this share of its geometric mean where it is present.
    BALANCE = 0.3  # How far the two classes are weighted to be equal: 0 not at all, 1 fully.
    MAX_OBJECT_SHARE = 0.9  # The greatest share of a clip that counts as object when the classes are balanced.

    def __init__(self, ridges: tuple[float, ...] = (3e-4, 1e-2)) -> None:
        super().__init__()
        self.ridges = list(ridges)

    def sample_weights(self, labels: Tensor, areas: Tensor) -> Tensor:
        """Return the `(B, T * N)` weights of the superpixels in the regression, which sum to 1."""
        # A passer-by that fills a few frames must not outweigh the object, which may itself be absent from most.
        object_area = (areas * labels).sum(2) + 1e-4
        presence = (object_area / (object_area + self.PRESENT_AREA)) ** 4
        mean_area = torch.exp((presence * object_area.log()).sum(1, keepdim=True) / presence.sum(1, keepdim=True))
        usual_area = torch.maximum(median(object_area), self.MIN_USUAL_SHARE * mean_area)
        weights = (areas * (1 - labels + labels * (usual_area / object_area).clamp(max=1)[..., None])).flatten(1)
        labels = labels.flatten(1)
        share = (weights * labels).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-9)
        share = share.clamp(1e-4, self.MAX_OBJECT_SHARE)
        weights = weights * (labels / share**self.BALANCE + (1 - labels) / (1 - share) ** self.BALANCE)
        return weights / (weights.sum(1, keepdim=True) + 1e-9)

    def forward(self, features: Tensor, labels: Tensor, areas: Tensor) -> Tensor:
        """Take `(B, T, N, F)` features, and `(B, T, N)` labels and areas. Return `(B, T, ridges, N)`."""
        inputs = F.pad(features.flatten(1, 2), [0, 1], value=1.0)
        weighted = inputs.mT * self.sample_weights(labels, areas)[:, None]
        gram, targets = weighted @ inputs, weighted @ labels.flatten(1)[..., None]
        identity = torch.eye(inputs.shape[2], dtype=inputs.dtype, device=inputs.device)
        solutions = [torch.linalg.solve_ex(gram + ridge * identity, targets)[0] for ridge in self.ridges]
        return (inputs @ torch.cat(solutions, 2)).unflatten(1, labels.shape[1:]).mT
