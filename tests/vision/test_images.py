import cv2
import kornia
import pytest
import torch

from tests.scenes import grid_cells, moving
from torchsal.longterm.coherency import soft_histograms
from torchsal.ops import domain_transform, gradient_norm, region_means, slic
from torchsal.vision.adjacency import FlowLinks, border_superpixels, geodesic_distance, link_neighbours
from torchsal.vision.colour import colour_bins, colour_histograms, object_odds, rgb_with_chroma
from torchsal.vision.superpixels import paint


def test_rgb_with_chroma_holds_opencvs_lab(device):
    rgb = torch.rand(1, 20, 20, 3)
    expected = torch.cat([rgb[0], torch.from_numpy(cv2.cvtColor(rgb[0].numpy(), cv2.COLOR_RGB2Lab))[..., 1:] / 100], 2)
    torch.testing.assert_close(rgb_with_chroma(rgb.to(device))[0].cpu(), expected, atol=5e-3, rtol=0)


def test_histograms_equal_torchs(device):
    values, votes = (torch.randint(0, 4, (1, 50, 3)) + 0.5) / 4, torch.rand(1, 2, 50)
    expected = torch.stack([torch.histogramdd(values[0], 4, range=[0.0, 1.0] * 3, weight=w)[0] for w in votes[0]])
    values, votes, expected = values.to(device), votes.to(device), expected.flatten(1).to(device)
    torch.testing.assert_close(soft_histograms(values, votes[:, 0], 4, 0.1)[0], expected[0])
    bins = colour_bins(values.mT, 4)
    torch.testing.assert_close(colour_histograms(bins, votes, 4)[0], expected)
    torch.testing.assert_close(object_odds(expected[None], bins, 1.0), ((expected[0] + 1) / (expected[1] + 1))[bins])


def test_gradient_equals_kornias(device):
    image = torch.rand(2, 3, 9, 11, device=device)
    expected = kornia.filters.spatial_gradient(image, "diff").square().sum((1, 2)).sqrt()
    torch.testing.assert_close(gradient_norm(image)[:, 0], expected, atol=1e-3, rtol=0)


def test_smoothing_removes_noise_and_keeps_an_edge(device):
    step = (torch.arange(120, device=device) >= 60).float().expand(1, 3, 120, 120)
    error = domain_transform(step + 0.01 * torch.randn_like(step)) - step
    assert error.std() < 0.004
    assert error.abs().max() < 0.03


def test_superpixels_follow_the_object(device):
    video, truth = (part.to(device) for part in moving(2, (240, 426)))
    labels, centres, areas = slic(video / 255)
    assert 570 <= (areas > 0).sum(1).min() <= areas.shape[1] <= 630
    voted = paint(region_means(truth[:, None].float(), labels, areas.shape[1])[..., 0], labels) > 0.5
    assert (voted != truth).sum() < 0.02 * truth.sum()
    middle = (centres * areas[..., None]).sum(1)
    assert middle[0].tolist() == pytest.approx([426 / 480, 0.5], abs=1e-4)


def test_links_and_paths_on_a_grid(device):
    labels = grid_cells(torch.zeros(1, 1, 20, 20, device=device), 5).labels
    links = link_neighbours(labels, 25)
    assert links.indices[0, 12, :4].tolist() == [17, 13, 11, 7]
    assert links.strength[0, 12].tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    hops = geodesic_distance(border_superpixels(labels, 25), links, torch.ones_like(links.strength), 5)
    assert hops[0, 10:15].tolist() == [0, 1, 2, 1, 0]
    flow = torch.tensor([3.0, 0.0], device=device).view(2, 1, 1).expand(1, 1, 2, 2, 20, 20)
    index, overlap = FlowLinks()(labels[None], torch.zeros(1, 1, 2, dtype=torch.long, device=device), flow, 25)
    assert (index[0, 0, 12, :2].tolist(), overlap[0, 0, 12].tolist()) == ([13, 12], [0.75, 0.25, 0, 0] * 2)
