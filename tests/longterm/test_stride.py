"""Analysing one frame in several: which stride a clip gets, and what the frames in between get."""

import cv2
import pytest
import torch
import torch.nn.functional as F

from tests.everyday import film
from tests.io.footage import write_video
from tests.objects.scenes import along
from tests.scenes import fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency, iter_frames, stream
from torchsal.fusion.interpolation import FlowInterpolation
from torchsal.fusion.weights import shipped_interpolation
from torchsal.longterm.filling import GapFilling
from torchsal.longterm.planning import plan_clips
from torchsal.streaming import stream_batches
from torchsal.synthetic import render_clip, texture
from torchsal.vision.frames import Footage
from torchsal.vision.in_between import frames_in_between, interleave


def with_speed(speed, frames=30):
    return render_clip(frames, (96, 144), pause=(0, 0), pan=0, speed=speed)


def stride_of(video, stride=None):
    return plan_clips(video[None], stride)[0].stride


def analysed_lengths(model):
    lengths = []
    model.front_end.register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].shape[1]))
    return lengths


def fill(interpolation, video, maps, stride):
    footage = Footage(video[None], video[None] / 255, torch.ones(1))
    return GapFilling(interpolation)(footage, maps[None, ::stride], torch.ones(1, len(maps[::stride])), stride)


def test_each_frame_in_between_has_the_analysed_frames_around_it():
    between = frames_in_between(8, 3, torch.device("cpu"))
    assert between.frames.tolist() == [1, 2, 4, 5, 7]
    assert between.references.tolist() == [[1, 0], [1, 0], [2, 1], [2, 1], [2, 2]]
    assert interleave(torch.tensor([[0, 3, 6]]), between.frames[None], between).tolist() == [list(range(8))]


