import pytest
import torch

from torchsal.ops import kernel_status
from torchsal.ops.rpca import RobustPCA


def planted(rows, columns, rank):
    low_rank = torch.randn(rows, rank) @ torch.randn(rank, columns)
    return low_rank, 10 * torch.randn(rows, columns) * (torch.rand(rows, columns) < 0.05)


@pytest.mark.parametrize(("rows", "columns", "rank"), [(1000, 100, 5), (80, 300, 3), (300, 150, 6), (400, 240, 2)])
@pytest.mark.parametrize("lapack", [True, False])
def test_recovers_planted_parts(rows, columns, rank, lapack, build, device):
    parts = [part.to(device) for part in planted(rows, columns, rank)]
    for found, part in zip(build(RobustPCA(lapack=lapack))(sum(parts)), parts, strict=True):
        assert (found - part).norm() / part.norm() < 1e-4


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_the_fast_way_on_the_cpu_changes_nothing(noise):
    matrix = (sum(planted(300, 200, 3)) + noise * torch.randn(300, 200)).double()
    fast, plain = (RobustPCA(max_iterations=20, lapack=lapack)(matrix).low_rank for lapack in (True, False))
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=0)


@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="the reference's eigensolver refuses NaN")
def test_nan_spoils_only_its_own_matrix(device):
    matrices = torch.ones(2, 20, 5, device=device)
    matrices[0, 0, 0] = torch.nan
    low_rank = RobustPCA()(matrices).low_rank
    assert low_rank[0].isnan().any()
    torch.testing.assert_close(low_rank[1], matrices[1], atol=1e-4, rtol=0)


DEGENERATE = {
    "zero": lambda: torch.zeros(30, 6),
    "identical columns": lambda: torch.rand(30, 1).repeat(1, 6),
    "one column": lambda: torch.rand(30, 1),
    "repeated singular values": lambda: torch.eye(6).repeat(5, 1),
    "huge": lambda: 1e30 * torch.rand(8, 4),
}


@pytest.mark.parametrize("kind", DEGENERATE)
def test_degenerate_input_has_finite_parts_and_gradient(kind, build, device):
    matrix = DEGENERATE[kind]().to(device).requires_grad_()
    low_rank, sparse = build(RobustPCA())(matrix)
    tolerance = 1e-5 * float(matrix.detach().max())
    torch.testing.assert_close(low_rank + sparse, matrix, atol=tolerance, rtol=0)
    torch.testing.assert_close(build(RobustPCA())(matrix.detach()).sparse, sparse, atol=tolerance, rtol=0)
    (sparse * torch.randn_like(sparse)).sum().backward()
    assert matrix.grad.abs().max() < 1e3


@pytest.mark.parametrize("rank", [1, 4])
def test_gradient(rank, build, device):
    matrix = (torch.randn(9, rank).double() @ torch.randn(rank, 4).double()).to(device).requires_grad_()
    assert torch.autograd.gradcheck(build(RobustPCA(max_iterations=10)), [matrix], fast_mode=True)


def test_a_matrix_does_not_depend_on_its_batch(build, device):
    matrices = torch.stack([torch.ones(60, 20), sum(planted(60, 20, 2))]).to(device).double()
    solver = build(RobustPCA(tolerance=1e-3))
    torch.testing.assert_close(solver(matrices).sparse, torch.stack([solver(one).sparse for one in matrices]))
