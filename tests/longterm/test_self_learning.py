"""The first paper's claims: reliable frames mend unreliable ones, and an object stays whole."""

import pytest
import torch

from bench.spoiling import spoiled_frames, spoiled_maps
from tests.everyday import film
from tests.objects.scenes import along
from tests.scenes import fit
from torchsal import LongTermSaliency, stream
from torchsal.metrics import jaccard
from torchsal.synthetic import render_clip

SIZE = (72, 120)


@pytest.mark.parametrize("build", [LongTermSaliency, LongTermSaliency.paper])
def test_sound_frames_mend_spoiled_ones(build, device):
    video, truth = (part.to(device) for part in render_clip(27, SIZE, pause=(0, 0), speed=0.03))
    given, is_spoiled = spoiled_maps(truth, truth.flip(0, 1).roll(30, 2)), spoiled_frames(27)
    masks = build().to(device)(video, low_level=given).mask
    assert fit(given[is_spoiled] > 0.5, truth[is_spoiled]) < 0.3
    assert jaccard(masks, truth).min() > 0.88


def test_a_good_map_keeps_what_is_finer_than_a_superpixel():
    video, truth = render_clip(6, (120, 200))
    truth[:, :, ::8] &= torch.arange(120)[:, None] % 16 < 8  # Slits of one pixel, which no colour shows.
    assert fit(LongTermSaliency.paper()(video, low_level=truth.float()).mask, truth) > 0.99


def test_a_faint_map_gives_what_a_bright_one_does():
    video, truth = render_clip(6, SIZE)
    faint, bright = (LongTermSaliency.paper()(video, low_level=gain * truth).saliency for gain in (0.125, 1.0))
    torch.testing.assert_close(faint, bright)


@pytest.mark.parametrize(("pause", "pan"), [((14, 66), 0.0), ((18, 80), 0.003), ((0, 60), 0.0)])
def test_an_object_that_stops_for_most_of_a_clip_stays_whole(pause, pan):
    video, truth = render_clip(80, SIZE, pause=pause, pan=pan, speed=0.02, noise=0.01)
    assert jaccard(LongTermSaliency.paper()(video).mask, truth).min() > 0.85


def test_a_stop_outlasts_several_windows_of_a_stream():
    video, truth = render_clip(90, SIZE, pause=(16, 90), pan=0, speed=0.02, noise=0.01)
    masks = torch.stack([result.mask for result in stream(LongTermSaliency.paper(), video, window=32, overlap=8)])
    assert jaccard(masks, truth).min() > 0.85


@pytest.mark.parametrize("radii", [(0.1, 0.35), (0.35, 0.1)], ids=["grows", "shrinks"])
def test_an_object_that_changes_its_size_quickly_stays_whole(radii):
    sizes = [radii[0]] * 8 + torch.linspace(*radii, 8).tolist() + [radii[1]] * 8
    frames = [film(1, (radius, lambda _, t=t: (0.015 * t - 0.2, 0)), size=SIZE) for t, radius in enumerate(sizes)]
    video, truth = map(torch.cat, zip(*frames, strict=True))
    assert jaccard(LongTermSaliency.paper()(video).mask, truth > 0).min() > 0.8


def test_an_object_is_not_marked_before_it_comes_or_after_it_has_gone():
    video, truth = film(64, (0.17, along((18, -1.1, 0), (46, 1.1, 0))), size=SIZE)
    masks, is_empty = LongTermSaliency.paper()(video).mask, ~truth.any((1, 2))
    assert fit(masks[24:40], truth[24:40] > 0) > 0.85
    assert is_empty.sum() > 30
    assert not masks[is_empty].any()


@pytest.mark.parametrize(("start", "length"), [(3, 16), (3, 28), (6, 16), (10, 16)])
def test_an_object_is_not_marked_in_the_few_empty_frames_at_the_ends_of_a_clip(start, length):
    video, truth = film(2 * start + length, (0.17, along((start, -1.1, 0), (start + length, 1.1, 0))), size=SIZE)
    masks, is_empty = LongTermSaliency.paper()(video).mask, ~truth.any((1, 2))
    assert fit(masks[start + 5 : -start - 5], truth[start + 5 : -start - 5] > 0) > 0.85
    assert is_empty.sum() >= 2 * start
    assert not masks[is_empty].any()
