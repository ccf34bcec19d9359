"""The references, and so the kernels, against answers found another way."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from torchsal.ops import diffuse, overlaps, region_sums, smooth, upsample

pytestmark = pytest.mark.usefixtures("both_ways")


def test_smoothing_equals_the_plain_recursion(device):
    image, links = torch.rand(6, 9).double(), torch.rand(2, 6, 9).double()
    expected = image.clone()
    for power in (1, 2):
        for lines, weights in ((expected.T, links[0].T ** power), (expected, links[1] ** power)):
            for i in range(1, len(lines)):
                lines[i] += weights[i] * (lines[i - 1] - lines[i])
            for i in reversed(range(len(lines) - 1)):
                lines[i] += weights[i + 1] * (lines[i + 1] - lines[i])
    found = smooth(image[None, None].to(device), links[None].to(device), 2)
    torch.testing.assert_close(found[0, 0].cpu(), expected)


def test_region_sums_equal_scipys(device):
    values, labels = torch.rand(7, 8).double(), torch.randint(0, 5, (7, 8), dtype=torch.int32)
    ys, xs = np.mgrid[:7, :8]
    expected = [ndimage.sum_labels(part, labels.numpy(), range(6)) for part in (values.numpy(), xs, ys, xs * 0 + 1)]
    found = region_sums(values[None, None].to(device), labels[None].to(device), 6)
    np.testing.assert_allclose(found[0].T.cpu(), expected)


def test_overlaps_rank_by_count_and_then_by_value(device):
    labels = torch.tensor([[[0, 0, 0, 0, 1]]], dtype=torch.int32, device=device)
    values = torch.tensor([[[[1, 1, 0, 2, -1]]]], dtype=torch.int32, device=device)
    winners, counts = overlaps(labels, values, 3, 2)
    assert (winners[0].tolist(), counts[0].tolist()) == ([[1, 2], [0, 0], [0, 0]], [[2, 1], [0, 0], [0, 0]])


def test_jacobi_steps_solve_the_linear_system(device):
    links, weights, source = torch.randint(0, 9, (9, 3)), torch.rand(9, 3) / 5, torch.rand(9, 2)
    expected = torch.linalg.solve(torch.eye(9) - torch.zeros(9, 9).scatter_add(1, links, weights), source)
    arguments = source, links.int(), weights, torch.tensor([[1.0, 1.0, 0.0]] * 40)
    torch.testing.assert_close(diffuse(*(part.to(device) for part in arguments)).cpu(), expected)


def test_upsampling_is_bilinear_on_flat_frames(device):
    values, flat = torch.rand(1, 4, 5, device=device), torch.zeros(1, 3, 9, 13, device=device)
    expected = F.interpolate(values[None], (9, 13), mode="bilinear")[0]
    torch.testing.assert_close(upsample(values, flat[..., :4, :5], flat, 0.01), expected)


@pytest.mark.parametrize("edge", [6, 8, 10])
def test_upsampling_puts_a_step_on_the_frames_edge(edge, device):
    frames = (torch.arange(16, device=device) >= edge).float().expand(1, 3, 2, 16)
    guide = torch.tensor([0.0, 1.0], device=device).expand(1, 3, 1, 2)
    torch.testing.assert_close(upsample(guide[:, 0], guide, frames, 1e-3), frames[:, 0], atol=0.01, rtol=0)
