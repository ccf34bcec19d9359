import doctest
import importlib

import kornia
import pytest
import torch

from tests.scenes import moving
from torchsal.ops.stencils import GradientNorm
from torchsal.vision.adjacency import Adjacency, geodesic, on_border
from torchsal.vision.colour import pattern_colours
from torchsal.vision.smoothing import DomainTransform
from torchsal.vision.superpixels import SLIC, RegionMeans, grid_cells, paint


def test_lab_equals_kornias(device):
    rgb = torch.rand(1, 3, 20, 20, device=device)
    found = pattern_colours(rgb.permute(0, 2, 3, 1))[..., 3:].permute(0, 3, 1, 2)
    torch.testing.assert_close(100 * found, kornia.color.rgb_to_lab(rgb)[:, 1:], atol=1e-3, rtol=0)


def test_gradient_equals_kornias(device):
    image = torch.rand(2, 3, 9, 11, device=device)
    expected = kornia.filters.spatial_gradient(image, "diff").square().sum((1, 2)).sqrt()
    torch.testing.assert_close(GradientNorm()(image)[:, 0], expected, atol=1e-3, rtol=0)


def test_smoothing_removes_noise_and_keeps_an_edge(device):
    step = (torch.arange(120, device=device) >= 60).float().expand(1, 3, 120, 120)
    error = DomainTransform()(step + 0.01 * torch.randn_like(step)) - step
    assert error.std() < 0.004
    assert error.abs().max() < 0.03


def test_superpixels_follow_the_object(device):
    video, truth = (part.to(device) for part in moving(2, (240, 426)))
    labels, centres, areas = SLIC()(video / 255)
    assert 570 <= (areas > 0).sum(1).min() <= areas.shape[1] <= 630
    voted = paint(RegionMeans()(truth[:, None].float(), labels, areas.shape[1])[..., 0], labels) > 0.5
    assert (voted != truth).sum() < 0.02 * truth.sum()
    middle = (centres * areas[..., None]).sum(1)
    assert middle[0].tolist() == pytest.approx([426 / 480, 0.5], abs=1e-4)


def test_links_and_paths_on_a_grid(device):
    labels = grid_cells(torch.zeros(1, 1, 20, 20, device=device), 5).labels
    links = Adjacency()(labels, 25)
    assert links.others[0, 12, :4].tolist() == [17, 13, 11, 7]
    assert links.strength[0, 12].tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    hops = geodesic(on_border(labels, 25), links, torch.ones_like(links.strength), 5)
    assert hops[0, 10:15].tolist() == [0, 1, 2, 1, 0]
    flow = torch.tensor([3.0, 0.0], device=device).view(1, 2, 1, 1).expand(1, 2, 20, 20)
    index, overlap = Adjacency().along(labels, labels, flow, 25)
    assert (index[0, 12, :2].tolist(), overlap[0, 12].tolist()) == ([13, 12], [0.75, 0.25, 0, 0])


@pytest.mark.parametrize(
    "name",
    [
        "ops.rpca",
        "vision.flow",
        "vision.smoothing",
        "vision.superpixels",
        "longterm.pipeline",
        "online.spectral",
        "online.tracker",
    ],
)
def test_the_examples_in_docstrings_run(name):
    failed, tried = doctest.testmod(importlib.import_module(f"torchsal.{name}"), extraglobs={"torch": torch})
    assert (failed, tried > 0) == (0, True)
