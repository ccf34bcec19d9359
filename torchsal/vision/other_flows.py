"""Optical flow from OpenCV and torchvision, as stages. Each takes two `(B, 3, H, W)` batches of RGB in [0, 1]."""

import numpy as np
import torch
import torch.nn.functional as F
from kornia.color import rgb_to_grayscale
from torch import Tensor, nn
from torchvision.models import optical_flow


class DISFlow(nn.Module):
    """OpenCV's DIS at its medium preset. It runs on the host, passes no gradient and cannot be scripted."""

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        import cv2

        grey = (255 * rgb_to_grayscale(torch.cat([first, second]).detach())[:, 0]).round().to(torch.uint8).cpu().numpy()
        solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        flows = [solver.calc(a, b, None) for a, b in zip(*np.split(grey, 2), strict=True)]  # type: ignore[call-overload]
        return torch.from_numpy(np.stack(flows)).permute(0, 3, 1, 2).to(first)


class RAFTFlow(nn.Module):
    """torchvision's RAFT: the `model` given, or else the large one, whose weights torchvision downloads."""

    def __init__(self, model: nn.Module | None = None, updates: int = 12) -> None:
        super().__init__()
        model = model or optical_flow.raft_large(weights=optical_flow.Raft_Large_Weights.DEFAULT)
        self.model, self.updates = model.eval().requires_grad_(False), updates

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        # RAFT needs sides that are multiples of 8, and at least 128. The flow is returned at that size.
        size = [max((side + 7) // 8 * 8, 128) for side in first.shape[2:]]
        both = 2 * F.interpolate(torch.cat([first, second]), size, mode="bilinear") - 1
        pairs = zip(*(half.split(8) for half in both.chunk(2)), strict=True)  # The correlation volumes are large.
        return torch.cat([self.model(a, b, self.updates)[-1] for a, b in pairs])
