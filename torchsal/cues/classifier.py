"""What the features of a whole clip say of labels that were drawn from it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.stage import Stage
from ..vision.batched import median


class Classifier(Stage):
    """Fit labels by weighted ridge regression on the features of a whole clip, and return the fit.

    Args:
        ridges: a fit is made for each. A stiff one cannot learn a minority of wrong labels, such as a shadow.
    """

    HALF_SHOWN = 0.005  # A frame's labelled area counts towards the usual one from about this share of the frame.
    USUAL_SHARE = 0.6  # The usual area is at least this share of the geometric mean of those.
    BALANCE = 0.3  # How far the two classes are weighed up to equal: 0 not at all, 1 fully.
    LARGEST = 0.9  # The most of a clip that is taken for the object in that balance.

    def __init__(self, ridges: tuple[float, ...] = (3e-4, 1e-2)) -> None:
        super().__init__()
        self.ridges = list(ridges)

    def weights(self, labels: Tensor, areas: Tensor) -> Tensor:
        # A passer-by that fills a few frames must not outweigh the object, which may itself be absent from most.
        mass = (areas * labels).sum(2) + 1e-4
        shown = (mass / (mass + self.HALF_SHOWN)) ** 4
        typical = torch.exp((shown * mass.log()).sum(1, keepdim=True) / shown.sum(1, keepdim=True))
        usual = torch.maximum(median(mass), self.USUAL_SHARE * typical)
        weights = (areas * (1 - labels + labels * (usual / mass).clamp(max=1)[..., None])).flatten(1)
        labels = labels.flatten(1)
        share = (weights * labels).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-9)
        share = share.clamp(1e-4, self.LARGEST)
        weights = weights * (labels / share**self.BALANCE + (1 - labels) / (1 - share) ** self.BALANCE)
        return weights / (weights.sum(1, keepdim=True) + 1e-9)

    def forward(self, features: Tensor, labels: Tensor, areas: Tensor) -> Tensor:
        """Take `(B, T, N, F)` features, and `(B, T, N)` labels and areas. Returns `(B, T, ridges, N)`."""
        terms = F.pad(features.flatten(1, 2), [0, 1], value=1.0)
        weighted = terms.mT * self.weights(labels, areas)[:, None]
        normal, wanted = weighted @ terms, weighted @ labels.flatten(1)[..., None]
        identity = torch.eye(terms.shape[2], dtype=terms.dtype, device=terms.device)
        solutions = [torch.linalg.solve_ex(normal + ridge * identity, wanted)[0] for ridge in self.ridges]
        return (terms @ torch.cat(solutions, 2)).unflatten(1, labels.shape[1:]).mT
