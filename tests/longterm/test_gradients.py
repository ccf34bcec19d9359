import pytest
import torch

from tests.scenes import grid_cells, moving
from torchsal import LongTermSaliency
from torchsal.cues.diffusion import Diffusion
from torchsal.cues.evidence import Evidence
from torchsal.cues.motion import MotionSaliency
from torchsal.longterm.blending import Blending
from torchsal.longterm.coherency import LowRankCoherency
from torchsal.longterm.painting import Painting
from torchsal.longterm.paper.labelling import AdaptiveLabelling
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.shape import SoftLabelling
from torchsal.longterm.transfer import Transfer
from torchsal.ops import domain_transform
from torchsal.vision.camera.compensation import CameraCompensation
from torchsal.vision.contours import contours
from torchsal.vision.flow import DenseFlow
from torchsal.vision.scene import FrontEnd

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


def stages(scene):
    frames, rand = scene.frames[0], lambda *shape: torch.rand(*shape).to(scene.frames)
    regions = scene.regions.areas.shape
    rings, flow = torch.rand(1, 6, 7).argsort(2)[..., :4].int().to(frames.device) - 1, scene.flow[0, :1]
    graph, areas = Diffusion().to(flow).graph(scene), rand(2, 9) / 5

    def transfer(features, places, gates, *patterns):
        return Transfer().to(flow)(Targets(features, places, rings, gates), Patterns(*patterns)).saliency

    def camera(frames, others, field):
        return CameraCompensation()(frames, others, field, grid_cells(field[:, 0], 6)).residual

    def evidence(residual, share, gain, colours):
        motion = scene.motion._replace(residual=residual, relative_gain=share, gain=gain)
        return MotionSaliency().to(flow)(scene._replace(motion=motion, regions=scene.regions._replace(colours=colours)))

    return {
        "smoothing": (lambda image: domain_transform(image, None, 0.3, 2.0), [rand(1, 3, 6, 7)]),
        "contours": (lambda image: contours(image, 6, 7), [rand(1, 3, 6, 7)]),
        "flow": (DenseFlow(warps=1, steps=3).to(flow), frames[:2, None].unbind()),
        "camera": (camera, [frames[:1], frames[None, 1:3], flow]),
        "evidence": (evidence, [*rand(3, *regions), rand(*regions, 5)]),
        "diffusion": (lambda *parts: Diffusion().to(flow)(Evidence(*parts), graph), rand(2, *regions)),
        "soft labels": (lambda values: SoftLabelling().to(flow)(values, None, None), [rand(2, 9)]),
        "labels": (lambda values: AdaptiveLabelling(temperature=0.1)(values, areas, areas[:, 0]), [rand(2, 9)]),
        "coherency": (lambda labels: LowRankCoherency()(scene, None, labels), [rand(*regions) ** 20]),
        "transfer": (
            transfer,
            [rand(1, 6, 2), rand(1, 6, 2), rand(1, 6, 4), rand(1, 5, 4, 2), rand(1, 5, 2), rand(1, 5), rand(1, 5)],
        ),
        "fusion": (lambda *maps: Blending().to(flow)(*maps, areas), rand(2, 2, 9)),
        "painting": (lambda values: Painting().to(flow)(values, scene), [rand(*regions)]),
    }


def test_gradcheck_of_each_stage(video, subtests):
    for name, (stage, inputs) in stages(FrontEnd().to(video)(video[None])).items():
        with subtests.test(name):
            inputs = [value.clone().requires_grad_() for value in inputs]
            assert torch.autograd.gradcheck(stage, inputs, eps=1e-7, fast_mode=True, nondet_tol=1e-9)
