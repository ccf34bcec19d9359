"""The second paper's baselines, from OpenCV."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchsal.online.map_weights import otsu_threshold
from torchsal.online.segmentation import box_window
from torchsal.result import mask_boxes


def as_image(frame: Tensor) -> NDArray:
    """Return a `(3, H, W)` frame as the `(H, W, 3)` array that OpenCV takes."""
    return frame.permute(1, 2, 0).contiguous().cpu().numpy()


def mean_shift(video: Tensor, truth: Tensor) -> Tensor:
    """D1: follow the true first box by its colours, counted with a Gaussian kernel, against the frame's."""
    left, top, right, bottom = mask_boxes(truth[:1])[0].int().tolist()
    window, boxes, odds = (left, top, right - left, bottom - top), [], None
    for frame in video:
        bins = (as_image(frame) // 16).astype(np.int64) @ (256, 16, 1)
        if odds is None:
            kernel = cv2.getGaussianKernel(window[3], window[3] / 4) @ cv2.getGaussianKernel(window[2], window[2] / 4).T
            inside = np.bincount(bins[top:bottom, left:right].ravel(), kernel.ravel() / kernel.max(), 4096)
            odds = (inside / (np.bincount(bins.ravel(), minlength=4096) + 1)).astype(np.float32)
        _, window = cv2.meanShift(odds[bins], window, (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 20, 1))
        boxes.append([window[0], window[1], window[0] + window[2], window[1] + window[3]])
    return torch.tensor(boxes, dtype=torch.float32, device=video.device)


def detect_box(saliency: Tensor) -> Tensor:
    """D2: the box of the most salient connected region above Otsu's threshold, as fractions of the map."""
    above = (saliency >= otsu_threshold(saliency[None])).to(torch.uint8).cpu().numpy()
    labels = torch.from_numpy(cv2.connectedComponents(above)[1]).long()
    mass = torch.bincount(labels.flatten(), saliency.flatten().cpu())
    mass[0] = 0
    return mask_boxes((labels == mass.argmax())[None])[0] / torch.tensor(labels.shape).flip(0).repeat(2)


def otsu_masks(saliency: Tensor, boxes: Tensor) -> Tensor:
    """S2: Otsu's threshold on the map, within the grown box."""
    masks = torch.zeros_like(saliency, dtype=torch.bool)
    for mask, values, box in zip(masks, saliency, boxes.cpu().numpy(), strict=True):
        if box.any():
            window = box_window(box, 0.15, *mask.shape)
            mask[window] = values[window] >= otsu_threshold(values[window][None])
    return masks


def grab_cut(video: Tensor, saliency: Tensor, boxes: Tensor) -> Tensor:
    """S1: GrabCut from the grown box, in which what is under 70% of Otsu's threshold is background. At half size."""
    masks = torch.zeros_like(saliency, dtype=torch.bool)
    for mask, frame, values, box in zip(masks, video, saliency[:, ::2, ::2], boxes.cpu().numpy() / 2, strict=True):
        window, around = box_window(box, 0.15, *values.shape), box_window(box, 0.5, *values.shape)
        marks = np.full(values.shape, cv2.GC_BGD, np.uint8)
        marks[window][(values[window] >= 0.7 * otsu_threshold(values[window][None])).cpu().numpy()] = cv2.GC_PR_FGD
        if not box.any() or min((marks[around] == kind).sum() for kind in (cv2.GC_BGD, cv2.GC_PR_FGD)) < 10:
            continue
        image = cv2.resize(as_image(frame), values.shape[::-1], interpolation=cv2.INTER_AREA)[around].copy()
        marks[around] = cv2.grabCut(image, marks[around].copy(), None, None, None, 2, cv2.GC_INIT_WITH_MASK)[0]
        mask[:] = torch.from_numpy(cv2.resize((marks == cv2.GC_PR_FGD).astype(np.float32), mask.shape[::-1]) > 0.5)
    return masks
