"""How well ids divide a clip among its objects."""

import torch
from torch import Tensor

from torchsal.ops import assign


def id_pairs(ids: Tensor, truth: Tensor) -> Tensor:
    """Return `(n, 3)`: each true id and predicted id that share pixels, and how many. A true id below 0 is left out."""
    base = int(ids.max()) + 1
    pairs, counts = (truth.long() * base + ids)[truth >= 0].unique(return_counts=True)
    return torch.stack([pairs // base, pairs % base, counts], 1)


def identity_scores(pairs: Tensor, least: float = 0.1) -> dict[str, Tensor]:
    """Score the `id_pairs` of a clip, or those of its frames one after another. Both scores are NaN with no object.

    `idJ` is the true objects' mean overlap over the whole clip, each paired with one id for all of it. `extraIds`
    counts the unpaired ids with over the share `least` of the smallest true object's pixels.
    """
    pairs = torch.cat([pairs.new_zeros(1, 3), pairs])  # So that both sides have a background.
    (true_ids, rows), (predicted_ids, columns) = (pairs[:, side].unique(return_inverse=True) for side in (0, 1))
    shared = pairs.new_zeros(len(true_ids), len(predicted_ids)).index_put_((rows, columns), pairs[:, 2], True).double()
    true_areas, predicted_areas, shared = shared.sum(1)[1:], shared.sum(0)[1:], shared[1:, 1:]
    if not len(true_areas):
        return dict.fromkeys(("idJ", "extraIds"), shared.new_tensor(torch.nan))
    overlaps = shared / (true_areas[:, None] + predicted_areas - shared)
    paired = assign(-overlaps[None])[0, :, None] == torch.arange(len(predicted_areas), device=pairs.device)
    extra = ~paired.any(0) & (predicted_areas > least * true_areas.min())
    return {"idJ": (overlaps * paired).sum() / len(true_areas), "extraIds": extra.sum().double()}
