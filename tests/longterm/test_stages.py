"""Each of the paper's stages, on input with a known answer."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import moving
from torchsal import LongTermSaliency
from torchsal.longterm.appearance import Appearance, AppearanceModel
from torchsal.longterm.blending import MinMaxBlending
from torchsal.longterm.coherency import LowRankCoherency
from torchsal.longterm.learning import order_from_anchors
from torchsal.longterm.paper.constraints import SectorConstraints
from torchsal.longterm.paper.gradient import Points, inner_range
from torchsal.longterm.paper.labelling import AdaptiveLabelling
from torchsal.longterm.paper.rings import RangeRings
from torchsal.longterm.paper.shape import ShapePrior
from torchsal.longterm.patterns import Patterns, Targets, Visit
from torchsal.longterm.transfer import Transfer, Votes
from torchsal.ops import region_means
from torchsal.vision.blocks import split_into_blocks

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def seen(device):
    """A scene, its true labels and its shape prior."""
    video, truth = (part.to(device) for part in moving(8, (160, 240)))
    scene = LongTermSaliency.paper().to(device).front_end(video[None] / 255)
    labels = region_means(truth[:, None].float(), scene.labels[0], scene.regions.areas.shape[2])[..., 0].round()
    return scene, labels, ShapePrior()(scene, labels[None], split_into_blocks(8, 8, device))


@given(st.integers(1, 200), st.integers(1, 12))
def test_blocks_hold_each_frame_once_and_sweep_outward(count, longest):
    blocks, distrust = split_into_blocks(count, longest, CPU), torch.rand(2, count)
    lengths = blocks.valid.sum(1)
    assert lengths.max() <= min(longest, lengths.min() + 1)
    assert blocks.members.flatten()[blocks.positions].tolist() == list(range(count))
    visits, slots = order_from_anchors(blocks, distrust)
    assert visits.flatten()[slots].tolist() == list(range(2 * count))
    for frames, length in zip(visits, lengths.repeat(2), strict=True):
        assert distrust.flatten()[frames[0]] == distrust.flatten()[frames].min()
        assert ((frames[:length] - frames[0]).abs().diff() >= 0).all()


def test_kappa_is_the_share_of_the_contour_in_reach():
    points = Points(None, torch.tensor([[0.5, 0.3, 0.2]]))
    assert inner_range(torch.tensor([[[0.1, 0.3, 0.2]]]), points, 0.2).item() == pytest.approx(0.2 * 0.7)


def test_the_shape_prior_is_the_objects_radius(seen):
    assert seen[2].radius.flatten().tolist() == pytest.approx([0.2] * 8, abs=0.04)


@pytest.mark.parametrize(("prior", "expected"), [(0.05, 0.15), (0.2, 0.21), (0.6, 0.5)])
def test_labelling_moves_the_threshold_only_into_the_slack(prior, expected, device):
    saliency = torch.linspace(0, 1, 1000, device=device)[None] ** 3  # Twice its mean leaves 21%.
    labels = AdaptiveLabelling()(saliency, torch.full_like(saliency, 1e-3), torch.tensor([prior], device=device))
    assert labels.mean().item() == pytest.approx(expected, abs=0.01)


def test_constraints_are_distinct_background_just_past_the_outline(seen):
    scene, labels, shape = seen
    chosen, frames = labels[3].nonzero().T, torch.tensor([3], device=labels.device)
    visit = Visit(frames, None, scene.regions.areas[0, frames], shape.radius[0, frames])
    found = SectorConstraints()(scene, visit, chosen, labels[3:4])[0]
    assert not labels[3, found].any()
    assert (found.sort(1)[0].diff() > 0).all()
    assert (scene.regions.centres[0, 3, found] - shape.centre[0, 3]).norm(dim=2).max() < 0.36


def test_rings_hold_near_others_and_gates_close_at_contours(seen):
    scene, labels, shape = seen
    members, gates = (part[0] for part in RangeRings()(scene, shape))
    own, rank = (members >= 0).nonzero().T
    other = members[own, rank].long()
    assert (own != other).all()
    assert (scene.regions.centres[0, 0, own] - scene.regions.centres[0, 0, other]).norm(dim=1).max() < 0.13
    crossing = labels[0, own] != labels[0, other]
    assert gates[own, rank][crossing].mean() < 0.9 * gates[own, rank][~crossing].mean()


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


def test_fusion_follows_eq_7_to_9():
    fusion = MinMaxBlending(eta1=0.7, eta2=0.7)
    blend = fusion.blend(torch.tensor([0.0, 0.5, 0.5, 5.0]))
    torch.testing.assert_close(blend, torch.tensor([[0.7, 0.7], [0.73, 0.7], [0.73, 0.7], [1, 0.49]]))
    fused = fusion(torch.tensor([[0.0, 1.0, 1.0]]), torch.tensor([[0.0, 0.0, 1.0]]), blend[:1])
    assert fused[0].tolist() == pytest.approx([0, 0.3 * 0.7, 1])


def test_a_pattern_that_keeps_voting_wrongly_is_replaced_after_three_strikes():
    def patterns(value):
        return Patterns(torch.zeros(1, 8, 4, 1), torch.zeros(1, 8, 2), torch.full((1, 8), value), torch.ones(1, 8))

    appearance, model = AppearanceModel(capacity=8), Appearance(patterns(0.0), torch.full((1, 8), 3))
    votes, replaced = Votes(torch.eye(8)[2:3], torch.eye(8)[None]), []
    for step in range(3):
        model = appearance(model, votes, torch.zeros(1, 8), patterns(1.0), step)
        replaced.append(model.patterns.saliency[0, 2].item())
    assert replaced == [0, 0, 1]
    assert model.patterns.saliency.sum() <= 3  # Eq. 11 puts only the worst 8 / log 8 at risk.
