import gc
import itertools
import weakref
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from bench.counts import count, count_forward, count_run, count_stream
from tests.objects.scenes import crossing
from tests.scenes import empty, fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.ops import kernel_status, use_kernels
from torchsal.runtime.transfer import read_back
from torchsal.streaming import stream_batches
from torchsal.synthetic import render_clip

both = pytest.mark.parametrize("method", [LongTermSaliency, KeyObjectTracker])


def field(results, name):
    return torch.stack([getattr(result, name) for result in results])


@both
def test_a_short_shot_gives_the_result_of_the_model(method, device):
    model, video = method().to(device), moving().video
    results, expected = list(stream(model, video)), model(video.to(device))
    assert torch.equal(field(results, "saliency"), expected.saliency)
    assert torch.equal(field(results, "box"), expected.boxes)
    assert torch.equal(field(results, "frame"), video)


@both
@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_a_model_on_the_references_streams_without_a_kernel(method):
    model, video = use_kernels(method(short_side=32), False), moving(3, (120, 180)).video
    assert count(lambda: list(stream(model, video))).launches == 0


def test_windows_cost_no_accuracy_and_leave_no_seam(device):
    model, (video, truth) = LongTermSaliency().to(device), moving(41, pan=0.002)
    results = list(stream(model, video, window=16, overlap=6))
    assert fit(field(results, "mask"), truth) > fit(model(video.to(device)).mask, truth) - 0.01
    assert field(results, "saliency").mean((1, 2)).diff().abs().max() < 0.01
    assert 3 <= sum(result.anchor for result in results) <= 12


def test_a_pause_longer_than_a_window_keeps_the_object(device):
    video, truth = render_clip(50, (96, 144), pause=(8, 50), pan=0, speed=0.03, noise=0.01)
    assert (
        fit(field(list(stream(LongTermSaliency().to(device), video, window=16, overlap=6)), "mask")[-8:], truth[-8:])
        > 0.8
    )


@both
def test_nothing_leaks_across_a_cut(method, device):
    model = method().to(device)
    shots = [moving(7).video, empty(5, (96, 144), seed=1), moving(6, seed=2).video]
    results = list(stream(model, torch.cat(shots)))
    assert [result.shot for result in results] == [0] * 7 + [1] * 5 + [2] * 6
    assert torch.equal(field(results, "mask"), torch.cat([model(shot.to(device)).mask for shot in shots]))


def test_a_change_of_exposure_is_no_cut(device):
    video = moving().video
    video[5:] //= 3
    assert {result.shot for result in stream(LongTermSaliency().to(device), video)} == {0}


def test_large_frames_are_replayed_at_full_size(device):
    video, truth = moving(4, (800, 900))
    video, truth = F.pad(video, (100, 100)), F.pad(truth, (100, 100))
    assert fit(field(list(stream(LongTermSaliency().to(device), video, iter(video))), "mask"), truth) > 0.9


def test_a_source_may_reuse_its_tensor(device):
    video = moving(4).video
    buffer = video[0].clone()
    assert torch.equal(field(list(stream(LongTermSaliency().to(device), map(buffer.copy_, video))), "frame"), video)


@both
def test_memory_does_not_grow(method, device):
    def held():
        tensors = [item for item in gc.get_objects() if type(item) is torch.Tensor]
        return sum({t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}.values())

    video = moving(6, (48, 64)).video
    results = stream(method().to(device), itertools.cycle([*video, *video.flip(0)]), window=8, overlap=2)
    early, late = (held() for _ in (next(itertools.islice(results, count, None)) for count in (12, 35)))
    assert late <= early + 1000


@both
def test_frames_of_mixed_sizes_are_refused(method):
    with pytest.raises(ValueError, match=r"one size, got \[3, 16, 20\] after \[3, 16, 16\]"):
        list(stream(method(), [torch.zeros(3, 16, 16), torch.zeros(3, 16, 20)]))


@both
@pytest.mark.parametrize("wrap", [torch.nn.Sequential, torch.nn.DataParallel, partial(torch.compile, backend="eager")])
def test_a_plain_wrapper_changes_nothing(method, wrap, device):
    model, video = method().to(device), moving(9).video
    found, expected = (list(stream(each, video, window=6, overlap=2)) for each in (wrap(model), model))
    assert torch.equal(field(found, "saliency"), field(expected, "saliency"))


class LeftHalf(torch.nn.Module):
    """A wrapper that does change the result."""

    def __init__(self, model):
        super().__init__()
        self.model, self.window = model, 5  # No name of its own may make it pass for one of ours.

    def forward(self, video):
        saliency, mask, boxes, confidence = self.model(video)
        left = torch.arange(video.shape[3], device=video.device) < 40
        return saliency * left, mask & left, boxes, confidence


@both
def test_a_module_of_ones_own_is_called_on_each_window(method, device):
    video, truth = moving(10)
    truth[..., 40:] = False
    masks = field(list(stream(LeftHalf(method()).to(device), video, window=6, overlap=2)), "mask")
    assert not masks[..., 40:].any()
    assert fit(masks[1:], truth[1:]) > 0.8


def test_a_module_that_returns_something_else_is_refused():
    with pytest.raises(ValueError, match="returns saliency, mask, boxes and confidence"):
        list(stream(torch.nn.Identity(), moving(4).video))


needs_kernels = pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")


@needs_kernels
def test_a_stream_makes_few_more_calls_than_the_model():
    plain, streamed = (counter(80, (96, 144)) for counter in (count_forward, count_stream))
    assert streamed.calls - streamed.views <= 1.5 * (plain.calls - plain.views)


@needs_kernels
def test_run_reads_back_a_few_times_a_window():
    two, four = (count_run(24 + 104 * windows, (48, 64)).read_backs for windows in (2, 4))
    assert four - two <= 2 * 14


@both
def test_the_length_of_a_batch_changes_nothing(method):
    video, results = crossing(20).video, []
    for frames in (3, 50):
        model = method()
        model.chunk_size = frames
        results.append(list(stream(model, iter(video), objects=True, window=12, overlap=5)))
    assert field(results[0], "ids").any()
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_frames_of_mixed_types_are_refused():
    with pytest.raises(ValueError, match=r"one type, got torch\.uint8 after torch\.float32"):
        list(stream(LongTermSaliency(), [torch.zeros(3, 16, 16), torch.zeros(3, 16, 16).byte()]))


def test_a_read_back_keeps_types_shapes_and_values(device):
    tensors = [torch.rand(3) > 0.5, torch.rand(2, 5).double().T, torch.zeros(0, 4), torch.arange(3).int()]
    for array, tensor in zip(read_back(*(one.to(device) for one in tensors)), tensors, strict=True):
        torch.testing.assert_close(torch.from_numpy(array), tensor, atol=0, rtol=0)


@pytest.mark.parametrize("objects", [False, True])
def test_no_finished_batch_is_kept_while_the_next_window_is_analysed(objects):
    model, finished, alive = LongTermSaliency(), [], []
    model.front_end.register_forward_hook(lambda *_: alive.extend(one() is not None for one in finished))
    for batch in stream_batches(model, moving(100, (48, 64)).video, window=16, overlap=4, objects=objects):
        finished.append(weakref.ref(batch.result.saliency))
        del batch
    assert alive
    assert not any(alive)
