"""Several clips at once."""

import pytest
import torch
import torch.nn.functional as F

from bench.counts import count
from tests.scenes import SMALL, assert_same, empty, moving
from torchsal import KeyObjectTracker, LongTermSaliency
from torchsal.ops import kernel_status

MODELS = {
    "longterm": LongTermSaliency,
    "paper": LongTermSaliency.paper,
    "semantic": lambda: LongTermSaliency.semantic(torch.nn.AvgPool2d(4)),
}
every = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(scope="module")
def clips(device):
    return torch.stack([moving(10).video, empty(10, SMALL), moving(10, seed=3, speed=0.05).video // 2]).to(device)


def assert_equals_singles(model, clips, **given):
    out = model(clips, **given)
    for index, clip in enumerate(clips):
        alone = model(clip, **{name: value[index] for name, value in given.items()})
        assert_same([field[index] for field in out], alone, 1e-5, 0.999)
        torch.testing.assert_close((out.boxes[index], out.confidence[index]), alone[2:], atol=1e-3, rtol=0)
    return out


@pytest.mark.parametrize("build", [*MODELS.values(), KeyObjectTracker])
def test_a_batch_equals_its_clips(build, clips, device):
    out = assert_equals_singles(build().to(device), clips)
    assert out.mask.flatten(1).any(1).tolist() == [True, False, True]


def test_each_clip_has_its_own_bars(clips, device):
    barred = torch.stack([F.pad(clips[0], (0, 0, 20, 20)), F.interpolate(clips[2], (136, 144))])
    assert not assert_equals_singles(LongTermSaliency().to(device), barred).saliency[0, :, :20].any()


@pytest.mark.parametrize(("name", "shape"), [("flow", (9, 2)), ("low_level", (10,)), ("features", (10, 4))])
def test_what_a_caller_passes_has_the_clip_axis_too(name, shape, clips, device):
    # On noise, float32 rounding would flip choices between near ties.
    model, given = LongTermSaliency().to(device).double(), torch.rand(2, *shape, 6, 9, device=device)
    assert_equals_singles(model, clips[::2], **{name: given})
    with pytest.raises(ValueError, match=rf"{name} as floats of shape \(2, {shape[0]}, "):
        model(clips[::2], **{name: given[0]})


@every
def test_no_gradient_reaches_another_clip(name, clips, device):
    frames = (clips[::2, :3] / 255).requires_grad_()
    MODELS[name]().to(device)(frames).saliency[0].sum().backward()
    assert frames.grad.flatten(1).any(1).tolist() == [True, False]


@every
@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_calls_and_read_backs_hardly_grow_with_the_batch(name, clips):
    model, clips = MODELS[name](), clips.cpu()
    one, six = count(lambda: model(clips[0])), count(lambda: model(clips.repeat(2, 1, 1, 1, 1)))
    assert six.calls <= 1.2 * one.calls
    assert six.read_backs == one.read_backs
