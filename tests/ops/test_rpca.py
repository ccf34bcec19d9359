import pytest
import torch

from torchsal.ops import RobustPCA, factored_pca, robust_pca

pytestmark = pytest.mark.usefixtures("both_ways")


def planted(rows, columns, rank):
    low_rank = torch.randn(rows, rank) @ torch.randn(rank, columns)
    return low_rank, 10 * torch.randn(rows, columns) * (torch.rand(rows, columns) < 0.05)


@pytest.mark.parametrize(("rows", "columns", "rank"), [(1000, 100, 5), (80, 300, 3), (300, 150, 6), (400, 240, 2)])
def test_recovers_planted_parts(rows, columns, rank, device):
    parts = [part.to(device) for part in planted(rows, columns, rank)]
    for found, part in zip(robust_pca(sum(parts)), parts, strict=True):
        assert (found - part).norm() / part.norm() < 1e-4


@pytest.mark.parametrize(("rows", "columns", "rank"), [(1000, 128, 5), (80, 300, 3)])
def test_factors_recover_planted_parts_in_float32(rows, columns, rank, device):
    parts = [part.to(device) for part in planted(rows, columns, rank)]
    for found, part in zip(factored_pca(sum(parts), iterations=30, growth=1.5), parts, strict=True):
        assert found.dtype == torch.float32
        assert (found - part).norm() / part.norm() < 1e-2


def test_factors_of_nothing_are_zero_with_a_finite_gradient(device):
    matrix = torch.zeros(2, 30, 6, device=device, requires_grad=True)
    low_rank, sparse = factored_pca(matrix)
    (low_rank + sparse).sum().backward()
    assert not (low_rank.any() or sparse.any())
    assert matrix.grad.isfinite().all()


DEGENERATE = {
    "zero": lambda: torch.zeros(30, 6),
    "identical columns": lambda: torch.rand(30, 1).repeat(1, 6),
    "one column": lambda: torch.rand(30, 1),
    "repeated singular values": lambda: torch.eye(6).repeat(5, 1),
    "huge": lambda: 1e30 * torch.rand(8, 4),
}


@pytest.mark.parametrize("kind", DEGENERATE)
def test_degenerate_input_has_finite_parts_and_gradient(kind, device):
    matrix = DEGENERATE[kind]().to(device).requires_grad_()
    low_rank, sparse = robust_pca(matrix)
    tolerance = 1e-5 * float(matrix.detach().max())
    torch.testing.assert_close(low_rank + sparse, matrix, atol=tolerance, rtol=0)
    torch.testing.assert_close(robust_pca(matrix.detach()).sparse, sparse, atol=tolerance, rtol=0)
    (sparse * torch.randn_like(sparse)).sum().backward()
    assert matrix.grad.abs().max() < 1e3


@pytest.mark.parametrize("rank", [1, 4])
def test_gradient(rank, device):
    matrix = (torch.randn(9, rank).double() @ torch.randn(rank, 4).double()).to(device).requires_grad_()
    assert torch.autograd.gradcheck(RobustPCA(max_iterations=10), [matrix], fast_mode=True)


def test_a_matrix_does_not_depend_on_its_batch(device):
    matrices = torch.stack([torch.ones(60, 20), sum(planted(60, 20, 2))]).to(device).double()
    solver = RobustPCA(tolerance=1e-3)
    torch.testing.assert_close(solver(matrices).sparse, torch.stack([solver(one).sparse for one in matrices]))
