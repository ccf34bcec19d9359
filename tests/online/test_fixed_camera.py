"""Flat ground, onto which flow spills, and ground that an object has uncovered, are no objects.

The tracker's network was fitted on composed scenes of passers-by under a fixed camera, so the scores here guard against
regressions, and say nothing of other footage.
"""

import pytest
import torch

from tests.everyday import film, pixel_f
from torchsal import KeyObjectTracker
from torchsal.online.observer import Observer
from torchsal.online.plate import RunningPlate
from torchsal.result import mask_boxes


@pytest.fixture
def tracker(device):
    return KeyObjectTracker().to(device)


def bare_wall(t, land, places):
    """Texture only along the top and the bottom."""
    return torch.where(places[..., 1].abs() < 0.38, 0.6 + 0.03 * land(places), land(places))


def test_two_passers_by_do_not_flood_a_bare_wall(tracker, device):
    actors = (0.09, lambda t: (0.06 * t - 1.1, -0.15)), (0.12, lambda t: (1.2 - 0.05 * t, 0.17))
    video, truth = film(36, *actors, ground=bare_wall)
    assert pixel_f(tracker(video.to(device)).mask, truth) > 0.85


def test_the_road_between_fast_walkers_is_no_object(tracker, device):
    actors = [(0.07, lambda t, n=n: ((0.09 * t + 0.7 * n) % 2 - 1, 0.25 * n - 0.25)) for n in range(3)]
    video, truth = film(40, *actors, ground=bare_wall)
    out = tracker(video.to(device))
    mask = out.mask.cpu()
    assert pixel_f(mask, truth) > 0.8
    assert ((mask & (truth == 0)).sum([1, 2]) < 0.5 * (truth > 0).sum([1, 2])).all()
    for (left, top, right, bottom), ids in zip(out.boxes[2:].long().tolist(), truth[2:], strict=True):
        assert ids[top:bottom, left:right].any()


@pytest.mark.parametrize("ground", [bare_wall, None], ids=["bare", "textured"])
def test_a_thing_that_stood_from_the_start_and_is_taken_away_leaves_no_ghost(tracker, ground, device):
    taken, other = (0.15, lambda t: (0.08 * max(t - 20, 0), -0.1)), (0.08, lambda t: (-0.6, 0.3 - 0.015 * t))
    video, truth = film(44, taken, other, ground=ground)
    mask = tracker(video.to(device)).mask.cpu()
    left, top, right, bottom = mask_boxes(truth[:1] == 1)[0].long().tolist()
    assert pixel_f(mask[25:30], truth[25:30]) > 0.8
    assert not mask[28:, top:bottom, left:right].any()


@pytest.mark.parametrize("pan", [0.0, 0.02])
def test_a_pan_moves_the_camera_and_a_large_thing_on_a_bare_wall_does_not(pan, device):
    video, _ = film(
        2, (0.3, lambda t: (0.05 * t - 0.2, 0.0)), ground=None if pan else bare_wall, camera=lambda t: (pan * t, 0.0)
    )
    camera = Observer().to(device)(*(video.flip(0) / 255).to(device).split(1)).camera
    assert camera[0, 0].mean().item() == pytest.approx(48 * pan, rel=0.2, abs=0)


def test_the_plate_keeps_the_ground_behind_what_is_marked_under_a_new_light(device):
    video, truth = film(2, (0.2, lambda t: (9.0 - 9 * t, 0.0)), noise=0)
    ground, covered = (video / 255).to(device).split(1)
    foreground, still = truth[1:, None].float().to(device), torch.zeros_like(ground[:, :2])
    stage = RunningPlate()
    plate = stage.start(ground)
    for _ in range(6):
        change = stage(plate, 0.7 * covered, still, foreground)
        plate = stage.update(change, 0.7 * covered, foreground)
    assert (plate[:, :3] - 0.7 * ground).abs().mean() < 0.01
    assert pixel_f(change.score[0] > 0.5, truth[1:]) > 0.9
