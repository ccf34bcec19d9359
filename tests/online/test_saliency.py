import cv2
import numpy as np
import pytest
import scipy.linalg
import torch
from scipy import ndimage

from tests.scenes import moving
from torchsal import SpectralRefinement
from torchsal.metrics import delta_fb
from torchsal.online.boxes import tighten_box
from torchsal.online.map_weights import compactness_weights, otsu_threshold
from torchsal.online.particles import (
    ParticleFilter,
    box_sums,
    distance_transform,
    integral_images,
    resample,
    side_distances,
)
from torchsal.online.raw import RawSaliency
from torchsal.ops.colour import opponent


def blob(*boxes):
    image = torch.zeros(40, 60)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 1
    return image


@pytest.mark.parametrize("channels", [2, 3])
def test_each_of_lius_features_marks_a_patch_that_differs(channels, device):
    patch = blob((20, 14, 33, 27)).to(device)
    image = patch + 0.02 * torch.randn(1, channels, 40, 60, device=device)
    for feature in RawSaliency().to(device).features(torch.nn.functional.pad(image, [0, 0, 0, 0, 0, 3 - channels]))[0]:
        assert feature[patch > 0].mean() > max(0.5, 3 * feature[patch == 0].mean())


def by_eigenvectors(saliency, affinity):
    height, width = saliency.shape
    matrix = np.zeros((height * width,) * 2)
    for k, y, x in zip(*np.nonzero(affinity), strict=True):
        matrix[y * width + x, (y + k // 3 - 1) * width + x + k % 3 - 1] = affinity[k, y, x]
    degree = np.diag(matrix.sum(1))
    values, vectors = scipy.linalg.eigh(matrix, degree, subset_by_value=(0.98, 2))
    rebuilt = degree @ (vectors * values) @ vectors.T @ degree
    return (rebuilt / rebuilt.sum(1, keepdims=True) @ saliency.ravel()).reshape(height, width)


@pytest.mark.parametrize(("degree", "tolerance"), [(40, 0.03), (400, 0.005)])
def test_refinement_equals_scipys_eigenvectors(degree, tolerance, device):
    frame = (blob((4, 3, 13, 11)) / 2 + blob((16, 6, 22, 16)))[:16, :24] + 0.01 * torch.randn(1, 3, 16, 24)
    frame, saliency = (0.1 + 0.8 * frame).double().to(device), (frame[:, 0] / 2 + torch.rand(1, 16, 24) / 2).clamp(0, 1)
    refinement = SpectralRefinement(degree=degree).double().to(device)
    expected = by_eigenvectors(saliency[0].numpy(), refinement.affinity(opponent(frame), None)[0].cpu().numpy())
    assert np.abs(refinement(saliency.to(frame), frame)[0].cpu().numpy() - expected).mean() < tolerance


def test_refinement_sharpens_a_blurred_map_at_any_size(device):
    video, truth = (part.to(device) for part in moving(2, (150, 200)))
    rough = torch.nn.functional.avg_pool2d(truth.float(), 31, 1, 15)
    refined = torch.jit.script(SpectralRefinement().to(device))(rough, video)
    assert (delta_fb(refined / refined.max(), truth) > delta_fb(rough, truth) + 0.05).all()


def test_flow_parts_what_colour_cannot(device):
    patch, grey = blob((20, 14, 30, 24)).to(device)[None], torch.zeros(1, 3, 40, 60, device=device)
    refinement = SpectralRefinement(motion=0.5).to(device)
    assert refinement(patch, grey, 5 * patch.expand(1, 2, -1, -1))[patch > 0].min() > 0.99
    assert refinement(patch, grey)[patch > 0].min() < 0.5


def test_refinement_gradient(device):
    inputs = [torch.rand(1, *channels, 8, 10).double().to(device) / 8 + 0.4 for channels in ([], [3], [2])]
    refinement = SpectralRefinement(degree=6, short_side=4).double().to(device)
    assert torch.autograd.gradcheck(refinement, [x.requires_grad_() for x in inputs], fast_mode=True, nondet_tol=1e-9)


def test_otsu_equals_opencvs(device):
    levels = (255 * torch.rand(30, 30) ** 2).to(torch.uint8)
    expected = cv2.threshold(levels.numpy(), 0, 255, cv2.THRESH_OTSU)[0]
    assert otsu_threshold((levels.to(device)[None] + 0.5) / 256, 256).item() == (expected + 1) / 256


def test_weights_are_inverse_to_variance(device):
    maps = torch.stack([blob((0, 0, 20, 20)), blob((0, 0, 40, 40))]).to(device)
    assert compactness_weights(maps).tolist() == pytest.approx([0.8, 0.2], abs=0.01)


def test_box_sums_equal_slices(device):
    maps = torch.rand(2, 9, 12, device=device)
    found = box_sums(integral_images(maps), torch.tensor([[0, 0, 12, 9], [3, 2, 7.5, 5]], device=device))
    expected = [maps.sum((1, 2)), maps[:, 2:5, 3:7].sum((1, 2)) + maps[:, 2:5, 7].sum(1) / 2]
    torch.testing.assert_close(found, torch.stack(expected, 1), atol=1e-4, rtol=0)


def test_distances_to_edges(device):
    edges = torch.rand(20, 30) < 0.01
    expected = ndimage.distance_transform_edt(~edges.numpy()).clip(max=6.5)
    np.testing.assert_allclose(distance_transform(edges.float().to(device), 6.5).cpu(), expected, atol=1e-5)
    distance = distance_transform(blob((10, 10, 30, 30)).to(device), 9.0)
    boxes = torch.tensor([[10.5, 10.5, 29.5, 29.5], [6.5, 10.5, 29.5, 29.5]], device=device)
    assert side_distances(distance, boxes).tolist() == pytest.approx([0, 1], abs=1e-4)


@pytest.mark.parametrize("edge", [0.0, 400.0])
def test_the_filter_starts_on_the_stronger_of_two_objects_and_follows_it(edge, device):
    follow, still = ParticleFilter(edge=edge).to(device), torch.zeros(2, 40, 60, device=device)
    particles, box = follow.start(still), torch.zeros(4, device=device)
    for shift in (0, 2, 4):
        saliency = blob((3 + shift, 4, 17 + shift, 20), (54, 35, 58, 39)).to(device)
        particles, box = follow(particles, box, saliency, still, saliency.expand(3, -1, -1))
        assert box.tolist() == pytest.approx([3 + shift, 4, 17 + shift, 20], abs=3)
        box = tighten_box(box, saliency > 0)
        assert box.tolist() == [3 + shift, 4, 17 + shift, 20]
    assert not tighten_box(box, saliency > 1).any()


def test_resampling_follows_the_weights():
    drawn = resample(torch.tensor([0.0, 0.25, 0.0, 0.75, 0.0]), (torch.arange(100) + 0.5) / 100)
    assert drawn.bincount(minlength=5).tolist() == [0, 25, 0, 75, 0]
