import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from tests.metrics.cases import blobs
from torchsal.metrics import boundary_f, jaccard, mask_overlap


def outline(mask):
    return [(y, x) for y, x in np.ndindex(mask.shape) if (mask[y : y + 2, x : x + 2] != mask[y, x]).any()]


@pytest.mark.parametrize("tolerance", [0.008, 0.03, 0.07])
def test_boundary_f_equals_all_pairs_of_distances(device, tolerance):
    masks, truth = blobs(seed=1)[1], blobs(seed=2)[1]
    expected = []
    for mask, true in zip(masks.numpy(), truth.numpy(), strict=True):
        near = cdist(outline(mask), outline(true)) <= math.ceil(tolerance * math.hypot(*true.shape))
        expected.append(2 / (1 / near.any(1).mean() + 1 / near.any(0).mean()))
    assert boundary_f(masks.to(device), truth.to(device), tolerance).tolist() == pytest.approx(expected)


def test_known_areas_and_empty_masks(device):
    mask = torch.zeros(4, 20, 20, dtype=torch.bool, device=device)
    truth = mask.clone()
    mask[:2, 5:10, 5:9] = True
    truth[::2, 5:10, 7:15] = True
    assert jaccard(mask, truth).tolist() == pytest.approx([10 / 50, 0, 0, 1])
    assert boundary_f(mask, truth)[1:].tolist() == [0, 0, 1]
    assert [score[0].item() for score in mask_overlap(mask, truth)] == pytest.approx([0.5, 0.25, 0.375])


def test_a_soft_mask_is_refused():
    with pytest.raises(ValueError, match="bool mask"):
        jaccard(torch.ones(1, 4, 4), torch.ones(1, 4, 4).bool())
