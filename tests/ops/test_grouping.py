"""`group_boxes`, against torchvision's suppression."""

import torch
from torchvision.ops import box_iou, nms

from torchsal.ops import group_boxes


def scattered(count):
    corners = 20 * torch.rand(count, 2, dtype=torch.float64)
    return torch.cat([corners, corners + 3 + 6 * torch.rand(count, 2)], 1)


def test_with_equal_thresholds_the_seeds_are_what_nms_keeps_and_the_others_join_the_nearest(device):
    boxes, scores = scattered(300), 1 - 1e-9 * torch.rand(300, dtype=torch.float64)
    kept = nms(boxes, scores, 0.3)
    labels = group_boxes(boxes.T[None].to(device), scores[None].to(device), 0.3, 300)[0].cpu()
    assert torch.equal(labels.long(), box_iou(boxes, boxes[kept]).argmax(1))


def test_a_doubtful_box_joins_a_group_that_a_sure_one_would_not(device):
    boxes = torch.tensor([[0.0, 0, 10, 10], [5, 0, 15, 10], [40, 0, 50, 10]], device=device).T.expand(2, -1, -1)
    scores = torch.tensor([[0.9, 0.8, 0], [0.9, 0.4, 0.1]], device=device)
    assert group_boxes(boxes, scores, 0.6, 8).tolist() == [[0, 1, -1], [0, 0, 1]]


def test_beyond_the_most_groups_every_box_still_has_one(device):
    boxes, scores = scattered(100).T[None].to(device), 0.1 + torch.rand(1, 100, dtype=torch.float64, device=device)
    assert group_boxes(boxes, scores, 0.5, 3).unique().tolist() == [0, 1, 2]
