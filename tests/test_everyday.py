"""Footage with no object, or with small, slow, large, dark or waiting ones."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.everyday import (
    belt,
    clouded,
    compressed,
    dissolved,
    drifting_sky,
    film,
    flashed,
    lamp_lit,
    panning,
    pixel_f,
    raining,
    rippling,
    snowing,
    stamped,
    walking,
)
from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.result import mask_boxes

both = pytest.mark.parametrize("method", [LongTermSaliency, KeyObjectTracker])
CROSSING = (0.14, lambda t: (0.03 * t - 0.45, 0.1))


@pytest.fixture
def model(device):
    return LongTermSaliency().to(device)


def masks(results):
    return torch.stack([result.mask for result in results])


@both
@pytest.mark.parametrize("make", [stamped, flashed, dissolved, compressed])
def test_what_only_seems_to_move_is_no_object(method, make, device):
    assert not method().to(device)(make().to(device)).boxes.any()


@pytest.mark.parametrize("ground", [walking, rippling])
def test_parallax_and_water_are_no_object_and_hide_none(model, ground, device):
    assert not model(film(30, ground=ground).video.to(device)).mask.any()
    video, truth = film(30, CROSSING, ground=ground)
    assert pixel_f(model(video.to(device)).mask, truth) > 0.8


@both
@pytest.mark.parametrize("camera", [lambda t: (0.0, 0.0), lambda t: (0.003 * t, 0.0)], ids=["fixed", "panning"])
def test_nothing_is_marked_before_an_object_comes_or_after_it_has_gone(method, camera, device):
    video, truth = film(50, (0.15, lambda t: (0.09 * t - 1.9, 0.1)), camera=camera)
    out, there = method().to(device)(video.to(device)), truth.flatten(1).any(1).nonzero()
    assert pixel_f(out.mask, truth) > 0.8
    after = int(there[-1]) + (8 if method is KeyObjectTracker else 1)
    for empty in (slice(int(there[0])), slice(after, None)):
        assert len(out.mask[empty]) > 5
        assert not out.mask[empty].any()
        assert out.confidence[empty].max() < 0.1


def test_an_object_of_16_pixels_in_720p_is_found(model, device):
    video, truth = film(10, (8 / 720, lambda t: (0.006 * t - 0.3, 0.2)), size=(720, 1280))
    out = model(video.to(device))
    assert pixel_f(out.mask, truth) > 0.7
    assert (out.boxes.cpu() - mask_boxes(truth > 0)).abs().max() <= 4


@pytest.mark.parametrize("speed", [0.003, 0.012])
def test_a_speck_on_a_steady_path_is_found_and_the_clouds_are_not(model, speed, device):
    bird = (1.2 / 240, lambda t: (speed * (t - 20), 0.2 * speed * t - 0.2))
    video, truth = film(40, bird, size=(240, 320), ground=drifting_sky, noise=0.008)
    mask, near = model(video.to(device)).mask.cpu(), F.max_pool2d(truth.float(), 13, 1, 6) > 0
    assert (mask & near).flatten(1).any(1).float().mean() > 0.9
    assert not (mask & ~near).any()


def test_a_small_slow_object_is_found_beside_a_clear_one(model, device):
    video, truth = film(
        32, CROSSING, (0.04, lambda t: (0.4 - 0.002 * t, -0.3)), size=(144, 240), camera=lambda t: (0.004 * t, 0)
    )
    assert pixel_f(model(video.to(device)).mask[:, :55], truth[:, :55]) > 0.75


def test_things_on_a_belt_are_found_with_little_of_the_belt(model, device):
    things = [(0.1, lambda t, start=start: (0.012 * t + start, 0.03)) for start in (-0.7, -0.2, 0.3)]
    video, truth = film(32, *things, ground=belt)
    mask, on_belt = model(video.to(device)).mask.cpu(), slice(24, 72)
    assert mask[truth > 0].float().mean() > 0.9
    assert mask[:, on_belt][truth[:, on_belt] == 0].float().mean() < 0.15


def test_an_object_that_moves_a_twentieth_of_a_pixel_a_frame_is_found(model, device):
    def shaking(t):
        return 0.01 * math.sin(t), 0.01 * math.cos(0.7 * t)

    video, truth = film(48, (0.22, lambda t: (t / 20 / 96, 0.0)), camera=shaking)
    assert pixel_f(model(video.to(device)).mask, truth) > 0.8


def test_an_object_that_fills_most_of_the_frame_is_found(model, device):
    video, truth = film(24, (0.6, lambda t: (0.012 * t - 0.15, 0.1)))
    assert truth.float().mean() > 0.55
    assert pixel_f(model(video.to(device)).mask, truth) > 0.9


def test_dark_footage_gives_the_result_of_bright(model, device):
    video, truth = film(16, CROSSING, camera=panning)
    assert (
        pixel_f(model((video // 8).to(device)).mask, truth) > pixel_f(model(video.to(device)).mask, truth) - 0.05 > 0.8
    )


def test_an_object_that_waits_stays_beside_one_that_moves(model, device):
    waiting = (0.13, lambda t: (0.035 * min(t, 10) + 0.035 * max(t - 38, 0) - 0.6, -0.22))
    video, truth = film(48, waiting, (0.13, lambda t: (0.6 * math.cos(t / 8), 0.25)))
    mask = model(video.to(device)).mask
    assert pixel_f(mask[12:36, :48], truth[12:36, :48]) > 0.9
    assert pixel_f(mask, truth) > 0.9


def test_a_soft_shadow_is_left_out(model, device):
    def shaded(t, land, places):
        return land(places) * (
            1 - 0.3 * torch.exp(-(((places - torch.tensor([0.03 * t - 0.2, 0.2])).norm(dim=-1) / 0.16) ** 2))
        )

    video, truth = film(24, CROSSING, ground=shaded)
    assert pixel_f(model(video.to(device)).mask, truth) > 0.9


def test_specks_do_not_widen_a_box(model, device):
    video, truth = film(16, CROSSING)
    for t, frame in enumerate(video):
        frame[:, 8 + t, 150 - 3 * t] = 255
    assert (model(video.to(device)).boxes.cpu() - mask_boxes(truth > 0)).abs().max() <= 3


@pytest.fixture(scope="module")
def standing():
    return film(1040, (0.2, lambda t: (0.03 * max(t - 1000, 0) - 0.4, 0.0)), size=(48, 80))


def test_a_stream_finds_an_object_that_stands_for_1000_frames_before_it_moves(model, standing):
    video, truth = standing
    results = stream(model, iter(video), scout=iter(video), window=32, overlap=6)
    assert pixel_f(masks([next(results) for _ in range(40)]), truth[:40]) > 0.85
    assert not next(stream(model, iter(video), window=32, overlap=6)).mask.any()


def test_a_scout_takes_nothing_from_another_shot(model):
    still = film(40, (0.2, lambda t: (0.0, 0.0)), size=(48, 80)).video
    video = torch.cat([still, film(40, size=(48, 80), seed=1).video.flip(1)])
    assert not masks(list(stream(model, video, window=16, overlap=4))).any()


def test_a_stream_keeps_an_object_that_stops_while_another_moves_on(model):
    stops = (0.15, lambda t: (0.04 * min(t, 14) - 0.6, -0.22))
    video, truth = film(90, stops, (0.13, lambda t: (0.6 * math.cos(t / 8), 0.27)), size=(64, 104))
    found = masks(list(stream(model, iter(video), window=24, overlap=6)))
    assert pixel_f(found[-20:, :32], truth[-20:, :32]) > 0.85


@pytest.mark.parametrize("weather", [raining, snowing, lamp_lit, clouded])
def test_weather_and_light_are_no_object_and_hide_none(model, weather, device):
    video, truth = film(40, (0.15, lambda t: (0.07 * t - 1.9, 0.1)))
    mask = model(weather(video).to(device)).mask
    assert not truth[:12].any()
    assert not mask[:12].any()
    assert pixel_f(mask, truth) > 0.85


def test_an_object_that_shows_for_two_frames_leaves_no_ghost(model, device):
    video, truth = film(24, (0.15, lambda t: (0.08 * t - 1.1, 0.0) if t in (11, 12) else (9.0, 9.0)))
    mask = model(video.to(device)).mask
    assert mask.flatten(1).any(1).nonzero().flatten().tolist() == [11, 12]
    assert pixel_f(mask, truth) > 0.85


@pytest.mark.parametrize(
    "build", [LongTermSaliency, pytest.param(LongTermSaliency.semantic, marks=pytest.mark.pretrained)]
)
def test_a_flat_shape_on_a_flat_ground_is_found(build, device):
    truth = torch.zeros(8, 96, 144, dtype=torch.bool)
    for index, frame in enumerate(truth):
        frame[32:64, 32 + 4 * index : 64 + 4 * index] = True
    video = truth[:, None].expand(-1, 3, -1, -1).float()
    assert pixel_f(build().to(device)(video.to(device)).mask, truth) > 0.9
