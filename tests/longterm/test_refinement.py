import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from bench.counts import count
from tests.everyday import film
from tests.objects.scenes import along
from tests.scenes import assert_same, assert_well_formed, empty, fit, moving
from torchsal import Hint, LongTermSaliency, stream
from torchsal.export import export_model
from torchsal.longterm.refinement import Refinement, restore_sure_parts
from torchsal.longterm.refinement.crops import snap_to_edges
from torchsal.longterm.refinement.prompting import MapPrompter, spread_points
from torchsal.vision.sam2 import SAM2, TOP_LEFT, Embedding, MaskCandidates


class SeesColours(torch.nn.Module):
    """Stands in for SAM 2. Red and green are each a thing, and nothing else is. It remembers a colour."""

    size = 128

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(1))

    def embed(self, images):
        return Embedding(*[40 * F.avg_pool2d(images[:, :2], 4) - 20] * 4)

    def answer(self, image, colours):
        logits = image.fine[torch.arange(len(colours)), colours][:, None]
        return MaskCandidates(logits, *[torch.ones_like(logits[:, :, 0, 0])] * 2)

    def prompt(self, image, points, labels):
        place = points[:, :2].mean(1) if labels[0] == TOP_LEFT else points[:, 0]
        return self.answer(
            image, F.grid_sample(image.fine, 2 * place[:, None, None] - 1, align_corners=False).flatten(1).argmax(1)
        )

    def encode_memory(self, image, logits, hard):
        return ((image.fine > 0) & (logits[:, None] > 0)).sum([2, 3]).argmax(1)

    def recall(self, image, memories, ages):
        return self.answer(image, memories[:, 0])


def boxes(*corners):
    """A frame of 60 x 90 for each top, bottom, left and right."""
    maps = torch.zeros(len(corners), 60, 90)
    for frame, (top, bottom, left, right) in zip(maps, corners, strict=True):
        frame[top:bottom, left:right] = 1
    return maps


def refine(ours, red, green=None, anchors=(0,), device="cpu"):
    video = torch.stack([red, torch.zeros_like(red) if green is None else green, torch.zeros_like(red)], 1)
    stage, given = Refinement(SeesColours()).to(device), (ours, video, torch.tensor(anchors))
    return stage.refine(*(part.to(device) for part in given)).cpu()


def test_an_answer_counts_only_where_it_agrees(device):
    ours = boxes(*[(20, 40, 30, 50)] * 3, (0, 0, 0, 0))
    red = boxes((18, 42, 30, 52), (22, 40, 28, 50), (14, 19, 24, 56), (20, 40, 30, 50))
    refined = refine(ours, red, device=device)
    assert fit(refined[:2] > 0.5, red[:2] > 0.5) > 0.99
    assert torch.equal(refined[2:], ours[2:])


def test_nothing_changes_if_no_anchor_agrees():
    ours, red = boxes(*[(20, 40, 30, 50)] * 2), boxes((20, 25, 30, 50), (22, 40, 28, 50))
    assert torch.equal(refine(ours, red), ours)


def test_each_of_two_objects_gets_its_own_outline():
    red, green = (
        boxes(*[(10, 26, 8 + t, 24 + t) for t in range(9)]),
        boxes(*[(34, 50, 64 - t, 80 - t) for t in range(9)]),
    )
    assert fit(refine(F.max_pool2d(red + green, 5, 1, 2), red, green) > 0.5, red + green > 0) > 0.98


def test_a_marked_part_gives_the_whole_thing_far_beyond_its_window():
    red = boxes(*[(8, 56, 38, 50)] * 3)
    assert fit(refine(boxes(*[(8, 20, 38, 50)] * 3), red) > 0.5, red > 0) > 0.97


def test_smoke_that_was_marked_with_a_thing_is_dropped():
    red = boxes(*[(15, 45, 20, 50)] * 3)
    assert fit(refine(red + boxes(*[(24, 36, 50, 80)] * 3), red) > 0.5, red > 0) > 0.97


def test_something_else_that_looms_in_the_objects_place_is_dropped():
    red, green = boxes(*[(24, 36, 40, 52)] * 9), boxes(*[(0, 0, 0, 0)] * 8, (0, 60, 20, 70))
    refined = refine(torch.maximum(red, green), red * (1 - green), green, anchors=(0, 8)) > 0.5
    assert fit(refined[:8], red[:8] > 0) > 0.97
    assert not refined[8].any()
    assert (
        fit(refine(torch.maximum(red, green), torch.maximum(red, green), anchors=(0, 8))[8:] > 0.5, green[8:] > 0)
        > 0.97
    )