@pytest.mark.parametrize(("speed", "stride"), [(0.005, 4), (0.021, 3), (0.06, 2), (0.3, 1)])
def test_slower_motion_gets_a_longer_stride_also_in_the_dark_and_between_bars(speed, stride):
    video = with_speed(speed, 36).video
    assert [stride_of(clip) for clip in (video, video // 3, F.pad(video, [0, 0, 40, 40]))] == [stride] * 3


@pytest.mark.parametrize(("pixels_a_frame", "stride"), [(0.5, 4), (3, 2), (6, 1)])
def test_a_small_ball_beside_something_large_and_slow_sets_the_stride(pixels_a_frame, stride):
    ball = 4 / 240, lambda t: ((t - 18) * pixels_a_frame / 240, -0.3)
    video = film(36, (0.22, lambda t: (0.004 * t, 0.2)), ball, size=(240, 400)).video
    assert [stride_of(video), stride_of(video // 5)] == [stride, stride]


def test_a_time_code_is_no_ball():
    video = film(36, (0.22, lambda t: (0.004 * t, 0.2)), size=(240, 400)).video.permute(0, 2, 3, 1).contiguous()
    for index, frame in enumerate(video.numpy()):
        cv2.putText(frame, f"12:00:01:{index % 30:02d}", (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    assert stride_of(video.permute(0, 3, 1, 2)) == 4


def test_a_short_clip_keeps_enough_frames():
    video = with_speed(0.005).video
    assert [stride_of(video[:count]) for count in (1, 17, 18, 26, 27)] == [1, 1, 2, 2, 3]
    assert [stride_of(video[:count], 5) for count in (1, 7, 8, 30)] == [1, 1, 2, 5]


@pytest.mark.parametrize("stride", [0, -1])
def test_a_stride_under_one_is_refused(stride):
    video = moving(3).video
    with pytest.raises(ValueError, match="stride"):
        LongTermSaliency(stride=stride)(video)
    with pytest.raises(ValueError, match="stride"):
        list(stream(KeyObjectTracker(), video, stride=stride))


@pytest.mark.parametrize(("stride", "count"), [(2, 20), (2, 21), (4, 23)])
def test_every_frame_gets_a_good_mask_also_after_the_last_analysed_one(stride, count, device):
    model, (video, truth) = LongTermSaliency(stride=stride).to(device), with_speed(0.02, count)
    lengths, out = analysed_lengths(model), model(video.to(device))
    assert lengths == [len(video[::stride])]
    assert min(fit(out.mask[index : index + 1], truth[index : index + 1]) for index in range(count)) > 0.9
    assert out.confidence.min() > 0.7


def test_the_papers_method_takes_a_stride_with_nothing_fitted():
    model, (video, truth) = LongTermSaliency.paper(), moving(17)
    every_frame, model.stride = fit(model(video).mask, truth), 2
    assert not list(model.filling.interpolation.buffers())
    assert fit(model(video).mask, truth) > every_frame - 0.05


def test_the_network_finds_a_small_fast_object_that_the_flow_loses():
    video, truth = film(9, (0.02, along((0, -0.5, 0), (8, 0.5, 0))), size=(120, 160))
    maps = truth.float() * 0.998 + 0.001
    fitted, plain = (
        fill(stage, video, maps, 2).maps[0] > 0.5 for stage in (shipped_interpolation(), FlowInterpolation())
    )
    assert fit(fitted[1::2], truth[1::2] > 0) > max(0.6, fit(plain[1::2], truth[1::2] > 0))


def test_nothing_is_found_between_two_frames_that_show_nothing():
    video = film(9, (0.15, along((0, -0.4, 0), (8, 0.4, 0))), size=(64, 96)).video
    filled = fill(shipped_interpolation(), video, torch.full([9, 64, 96], 0.05), 2)
    assert filled.maps.max() < 0.051


def test_each_frame_of_a_shaking_camera_gets_its_own_shift():
    ground = (255 * texture(256, (0.4, 0.5, 0.4), torch.Generator().manual_seed(0))[0]).byte()
    lefts = 20 + torch.randint(-2, 3, [19])
    video = torch.stack([ground[:, :128, left : left + 192] for left in lefts])
    (batch,) = stream_batches(LongTermSaliency(stride=3), video)
    expected = torch.stack([-lefts.diff() / 2, torch.zeros(18)], 1)  # The flow has half the size.
    torch.testing.assert_close(batch.motion.camera[1:], expected, atol=0.15, rtol=0)
    torch.testing.assert_close(batch.motion.flow[1:].flatten(2).median(2)[0], -expected, atol=0.15, rtol=0)


def test_each_clip_of_a_batch_gets_its_own_stride():
    model = LongTermSaliency()
    for speeds in [(0.005, 0.3), (0.005, 0.01)]:
        clips = torch.stack([with_speed(speed, 19).video for speed in speeds])
        alone = torch.stack([model(clip).saliency for clip in clips])
        torch.testing.assert_close(model(clips).saliency, alone, atol=1e-3, rtol=0)


def test_the_gradient_through_the_frames_in_between_is_exact():
    model, video = LongTermSaliency(stride=2).double(), moving(8, (32, 48)).video
    bias = model.fusion.second.outline.out.bias.requires_grad_()
    (gradient,) = torch.autograd.grad(model(video).saliency[1::2].mean(), bias)
    losses = []
    with torch.no_grad():
        for step in (1e-6, -2e-6):
            bias += step
            losses.append(model(video).saliency[1::2].mean())
    torch.testing.assert_close(gradient.sum(), (losses[0] - losses[1]) / 2e-6, atol=0, rtol=1e-3)


def test_a_script_and_an_export_take_the_same_stride():
    model, video = LongTermSaliency(stride=2, chunk_size=8), moving(8, (32, 48)).video
    with torch.jit.optimized_execution(False):
        for other in (torch.jit.script(model), torch.export.export(model, (video,)).module()):
            torch.testing.assert_close(other(video).saliency, model(video).saliency, atol=1e-3, rtol=0)


def test_the_interpolation_adds_nothing_to_stored_weights():
    assert not [name for name in LongTermSaliency().state_dict() if name.startswith("filling")]


def test_a_finer_refinement_is_interpolated_at_its_own_size():
    video, truth = moving(9, (97, 143))

    class Truth(torch.nn.Module):
        def forward(self, maps, clips, anchors):
            return truth[None, ::2].float()

    out = LongTermSaliency(short_side=48, stride=2, refinement=Truth())(video)
    assert fit(out.mask[1::2], truth[1::2]) > 0.92


def test_a_stream_shrinks_early_with_the_models_own_result():
    video = with_speed(0.02, 20).video
    bars = F.pad(with_speed(0.02, 20).video.flip(1, 2)[:, :, 24:72], [0, 0, 24, 24])
    model = LongTermSaliency(short_side=40)
    found = torch.stack([result.saliency for result in stream(model, torch.cat([video, bars]))])
    assert torch.equal(found, torch.cat([model(video).saliency, model(bars).saliency]))


def test_bars_that_come_within_a_shot_are_cropped_from_the_full_size_frames(monkeypatch):
    video = with_speed(0.005, 80).video
    video[20:, :, :12] = video[20:, :, -12:] = 0
    model, heights = LongTermSaliency(short_side=40), []
    analyse = model.analyse_window
    monkeypatch.setattr(model, "analyse_window", lambda *given: heights.append(given[0].shape[2]) or analyse(*given))
    list(stream(model, video, window=32, overlap=12))
    assert heights[0] == 40
    assert heights[-1] == 96


def test_the_frames_ahead_are_shrunk_as_the_window_is(monkeypatch):
    video = film(70, (0.15, along((0, -0.4, 0), (45, -0.4, 0), (65, 0.4, 0))), size=(96, 144)).video
    model = LongTermSaliency(short_side=48)
    given, analyse = [], model.analyse_window
    monkeypatch.setattr(model, "analyse_window", lambda *arguments: given.append(arguments) or analyse(*arguments))
    list(stream(model, video, window=32, overlap=4))
    window, _, _, ahead, *_ = given[0]
    assert window.shape[2:] == (48, 72)
    torch.testing.assert_close(ahead[-1], F.interpolate(video[-1:] / 255, (48, 72), mode="bilinear", antialias=True)[0])


@pytest.mark.parametrize("size", [(63, 96), (64, 95), (130, 190)])
def test_a_stream_that_begins_dark_along_an_edge_has_the_models_own_result(size):
    video, model = moving(9, size).video, LongTermSaliency(short_side=64, chunk_size=3)
    video[:3, :, 0] = 0
    found = torch.stack([result.saliency for result in stream(model, video)])
    torch.testing.assert_close(found, model(video).saliency)


def test_a_tracker_in_float64_takes_a_stride():
    results = list(stream(KeyObjectTracker().double(), moving(4).video, stride=2))
    assert {result.saliency.dtype for result in results} == {torch.float64}


@pytest.mark.parametrize(("rate", "analysed"), [(8, 20), (25, 10)])
def test_footage_of_a_low_rate_has_every_frame_analysed(rate, analysed, tmp_path):
    frames = with_speed(0.005, 20).video.permute(0, 2, 3, 1).contiguous().numpy()
    path, model = tmp_path / "a.mp4", LongTermSaliency()
    write_video(path, frames, times=range(0, 20 * 1000 // rate, 1000 // rate))
    lengths = analysed_lengths(model)
    assert len(list(stream(model, iter_frames(path)))) == 20
    assert lengths == [analysed]


def test_the_tracker_carries_its_result_over_the_frames_that_it_skips_but_not_over_a_cut():
    tracker, (video, truth), steps = KeyObjectTracker(), with_speed(0.015, 20), []
    tracker.observer.register_forward_hook(lambda *_: steps.append(1))
    results = list(stream(tracker, torch.cat([video, moving(4, (96, 144), seed=5).video]), stride=3))
    assert len(steps) <= 9
    assert [result.shot for result in results] == [0] * 20 + [1] * 4
    for result, mask in zip(results[9:20], truth[9:], strict=True):
        rows, columns = mask.nonzero().T
        assert fit(result.mask[None], mask[None]) > 0.85
        assert (result.box - torch.stack([columns.min(), rows.min(), columns.max(), rows.max()])).abs().max() < 6
