import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from tests.scenes import assert_same, assert_well_formed, empty, fit, moving
from torchsal import LongTermSaliency, stream
from torchsal.export import export_model
from torchsal.longterm.painting import Painting
from torchsal.longterm.refinement import Refinement, spread_points
from torchsal.vision.sam2 import SAM2, Answers, Embedding


class SeesRed(torch.nn.Module):
    """Stands in for SAM 2. Whatever it is asked, its answer is what is red."""

    size = 128

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(1))
        self.seen = 0

    def embed(self, images):
        self.seen += len(images)
        return Embedding(*[40 * F.avg_pool2d(images[:, :1], 4) - 20] * 4)

    def prompt(self, image, *_):
        return Answers(image.fine, torch.ones_like(image.fine[:, :, 0, 0]))

    recall = prompt

    def remember(self, image, logits):
        return logits


def boxes(*corners):
    """A frame of 60 x 90 for each top, bottom, left and right."""
    maps = torch.zeros(len(corners), 60, 90)
    for frame, (top, bottom, left, right) in zip(maps, corners, strict=True):
        frame[top:bottom, left:right] = 1
    return maps


def refine(ours, red, anchors, device):
    stage, video = Refinement(SeesRed()).to(device), red[:, None].expand(-1, 3, -1, -1)
    refined = stage(ours[None, None].to(device), video[None].to(device), torch.tensor([[anchors]], device=device))
    return refined[0, 0].cpu(), stage.sam.seen


def test_an_answer_counts_only_where_it_agrees(device):
    ours = boxes(*[(20, 40, 30, 50)] * 3, (0, 0, 0, 0))
    red = boxes((18, 42, 30, 52), (22, 40, 28, 50), (14, 19, 24, 56), (20, 40, 30, 50))
    refined, seen = refine(ours, red, [0, 1, 2], device)
    assert torch.equal(refined[:2] > 0.5, red[:2] > 0.5)
    assert torch.equal(refined[2:], ours[2:])
    assert seen == 3


def test_nothing_changes_if_no_anchor_agrees(device):
    ours, red = boxes(*[(20, 40, 30, 50)] * 2), boxes((20, 28, 30, 50), (22, 40, 28, 50))
    assert torch.equal(refine(ours, red, [0], device)[0], ours)


def test_each_part_gets_a_point():
    parts = torch.zeros(1, 112, 112)
    parts[0, 10:70, 10:60], parts[0, 80:100, 80:100] = 1, 0.9
    x, y = (spread_points(parts, 6)[0] * 112).long().T
    assert parts[0, y, x].unique().tolist() == pytest.approx([0.9, 1])


@pytest.fixture(scope="module")
def model(device):
    """Its own masks are too thin."""
    return LongTermSaliency(painting=Painting(level=0.8), refinement=Refinement()).to(device)


@pytest.mark.pretrained
def test_sam_sharpens_the_outline_also_in_a_stream(model, device):
    video, truth = moving(3, (120, 180))
    out = model(video.to(device))
    assert_well_formed(out, video)
    assert fit(LongTermSaliency(painting=Painting(level=0.8))(video).mask, truth) < 0.93
    assert fit(out.mask, truth) > 0.96
    streamed = [(result.saliency, result.mask) for result in stream(copy.deepcopy(model).train(), video)]
    assert_same([torch.stack(field) for field in zip(*streamed, strict=True)], out)
    assert not model(empty(2).to(device)).mask.any()


@pytest.mark.pretrained
def test_sam_keeps_both_parts_of_an_object(model, device):
    upper, lower = boxes((10, 30, 35, 50), (10, 30, 39, 54)), boxes((30, 45, 20, 65), (30, 45, 24, 69))
    video = torch.stack([0.2 + 0.7 * upper, torch.full_like(upper, 0.4), 0.2 + 0.7 * lower], 1)
    rough = F.avg_pool2d(F.max_pool2d(upper + lower, 3, 1, 1), 5, 1, 2)
    refined = model.refinement.refine(rough.to(device), video.to(device), torch.tensor([0], device=device))
    assert fit(rough > 0.5, upper + lower > 0) < 0.9
    assert fit(refined > 0.5, upper + lower > 0) > 0.95


@pytest.mark.pretrained
def test_a_prompt_gets_the_answer_of_transformers_own_model(device):
    from transformers import Sam2VideoInferenceSession

    sam, video = SAM2(size=224).to(device), moving(1, (224, 224)).video.to(device) / 255
    points = torch.tensor([[[0.3, 0.5], [0.35, 0.45]]], device=device)
    session = Sam2VideoInferenceSession((video - sam.mean) / sam.deviation, 224, 224, *[device] * 3, torch.float32)
    prompt = {"point_coords": points[None] * 224 - 0.5, "point_labels": points.new_ones(1, 1, 2).int()}
    session.add_point_inputs(session.obj_id_to_idx(1), 0, prompt)
    session.obj_with_new_inputs = [1]
    expected = sam.model(session, 0).pred_masks[0]
    assert fit(sam.prompt(sam.embed(video), points, [1, 1]).logits[:, 0] > 0, expected > 0) > 0.99


@pytest.mark.pretrained
def test_export_says_that_sam_does_not_script(model, tmp_path):
    with pytest.raises(ValueError, match="SAM 2 cannot be scripted"):
        export_model(model, tmp_path / "model.pt")


@pytest.mark.pretrained
def test_loading_the_models_prints_nothing_into_a_pipe():
    code = "from torchsal.models import build_model; build_model(features='dinov2', refine='sam2')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
