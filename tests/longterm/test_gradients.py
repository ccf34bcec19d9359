import pytest
import torch

from tests.scenes import moving
from torchsal import LongTermSaliency
from torchsal.longterm.coherency import LowRankCoherency
from torchsal.longterm.diffusion import Diffusion
from torchsal.longterm.evidence import Evidence, MotionSaliency
from torchsal.longterm.fusion import Fusion
from torchsal.longterm.labelling import AdaptiveLabelling, SoftLabelling
from torchsal.longterm.painting import Painting
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.transfer import Transfer
from torchsal.vision.camera import CameraCompensation
from torchsal.vision.contours import Contours
from torchsal.vision.flow import DenseFlow
from torchsal.vision.smoothing import DomainTransform
from torchsal.vision.superpixels import grid_cells

MODELS = {
    "longterm": LongTermSaliency,
    "paper": LongTermSaliency.paper,
    "semantic": lambda: LongTermSaliency.semantic(torch.nn.Conv2d(3, 8, 4, 4)),
}


@pytest.fixture(scope="module")
def video(device):
    frames = moving(4, (48, 64), speed=0.05).video.double() / 255
    noise = torch.rand(frames.shape, generator=torch.Generator().manual_seed(0))  # Parts the ties of 8-bit colour.
    return (0.99 * frames + 0.005 * noise).to(device)


def assert_slope(function, inputs, step=1e-8):
    """The gradient predicts the change along a random direction."""
    inputs = [value.detach().clone().requires_grad_() for value in inputs]
    output = function(*inputs)
    probe, directions = torch.rand_like(output), [torch.randn_like(value) for value in inputs]
    gradients = torch.autograd.grad((output * probe).sum(), inputs)
    predicted = sum((gradient * direction).sum() for gradient, direction in zip(gradients, directions, strict=True))
    with torch.no_grad():
        ends = [function(*(v + s * d for v, d in zip(inputs, directions, strict=True))) for s in (step, -step)]
    assert predicted != 0
    assert float(((ends[0] - ends[1]) * probe).sum() / (2 * step)) == pytest.approx(float(predicted), rel=5e-3)


@pytest.mark.parametrize("name", MODELS)
def test_slope_for_the_frames(name, video):
    model = MODELS[name]().to(video)
    assert_slope(lambda frames: model(frames).saliency, [video], 1e-9)


@pytest.mark.parametrize("given", ["flow", "low_level", "features"])
def test_slope_for_what_the_caller_passes(given, video):
    model = LongTermSaliency().to(video)
    found = model.analyse(video)
    value = {"flow": found.scene.flow[:-1, 0], "low_level": 0.1 + 0.8 * found.maps, "features": video}[given]
    assert_slope(lambda value: model(video, **{given: value}).saliency, [value])


@pytest.mark.parametrize("name", MODELS)
def test_every_parameter_has_its_slope(name, video):
    model = MODELS[name]().to(video)
    names, values = zip(*model.named_parameters(), strict=True)
    call = torch.func.functional_call
    assert_slope(lambda *weights: call(model, dict(zip(names, weights, strict=True)), video).saliency, values, 1e-10)
    model.requires_grad_()(video).saliency.square().sum().backward()
    assert [name for name, value in model.named_parameters() if not value.grad.abs().sum() > 0] == []


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("scene", ["black", "grey", "identical", "square"])
def test_flat_and_identical_frames_have_finite_gradients(name, scene, device):
    frames = torch.rand(1, 3, 40, 48).repeat(3, 1, 1, 1) if scene == "identical" else torch.zeros(3, 3, 40, 48)
    frames += 0.5 * (scene == "grey")
    for index in range(3 * (scene == "square")):
        frames[index, :, 10:24, 8 + 3 * index : 22 + 3 * index] = 1
    model, frames = MODELS[name]().to(device).requires_grad_(), frames.to(device).requires_grad_()
    model(frames).saliency.sum().backward()
    assert all(value.grad.isfinite().all() for value in (frames, *model.parameters()))


def stages(found):
    scene, rand = found.scene, lambda *shape: torch.rand(*shape).to(found.maps)
    rings, flow = torch.rand(1, 6, 7).argsort(2)[..., :4].int().to(found.maps.device) - 1, scene.flow[:1]
    graph, areas = Diffusion().to(flow).graph(scene, None), rand(2, 9) / 5

    def transfer(features, places, gates, *patterns):
        return Transfer().to(flow)(Targets(features, places, None, rings, gates), Patterns(*patterns)).saliency

    def camera(frames, others, field):
        return CameraCompensation()(frames, others, field, grid_cells(field[:, 0], 6)).residual

    def evidence(residual, share, gain, colours):
        return MotionSaliency().to(flow)(
            scene._replace(residual=residual, share=share, gain=gain, colours=colours), None
        )

    return {
        "smoothing": (DomainTransform(0.3, 2.0), [rand(1, 3, 6, 7)]),
        "contours": (Contours(), [rand(1, 3, 6, 7)]),
        "flow": (DenseFlow(warps=1, steps=3).to(flow), found.frames[:2, None].unbind()),
        "camera": (camera, [found.frames[:1], found.frames[None, 1:3], flow]),
        "evidence": (evidence, [rand(*scene.areas.shape) for _ in range(3)] + [rand(*scene.colours.shape)]),
        "diffusion": (lambda *parts: Diffusion().to(flow)(Evidence(*parts), graph), rand(2, *scene.areas.shape)),
        "soft labels": (lambda values: SoftLabelling().to(flow)(values, None, None, 1.0), [rand(2, 9)]),
        "labels": (lambda values: AdaptiveLabelling(temperature=0.1)(values, areas, areas[:, 0], 1.0), [rand(2, 9)]),
        "coherency": (lambda labels: LowRankCoherency()(scene, None, labels), [rand(*scene.areas.shape) ** 20]),
        "transfer": (
            transfer,
            [rand(1, 6, 2), rand(1, 6, 2), rand(1, 6, 4), rand(1, 5, 4, 2), rand(1, 5, 2), rand(1, 5), rand(1, 5)],
        ),
        "fusion": (lambda a, b, c: (f := Fusion().to(flow))(a, b, f.blend(c)), [rand(3, 9), rand(3, 9), rand(3)]),
        "painting": (lambda values: Painting().to(flow)(values, scene, found.frames), [rand(*scene.areas.shape)]),
    }


def test_gradcheck_of_each_stage(video, subtests):
    for name, (stage, inputs) in stages(LongTermSaliency().to(video).analyse(video)).items():
        with subtests.test(name):
            inputs = [value.clone().requires_grad_() for value in inputs]
            assert torch.autograd.gradcheck(stage, inputs, eps=1e-7, fast_mode=True, nondet_tol=1e-9)
