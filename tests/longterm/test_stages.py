"""Each of the paper's stages, on input with a known answer."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import moving
from torchsal import LongTermSaliency
from torchsal.longterm.appearance import AppearanceModel, Model
from torchsal.longterm.batches import frame_batches, outward
from torchsal.longterm.coherency import LowRankCoherency, histograms
from torchsal.longterm.fusion import Fusion
from torchsal.longterm.gradient import Points, inner_range
from torchsal.longterm.labelling import AdaptiveLabelling
from torchsal.longterm.patterns import Patterns, SectorConstraints, Targets
from torchsal.longterm.rings import RangeRings
from torchsal.longterm.shape import ShapePrior
from torchsal.longterm.transfer import Transfer, Votes
from torchsal.vision.superpixels import RegionMeans

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def seen(device):
    """A scene, its true labels and its shape prior."""
    video, truth = (part.to(device) for part in moving(8, (160, 240)))
    found = LongTermSaliency.paper().to(device).analyse(video)
    labels = RegionMeans()(truth[:, None].float(), found.scene.labels, found.scene.areas.shape[1])[..., 0].round()
    return found.scene, labels, ShapePrior()(found.scene, labels, frame_batches(8, 8, device))


@given(st.integers(1, 200), st.integers(1, 12))
def test_batches_hold_each_frame_once_and_sweep_outward(count, longest):
    batches, distrust = frame_batches(count, longest, CPU), torch.rand(count)
    lengths = batches.valid.sum(1)
    assert lengths.max() <= min(longest, lengths.min() + 1)
    order = outward(batches, distrust)
    for each in (batches, order):
        assert each.members.flatten()[each.slots].tolist() == list(range(count))
    for frames, length in zip(order.members, lengths, strict=True):
        assert distrust[frames[0]] == distrust[frames].min()
        assert ((frames[:length] - frames[0]).abs().diff() >= 0).all()


def test_kappa_is_the_share_of_the_contour_in_reach():
    points = Points(None, torch.tensor([[0.5, 0.3, 0.2]]))
    assert inner_range(torch.tensor([[[0.1, 0.3, 0.2]]]), points, 0.2).item() == pytest.approx(0.2 * 0.7)


def test_the_shape_prior_is_the_objects_radius(seen):
    assert seen[2].radius.tolist() == pytest.approx([0.2] * 8, abs=0.04)


@pytest.mark.parametrize(("prior", "expected"), [(0.05, 0.15), (0.2, 0.21), (0.6, 0.5)])
def test_labelling_moves_the_threshold_only_into_the_slack(prior, expected, device):
    saliency = torch.linspace(0, 1, 1000, device=device)[None] ** 3  # Twice its mean leaves 21%.
    radius = torch.full((1,), math.sqrt(prior / math.pi), device=device)
    labels = AdaptiveLabelling()(saliency, torch.full_like(saliency, 1e-3), radius, 1.0)
    assert labels.mean().item() == pytest.approx(expected, abs=0.01)


def test_constraints_are_distinct_background_just_past_the_outline(seen):
    scene, labels, shape = seen
    chosen, frames = labels[3].nonzero().T, torch.tensor([3], device=labels.device)
    found = SectorConstraints()(scene, shape, frames, chosen, labels[3:4])[0]
    assert not labels[3, found].any()
    assert (found.sort(1)[0].diff() > 0).all()
    assert (scene.centres[3, found] - shape.centre[3]).norm(dim=2).max() < 0.36


def test_rings_hold_near_others_and_gates_close_at_contours(seen):
    scene, labels, shape = seen
    members, gates = (part[0] for part in RangeRings()(scene, shape, 4))
    own, rank = (members >= 0).nonzero().T
    other = members[own, rank].long()
    assert (own != other).all()
    assert (scene.centres[0, own] - scene.centres[0, other]).norm(dim=1).max() < 0.13
    crossing = labels[0, own] != labels[0, other]
    assert gates[own, rank][crossing].mean() < 0.9 * gates[own, rank][~crossing].mean()


def test_narrow_histograms_equal_torchs():
    values, weights = (torch.randint(0, 4, (1, 50, 3)) + 0.5) / 4, torch.rand(1, 50)
    expected = torch.histogramdd(values[0], 4, range=[0.0, 1.0] * 3, weight=weights[0])[0]
    torch.testing.assert_close(histograms(values, weights, 4, 0.1)[0], expected.flatten())


def test_a_mislabelled_frame_has_the_largest_sparse_norm(seen):
    scene, labels, _ = seen
    spoiled = labels.clone()
    spoiled[5] = labels[5].roll(200)
    first, second = LowRankCoherency()(scene, None, spoiled).topk(2)[0]
    assert first == LowRankCoherency()(scene, None, spoiled)[5] > 1.3 * second


def test_topology_tells_equal_colours_apart_by_their_surroundings():
    features, here = torch.tensor([[[0.5], [0.5], [0.0], [1.0]]]), torch.zeros(1, 4, 2)
    targets = Targets(features, here, None, torch.tensor([[[2], [3], [0], [1]]]).int(), torch.ones(1, 4, 1))
    described = torch.tensor([[[[0.5], [0.0]], [[0.5], [1.0]]]])
    patterns = Patterns(described, here[:, :2], torch.tensor([[1.0, 0.0]]), torch.ones(1, 2))
    assert Transfer(topology=None)(targets, patterns).saliency[0, :2].tolist() == [0.5, 0.5]
    expected = 1 / (1 + math.exp(-2 * 0.99))  # Eq. 4 and 6; distances are rounded off at 0.01.
    found = Transfer(topology=2.0)(targets, patterns).saliency[0, :2]
    assert found.tolist() == pytest.approx([expected, 1 - expected], abs=1e-3)


def test_fusion_follows_eq_7_to_9():
    fusion = Fusion(eta1=0.7, eta2=0.7)
    blend = fusion.blend(torch.tensor([0.0, 0.5, 0.5, 5.0]))
    torch.testing.assert_close(blend, torch.tensor([[0.7, 0.7], [0.73, 0.7], [0.73, 0.7], [1, 0.49]]))
    fused = fusion(torch.tensor([[0.0, 1.0, 1.0]]), torch.tensor([[0.0, 0.0, 1.0]]), blend[:1])
    assert fused[0].tolist() == pytest.approx([0, 0.3 * 0.7, 1])


def test_a_pattern_that_keeps_voting_wrongly_is_replaced_after_three_strikes():
    def patterns(value):
        return Patterns(torch.zeros(1, 8, 4, 1), torch.zeros(1, 8, 2), torch.full((1, 8), value), torch.ones(1, 8))

    appearance, model = AppearanceModel(capacity=8), Model(patterns(0.0), torch.full((1, 8), 3))
    votes, replaced = Votes(torch.eye(8)[2:3], torch.eye(8)[None]), []
    for step in range(3):
        model = appearance(model, votes, torch.zeros(1, 8), patterns(1.0), step)
        replaced.append(model.patterns.saliency[0, 2].item())
    assert replaced == [0, 0, 1]
    assert model.patterns.saliency.sum() <= 3  # Eq. 11 puts only the worst 8 / log 8 at risk.
