"""The operators as Python functions: their errors, and which way they take."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from bench.counts import count
from tests.ops.cases import CASES, case, function
from tests.ops.hazards import UnorderedSums
from torchsal import ops
from torchsal.ops import native
from torchsal.ops.exact import running_sum, scatter_sum
from torchsal.ops.tracing import can_read_back

needs_kernels = pytest.mark.skipif(bool(native.CPU_FAULT), reason="no kernels are loaded")
IMAGE = torch.zeros(2, 3, 8, 9)


@needs_kernels
@pytest.mark.parametrize("name", CASES)
def test_a_function_takes_its_kernel_unless_told_not_to(name):
    _, reference, arguments = case(name, "cpu")
    assert count(lambda: function(name)(*arguments)).launches > 0
    with ops.references(), UnorderedSums() as sums:
        assert count(lambda: function(name)(*arguments)).launches == 0
    assert sums.found == set() or "backward" in name  # Their references are torch's own gradients.
    torch.testing.assert_close(torch.jit.script(function(name))(*arguments), reference(*arguments))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.blur(IMAGE[0]), r"image of shape \(B, C, H, W\), got \(3, 8, 9\)"),
        (lambda: ops.assign(torch.zeros(3)), r"costs of shape \(\.\.\., rows, columns\), got \(3,\)"),
        (lambda: ops.blur(IMAGE.numpy()), "image as a torch.Tensor, got ndarray"),
        (lambda: ops.blur(IMAGE.half()), "image of dtype torch.float32 or torch.float64, got torch.float16"),
        (lambda: ops.blur(IMAGE, reach=0), "reach to be at least 1, got 0"),
        (lambda: ops.warp(IMAGE, flow=IMAGE), r"flow of shape \(B=2, 2, H=8, W=9\), got \(2, 3, 8, 9\)"),
        (lambda: ops.warp(IMAGE, IMAGE[:, :2].double()), "one floating type, got image as .*32, flow as .*64"),
        (lambda: ops.warp(IMAGE, IMAGE[:, :2].to("meta")), "all tensors on one device, got image on cpu, flow on meta"),
        (lambda: ops.region_means(IMAGE, IMAGE[:, 0].long(), 4), "labels of dtype torch.int32, got torch.int64"),
        (lambda: ops.resize(torch.zeros(1, 1, 9, 9), 0, 4), "height to be at least 1, got 0"),
        (
            lambda: ops.slic(IMAGE.byte()),
            r"frames as RGB floats in \[0, 1\] of shape \(B, 3, H, W\), got torch.uint8.*",
        ),
        (lambda: ops.dense_flow(IMAGE, IMAGE[:1]), r"first and second of one shape, got \[2, .*\] and \[1, .*\]"),
    ],
)
def test_errors_speak_of_the_callers_arguments(call, message, both_ways):
    with pytest.raises(ValueError, match=f"^expected {message}$"):
        call()


@pytest.mark.parametrize("capturing", [False, True])
def test_nothing_is_read_back_from_a_gpu_during_a_capture(capturing, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: capturing)
    assert can_read_back(SimpleNamespace(is_meta=False, is_cuda=True)) != capturing
    assert can_read_back(IMAGE)


def test_exact_sums_are_the_same_in_any_order_and_pass_a_gradient(device):
    values = (torch.randn(2, 3, 5000) * torch.tensor([1e-12, 1.0, 1e12])[:, None]).to(device)
    index, order = torch.randint(0, 4, (2, 5000), device=device), torch.randperm(5000, device=device)
    sums = scatter_sum(values, index, 4)
    assert torch.equal(sums, scatter_sum(values[..., order], index[:, order], 4))
    expected = values.double() @ torch.nn.functional.one_hot(index).double()
    torch.testing.assert_close(sums, expected.float(), atol=0, rtol=1e-6)
    torch.testing.assert_close(running_sum(values, 2), values.double().cumsum(2).float(), atol=0, rtol=1e-6)
    few = values[:, 1:2, :6].double().requires_grad_()
    assert torch.autograd.gradcheck(lambda v: (scatter_sum(v, index[:, :6], 4), running_sum(v, 2)), [few])
    with UnorderedSums() as plain:
        values.cumsum(2)
    assert plain.found == {"cumsum"}


# The probe is the real one, and is hidden any GPU. Only torch is told that there is one.
CANNOT_LAUNCH = """
import json, types, torch
from torchsal import ops
torch.cuda.is_available, torch.cuda.current_device = lambda: True, lambda: 0
image = types.SimpleNamespace(is_cuda=True, device=torch.device("cuda:0"))
status = ops.kernel_status() | {"taken": [ops.switch.runs_kernels(image) for _ in range(3)]}
print(json.dumps(status | {"registered": torch._C._dispatch_has_kernel_for_dispatch_key("torchsal::blur", "CUDA")}))
"""


@pytest.mark.skipif(not (native.FOLDER / "_cuda.so").exists(), reason="the CUDA library was not built")
def test_a_library_that_cannot_launch_is_left_out_and_says_so_once(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", CANNOT_LAUNCH], capture_output=True, text=True)
    status = json.loads(done.stdout or done.stderr)
    assert (status["cuda_kernels"], status["registered"], status["taken"]) == (False, False, [False] * 3)
    assert status["cuda_reason"].startswith("they cannot launch on cuda:0 (")
    (line,) = (line for line in done.stderr.splitlines() if line.startswith("torchsal"))
    assert status["cuda_reason"] in line
    assert "pip install" in line
