"""Each of the paper's stages, on input with a known answer."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import fit, moving
from torchsal import LongTermSaliency
from torchsal.longterm.appearance import AppearanceModel
from torchsal.longterm.blending import Blending
from torchsal.longterm.coherency import LowRankCoherency
from torchsal.longterm.learning import SelfLearning
from torchsal.longterm.paper.gradient import Points, inner_range
from torchsal.longterm.paper.labelling import AdaptiveLabelling
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.presence import Presence
from torchsal.longterm.shape import SaliencyShape
from torchsal.longterm.transfer import Transfer
from torchsal.longterm.trusted_diffusion import TrustedDiffusion
from torchsal.ops import region_means
from torchsal.synthetic import render_clip
from torchsal.vision.blocks import split_into_blocks

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def seen(device):
    """A scene, its true labels and the object's shape."""
    video, truth = (part.to(device) for part in moving(8, (160, 240)))
    scene = LongTermSaliency.paper().to(device).front_end(video[None] / 255)
    labels = region_means(truth[:, None].float(), scene.labels[0], scene.regions.areas.shape[2])[..., 0].round()
    return scene, labels, SaliencyShape()(scene, labels[None], split_into_blocks(8, 8, device))


@given(st.integers(1, 200), st.integers(1, 12))
def test_blocks_hold_each_frame_once_and_the_most_trusted_is_the_anchor(count, longest):
    blocks, trust = split_into_blocks(count, longest, CPU), torch.rand(2, count).argsort(1).float()
    lengths = blocks.valid.sum(1)
    assert lengths.max() <= min(longest, lengths.min() + 1)
    assert blocks.members.flatten()[blocks.positions].tolist() == list(range(count))
    anchors = SelfLearning().choose_anchors(trust, blocks)
    assert torch.equal(trust.gather(1, anchors), trust[:, blocks.members].amax(2))


def test_kappa_is_the_share_of_the_contour_in_reach():
    points = Points(None, torch.tensor([[0.5, 0.3, 0.2]]))
    assert inner_range(torch.tensor([[[0.1, 0.3, 0.2]]]), points, 0.2).item() == pytest.approx(0.2 * 0.7)


def test_the_shape_has_the_objects_root_mean_square_radius(seen):
    assert seen[2].radius.flatten().tolist() == pytest.approx([0.2 / math.sqrt(2)] * 8, abs=0.015)


@pytest.mark.parametrize(("prior", "expected"), [(0.05, 0.15), (0.2, 0.21), (0.6, 0.5)])
def test_labelling_moves_the_threshold_only_into_the_slack(prior, expected, device):
    saliency = torch.linspace(0, 1, 1000, device=device)[None] ** 3  # Twice its mean leaves 21%.
    labels = AdaptiveLabelling()(saliency, torch.full_like(saliency, 1e-3), torch.tensor([prior], device=device))
    assert labels.mean().item() == pytest.approx(expected, abs=0.01)


def test_a_frame_that_marks_nothing_takes_the_place_to_which_the_ground_has_moved():
    video, truth = render_clip(24, (96, 144), pause=(0, 24), pan=0.006)
    scene = LongTermSaliency.paper().front_end(video[None] / 255)
    labels = region_means(truth[:, None].float(), scene.labels[0], scene.regions.areas.shape[2])[None, ..., 0]
    whole, borrowed = (SaliencyShape()(scene, labels * (torch.arange(24) < seen)[:, None], None) for seen in (24, 4))
    assert (whole.centre[0, 0] - whole.centre[0, -1]).norm() > 0.12
    torch.testing.assert_close(borrowed, whole, atol=0.02, rtol=0)


def test_a_frame_that_the_others_contradict_gets_their_object(seen):
    scene, labels, _ = seen
    spoiled = labels.clone()
    spoiled[4] = labels[4].roll(200)
    carried = TrustedDiffusion().to(labels.device)(scene, spoiled[None], torch.zeros_like(labels[None, :, 0]))
    assert carried.trust[0, 4] < 0.05 < 0.9 < carried.trust[0, :4].min()
    assert fit(carried.saliency[0, 4, None, None] > 0.5, labels[4, None, None] > 0.5) > 0.85


