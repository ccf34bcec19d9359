import py_sod_metrics as sod
import pytest
import torch

from tests.metrics.cases import blobs
from torchsal.metrics import score_clip, summarize
from torchsal.result import mask_boxes


def test_the_first_and_last_frames_do_not_count(device):
    truth = blobs()[1].to(device)
    mask = truth.clone()
    mask[[0, -1]] = False
    scores = summarize([score_clip(mask.float(), mask, mask_boxes(mask), truth)])
    perfect = dict.fromkeys(scores, 1) | {"MAE": 0, "BDE": 0}
    assert scores == pytest.approx(perfect, abs=1e-3)
    assert summarize([score_clip(None, mask[:2], None, truth[:2])])["J"] == 0.5


def test_clips_weigh_the_same_and_frames_without_an_object_have_no_box_score(device):
    short, long = blobs(3)[1].to(device), blobs(9)[1].to(device)
    boxes = mask_boxes(long)
    long[4] = False
    clips = [score_clip(None, None, torch.zeros(3, 4, device=device), short), score_clip(None, None, boxes, long)]
    assert summarize(clips)["boxF"] == 0.5


def test_one_threshold_serves_all_clips():
    truth = torch.tensor([[[True, True, False, False]]])
    high, low = torch.tensor([[[1, 0.9, 0.8, 0]]]), torch.tensor([[[1, 0.2, 0.1, 0]]])
    clips = [score_clip(saliency, None, None, truth) for saliency in (high, low)]
    assert [summarize([clip])["maxF"] for clip in clips] == pytest.approx([1, 1])
    assert summarize(clips)["maxF"] == pytest.approx((1 + 1.3 * 0.5 / 0.8) / 2)


def test_clips_scored_on_different_outputs_are_not_averaged():
    maps, truth = blobs()
    with pytest.raises(ValueError, match="same names"):
        summarize([score_clip(None, truth, None, truth), score_clip(maps, truth, None, truth)])


def test_void_pixels_are_left_out_of_masks_as_in_davis(device):
    mask = torch.zeros(1, 40, 40, dtype=torch.bool, device=device)
    truth, void = mask.clone(), mask.clone()
    truth[:, 10:20, 10:20], void[:, :, 20:30], mask[:, 10:20, 15:32] = True, True, True
    scores = summarize([score_clip(None, mask, None, truth, void)])
    assert [scores[name] for name in ("J", "maskP", "maskR")] == pytest.approx([50 / 120, 50 / 70, 0.5])
    assert summarize([score_clip(None, truth | void, None, truth, void)])["boundaryF"] == 1
    with pytest.raises(ValueError, match="void as a"):
        score_clip(None, mask, None, truth, void[0])


@pytest.mark.filterwarnings("ignore:This class will be removed")
def test_a_map_with_a_void_strip_scores_as_the_rest_alone(device):
    maps, truth = (one[:1].to(device) for one in blobs())
    wide, wide_truth = torch.cat([maps, torch.full_like(maps, 255)], 2), torch.cat([truth, truth], 2)
    void = torch.cat([truth & False, truth | True], 2)
    scores = summarize([score_clip(wide, None, None, wide_truth, void)])
    assert scores == pytest.approx(summarize([score_clip(maps, None, None, truth)]))
    (oracle := sod.Smeasure()).step(maps[0].cpu().numpy(), truth[0].cpu().numpy().astype("uint8") * 255)
    assert scores["S"] == pytest.approx(oracle.sms[0])
