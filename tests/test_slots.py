"""Every stage has a say in the result, and works in the same slot of another model."""

import re
from pathlib import Path

import pytest
import torch
from kornia.color import rgb_to_lab
from torch.utils._pytree import tree_map_only

from tests.scenes import fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.longterm.refinement import Refinement
from torchsal.vision import contours
from torchsal.vision.colour import lab_chroma
from torchsal.vision.scene import Scene

LEARNING = "shape labelling rings patterns patterns.constraints coherency transfer fusion appearance"
SHARED = [
    *("resize", "front_end", "features", "low_level", "learning", "painting", "upsampler"),
    *(f"front_end.{name}" for name in ("flow", "superpixels", "partners", "camera")),
    *(f"learning.{name}" for name in LEARNING.split()),
]
OWN = ["diffusion", "front_end.flow_links", "residuals", "resemblance", "propagation", "fusion.first", "fusion.second"]
BACKGROUND = "alignment drift weighting sampling plates comparison"
MODELS = {  # The default model has one round, and so never updates its `appearance`.
    "longterm": (LongTermSaliency, [*SHARED[:-1], *OWN, *(f"background.{name}" for name in BACKGROUND.split())]),
    "paper": (LongTermSaliency.paper, SHARED),
    "semantic": (
        lambda: LongTermSaliency.semantic(torch.nn.AvgPool2d(4)),
        ["features.backbone", "low_level", "confirmation", "confirmation.classifier"],
    ),
    "online": (
        KeyObjectTracker,
        ["observer", "observer.flow", "observer.raw", "observer.camera", "belief", "particles"],
    ),
}


@pytest.fixture(scope="module")
def clip():
    return moving(8, (64, 96), speed=0.04)


