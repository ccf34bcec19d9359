"""What the long-term model, the paper's and the tracker all promise."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F

from tests.ops.hazards import UnorderedSums
from tests.scenes import BAD, STILL, assert_same, assert_well_formed, fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency, SpectralRefinement, stream
from torchsal.ops import use_kernels
from torchsal.synthetic import render_clip

METHODS = {"longterm": LongTermSaliency, "paper": LongTermSaliency.paper, "online": KeyObjectTracker}


@pytest.fixture(params=METHODS)
def model(request, device):
    return METHODS[request.param]().to(device)


@pytest.fixture(params=["longterm", "online"])
def best(request, device):
    return METHODS[request.param]().to(device)


@pytest.fixture(scope="module")
def clip():
    return moving(6)


def test_finds_the_object(model, clip, device):
    out = model(clip.video.to(device))
    assert_well_formed(out, clip.video)
    assert not out.saliency.requires_grad
    assert fit(out.mask[1:], clip.truth[1:]) > 0.8
    assert out.confidence[1:].min() > 0.4


@pytest.mark.parametrize("scene", STILL)
def test_invents_no_object(model, scene, device):
    out = model(STILL[scene]().to(device))
    assert not out.mask.any()
    assert not out.boxes.any()
    assert out.saliency.max() < 0.1
    assert out.confidence.max() < 0.1


@pytest.mark.parametrize("pan", [0.0, 0.005])
def test_an_object_that_holds_still_for_24_frames_keeps_its_outline(best, pan, device):
    video, truth = render_clip(44, (120, 180), pause=(10, 34), pan=pan, speed=0.025, noise=0.01)
    mask = best(video.to(device)).mask
    assert fit(mask[11:34], truth[11:34]) > 0.9 * fit(mask[2:10], truth[2:10]) > 0.75


@pytest.mark.parametrize("shape", [(1, 40, 50), (2, 40, 50), (3, 8, 8), (2, 479, 853), (2, 9, 700), (2, 300, 8)])
def test_odd_sizes(model, shape, device):
    video = torch.rand(shape[0], 3, *shape[1:], device=device)
    assert_well_formed(model(video), video)


@pytest.mark.parametrize("message", BAD)
def test_bad_input_says_what_was_expected(model, message, device):
    with pytest.raises(ValueError, match=message):
        model(BAD[message].to(device))


def test_the_same_seed_gives_the_same_bits(model, clip, device):
    first, state = model(clip.video.to(device)), torch.get_rng_state()
    assert all(torch.equal(*pair) for pair in zip(first, model(clip.video.to(device)), strict=True))
    assert torch.equal(state, torch.get_rng_state())


def test_float_and_strided_input_give_the_result_of_bytes(model, clip, device):
    video = clip.video.to(device)
    assert_same(model((video / 255).contiguous(memory_format=torch.channels_last)), model(video), 2e-3, 0.98)


def test_the_references_give_the_result_of_the_kernels(model, clip, device):
    assert_same(
        use_kernels(copy.deepcopy(model), False)(clip.video.to(device)), model(clip.video.to(device)), 2e-3, 0.98
    )


def test_survives_copies_and_modes(model, clip, device):
    video = clip.video.to(device)
    with torch.inference_mode():
        expected = model(video)
    restored = copy.deepcopy(model)
    for tensor in restored.state_dict().values():
        tensor.zero_()
    restored.load_state_dict(model.state_dict())
    for other in (restored, pickle.loads(pickle.dumps(model))):
        assert torch.equal(other(video).saliency, expected.saliency)
    with torch.autocast(device.type):
        assert_same(model(video), expected, 1e-6, 1)
    doubled = model.double()(video)
    assert doubled.saliency.dtype == torch.float64
    assert_same(doubled, expected, 2e-3, 0.98)


def test_makes_no_tensor_on_the_default_device(model, clip, device):
    video = clip.video.to(device)
    expected = model(video)
    with torch.device("meta"):
        assert torch.equal(model(video).saliency, expected.saliency)
        assert_same(use_kernels(model, False)(video), expected, 2e-3, 0.98)


@pytest.mark.parametrize("bars", [(0, 0, 20, 20), (90, 90, 0, 0), (16, 16, 11, 12)])
def test_black_bars_change_nothing(best, clip, bars, device):
    expected, out = best(clip.video.to(device)), best(F.pad(clip.video, bars, value=4).to(device))
    assert torch.equal(out.mask, F.pad(expected.mask, bars))
    torch.testing.assert_close(out.boxes[1:], expected.boxes[1:] + torch.tensor([bars[0], bars[2]] * 2, device=device))


def test_a_bright_object_on_black_is_not_taken_for_a_picture_in_bars(best, device):
    video = torch.zeros(8, 3, 96, 144, device=device)
    for index, frame in enumerate(video):
        frame[:, 32:64, 42 + 4 * index : 74 + 4 * index] = 1
    assert fit(best(video).mask[1:], video[1:, 0] > 0) > 0.8


@pytest.mark.parametrize("repeats", [2, 5])
def test_repeated_frames_keep_the_object(best, clip, repeats, device):
    video, truth = (part.repeat_interleave(repeats, 0) for part in clip)
    assert fit(best(video.to(device)).mask[repeats:], truth[repeats:]) > 0.85


def test_a_high_frame_rate_keeps_the_object(best, device):
    video, truth = moving(30, speed=0.002, pan=0.0007, noise=0.01)
    assert fit(best(video.to(device)).mask[10:], truth[10:]) > 0.85


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_numpy_array_is_refused_with_the_way_to_convert_it(model, clip, channels_last):
    array = (clip.video.permute(0, 2, 3, 1) if channels_last else clip.video).numpy()
    calls = [lambda: model(array), lambda: list(stream(model, array)), lambda: SpectralRefinement()(array, clip.video)]
    if isinstance(model, KeyObjectTracker):
        calls += [lambda: model.step(array[0])]
    else:
        calls += [lambda: model.analyse(array), lambda: model(clip.video, flow=array)]
    for call in calls:
        with pytest.raises(ValueError, match=r"torch\.Tensor.*got ndarray.*torch\.from_numpy"):
            call()


@pytest.mark.parametrize("kernels", [True, False])
def test_no_float_is_added_in_an_order_that_cuda_leaves_open(model, clip, kernels, device):
    with UnorderedSums() as sums:
        use_kernels(model, kernels)(clip.video[:3].to(device))
    assert sums.found == set()
