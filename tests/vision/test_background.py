import numpy as np
import pytest
import torch
from scipy import ndimage

from tests.everyday import film, panning
from torchsal import LongTermSaliency, ops
from torchsal.vision.blobs import label_components
from torchsal.vision.camera.alignment import Alignment
from torchsal.vision.scene import FrontEnd


@pytest.mark.parametrize("density", [0.2, 0.45, 0.9])
@pytest.mark.parametrize("kernels", [True, False])
def test_blobs_equal_scipys(density, kernels, device):
    masks = torch.rand(2, 37, 53) < density
    roots = (ops.components if kernels else ops.components.reference)(masks.int().to(device)).cpu()
    for mask, root, numbers in zip(masks, roots, label_components(masks.to(device), 999).cpu(), strict=True):
        expected = ndimage.label(mask, np.ones((3, 3)))[0]
        assert np.array_equal(numbers + 1, expected)
        assert np.array_equal(root.unique(return_inverse=True)[1], expected)


def test_project_equals_a_known_shift(device):
    images, shift = torch.rand(2, 3, 10, 20, device=device), torch.eye(3, device=device)
    shift[0, 2] = 3 * 2 / 20
    warped, inside = ops.project(images, torch.tensor([1], device=device), shift[None])
    torch.testing.assert_close(warped[0, :, :, :17], images[1, :, :, 3:])
    assert inside[0, 0, 5].round().tolist() == [1] * 17 + [0] * 3


def test_mean_shift_ends_at_the_densest_colour_and_not_the_mean(device):
    samples = torch.tensor([0.2, 0.21, 0.19, 0.6, 0.9], device=device).view(1, 5, 1, 1, 1).expand(-1, -1, 3, 2, 2)
    colour = samples.mean(1)
    for tolerance in (0.2, 0.1, 0.05, 0.03):
        colour = ops.mean_shift(samples, torch.ones_like(samples[:, :, :1]), colour, tolerance)
    torch.testing.assert_close(colour, torch.full_like(colour, 0.2), atol=2e-3, rtol=0)


def test_alignment_finds_the_cameras_way_past_an_object(device):
    frames = film(30, (0.2, lambda t: (0.03 * t - 0.3, 0.0)), camera=panning).video.to(device)[None] / 255
    aligned = Alignment()(FrontEnd().to(device)(frames))
    expected = (aligned.samples[:, :1] - aligned.samples) * panning(1)[0] * 96
    assert (aligned.to_samples[0, :, :, 0, 2] / aligned.to_samples[0, :, :, 2, 2] * 80 - expected).abs().max() < 0.4


def test_the_plate_shows_the_ground_under_an_object_that_stands_for_most_of_the_clip(device):
    video, truth = film(48, (0.16, lambda t: (0.05 * max(t - 36, 0) - 0.3, 0.0)))
    plate = LongTermSaliency().to(device).analyse(video.to(device)).plates.colours[0].cpu()
    errors = (plate - film(1, noise=0).video[0] / 255).abs().mean(0)
    assert errors[truth[0] > 0].median() < 0.01
    assert errors.mean() < 0.005
