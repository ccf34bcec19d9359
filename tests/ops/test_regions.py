"""The adjacency of regions, and connected superpixels, against brute force and scipy."""

import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage

from torchsal import ops
from torchsal.ops.merging import merge_fragments

pytestmark = pytest.mark.usefixtures("both_ways")


def as_matrix(links, frame):
    return torch.zeros(7, 7).int().scatter_add(1, links.neighbours[frame].cpu(), links.counts[frame].cpu()).numpy()


def piece_counts(labels):
    return [ndimage.label(frame == label)[1] for frame in labels.cpu().numpy() for label in np.unique(frame)]


def test_adjacency_counts_the_sides_that_regions_share(device):
    labels = torch.randint(-1, 8, (2, 9, 11)).int()
    links, strongest = ops.adjacency(labels.to(device), 7), ops.adjacency(labels.to(device), 7, most=2)
    for frame, own in enumerate(labels.numpy()):
        sides = np.zeros((9, 9), int)  # The last two rows and columns take the labels 7 and -1.
        np.add.at(sides, (own[1:], own[:-1]), 1)
        np.add.at(sides, (own[:, 1:], own[:, :-1]), 1)
        expected = (sides + sides.T)[:7, :7] * (1 - np.eye(7))
        assert (as_matrix(links, frame) == expected).all()
        assert strongest.counts[frame].tolist() == np.sort(expected)[:, :-3:-1].tolist()


def test_flow_adjacency_counts_where_pixels_land(device):
    (labels, others), flow = torch.randint(0, 7, (2, 1, 9, 11)).int(), 3 * torch.randn(1, 2, 9, 11)
    expected = np.zeros((7, 7), int)
    for y, x in itertools.product(range(9), range(11)):
        to_x, to_y = round(x + flow[0, 0, y, x].item()), round(y + flow[0, 1, y, x].item())
        if 0 <= to_x < 11 and 0 <= to_y < 9:
            expected[labels[0, y, x], others[0, to_y, to_x]] += 1
    links = ops.flow_adjacency(labels.to(device), others.to(device), flow.to(device), 7, most=7)
    assert (as_matrix(links, 0) == expected).all()


def test_adjacency_names_wrong_arguments():
    labels = torch.zeros(1, 4, 5).int()
    with pytest.raises(ValueError, match=r"labels as int32 of shape \(B, H, W\), got torch.int32 of \[4, 5\]"):
        ops.adjacency(labels[0], 3)
    with pytest.raises(ValueError, match=r"batch and size of labels, \[1, 4, 5\], got .* \[1, 2, 5, 4\]"):
        ops.flow_adjacency(labels, labels, torch.zeros(1, 2, 5, 4), 3)


def test_components_without_corners_are_scipys(device):
    mask = torch.rand(30, 40) < 0.55
    found = ops.components(mask[None].int().to(device), corners=False)[0].cpu()
    assert found.unique(return_inverse=True)[1].tolist() == ndimage.label(mask.numpy())[0].tolist()


@pytest.mark.parametrize("size", [(48, 64), (1, 40), (1, 1)])
def test_connected_superpixels_are_each_one_piece(size, device):
    frames = torch.rand(2, 3, *size, device=device)
    loose, found = ops.slic(frames, 12), ops.slic(frames, 12, connected=True)
    assert set(piece_counts(found.labels)) == {1}
    assert size != (48, 64) or min(piece_counts(loose.labels)) > 1
    for before, after, areas in zip(loose.labels.cpu().numpy(), found.labels.cpu().numpy(), found.areas, strict=True):
        assert areas.tolist() == pytest.approx(np.bincount(after.ravel(), minlength=len(areas)) / after.size)
        for label in np.unique(before):
            pieces = ndimage.label(before == label)[0]
            assert (after[pieces == np.bincount(pieces.ravel())[1:].argmax() + 1] == label).all()


def test_a_fragment_joins_the_neighbour_of_its_colour(device):
    labels = torch.tensor([[[0, 0, 0, 1, 1, 0, 2, 2, 1, 3, 3]]], dtype=torch.int32, device=device)
    image = torch.tensor([[[[0, 0, 0, 0.2, 0.2, 0.5, 0.6, 0.6, 0.7, 1, 1]]]], device=device)
    assert merge_fragments(labels, image, 4).tolist() == [[[0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 3]]]


def test_connected_superpixels_script_and_need_no_read_back():
    frames = torch.rand(1, 3, 20, 24)
    expected = ops.slic(frames, 6, connected=True).labels
    assert torch.equal(torch.jit.script(ops.slic)(frames, 6, connected=True).labels, expected)
    assert ops.slic(frames.to("meta"), 6, connected=True).labels.shape == expected.shape
