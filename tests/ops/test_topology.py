import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from torchsal.ops import topology_cost

pytestmark = pytest.mark.usefixtures("both_ways")

UNMATCHED = 0.4


def least(costs):
    rows, columns = linear_sum_assignment(costs)
    return costs[rows, columns].sum(), len(rows)


def random(ties, *shape):
    return torch.randint(0, 3, shape).double() if ties else torch.rand(shape, dtype=torch.float64)


@pytest.mark.parametrize("rows", range(1, 9))
@pytest.mark.parametrize("ties", [False, True])
def test_costs_equal_scipys(rows, ties, device):
    distances, gates = random(ties, 2, 12, rows, 9), random(ties, 2, 11, 10) + 1
    rings = torch.rand(2, 11, 12).argsort(2)[..., :10].int()
    rings[torch.rand(2, 11, 10).argsort(2) >= torch.arange(11)[:, None]] = -1  # Rings of 0 to 10, padded anywhere.
    found = topology_cost(distances.to(device), rings.to(device), gates.to(device), UNMATCHED).cpu()
    for frame, target, pattern in np.ndindex(2, 11, 9):
        valid = rings[frame, target] >= 0
        costs = distances[frame, rings[frame, target, valid].long(), :, pattern].T * gates[frame, target, valid]
        total, matched = least(costs.numpy())
        assert found[frame, target, pattern] == pytest.approx(total + UNMATCHED * (rows - matched))


def test_the_gradient_is_that_of_one_assignment_even_at_a_tie(device):
    distances = torch.ones(1, 4, 3, 1, device=device, requires_grad=True)
    rings = torch.arange(4, dtype=torch.int32, device=device).view(1, 1, 4)
    topology_cost(distances, rings, torch.ones(1, 1, 4, device=device), UNMATCHED).backward()
    used = distances.grad[0, :, :, 0]
    assert used.sum(0).tolist() == [1, 1, 1]
    assert sorted(used.sum(1).tolist()) == [0, 1, 1, 1]
