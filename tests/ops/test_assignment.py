import numpy as np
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


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 0, 3)])
@pytest.mark.parametrize("shape", [(3, 4), (10, 12), (0, 2)])
def test_takes_any_leading_axes_or_none(leading, shape, device):
    costs = torch.rand(*leading, *shape)
    chosen = assign(costs.to(device))
    assert chosen.shape == costs.shape[:-1]
    for index in np.ndindex(leading):
        assert chosen[index].tolist() == linear_sum_assignment(costs[index].numpy())[1].tolist()


def test_padding_changes_no_match(device):
    costs, padded = torch.rand(7, 9), torch.full((30, 1700), INF)  # Too wide for a GPU's shared memory.
    rows, columns = torch.randperm(30)[:7], torch.randperm(1700)[:9]
    padded[rows[:, None], columns] = costs
    expected = torch.full([30], -1).index_put([rows], columns[linear_sum_assignment(costs.numpy())[1]])
    assert assign(padded.to(device)).tolist() == expected.tolist()


def test_huge_costs_do_not_hide_small_differences(device):
    costs = torch.rand(200, 4, 4).masked_fill(torch.rand(200, 4, 4) < 0.6, 1e9)
    totals = costs.double().gather(2, assign(costs.to(device)).cpu().long()[..., None]).sum([1, 2])
    best = [problem[linear_sum_assignment(problem)].sum() for problem in costs.double().numpy()]
    assert totals.tolist() == pytest.approx(best, abs=1e-4, rel=0)
