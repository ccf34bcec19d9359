"""Activity on rendered footage, and counting from Python."""

import pytest
import torch

import torchsal
from tests.io.footage import write_video
from torchsal import Line, Objects, Zone
from torchsal.counting.activity import ActivitySpans
from torchsal.counting.events import Activity, FrameTime
from torchsal.counting.motion import MotionMeter
from torchsal.result import FrameMotion, mask_boxes
from torchsal.synthetic import render_clip

SIZE = 120, 200


def objects_of(mask):
    return Objects(mask.int(), mask_boxes(mask)[:, None], torch.ones(len(mask), 1))


def spans(video, mask, fps=24, gap=0.5):
    return [(one.start, one.end) for one in torchsal.count(objects_of(mask), fps, video=video, gap=gap).activity]


@pytest.mark.parametrize("options", [{"pan": 0}, {"pan": 0.008}, {"pan": 0, "noise": 0.03}])
def test_a_pause_is_no_activity_whatever_the_camera_does(options):
    first, second = spans(*render_clip(72, SIZE, pause=(24, 48), **options))
    assert (*first, *second) == pytest.approx((0, 1.2, 2, 3), abs=0.1)


def test_without_the_video_a_box_that_travels_is_activity():
    first, second = spans(None, render_clip(96, SIZE, pause=(24, 72), pan=0)[1])
    assert (*first, *second) == pytest.approx((0, 1, 3, 4), abs=0.2)


@pytest.mark.parametrize("speed", [(-8, -8, 8, 8), (2, 0, 2, 0)], ids=["approaching", "creeping"])
def test_without_the_video_a_box_that_grows_or_creeps_is_activity_and_one_that_jitters_is_not(speed):
    seconds, mask = torch.arange(14 * 24) / 24, torch.zeros(14 * 24, *SIZE, dtype=torch.bool)
    boxes = (torch.tensor([80, 50, 100, 70]) + seconds.clamp(max=6)[:, None] * torch.tensor(speed)).round().long()
    jitter = torch.randint(2, (len(mask),), generator=torch.Generator().manual_seed(0))
    for frame, (x1, y1, x2, y2), extra in zip(mask, boxes, jitter, strict=True):
        frame[y1:y2, x1 : x2 + extra] = True
    (span,) = spans(None, mask)
    assert span == pytest.approx((0, 6), abs=0.5 + 2 / speed[2])  # The last two pixels could be jitter.


def test_events_keep_their_times_across_lost_frames(tmp_path):
    video = render_clip(24, (96, 144), pause=(0, 0), pan=0, speed=0.03, radius=0.15).video
    lines, crossings = [Line("door", (80, 96), (80, 0))], []
    for lost in (0, 3):
        times = [40 * index + 1000 * lost * (index >= 4) for index in range(24)]
        path = write_video(tmp_path / f"{lost}.mkv", video.permute(0, 2, 3, 1).contiguous().numpy(), times=times)
        frames = torchsal.stream(torchsal.LongTermSaliency(), torchsal.iter_frames(path), objects=True)
        crossings += torchsal.count(frames, 25, lines=lines).crossings
    assert [one.time - one.frame / 25 for one in crossings] == pytest.approx([0, 3])


def test_an_object_that_the_camera_follows_moves():
    ground = render_clip(1, (120, 400), radius=0.01).video[0]
    video = torch.stack([ground[..., 2 * index : 2 * index + 200] for index in range(24)])
    mask = torch.zeros(24, *SIZE, dtype=torch.bool)
    video[..., 40:80, 80:120], mask[:, 40:80, 80:120] = ground[:, :40, :40].flip(0), True
    assert spans(video, mask) == [(0, 1)]