def spoil(output):
    """Move every value to another place, and halve those that are floats."""

    def spoiled(values):
        axis = max(range(values.dim()), key=values.size, default=None)
        moved = values if axis is None else values.roll(values.shape[axis] // 3, axis)
        return moved / 2 if moved.is_floating_point() else moved

    return tree_map_only(torch.Tensor, spoiled, output)


@pytest.mark.parametrize(("name", "stage"), [(name, stage) for name in MODELS for stage in MODELS[name][1]])
def test_the_result_depends_on_what_a_stage_returns(name, stage, clip):
    model = MODELS[name][0]()
    expected = model(clip.video)
    model.get_submodule(stage).register_forward_hook(lambda _stage, _arguments, output: spoil(output))
    found = model(clip.video)
    assert max((found.saliency - expected.saliency).abs().max(), (found.boxes - expected.boxes).abs().max()) > 1e-3


def test_the_learning_repairs_a_frame_whose_evidence_is_wrong(clip):
    model, maps = LongTermSaliency(), clip.truth.float()
    model.diffusion = None
    maps[5, :, :30] = 0
    assert fit(maps[5:6] > 0, clip.truth[5:6]) < 0.7
    assert fit(model(clip.video, low_level=maps).mask[5:6], clip.truth[5:6]) > 0.85


def test_the_refinement_and_the_cut_score_have_the_last_word(clip, monkeypatch):
    monkeypatch.setattr(Refinement, "refine", lambda self, maps, video, anchors: 1 - maps)
    assert (
        LongTermSaliency(refinement=Refinement(torch.nn.Identity()))(clip.video).mask[~clip.truth].float().mean() > 0.95
    )
    tracker = KeyObjectTracker()
    monkeypatch.setattr(tracker.cut_score, "under", lambda *_: torch.ones(1))
    assert [result.shot for result in stream(tracker, clip.video)] == list(range(8))


@pytest.mark.parametrize("slot", [slot for slot in SHARED if slot.count(".") or slot in ("low_level", "painting")])
@pytest.mark.parametrize("into_default", [True, False])
def test_a_stage_works_in_the_other_model(slot, into_default, clip):
    giver, taker = [LongTermSaliency(), LongTermSaliency.paper()][:: -1 if into_default else 1]
    taker.set_submodule(slot, giver.get_submodule(slot))
    assert fit(taker(clip.video).mask, clip.truth) > 0.6


def test_only_a_model_that_reads_contours_computes_them(clip, monkeypatch):
    monkeypatch.delattr(contours, "contours")
    assert LongTermSaliency()(clip.video).mask.any()
    with pytest.raises(NameError, match="contours"):
        LongTermSaliency.paper()(clip.video)


WRONG = {
    "a list": lambda output: [output],
    "an axis more": lambda output: tree_map_only(torch.Tensor, lambda values: values[None], output),
    "bools": lambda output: tree_map_only(torch.Tensor, torch.Tensor.bool, output),
    "another device": lambda output: tree_map_only(torch.Tensor, lambda values: values.to("meta"), output),
}
SLOTS = "front_end front_end.flow front_end.superpixels front_end.partners features low_level diffusion learning"
SLOTS += " resemblance background painting fusion.first fusion.second confirmation refinement"


class Unchanged(torch.nn.Module):
    def forward(self, maps, *_):
        return maps


@pytest.mark.parametrize("slot", SLOTS.split())
def test_a_stage_that_returns_the_wrong_thing_is_told_what_was_expected(slot, clip):
    model = LongTermSaliency(confirmation=Unchanged(), refinement=Unchanged())
    for wrong in WRONG.values():
        hook = model.get_submodule(slot).register_forward_hook(lambda _, __, output, wrong=wrong: wrong(output))
        with hook, pytest.raises(ValueError, match=f"expected the {slot.removeprefix('front_end.')} stage to return"):
            model(clip.video[:2])


class ChannelsFirst(torch.nn.Module):
    def forward(self, scene: Scene, clips: torch.Tensor) -> torch.Tensor:
        return scene.regions.colours.mT


def test_the_error_gives_the_layout_and_both_shapes(clip):
    message = r"features stage to return \(B, T, N, F\), here \[1, 8, (\d+), any\], got \[1, 8, 5, \1\]"
    with pytest.raises(ValueError, match=message):
        LongTermSaliency(features=ChannelsFirst())(clip.video)


class WidthAsFlow(torch.nn.Module):
    def forward(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return first.new_full([len(first), 2, 32, 48], first.shape[3])


@pytest.mark.parametrize("convert", [lambda stage: stage, torch.jit.script], ids=["eager", "scripted"])
def test_a_flow_that_is_assigned_later_gets_whole_frames(convert, clip):
    front_end, observer, frames = LongTermSaliency().front_end, KeyObjectTracker().observer, clip.video[:2] / 255
    front_end.flow = observer.flow = WidthAsFlow()
    assert (convert(front_end)(frames[None]).flow == 96).all()
    assert (convert(observer)(frames[1:], frames[:1]).flow == 96).all()


def test_weights_without_a_fusion_leave_the_models_own(monkeypatch):
    model = LongTermSaliency()
    fitted = {name: values.add_(1).clone() for name, values in model.fusion.state_dict().items()}
    monkeypatch.setattr(torch, "load", None)  # Neither step reads the shipped weights.
    model.load_state_dict(LongTermSaliency.paper().state_dict(), strict=False)
    torch.testing.assert_close(model.fusion.state_dict(), fitted)


def test_the_chroma_is_kornias():
    rgb = torch.rand(2, 3, 50, 3) ** 3
    expected = rgb_to_lab(rgb.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[..., 1:]
    torch.testing.assert_close(lab_chroma(rgb), expected, atol=1e-3, rtol=0)


def test_the_stage_in_the_docs_finds_the_object(clip):
    page, names = (Path(__file__).parents[1] / "docs/stages.md").read_text(), {"video": clip.video}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert fit(names["out"].mask, clip.truth) > 0.8


@pytest.mark.parametrize("slots", [["diffusion"], ["resemblance"], ["fusion"], ["background", "fusion"]])
def test_a_model_without_an_optional_stage_still_finds_the_object(slots, clip):
    model = LongTermSaliency()
    for slot in slots:
        setattr(model, slot, None)
    assert fit(model(clip.video).mask, clip.truth) > 0.7


def test_the_fusion_refuses_to_run_without_the_background(clip):
    model = LongTermSaliency()
    model.background = None
    for run in (model, model.objects, lambda video: list(stream(model, video))):
        with pytest.raises(ValueError, match="finds nothing without the background"):
            run(clip.video)


def test_the_papers_model_holds_no_stage_of_the_default_alone():
    names = {name for name, _ in LongTermSaliency.paper().named_children()}
    assert names.isdisjoint(["diffusion", "resemblance", "background", "fusion", "trajectories", "propagation"])
