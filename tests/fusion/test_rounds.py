"""The fusion as a part of the model."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F

from tests.everyday import film, pixel_f
from tests.scenes import empty, moving
from torchsal import LongTermSaliency
from torchsal.cues.paths import SteadyPaths
from torchsal.fusion import planes
from torchsal.fusion.network import Stem
from torchsal.fusion.planes import Plane, PlaneEncoder
from torchsal.fusion.rounds import Fusion
from torchsal.fusion.weights import FILES, FOLDER, shipped_fusion
from torchsal.metrics import jaccard

MEASURED_LATER = {"first_peak", "peak", "unchanged"}  # By the rounds themselves, or only in a stream.


def test_the_shipped_weights_are_under_a_megabyte_each():
    assert all(1e5 < (FOLDER / name).stat().st_size < 1e6 for name in FILES.values())


def test_the_cues_give_every_plane_that_the_network_reads():
    given = LongTermSaliency().analyse(moving(4, (48, 64)).video).planes
    tables = planes.FIRST_REGIONS, planes.FIRST_PIXELS, planes.SECOND_REGIONS, planes.SECOND_PIXELS, planes.FINE_PIXELS
    derived = MEASURED_LATER | {plane.name for plane in planes.SHARP_PIXELS}
    expected = {plane.name: plane.channels for table in tables for plane in table if plane.name not in derived}
    assert {name: given[name].shape[1] for name in expected} == expected


def test_the_best_path_is_that_of_a_search_over_every_velocity():
    masks = torch.rand(1, 6, 1, 14, 18, generator=torch.Generator().manual_seed(0)) ** 20
    marks = F.pad(F.max_pool2d(masks[0, :, 0], 3, 2, 1), [6, 6, 6, 6, 2, 2])
    expected = torch.zeros(6, 7, 9)
    for t, y, x in torch.ones_like(expected).nonzero().tolist():
        steps = torch.tensor([-2, -1, 1, 2])
        along = (marks[t + 2 + steps, y + 6 + v * steps, x + 6 + u * steps] for v, u in product(range(-3, 4), repeat=2))
        expected[t, y, x] = max(values.mean() for values in along)
    torch.testing.assert_close(SteadyPaths()(masks)[0, :, 0], expected)


def test_a_fusion_with_fewer_planes_loads_with_no_weight_on_the_newer_ones():
    def without_newer(tables, weight):
        is_older = [plane.name not in MEASURED_LATER | {"path"} for plane in tables for _ in range(plane.channels)]
        return torch.tensor(is_older + [True] * (weight.shape[1] - len(is_older)))

    state, fusion = shipped_fusion().state_dict(), Fusion()
    tables = {
        "first.network": planes.FIRST_REGIONS + planes.FIRST_PIXELS,
        "second.network": planes.SECOND_REGIONS + planes.SECOND_PIXELS,
        "second.outline": planes.FINE_PIXELS,
    }
    older, expected = dict(state), dict(state)
    for layer, table in tables.items():
        weight = state[name := f"{layer}.stem.weight"]
        is_older = without_newer(table, weight)
        older[name], expected[name] = weight[:, is_older], weight * is_older[:, None, None]
    fusion.load_state_dict(older)
    torch.testing.assert_close(dict(fusion.state_dict()), expected, atol=0, rtol=0)


def test_planes_are_scaled_and_bent_and_a_missing_one_has_no_opinion():
    encoding = PlaneEncoder([Plane("a", 1, 0.5, 1.0), Plane("b", 2, 0.1, 0.3)])
    found = encoding({"a": torch.tensor([[[1.0, 3.0, -1.0, 1e9]]])}, 1, [4])
    torch.testing.assert_close(found, torch.tensor([[[0, 2, -2, 4.0], [0] * 4, [0] * 4]]))


def test_a_stem_equals_a_convolution_of_its_parts_side_by_side():
    stem, parts = Stem(5, 4), [torch.randn(2, 3, 6, 7), torch.randn(2, 2, 6, 7)]
    stem.weight.normal_(), stem.bias.normal_()
    torch.testing.assert_close(stem(parts), F.conv2d(torch.cat(parts, 1), stem.weight, stem.bias))


def test_logits_are_the_log_odds_of_the_saliency_for_batches_too(device):
    model, clips = LongTermSaliency().to(device), torch.stack([moving(4).video, moving(4, seed=1).video]).to(device)
    logits, out = model.logits(clips), model(clips)
    torch.testing.assert_close(logits.sigmoid(), out.saliency)
    assert torch.equal(logits > 0, out.mask)
    torch.testing.assert_close(model.logits(clips[1]).sigmoid(), out.saliency[1], atol=1e-3, rtol=0)


def test_an_object_that_is_missed_passes_a_gradient_that_finds_it(device):
    video, truth = (part[:1].repeat_interleave(3, 0).to(device) for part in moving(1, (48, 64)))
    model = LongTermSaliency().to(device)
    assert not model(video).mask.any()
    assert model(video).saliency.min() > 0
    optimiser = torch.optim.Adam(model.fusion.requires_grad_().parameters(), 1e-3)
    for _ in range(60):
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(model.logits(video), truth.float()).backward()
        optimiser.step()
    assert pixel_f(model(video).mask, truth.cpu()) > 0.7


def test_confidence_falls_with_the_quality_of_the_mask():
    model, ground = LongTermSaliency(), film(8, noise=0).video.float()
    video, truth = film(8, (0.16, lambda t: (0.03 * t - 0.2, 0.1)), noise=0)
    found = []
    for contrast, noise in [(1, 1), (0.3, 12), (0.08, 16)]:
        out = model(((ground.lerp(video.float(), contrast) + noise * torch.randn_like(ground)) / 255).clamp(0, 1))
        found.append((float(jaccard(out.mask, truth > 0).mean()), float(out.confidence.mean())))
    overlaps, confidences = zip(*found, strict=True)
    assert overlaps[0] > 0.9 > 0.6 > overlaps[2]
    assert confidences[0] > confidences[1] > confidences[2]
    assert confidences == pytest.approx(overlaps, abs=0.25)
    assert model(empty(3)).confidence.max() < 0.05