@pytest.mark.parametrize("camera_moves", [True, False])
def test_a_near_thing_is_dropped_only_if_the_camera_sweeps_past_it(camera_moves):
    red = boxes(*[(24, 36, 70, 82)] * 30)
    green = boxes(*[(0, 0, 0, 0)] * 10, *[(0, 60, 2 * t, 30 + 2 * t) for t in range(10)], *[(0, 0, 0, 0)] * 10)
    stripes = torch.stack([(0.3 * torch.arange(90.0) + t * camera_moves).sin() for t in range(30)])
    video = torch.stack([red, green, (0.5 + 0.4 * stripes[:, None]) * (1 - red - green)], 1)
    refined = Refinement(SeesColours()).refine(red + green, video, torch.tensor([0, 15]))
    assert fit(refined > 0.5, (red if camera_moves else red + green) > 0) > 0.97


def test_a_frame_in_which_our_map_lost_the_object_is_filled():
    red = boxes(*[(20, 40, 30 + t, 50 + t) for t in range(5)])
    assert fit(refine(red * torch.tensor([1, 1, 0, 1, 1]).view(-1, 1, 1), red)[2:3] > 0.5, red[2:3] > 0) > 0.97


def test_a_part_thinner_than_a_pixel_of_our_maps_is_kept():
    ours = boxes(*[(26, 34, 40, 48)] * 2)
    red = F.interpolate(ours[:, None], scale_factor=4)[:, 0]
    red[:, 119:121, 192:204] = 1
    refined = refine(ours, red) > 0.5
    assert refined[:, 119:121, 193:203].all()
    assert not refined[:, :117, 195:].any()


def test_an_undecided_answer_brings_no_specks():
    thing = boxes((10, 50, 20, 70))
    hazy = torch.where(thing > 0, 5, 0.1 * torch.randn_like(thing) - 0.16)

    class TwoCandidates(MapPrompter):
        def candidates(self, sam, image, maps):
            return MaskCandidates(
                torch.stack([20 * thing - 10, hazy], 1), torch.tensor([[0.99, 0.85]]), torch.ones(1, 2)
            )

    assert 0.85 < fit(hazy > 0, thing > 0) < 0.95
    assert torch.equal(TwoCandidates()(None, None, thing).logits > 0, thing > 0)


def test_a_sure_part_of_a_good_mask_stays_and_a_doubtful_one_or_a_poor_masks_goes():
    body, board, smoke = boxes((10, 50, 30, 45)), boxes((25, 35, 45, 70)), boxes((40, 50, 5, 30))
    maps = (0.99 * (body + board) + 0.7 * smoke).expand(1, 2, -1, -1)
    good, poor = restore_sure_parts(body.expand_as(maps), maps, torch.tensor([[0.9, 0.3]]))[0] > 0.5
    assert torch.equal(good, (body + board)[0] > 0)
    assert torch.equal(poor, body[0] > 0)


def test_each_part_gets_a_point():
    parts = torch.zeros(1, 112, 112)
    parts[0, 10:70, 10:60], parts[0, 80:100, 80:100] = 1, 0.9
    x, y = (spread_points(parts, 6)[0] * 112).long().T
    assert parts[0, y, x].unique().tolist() == pytest.approx([0.9, 1])


class Thinning(torch.nn.Module):
    def forward(self, maps, scene, features):
        return -F.max_pool2d(-maps, 5, 1, 2)


@pytest.fixture(scope="module")
def model(device):
    """Its own masks are too thin."""
    return LongTermSaliency(confirmation=Thinning(), refinement=Refinement()).to(device)


@pytest.mark.pretrained
def test_sam_sharpens_the_outline_also_in_a_stream(model, device):
    video, truth = moving(3, (120, 180))
    out = model(video.to(device))
    assert_well_formed(out, video)
    assert fit(LongTermSaliency(confirmation=Thinning())(video).mask, truth) < 0.93
    assert fit(out.mask, truth) > 0.96
    streamed = [(result.saliency, result.mask) for result in stream(copy.deepcopy(model).train(), video)]
    assert_same([torch.stack(field) for field in zip(*streamed, strict=True)], out)
    assert not model(empty(2).to(device)).mask.any()


@pytest.mark.pretrained
def test_sam_completes_half_of_a_thing_and_takes_no_ground(model, device):
    video, truth = moving(1, (120, 180))
    columns = truth.any(1)[0].nonzero()[:, 0]
    half = truth * (torch.arange(180) < columns.float().median()).float()
    refined = model.refinement.refine(half.to(device), video.to(device), torch.tensor([0], device=device))
    assert fit(refined > 0.5, truth) > 0.93


@pytest.mark.pretrained
def test_sam_keeps_both_parts_of_an_object(model, device):
    upper, lower = boxes((10, 30, 35, 50), (10, 30, 39, 54)), boxes((30, 45, 20, 65), (30, 45, 24, 69))
    video = torch.stack([0.2 + 0.7 * upper, torch.full_like(upper, 0.4), 0.2 + 0.7 * lower], 1)
    rough = F.avg_pool2d(F.max_pool2d(upper + lower, 3, 1, 1), 5, 1, 2)
    refined = model.refinement.refine(rough.to(device), video.to(device), torch.tensor([0], device=device))
    assert fit(rough > 0.5, upper + lower > 0) < 0.9
    assert fit(refined > 0.5, upper + lower > 0) > 0.95


