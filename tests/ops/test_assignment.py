import pytest
import torch
from scipy.optimize import linear_sum_assignment

from torchsal.ops import assign

pytestmark = pytest.mark.usefixtures("both_ways")
INF = torch.inf


@pytest.mark.parametrize("shape", [(1, 1), (3, 32), (8, 8), (5, 2), (2, 0), (0, 3), (9, 9), (21, 13), (13, 21)])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("forbidden", [0, 0.4, 0.85])
def test_as_many_rows_as_scipy_matches_at_the_same_cost(shape, ties, forbidden, device):
    costs = (torch.randint(0, 3, (30, *shape)) if ties else torch.rand(30, *shape)).double() - 0.5
    costs[torch.rand_like(costs) < forbidden] = INF
    for problem, chosen in zip(costs, assign(costs.to(device)).cpu().long(), strict=True):
        best = problem[linear_sum_assignment(problem.clamp(max=1e3).numpy())]  # scipy refuses to leave a row out.
        best = best[best < INF]
        assert len(chosen[chosen >= 0].unique()) == (chosen >= 0).sum() == len(best)
        assert problem[chosen >= 0, chosen[chosen >= 0]].sum() == pytest.approx(best.sum())


def test_a_large_problem_equals_scipys(device):
    costs = torch.rand(1, 120, 150)
    assert assign(costs.to(device))[0].tolist() == linear_sum_assignment(costs[0].numpy())[1].tolist()


@pytest.mark.parametrize("never", [INF, -INF, torch.nan])
def test_a_cost_that_is_not_finite_forbids_its_pair(never, device):
    costs = torch.tensor([[[1, never, 5], [never, 2, never], [1, never, never]]], device=device)
    assert assign(costs).tolist() == [[2, 1, 0]]
    assert assign(torch.full((1, 2, 9), never, device=device)).tolist() == [[-1, -1]]