@pytest.mark.parametrize(("last_areas", "stays"), [([10, 10, 10], 1), ([7, 4, 2], 0)])
def test_an_object_that_dwindles_has_gone_and_one_that_stays_whole_has_stopped(last_areas, stays):
    sizes, marks = torch.tensor([10] * 9 + last_areas + [10] * 600), (torch.arange(612) < 12).float()
    saliency = (torch.arange(100) < sizes[:, None]).float()[None]
    presence = Presence()(saliency, torch.full_like(saliency, 0.01), marks[None])[0]
    assert presence.tolist() == pytest.approx([1] * 12 + [stays] * 600, abs=0.02)


def test_a_mislabelled_frame_has_the_largest_sparse_norm(seen):
    scene, labels, _ = seen
    spoiled = labels.clone()
    spoiled[5] = labels[5].roll(200)
    norms = LowRankCoherency()(scene, None, spoiled[None])[0]
    first, second = norms.topk(2)[0]
    assert first == norms[5] > 1.3 * second


def test_topology_tells_equal_colours_apart_by_their_surroundings():
    features, here = torch.tensor([[[0.5], [0.5], [0.0], [1.0]]]), torch.zeros(1, 4, 2)
    targets = Targets(features, here, torch.tensor([[[2], [3], [0], [1]]]).int(), torch.ones(1, 4, 1))
    described = torch.tensor([[[[0.5], [0.0]], [[0.5], [1.0]]]])
    patterns = Patterns(described, here[:, :2], torch.tensor([[1.0, 0.0]]), torch.ones(1, 2))
    assert Transfer(topology=None)(targets, patterns).saliency[0, :2].tolist() == [0.5, 0.5]
    expected = 1 / (1 + math.exp(-2 * 0.99))  # Eq. 4 and 6; distances are rounded off at 0.01.
    found = Transfer(topology=2.0)(targets, patterns).saliency[0, :2]
    assert found.tolist() == pytest.approx([expected, 1 - expected], abs=1e-3)


def test_a_crisp_map_that_agrees_is_kept_and_a_hazy_or_wrong_one_is_replaced():
    transferred, areas = torch.tensor([1.0, 1, 1, 1, 0, 0, 0, 0]), torch.full((8,), 1 / 8)
    crisp, hazy, wrong = torch.tensor(
        [[1, 1, 1, 1, 1, 0, 0, 0], [0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 0, 0], [0] * 4 + [1] * 4]
    )
    fused = Blending(eta1=0, eta2=0.75)(torch.stack([crisp, hazy, wrong]), transferred.expand(3, -1), areas)
    torch.testing.assert_close(
        fused, torch.stack([torch.tensor([1, 1, 1, 1, 0.75, 0, 0, 0]), transferred, transferred]), atol=0.02, rtol=0
    )


def patterns_of(votes):
    return Patterns(torch.zeros(*votes.shape, 4, 1), torch.zeros(*votes.shape, 2), votes, torch.ones_like(votes))


def test_a_model_draws_on_trusted_anchors_and_most_on_the_near_ones():
    anchors = patterns_of(torch.arange(4.0)[None, :, None].expand(-1, -1, 50))
    models = AppearanceModel(capacity=100).build(anchors, torch.tensor([[1.0, 0, 1, 1]]), 4)
    counts, shares = models.saliency[0].long().bincount(), torch.tensor([1, 0, 3**-0.5, 4**-0.5])
    torch.testing.assert_close(counts.float(), 100 * shares / shares.sum(), atol=1, rtol=0)


@pytest.mark.parametrize(("frames", "replaced"), [(2, 0), (3, 1)])
def test_a_pattern_that_keeps_voting_wrongly_is_replaced_after_three_strikes(frames, replaced):
    residuals, blocks = torch.eye(8)[2].expand(1, frames, 8), split_into_blocks(frames, 8, CPU)
    model = AppearanceModel(capacity=8)(
        patterns_of(torch.zeros(1, 8)), residuals, blocks, patterns_of(torch.ones(1, 8))
    )
    assert model.saliency[0, 2] == replaced
    assert model.saliency.sum() <= 3  # Eq. 11 puts only the worst 8 / log 8 at risk.
