import numpy as np
import py_sod_metrics as sod
import pytest
import torch

from tests.metrics.cases import blobs, corners
from torchsal.metrics import delta_fb, map_scores


@pytest.mark.filterwarnings("ignore:This class will be removed")
def test_every_score_equals_pysodmetrics(device):
    maps, truth = corners()
    f, e, s, mae = sod.Fmeasure(), sod.Emeasure(), sod.Smeasure(), sod.MAE()
    for one, true in zip(maps.numpy(), truth.numpy(), strict=True):
        for oracle in (f, e, s, mae):
            oracle.step(one, true.astype(np.uint8) * 255)
    curves = [np.flip(curve, 1) for curve in (f.precisions, f.recalls, f.changeable_fms, e.changeable_ems)]
    for ours, expected in zip(map_scores(maps.to(device), truth.to(device)), [*curves, s.sms, mae.maes], strict=True):
        np.testing.assert_allclose(ours.cpu(), expected, atol=1e-9)


def test_a_float_map_scores_as_its_8_bit_file(device):
    maps, truth = (tensor.to(device).transpose(1, 2) for tensor in blobs())
    nearly = ((maps - 0.4) / 255).requires_grad_()
    torch.testing.assert_close(map_scores(nearly, truth), map_scores(maps.contiguous(), truth.contiguous()))


def test_an_object_on_the_last_row_and_column_leaves_parts_empty_but_scores(device):
    truth = torch.zeros(1, 9, 9, dtype=torch.bool, device=device)
    truth[0, -1, -1] = True
    assert map_scores(truth.float(), truth).s.item() == pytest.approx(1)


def test_delta_fb_looks_only_inside_the_grown_box(device):
    truth = torch.zeros(3, 40, 60, dtype=torch.bool, device=device)
    truth[:2, 10:20, 20:40] = True
    maps = torch.full((3, 40, 60), 210, dtype=torch.uint8, device=device)
    maps[0, 9:21, 18:42] = 60
    maps[0, 10:20, 20:40] = 160
    maps[0, 0, 0] = 10
    assert delta_fb(maps, truth).tolist() == pytest.approx([0.5, 0, float("nan")], nan_ok=True)


@pytest.mark.parametrize(
    ("saliency", "truth", "message"),
    [
        (torch.full((1, 4, 4), 255.0), torch.ones(1, 4, 4).bool(), r"in \[0, 1\]"),
        (torch.full((1, 4, 4), torch.nan), torch.ones(1, 4, 4).bool(), "nan"),
        (torch.ones(1, 4, 5), torch.ones(1, 4, 4).bool(), r"\(1, 4, 5\)"),
        (torch.ones(1, 4, 4), torch.ones(1, 4, 4), "bool"),
    ],
)
def test_bad_input_is_named(saliency, truth, message):
    with pytest.raises(ValueError, match=message):
        map_scores(saliency, truth)