def test_creeping_is_activity_and_a_change_of_light_is_not():
    assert len(spans(*render_clip(36, SIZE, pause=(0, 0), pan=0, speed=0.0008))) == 1
    video, mask = render_clip(36, SIZE, pause=(0, 36), pan=0)
    assert spans(video / 255 * torch.linspace(1, 0.4, 36).view(-1, 1, 1, 1), mask) == []
    shadow = (torch.arange(200.0) - 8 * torch.arange(36.0).view(-1, 1, 1, 1) + 40).div(25).square().neg().exp()
    assert spans(video / 255 * (1 - 0.15 * shadow), mask) == []


@pytest.mark.parametrize(("gap", "expected"), [(0, 3), (0.3, 3), (0.31, 2), (1.01, 1)])
def test_activity_that_is_closer_than_the_gap_is_one_span(gap, expected):
    joiner, found = ActivitySpans(gap), []
    for index, mark in enumerate("..111...22..........1111" + "." * 20 + "3" + "." * 20):  # One frame is a glitch.
        motion = [float(mark == str(number)) for number in (1, 2, 3)]
        found += joiner.update(FrameTime(index, index / 10, (index + 1) / 10), [1, 2, 3], motion)
    assert (len(found), joiner.finish()) == (expected, [])
    assert (
        found[0]
        == {3: Activity(0.2, 0.5, 2, 4, 1), 2: Activity(0.2, 1, 2, 9, 2), 1: Activity(0.2, 2.4, 2, 23, 2)}[expected]
    )


def test_a_model_its_stream_and_the_truth_count_alike():
    video, truth = render_clip(24, (96, 144), pause=(0, 0), pan=0, speed=0.03, radius=0.15)
    middle = float(mask_boxes(truth)[12, ::2].mean())
    shapes = {
        "lines": [Line("l", (middle, 96), (middle, 0))],
        "zones": [Zone("z", [(0, 0), (middle, 0), (middle, 96), (0, 96)])],
    }
    model, expected = torchsal.LongTermSaliency(), torchsal.count(objects_of(truth), 12, video=video, **shapes)
    assert [len(events) for events in expected[:3]] == [1, 1, 1]
    whole = torchsal.count(model.objects(video), 12, video=video, **shapes)
    streamed = torchsal.count(torchsal.stream(model, video, objects=True), 12, **shapes)
    for found in (whole, streamed):
        assert found.totals.lines == expected.totals.lines
        assert found.totals.zones["z"] == pytest.approx(expected.totals.zones["z"], abs=0.1)
        assert found.activity == expected.activity


def test_wrong_arguments():
    objects = objects_of(torch.zeros(3, 40, 40, dtype=torch.bool))
    assert torchsal.count(objects, 10)[:3] == torchsal.count([], 10)[:3] == ([], [], [])
    with pytest.raises(ValueError, match="expected fps"):
        torchsal.count(objects, 0)
    with pytest.raises(ValueError, match="expected the gap"):
        torchsal.count(objects, 10, gap=-1)
    with pytest.raises(ValueError, match=r"shape \(3, 3, 40, 40\)"):
        torchsal.count(objects, 10, video=torch.zeros(4, 3, 40, 40))
    with pytest.raises(TypeError, match=r"objects=True.*got Objects items"):
        torchsal.count([objects, objects], 10)


@pytest.mark.parametrize("fps", [2, 24, 60])
@pytest.mark.parametrize("knows_camera", [False, True])
def test_motion_does_not_depend_on_how_frames_are_batched(fps, knows_camera):
    video, mask = render_clip(16, SIZE, pan=0.008)
    flow, camera = torch.zeros(16, 2, 60, 100), torch.linspace(-1, 1, 32).view(16, 2)

    def readings(length):
        meter, parts = MotionMeter(fps), []
        for rows in torch.arange(16).split(length):
            motion = FrameMotion(flow[rows], camera[rows]) if knows_camera else None
            parts.append(meter.measure(video[rows], mask[rows].int(), torch.ones(len(rows), 1), 0, motion))
        return torch.cat(parts)

    whole = readings(16)
    assert whole.max() > 0
    for length in (1, 7):
        torch.testing.assert_close(readings(length), whole)
