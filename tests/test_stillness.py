"""A stream passes over the windows in which nothing happens, and over no other."""

from types import SimpleNamespace

import pytest
import torch

from tests.everyday import film, pixel_f
from tests.io.footage import write_video
from tests.objects.scenes import along
from torchsal import Hint, LongTermSaliency, iter_frames, read_video, stream
from torchsal.io.uploading import FrameUploader
from torchsal.streaming import stream_batches
from torchsal.streaming.analysers import LongTermAnalyser
from torchsal.streaming.stillness import StillnessTest
from torchsal.streaming.windowed import WindowedState

SIZE = (64, 96)


def streamed(video, **options):
    """Return the results, and how many windows the model saw."""
    model, windows = LongTermSaliency(), []
    model.front_end.register_forward_hook(lambda *_: windows.append(1))
    return list(stream(model, video, window=64, overlap=8, **options)), len(windows)


@pytest.mark.parametrize("objects", [False, True])
def test_noise_and_drifting_light_need_no_model(objects):
    video = (film(130, size=SIZE).video * torch.linspace(1, 0.8, 130).view(-1, 1, 1, 1)).round().byte()
    results, windows = streamed(video, objects=objects)
    assert (len(results), windows) == (130, 0)
    assert not any(result.mask.any() or result.box.any() or result.confidence for result in results)
    results[0].saliency.add_(1)
    assert not results[1].saliency.any()


def test_a_live_stream_rests_from_its_first_window():
    results, windows = streamed(film(40, size=SIZE).video, lag=14)
    assert (len(results), windows) == (40, 0)


def test_a_shot_of_two_frames_is_analysed():
    video, truth = film(2, (0.2, lambda t: (0.08 * t, 0)), size=SIZE)
    assert pixel_f(torch.stack([result.mask for result in streamed(video)[0]]), truth) > 0.85


def test_drawing_on_a_result_makes_no_cut():
    for result in stream(LongTermSaliency(), film(5, size=SIZE).video, lag=0):
        assert result.shot == 0
        result.frame.copy_(result.frame.flip(1, 2))


def test_an_object_between_two_still_stretches_is_found():
    video, truth = film(240, (0.12, along((125, -1, 0), (160, 1, 0))), size=SIZE)
    results, windows = streamed(iter(video), objects=True)
    assert windows <= 2
    assert pixel_f(torch.stack([result.ids for result in results]) == 1, truth) > 0.85


@pytest.mark.parametrize("moves", [(0, 20), (135, 155)])
def test_an_object_that_stands_through_whole_windows_stays(moves):
    video, truth = film(160, (0.15, along((moves[0], -0.4, 0), (moves[1], 0.2, 0))), size=SIZE)
    assert pixel_f(torch.stack([result.mask for result in streamed(video)[0]])[64:120], truth[64:120]) > 0.85


@pytest.mark.parametrize("gain", [1, 0.2])
@pytest.mark.parametrize(
    "actor",
    [(0.012, along((30, 0, -0.6), (34, 0, 0.6))), (0.1, along((0, 0, 0), (64, 0.012, 0)))],
    ids=["brief", "slow"],
)
def test_the_least_that_the_model_finds_is_not_still(actor, gain):
    assert not StillnessTest()([(gain * film(64, actor, size=(240, 320)).video).round().byte()])


@pytest.mark.parametrize(
    ("short_side", "dtype", "start"), [(64, torch.float32, 150), (60, torch.float64, 150), (32, torch.float32, 58)]
)
def test_previews_of_a_still_file_change_no_result(short_side, dtype, start, tmp_path, monkeypatch):
    video = film(start + 50, (0.12, along((start, -1, 0), (start + 25, 1, 0))), size=(144, 192)).video
    path = write_video(tmp_path / "a.mp4", video.permute(0, 2, 3, 1).contiguous().numpy(), options={"g": "1"})
    model, previews, make = LongTermSaliency(short_side=short_side).to(dtype), [], FrameUploader.previews
    monkeypatch.setattr(FrameUploader, "previews", lambda *given: previews.append(1) or make(*given))
    frames = iter_frames(path), read_video(path)
    found, expected = (list(stream(model, one, scout=(), objects=True, window=64, overlap=8)) for one in frames)
    assert previews
    assert any(result.mask.any() for result in found)
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


@pytest.mark.parametrize("cut", [7, 150, 151, 207])
def test_a_cut_between_two_still_shots_of_a_file_is_found_at_its_frame(cut, tmp_path):
    video = torch.cat([film(cut, size=(96, 144)).video, film(220 - cut, size=(96, 144), seed=1).video.flip(1)])
    path = write_video(tmp_path / "a.mp4", video.permute(0, 2, 3, 1).contiguous().numpy(), options={"g": "1"})
    shots = [result.shot for result in stream(LongTermSaliency(short_side=48), iter_frames(path), window=64, overlap=8)]
    assert shots == [0] * cut + [1] * (220 - cut)


def test_a_live_stream_rests_too_and_wakes_with_real_frames(tmp_path):
    video, truth = film(200, (0.12, along((150, -1, 0), (185, 1, 0))), size=(144, 192))
    path = write_video(tmp_path / "a.mp4", video.permute(0, 2, 3, 1).contiguous().numpy(), options={"g": "1"})
    model, sizes = LongTermSaliency(short_side=128), []
    model.front_end.register_forward_hook(lambda _, inputs, __: sizes.append(inputs[0].shape[3]))
    results = list(stream(model, iter_frames(path), lag=14))
    assert set(sizes) == {128}
    assert len(sizes) < 20  # Of 28 windows.
    assert pixel_f(torch.stack([result.mask for result in results])[156:180], truth[156:180]) > 0.85


def test_a_window_after_the_waking_one_keeps_its_real_context():
    real, previews = torch.rand(16, 3, 8, 8), torch.zeros(2, 3, 4, 4)
    buffer = SimpleNamespace(previews_end=16, peek=lambda start, stop: [real[start:stop]])
    analyser = SimpleNamespace(ask_for_previews=bool, buffer=buffer, reduce=lambda frames: frames)
    state = WindowedState(frame_count=16, frames=[real[:14], previews], context=10, waiting=6)
    LongTermAnalyser.switch_previews(analyser, state, was_idle=False)
    assert torch.equal(torch.cat(state.frames), real)


def test_a_creeping_object_wakes_a_live_stream_though_each_window_is_still():
    video = film(190, (0.15, along((0, 0, 0), (100, 0, 0), (190, 0.014, 0))), size=SIZE).video
    assert all(StillnessTest()([window]) for window in video.split(16))
    blank = [batch.blank for batch in stream_batches(LongTermSaliency(), video, lag=14) for _ in batch.anchors]
    assert blank[90] and not all(blank[100:])


def test_a_black_first_frame_hides_nothing():
    video = film(64, (0.15, along((0, -0.4, 0), (64, 0.4, 0))), size=SIZE).video
    video[0] = 0
    assert not StillnessTest()([video])


def test_an_ignored_clock_wakes_nothing():
    video = film(70, size=SIZE).video
    video[::2, :, :6, :20] = 255
    assert streamed(video)[1] > 0
    assert streamed(video, hints=[Hint(None, box=(0, 0, 20, 6), id=0)])[1] == 0
