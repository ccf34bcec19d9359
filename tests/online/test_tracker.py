"""The tracker, end to end.

Its network was fitted on composed scenes of these kinds: textured things that pass, pause and vanish, under a fixed or
a panning camera. So the scores here guard against regressions, and say nothing of other footage.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from bench.counts import count
from tests.graphs import use_tapes
from tests.scenes import SMALL, empty, fit, moving
from torchsal import KeyObjectTracker, stream
from torchsal.metrics import box_overlap
from torchsal.online.segmentation import Segmenter
from torchsal.ops import kernel_status, use_kernels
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
    assert box_overlap(whole.boxes[1:], mask_boxes(truth[1:]))[2].min() > 0.85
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


def test_a_newcomer_in_the_colours_of_the_ground_is_believed(tracker, device):
    ground = empty(1, SMALL)[0]
    video, truth = ground.repeat(16, 1, 1, 1), torch.zeros(16, *SMALL, dtype=torch.bool)
    for frame, left in zip(range(8, 16), range(20, 52, 4), strict=True):
        video[frame, :, 30:66, left : left + 36] = ground[:, :36, -36:].flip(1)
        truth[frame, 30:66, left : left + 36] = True
    assert fit(tracker(video.to(device)).mask[12:], truth[12:]) > 0.7


@pytest.mark.parametrize("pan", [0, 0.01])
def test_the_saliency_outvotes_a_doubting_network_only_while_the_camera_moves(pan):
    tracker, (video, truth) = KeyObjectTracker(), moving(6, pan=pan)
    tracker.belief.network.out.weight.zero_()
    tracker.belief.network.out.bias.fill_(-2)
    mask = tracker(video).mask
    assert fit(mask[3:], truth[3:]) > 0.6 if pan else not mask.any()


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


def motion_rest_and_cut():
    """A clip that takes each branch of a step: motion, still frames that are used, skipped ones, and a cut."""
    return torch.cat([moving(4).video[[0, 1, 2, 2, 2, 2, 2, 3]], moving(3, seed=2).video])


@pytest.mark.parametrize("prepare", [lambda tracker: tracker, torch.jit.script], ids=["eager", "scripted"])
def test_each_step_equals_the_whole_clips_frame_exactly_and_counts_the_cuts(prepare):
    video, tracker, state = motion_rest_and_cut(), prepare(KeyObjectTracker()), None
    whole, shots = KeyObjectTracker()(video), []
    for index, frame in enumerate(video):
        state, advanced = tracker.advance(state, frame)
        for result in (advanced, tracker.step(frame)):
            assert all(torch.equal(field, fields[index]) for field, fields in zip(result, whole, strict=True))
        shots.append(tracker.shot)
    assert shots == [0] * 8 + [1] * 3
    assert whole.mask.flatten(1).any(1).tolist() == [False] + [True] * 7 + [False] + [True] * 2


def test_steps_on_the_kernels_give_the_masks_and_boxes_of_the_torch_references():
    video, tracker = motion_rest_and_cut(), KeyObjectTracker()
    expected = use_kernels(KeyObjectTracker(), False)(video)
    saliency, mask, boxes, _ = map(torch.stack, zip(*map(tracker.step, video), strict=True))
    assert torch.equal(boxes, expected.boxes)
    torch.testing.assert_close(saliency, expected.saliency, atol=1e-3, rtol=0)
    is_clear = (expected.saliency - 0.5).abs() > 1e-3
    assert torch.equal(mask[is_clear], expected.mask[is_clear])


@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_a_step_with_masks_makes_at_most_800_launches_and_never_waits():
    tracker, video = KeyObjectTracker(), moving(3, (480, 854)).video
    tracker(video[:2])
    counts = count(lambda: tracker.step(video[2]))
    assert tracker.state.memory.box.any()
    assert counts.calls - counts.views + counts.launches <= 800
    assert (counts.read_backs, counts.uploads) == (0, 0)


def test_masks_are_replayed_as_a_graph(monkeypatch):
    video = moving(5).video
    expected = KeyObjectTracker()(video)
    tracker = KeyObjectTracker()
    state, _ = tracker.start_shot(video[:1], None)
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: True))
    assert not tracker.uses_graph(state, video[:1])
    tracker.capturable = True
    assert tracker.uses_graph(state, video[:1])
    monkeypatch.undo()
    monkeypatch.setattr(KeyObjectTracker, "uses_graph", lambda *_: True)
    tapes = use_tapes(monkeypatch)
    torch.testing.assert_close(tracker(video), expected, atol=0, rtol=0)
    assert [tape.replays > 1 for tape in tapes] == [True]


def test_the_papers_graph_cut_outlines_the_key_object_and_starts_anew_at_a_cut(device):
    first, second = moving(5), moving(4, seed=2)
    video = torch.cat([first.video, first.video[-1:], second.video]).to(device)
    out, plain = KeyObjectTracker(segmenter=Segmenter()).to(device)(video), KeyObjectTracker().to(device)(video)
    assert fit(out.mask[1:5], first.truth[1:]) > 0.85 < fit(out.mask[7:], second.truth[1:])
    assert fit(out.mask[5:6], first.truth[4:]) > 0.85
    assert not out.mask[6].any()
    assert not torch.equal(out.mask, plain.mask)
    with pytest.raises(ValueError, match="segment=True"):
        KeyObjectTracker(segment=False, segmenter=Segmenter())


def test_a_state_dict_brings_its_network_or_leaves_the_shipped_one():
    tracker, saved = KeyObjectTracker(), KeyObjectTracker().state_dict()
    torch.nn.Sequential(tracker).load_state_dict({f"0.{k}": v for k, v in saved.items() if "network" not in k})
    assert all(map(torch.equal, tracker.state_dict().values(), saved.values()))
    tracker.load_state_dict({name: 0 * values for name, values in saved.items()})
    assert not any(weights.any() for weights in tracker.belief.parameters())
    with pytest.raises(RuntimeError, match="Missing key"):
        tracker.load_state_dict({name: values for name, values in saved.items() if "network.out" not in name})