@pytest.mark.pretrained
@pytest.mark.parametrize("form", ["point", "box", "mask"])
def test_sam_follows_a_hint_both_ways_and_nothing_else(form, model, device):
    video, truth = film(3, (0.17, along((0, -0.4, 0), (3, -0.25, 0))), (0.17, along((0, 0.45, 0), (3, 0.3, 0))))
    places = {"point": (46, 48), "box": (28, 30, 64, 66), "mask": truth[1] == 1}
    ids = model.objects(video.to(device), [Hint(1, **{form: places[form]}, id=5)]).ids
    assert ids.unique().tolist() == [0, 5]
    assert fit(ids > 0, truth == 1) > 0.93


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


@pytest.fixture(scope="module")
def small_sam():
    sam = SAM2(size=64)
    sam.half_type = lambda: None  # These tests compare more finely than half precision rounds.
    return sam


def two_images(sam):
    video, truth = moving(2, (64, 64), speed=0.2)
    return sam.embed(video / 255), F.avg_pool2d(truth.float(), 4)


@pytest.mark.pretrained
def test_one_pass_gives_the_choice_and_the_rivals_of_transformers_two(small_sam):
    (image, _), points = two_images(small_sam), torch.tensor([[[0.3, 0.5]], [[0.6, 0.4]]])
    plain = copy.deepcopy(small_sam)
    del plain.model.mask_decoder._dynamic_multimask_via_stability
    coarse = image.coarse + plain.model.no_memory_embedding.view(-1, 1, 1)
    both = [plain.decode(image, coarse, points, torch.ones(2, 1).long(), rivals) for rivals in (False, True)]
    expected = MaskCandidates(*(torch.cat(field, 1) for field in zip(*both, strict=True)))
    assert expected.quality.shape == (2, 4)
    torch.testing.assert_close(small_sam.prompt(image, points, [1]), expected)


@pytest.mark.pretrained
def test_a_batch_is_prompted_as_its_images_are_and_in_as_many_calls(small_sam):
    (image, maps), prompter = two_images(small_sam), MapPrompter()
    second = Embedding(*(field[1:] for field in image)), maps[1:]
    together, alone = prompter.candidates(small_sam, image, maps), prompter.candidates(small_sam, *second)
    torch.testing.assert_close([field[1:] for field in together], list(alone), atol=1e-3, rtol=1e-3)
    counts = count(lambda: prompter(small_sam, image, maps))
    assert counts.calls - counts.views < 1200


@pytest.mark.pretrained
def test_weights_that_are_halved_once_give_the_answers_of_autocast(small_sam):
    casting, halved, points = copy.deepcopy(small_sam), copy.deepcopy(small_sam), torch.full((2, 1, 2), 0.5)
    casting.half_type = halved.half_type = lambda: torch.float16
    vars(casting)["half_model"] = casting.model

    def ask(sam):
        image, maps = two_images(sam)
        return sam.prompt(image, points, [1]), sam.recall(image, sam.encode_memory(image, maps - 0.5)[:, None])

    torch.testing.assert_close(ask(halved), ask(casting), atol=0, rtol=0)
    assert all(weight.dtype == torch.float32 for weight in halved.state_dict().values())
    assert "half_model" not in vars(halved.to("cpu"))


def test_a_batch_is_snapped_as_its_frames_are():
    video, truth = moving(2)
    rough = F.avg_pool2d(truth.float(), 5, 1, 2)
    torch.testing.assert_close(snap_to_edges(rough, video), torch.stack(list(map(snap_to_edges, rough, video))))


@pytest.mark.pretrained
def test_export_says_that_sam_does_not_script(model, tmp_path):
    with pytest.raises(ValueError, match="SAM 2 cannot be scripted"):
        export_model(model, tmp_path / "model.pt")


@pytest.mark.pretrained
def test_loading_the_models_prints_nothing_into_a_pipe():
    code = "from torchsal.models import build_model; build_model(features='dinov2', refine='sam2')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_objects_share_sams_batches_and_get_the_outlines_that_they_get_alone():
    class CountsPasses(SeesColours):
        passes = 0

        def embed(self, images):
            self.passes += 1
            return super().embed(images)

    def refined(places):
        red = sum(boxes(*[(top, top + 10, left + t, left + 12 + t) for t in range(3)]) for top, left in places)
        stage = Refinement(CountsPasses())
        stage.chunk_size = 16
        video = torch.stack([red, 0 * red, 0 * red], 1)
        return stage.refine(F.max_pool2d(red, 3, 1, 1), video, torch.tensor([0])), stage.sam.passes

    places = [(6, 6), (6, 60), (44, 6), (44, 60)]
    together, passes = refined(places)
    assert passes == refined(places[:2])[1]
    torch.testing.assert_close(together, torch.stack([refined([place])[0] for place in places]).amax(0))
