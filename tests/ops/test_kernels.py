"""What holds for every operator."""

import pytest
import torch

from tests.ops.cases import CASES, case
from torchsal.ops import kernel_status, robust_pca

pytestmark = pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
every = pytest.mark.parametrize("name", CASES)
DISCRETE = (
    "assign",
    "components",
    "nearest_centre",
    "overlaps",
    "topology_columns",
    "resize-bytes",
    "flow_choices",
    "group_boxes",
    "region_bounds",
    "split_masks",
    "stays_inside",
)


def each_tensor(arguments, change):
    return [change(value) if isinstance(value, torch.Tensor) else value for value in arguments]


def test_every_operator_has_a_case():
    names = {name.split("::")[1] for name in torch._C._dispatch_get_all_op_names() if name.startswith("torchsal::")}
    assert names == {name.split("-")[0] for name in CASES} | {"orthogonal_rows"}


@every
@pytest.mark.parametrize("size", [(2, 2), (5, 11), (9, 75)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equals_its_reference(name, size, dtype, device):
    operator, reference, arguments = case(name, device, 3, size, dtype)
    tolerance = (
        1e-9
        if dtype == torch.float64 and name != "resize-bytes"
        else 2e-3
        if "refine" in name or "backward" in name
        else 5e-5
    )
    torch.testing.assert_close(operator(*arguments), reference(*arguments), atol=tolerance, rtol=tolerance)


@every
def test_large_input_equals_its_reference(name, device):
    operator, reference, arguments = case(name, device, 1, (61, 107))
    tolerance = 5e-5 if name == "resize-bytes" else 1e-9
    torch.testing.assert_close(operator(*arguments), reference(*arguments), atol=tolerance, rtol=tolerance)


@every
def test_several_cpu_threads_give_what_one_does(name):
    (operator, _, arguments), usual = case(name, torch.device("cpu"), 1, (61, 107)), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = operator(*arguments)
        torch.set_num_threads(2)
        for _ in range(10):
            torch.testing.assert_close(operator(*arguments), expected, atol=0, rtol=0)
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize("name", ["sparse_step", "region_sums"])
def test_large_batches_pass_the_limit_of_a_grid(name, device):
    operator, reference, arguments = case(name, device, 66_000, (2, 2))
    torch.testing.assert_close(operator(*arguments), reference(*arguments))


@every
def test_takes_strided_input(name, device):
    operator, _, arguments = case(name, device)
    strided = each_tensor(arguments, lambda value: torch.stack([value, value], -1)[..., 0])
    assert not strided[0].is_contiguous()
    torch.testing.assert_close(operator(*strided), operator(*arguments), atol=0, rtol=0)


@every
def test_takes_an_empty_batch(name, device):
    operator, _, arguments = case(name, device, batch=0)
    outputs = operator(*arguments)
    assert all(out.shape[0] == 0 for out in (outputs if isinstance(outputs, tuple) else [outputs]))


@every
def test_nan_gives_outputs_of_the_usual_shape(name, device):
    operator, _, arguments = case(name, device, size=(4, 40))
    spoiled = each_tensor(arguments, lambda v: v.masked_fill(v > 0.6, torch.nan) if v.is_floating_point() else v)
    usual, found = operator(*arguments), operator(*spoiled)
    assert found[0].shape == usual[0].shape


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("assign")])  # It takes any axes.
def test_names_a_wrong_shape(name, device):
    operator, _, arguments = case(name, device)
    with pytest.raises(RuntimeError, match=r"^\w+ must have shape \(.*\), got \(1, "):
        operator(arguments[0][None], *arguments[1:])


@every
def test_names_a_wrong_type(name, device):
    operator, _, arguments = case(name, device)
    with pytest.raises(RuntimeError, match="Half"):
        operator(arguments[0].half(), *arguments[1:])


@every
def test_opcheck(name, device):
    operator, _, arguments = case(name, device)
    torch.library.opcheck(
        operator, each_tensor(arguments, lambda v: v.requires_grad_(v.is_floating_point() and "backward" not in name))
    )


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(DISCRETE) and "backward" not in name])
def test_gradient(name, device):
    operator, _, arguments = case(name, device, batch=1, size=(3, 4))
    wanted = arguments[:3] if name == "flow_search" else arguments  # Its table of offsets is a constant.
    each_tensor(wanted, lambda value: value.requires_grad_(value.is_floating_point()))
    assert torch.autograd.gradcheck(operator, arguments, fast_mode=True, nondet_tol=1e-10)


@pytest.mark.parametrize("name", ["blur", "flow_refine", "resize-up", "smooth", "topology_cost-3", "upsample"])
def test_a_backward_kernel_leaves_the_second_derivative_right(name, device):
    operator, _, arguments = case(name, device, batch=1, size=(3, 4))
    arguments[0].requires_grad_()
    assert torch.autograd.gradcheck(operator, arguments, fast_mode=True, nondet_tol=1e-10)
    if name != "flow_refine":  # torch cannot differentiate its bilinear sampling twice.
        assert torch.autograd.gradgradcheck(operator, arguments, fast_mode=True, nondet_tol=1e-10)


def test_the_flow_takes_features_that_start_within_a_vector(device):
    operator, _, (first, second, *others) = case("flow_refine", device, dtype=torch.float32)
    shifted = [torch.cat([one.new_zeros(1), one.flatten()])[1:].view(one.shape) for one in (first, second)]
    assert torch.equal(operator(*shifted, *others), operator(first, second, *others))


@pytest.mark.parametrize(
    "shape", [(3, 1, 4), (2, 2, 2), (3, 5, 37), (1, 6, 6), pytest.param((1, 128, 128), id="large"), (0, 3, 3)]
)
def test_orthogonal_rows_have_the_singular_values(shape, device):
    matrix = torch.randn(shape[::-1], dtype=torch.float64, device=device).permute(2, 1, 0)
    rows = torch.ops.torchsal.orthogonal_rows(matrix)
    torch.testing.assert_close(rows @ rows.mT, torch.diag_embed(rows.square().sum(2)))
    torch.testing.assert_close(rows.mT @ rows, matrix.mT @ matrix)
    torch.testing.assert_close(rows.norm(dim=2).sort(descending=True)[0], torch.linalg.svdvals(matrix))


def test_orthogonal_rows_opcheck(device):
    torch.library.opcheck(torch.ops.torchsal.orthogonal_rows, [torch.randn(2, 4, 5, device=device).double()])


def test_a_spoiled_matrix_spoils_no_other_decomposition(device):
    matrices = torch.ones(2, 20, 5, device=device)
    matrices[0, 0, 0] = torch.nan
    low_rank = robust_pca(matrices).low_rank
    assert low_rank[0].isnan().any()
    torch.testing.assert_close(low_rank[1], matrices[1], atol=1e-4, rtol=0)
