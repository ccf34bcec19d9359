import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from tests.scenes import moving
from torchsal.online.graph_cut import minimum_cut
from torchsal.online.regions import edge_fragments, gabriel_regions, gabriel_sides, rasterise, triangulate
from torchsal.online.segmentation import Segmenter


@given(st.integers(1, 9), st.integers(0, 20), st.integers(0, 999))
def test_the_cut_equals_brute_force(nodes, edges, seed):
    random = np.random.default_rng(seed)
    gains, pairs, costs = (
        random.normal(size=nodes).round(1),
        random.integers(0, nodes, (edges, 2)),
        random.random(edges),
    )

    def total_gain(labels):
        return gains @ labels - costs @ (labels[pairs[:, 0]] != labels[pairs[:, 1]])

    best = max(total_gain(np.array(labels)) for labels in itertools.product([False, True], repeat=nodes))
    assert total_gain(minimum_cut(gains, pairs, costs)) == pytest.approx(best, abs=1e-6)


def scattered():
    """A mesh of points in general position, with no constraint."""
    points = np.random.default_rng(0).uniform(0, 19, (30, 1, 2))
    return triangulate(points.repeat(2, 1), 20, 20, 99)


def test_gabriel_sides_have_empty_circles():
    mesh = scattered()
    start, end = mesh.points[mesh.corners], mesh.points[np.roll(mesh.corners, -1, 1)]
    nearest = np.linalg.norm((start + end)[:, :, None] / 2 - mesh.points, axis=3).min(2)
    np.testing.assert_array_equal(gabriel_sides(mesh), nearest > np.linalg.norm(end - start, axis=2) / 2 - 1e-9)


def test_pixels_fall_in_scipys_triangles():
    mesh = scattered()
    oracle = Delaunay(mesh.points)
    expected = oracle.simplices[oracle.find_simplex(np.indices((20, 20))[::-1].transpose(1, 2, 0))]
    assert (np.sort(mesh.corners[rasterise(mesh, 20, 20)]) == np.sort(expected)).all(2).mean() > 0.99


AWKWARD = {
    "absent": [],
    "duplicate": [[[2, 2], [15, 9]], [[2, 2], [15, 9]], [[15, 9], [2, 2]]],
    "collinear": [[[1, 5], [12, 5]], [[6, 5], [18, 5]], [[8, 5], [9, 5]]],
    "crossing": [[[0, 0], [18, 18]], [[0, 18], [18, 0]], [[9, 0], [9, 18]], [[0, 9], [18, 9]]],
    "a point": [[[4, 4], [4, 4]]],
}


def assert_covers(segments):
    regions = gabriel_regions(np.array(segments, float).reshape(-1, 2, 2), np.zeros((20, 25), bool))
    assert regions.labels.shape == (20, 25)
    assert np.unique(regions.labels).tolist() == list(range(regions.size))


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_edges_still_cover_the_box(kind):
    assert_covers(AWKWARD[kind])


@given(st.lists(st.tuples(*[st.integers(0, 19)] * 4), max_size=40))
def test_any_edges_cover_the_box(segments):
    assert_covers(segments)


def test_no_region_crosses_a_fragment():
    regions = gabriel_regions(np.array([[[7.5, -0.5], [7.5, 19.5]]]), np.zeros((20, 25), bool))
    assert not set(regions.labels[:, :8].flat) & set(regions.labels[:, 8:].flat)


def test_fragments_lie_on_the_edge():
    image = np.zeros((40, 40, 3), np.uint8)
    assert edge_fragments(image).shape == (0, 2, 2)
    image[10:30, 10:30] = 200
    segments = edge_fragments(image)
    assert np.abs(np.abs(segments - 19.5).max(2) - 10).max() <= 1.5
    assert np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1).sum() == pytest.approx(78, abs=8)


WITHOUT_CDT = """
import sys
sys.modules["pythoncdt"] = None
from tests.scenes import moving
from torchsal import KeyObjectTracker
from torchsal.online.segmentation import Segmenter
print(bool(KeyObjectTracker()(moving(3).video).mask.any()))
Segmenter()
"""


def test_only_building_a_segmenter_needs_the_graph_cut_extra(request):
    command = [sys.executable, "-c", WITHOUT_CDT]
    done = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    assert done.stdout == "True\n", done.stderr
    assert done.stderr.splitlines()[-1] == (
        "torchsal.errors.UnavailableError: "
        "pythoncdt is missing: run `pip install '.[graph-cut]'` in torchsal's source folder"
    )


def test_the_cut_finds_the_outline_from_a_shifted_map():
    video, truth = moving(1, (160, 240))
    truth, image = truth[0].numpy(), video[0].permute(1, 2, 0).numpy()
    ys, xs = np.nonzero(truth)
    rough, box = 0.2 + 0.6 * np.roll(truth, 4, 1), np.array([xs.min(), ys.min(), xs.max(), ys.max()], float)
    _, mask = Segmenter()([], image, rough, np.zeros((160, 240, 2), np.float32), box)
    assert (mask != truth).sum() < 0.6 * ((rough > 0.5) != truth).sum()
