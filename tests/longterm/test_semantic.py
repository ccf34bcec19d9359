import sys

import pytest
import torch

from tests.scenes import assert_same, empty, fit, moving
from torchsal import LongTermSaliency, stream
from torchsal.cues.classifier import RidgeClassifier
from torchsal.errors import UnavailableError
from torchsal.models import build_model


def with_look_alike():
    """A moving object on the left, and a copy of it that holds still on the right."""
    video, truth = moving(8, (120, 240), pan=0, radius=0.16)
    twin = truth[0].roll(110, 1)
    return torch.where(twin, video[0].roll(110, 2), video), truth, twin


def test_any_feature_map_serves(device):
    video, truth, twin = with_look_alike()
    mask = LongTermSaliency.semantic(torch.nn.AvgPool2d(4)).to(device)(video.to(device)).mask.cpu()
    assert fit(mask, truth) > 0.8
    assert not mask[:, twin].any()


@pytest.mark.parametrize("frames", [3, 9, 20])
def test_the_classifier_learns_an_object_that_few_frames_show(frames):
    labels = torch.zeros(20, 100)
    labels[:frames, :10] = 1
    features = 0.1 * torch.randn(20, 100, 8) + 0.6 * labels[..., None]
    found = RidgeClassifier((1e-3,))(features[None], labels[None], torch.full_like(labels[None], 0.01))
    assert found[0, :, 0][labels > 0].mean() > 0.85


@pytest.mark.parametrize(
    ("package", "extra", "options"),
    [("timm", "semantic", {"features": "dinov2"}), ("transformers", "sam", {"refine": "sam2"})],
)
def test_a_missing_extra_says_what_to_install(package, extra, options, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UnavailableError, match=rf"^{package} is missing.*pip install '\.\[{extra}\]'[^\n]*$"):
        build_model(**options)


@pytest.mark.parametrize(("option", "value"), [("features", "dinov2"), ("refine", "sam2")])
def test_weights_that_cannot_be_had_say_what_to_do(option, value, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for source in (str(tmp_path), "timm/not-downloaded"):
        with pytest.raises(UnavailableError, match=rf"^cannot load .* --{option}-from a folder[^\n]*$"):
            build_model(**{option: value, f"{option}_from": source})


@pytest.mark.pretrained
def test_dinov2_finds_the_object_that_moves(device):
    model, (video, truth, twin) = build_model(features="dinov2").to(device), with_look_alike()
    out = model(video[:5].to(device))
    assert fit(out.mask, truth[:5]) > 0.8
    assert not out.mask[:, twin].any()
    assert_same(torch.jit.script(model)(video[:5].to(device)), out)
    assert not any(result.mask.any() for result in stream(model, empty(2)))


@pytest.mark.pretrained
def test_dinov2_equals_timm_and_passes_a_gradient(device):
    import timm

    ours = build_model(features="dinov2").features.backbone.to(device)
    ours.patches, frames = 6 * 8, torch.rand(1, 3, 84, 112, device=device, requires_grad=True)
    oracle = timm.create_model("vit_small_patch14_reg4_dinov2.lvd142m", pretrained=True, img_size=(84, 112)).to(device)
    expected = oracle.eval().forward_intermediates((frames - ours.mean) / ours.deviation, 1, norm=True)[1][0]
    found = ours(frames)
    assert torch.cosine_similarity(found, expected).min() > 0.999
    assert torch.autograd.grad(found.square().sum(), frames)[0].abs().sum() > 0
