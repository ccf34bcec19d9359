from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.scenes import SMALL, empty, fit, moving
from torchsal import KeyObjectTracker, stream
from torchsal.metrics import box_overlap
from torchsal.online.belief import Belief
from torchsal.online.observer import Observation
from torchsal.result import mask_boxes


@pytest.fixture(params=[True, False], ids=["masks", "boxes"])
def tracker(request, device):
    return KeyObjectTracker(segment=request.param).to(device)


def test_steps_equal_the_whole_and_the_first_finds_nothing(tracker, device):
    video, truth = (part.to(device) for part in moving(6))
    whole = tracker(video)
    tracker.reset()
    for index, frame in enumerate(video):
        assert all(torch.equal(one, every[index]) for one, every in zip(tracker.step(frame), whole, strict=True))
    assert not any(field[0].any() for field in whole)
    assert box_overlap(whole.boxes[1:], mask_boxes(truth[1:]))[2].mean() > 0.85
    assert tracker.weights.sum().item() == pytest.approx(1)


def test_later_frames_do_not_change_earlier_results(tracker, device):
    video = moving(6).video.to(device)
    changed = torch.cat([video[:4], video[4:].flip(3)])
    assert all(torch.equal(a[:4], b[:4]) for a, b in zip(tracker(video), tracker(changed), strict=True))


@pytest.mark.parametrize("pan", [0.0, 0.01])
def test_reports_none_while_the_object_is_gone_and_finds_it_again(tracker, pan, device):
    video, truth = moving(18, pan=pan)
    video[6:12] = empty(18, SMALL, pan=pan)[6:12]
    out = tracker(video.to(device))
    assert not out.boxes[8:12].any()
    assert not out.mask[8:12].any()
    assert fit(out.mask[14:], truth[14:]) > 0.8


def test_a_newcomer_in_the_colours_of_the_ground_is_believed():
    belief, image, blank, flow = Belief(), torch.rand(3, 20, 30).round(), torch.zeros(20, 30), torch.zeros(2, 20, 30)
    blob = torch.nn.functional.pad(torch.ones(6, 6), [12, 12, 7, 7])
    state = belief.blank(image)
    arrived = torch.where(blob > 0, 1 - image, image)
    for seen, fused, clarity in [(image, blank, 0.0)] * 10 + [(arrived, blob, 1.0)] * 3:
        observation = Observation(seen, seen, None, None, flow, flow, blank, torch.tensor(clarity))
        state, found = belief(state, fused, observation, flow)
    assert torch.equal(found > 0.5, blob > 0)


def test_lets_go_of_an_object_that_leaves_the_frame(tracker, device):
    scene, ground = moving(1), empty(1, SMALL)
    shifts = range(0, 100, 7)
    frames = [
        torch.where(scene.truth.roll(-s, 2) & (torch.arange(144) < 144 - s), scene.video.roll(-s, 3), ground)
        for s in shifts
    ]
    out = tracker(torch.cat(frames).to(device))
    assert out.mask[2].any()
    assert not out.boxes[-2:].any()


def test_holds_through_a_sudden_change_of_brightness(tracker, device):
    video, truth = moving(9)
    video[4:7] //= 3
    assert fit(tracker(video.to(device)).mask[4:], truth[4:]) > 0.85
    assert tracker.shot == 0


def test_a_trainable_stage_leaves_no_graph_and_results_are_plain_tensors(tracker, device):
    tracker.requires_grad_().step(moving(1).video[0].to(device))
    out = tracker.step(moving(2).video[1].to(device))
    assert out.mask.any()
    assert not any(tensor.requires_grad for tensor in (*out, *tracker.buffers()))
    assert not any(field.is_inference() for field in out)


def test_a_new_size_needs_a_reset(tracker, device):
    tracker.step(torch.zeros(3, 16, 16, device=device))
    with pytest.raises(ValueError, match=r"\[3, 16, 16\], got \[3, 16, 20\]; call reset"):
        tracker.step(torch.zeros(3, 16, 20, device=device))


def test_a_state_can_be_advanced_twice_with_the_same_result(tracker, device):
    video, state = moving(5).video.to(device), None
    for frame in video[:3]:
        state, _ = tracker.advance(state, frame)
    first, _, again = (tracker.advance(state, frame)[1] for frame in (video[3], video[4].flip(2), video[3]))
    assert first.mask.any()
    assert all(torch.equal(*pair) for pair in zip(first, again, strict=True))
    assert tracker.state is None


def test_streams_steps_and_threads_on_one_tracker_keep_apart(tracker, device):
    videos = [moving(5, seed=seed).video.to(device) for seed in range(3)]
    expected = [tracker(video).boxes for video in videos]
    tracker.reset()
    together = zip(stream(tracker, videos[0]), stream(tracker, videos[1]), map(tracker.step, videos[2]), strict=True)
    boxes = torch.stack([torch.stack([one.box, two.box, three.boxes]) for one, two, three in together], 1)
    assert torch.equal(boxes, torch.stack(expected))
    with ThreadPoolExecutor(3) as threads:
        assert torch.equal(torch.stack([out.boxes for out in threads.map(tracker, videos)]), boxes)


def test_steps_and_streams_keep_full_precision_under_autocast(tracker, device):
    video = moving(4).video.to(device)
    expected = tracker(video).saliency
    tracker.reset()
    with torch.autocast(device.type):
        assert torch.equal(torch.stack([tracker.step(frame).saliency for frame in video]), expected)
        assert torch.equal(torch.stack([result.saliency for result in stream(tracker, video)]), expected)
