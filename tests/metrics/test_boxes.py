import pytest
import torch

from torchsal.metrics import boundary_displacement, box_overlap


def test_known_boxes(device):
    truth = torch.tensor([[10.0, 10, 30, 20]], device=device).expand(4, 4)
    boxes = torch.tensor([[10.0, 10, 30, 20], [25, 10, 35, 20], [40, 50, 60, 60], [0, 0, 0, 0]], device=device)
    precision, recall, f = box_overlap(boxes, truth)
    assert precision.tolist() == [1, 0.5, 0, 0]
    assert recall.tolist() == [1, 0.25, 0, 0]
    assert f.tolist() == [1, 0.375, 0, 0]
    assert boundary_displacement(boxes, truth).tolist() == pytest.approx([0, 200**0.5, 50, 1125**0.5])


@pytest.mark.parametrize("boxes", [torch.zeros(3, 4), torch.full((2, 4), torch.nan)])
def test_bad_boxes_are_refused(boxes):
    with pytest.raises(ValueError, match="expected"):
        box_overlap(boxes, torch.zeros(2, 4))
