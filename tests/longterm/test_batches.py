"""Several clips, and several objects, at once."""

import pytest
import torch
import torch.nn.functional as F

from bench.counts import count
from tests.scenes import SMALL, assert_same, empty, fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency
from torchsal.cues.evidence import Evidence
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


class Halves(torch.nn.Module):
    """Gives what a cue finds on the left and on the right to separate objects."""

    def __init__(self, cue, sides):
        super().__init__()
        self.cue, self.sides = cue, sides

    def forward(self, scene):
        saliency, weight = self.cue(scene)
        right = scene.regions.centres[..., 0] > 1.5
        own = torch.stack([right == side for side in self.sides], 1)
        return Evidence(saliency * own, weight.expand(own.shape))


@every
def test_objects_are_followed_side_by_side_as_each_is_alone(name, device):
    video, truth = (torch.cat(pair, -1) for pair in zip(moving(9), moving(9, seed=1), strict=True))

    def model(*sides, background=False):
        built = MODELS[name]()
        built.background = built.background if background else None  # All objects share it.
        built.low_level = Halves(built.low_level, sides)
        return built.to(device)

    both = model(False, True).analyse(video.to(device)).maps
    for side in (False, True):
        assert (both[int(side)] - model(side).analyse(video.to(device)).maps).abs().mean() < 1e-5
    whole = model(False, True, background=True)
    assert fit(whole(video.to(device)).mask, truth) > 0.7
    if name == "longterm":  # The two look alike, so recognition marks both for each.
        left, right = whole.analyse(video.to(device)).maps > 0.5
        assert (left & right).sum() < 0.05 * (left | right).sum()
