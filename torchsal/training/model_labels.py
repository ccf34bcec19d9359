"""Masks for clips that have none, or only boxes. They are model-labelled, and unlabelled where the model is unsure."""

from pathlib import Path

import cv2
import numpy as np
import torch

from ..io import open_source
from ..longterm.model import LongTermSaliency
from ..vision.sam2 import BOTTOM_RIGHT, SAM2, TOP_LEFT, Embedding
from .arguments import best_device
from .labelled import COVERED, UNLABELLED

Masks = dict[int, np.ndarray]
"""As in `LabelledClip`."""

MARGIN = 0.08  # A mask may reach beyond its box by this share of the box's size.
HIDDEN_SHARE = 0.6  # An object is hidden if nearer ones have this share of its mask: SAM has outlined those.


def read_boxes(video: Path, frames: list[np.ndarray]) -> np.ndarray:
    """Return the `(T, K, 4)` boxes of `SET/videos/NAME.*` in MOTChallenge's `SET/tracks/NAME.txt`, for its `frames`."""
    rows = np.loadtxt(video.parents[1] / "tracks" / f"{video.stem}.txt", delimiter=",", ndmin=2)
    scale = len(frames[0]) / open_source(video).size[0]
    numbers, columns = np.unique(rows[:, 1], return_inverse=True)
    boxes, low = np.zeros((len(frames), len(numbers), 4), np.float32), rows[:, 2:4] - 1
    boxes[rows[:, 0].astype(int) - 1, columns] = scale * np.hstack([low, low + rows[:, 4:6]])
    return boxes


@torch.no_grad()
def masks_from_boxes(sam: SAM2, frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return `(H, W)` uint8 ids for an `(H, W, 3)` frame: the number of each pixel's box, from 1, or 0 for none.

    `boxes` is `(K, 4)`, with zeros for none. The one whose bottom is lowest is taken to be nearest.
    """
    ids, size = np.zeros(frame.shape[:2], np.uint8), np.array(frame.shape[1::-1])
    corners = boxes.reshape(-1, 2, 2).clip(0, size)
    numbers = [number for number in np.argsort(-boxes[:, 3]) if (np.diff(corners[number], axis=0) >= 2).all()]
    if not numbers:
        return ids
    low = (corners[numbers, 0].min(0) - 24).clip(0).astype(int)
    high = np.minimum(corners[numbers, 1].max(0) + 24, size).astype(int)
    window, corners = np.s_[low[1] : high[1], low[0] : high[0]], corners[numbers] - low
    square = torch.from_numpy(cv2.resize(frame[window], (sam.size, sam.size))).permute(2, 0, 1)[None] / 255
    image = Embedding(*(field.expand(len(numbers), -1, -1, -1) for field in sam.embed(square)))
    answers = sam.prompt(image, torch.from_numpy(corners / (high - low)).to(sam.mean), [TOP_LEFT, BOTTOM_RIGHT])
    for number, logits, (start, end) in zip(numbers, answers.logits[:, 0].numpy(force=True), corners, strict=True):
        mask = cv2.resize(logits, (high - low).tolist(), interpolation=cv2.INTER_CUBIC) > 0
        margin = MARGIN * (end - start)
        (left, top), (right, bottom) = (start - margin).clip(0).astype(int), (end + margin + 1).astype(int)
        clipped = np.zeros_like(mask)
        clipped[top:bottom, left:right] = mask[top:bottom, left:right]
        if (ids[window][clipped] > 0).sum() < HIDDEN_SHARE * clipped.sum():
            ids[window][clipped & (ids[window] == 0)] = number + 1
    return ids


@torch.no_grad()
def teacher_masks(
    frames: list[np.ndarray], least_confidence: float = 0.75, unsure: tuple[float, float] = (0.05, 0.7)
) -> Masks:
    """Return the DINOv2 model's masks of the frames that it is confident of. Saliency within `unsure` is unlabelled."""
    video = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).contiguous().to(best_device())
    result = LongTermSaliency.semantic().to(video.device)(video)
    masks = np.array([0, UNLABELLED, COVERED], np.uint8)[np.digitize(result.saliency.numpy(force=True), unsure)]
    return {number: masks[number] for number in (result.confidence > least_confidence).nonzero()[:, 0].tolist()}


def outlined_masks(frames: list[np.ndarray], boxes: np.ndarray, every: int = 5, least_travel: float = 0.15) -> Masks:
    """Return SAM 2's masks of `(T, K, 4)` `boxes`, in one frame of `every`.

    The box of an object that stands is unlabelled. It stands if its middle moves by less than `least_travel` of the
    box's width from the labelled frame before to the one after.
    """
    sam, masks = SAM2().to(best_device()), {}
    for number in range(every, len(frames) - every, every):
        ids = masks_from_boxes(sam, frames[number], boxes[number])
        masks[number] = np.uint8(COVERED) * (ids > 0)
        travel = np.abs((boxes[number + every] - boxes[number - every]).reshape(-1, 2, 2).mean(1)).max(1)
        for index, (left, top, right, bottom) in enumerate(boxes[number].clip(0).astype(int)):
            if travel[index] < least_travel * (right - left) or not (ids == index + 1).any():
                masks[number][top:bottom, left:right] = UNLABELLED
    return masks


def contrast_masks(frames: list[np.ndarray], boxes: np.ndarray, least_contrast: int = 10, radius: int = 3) -> Masks:
    """Return the masks of one small thing before a plain sky: what stands out in its loose box, of `(T, 1, 4)` `boxes`.

    A mask has at least this `radius`. The box is unlabelled unless something stands out, by `least_contrast` levels.
    """
    masks = {}
    for number, (left, top, right, bottom) in enumerate(boxes[:, 0].clip(0).astype(int)):
        patch = frames[number][top:bottom, left:right].astype(np.float32)
        if min(patch.shape[:2]) < 3:
            continue
        sides = np.median(patch[:, [0, 1, -2, -1]], axis=1, keepdims=True)  # A sky changes from row to row.
        contrast = np.abs(patch - sides).max(2)
        rim = np.concatenate([contrast[0], contrast[-1], contrast[:, 0], contrast[:, -1]])
        masks[number] = np.zeros(frames[number].shape[:2], np.uint8)
        if contrast.max() < least_contrast + 4 * np.quantile(rim, 0.8):
            masks[number][top:bottom, left:right] = UNLABELLED
            continue
        masks[number][top:bottom, left:right] = COVERED * (contrast > 0.3 * contrast.max())
        x, y = cv2.minMaxLoc(contrast)[3]
        cv2.circle(masks[number], (int(left + x), int(top + y)), radius, (COVERED,), -1)
    return masks


def with_other_movers_unlabelled(mask: np.ndarray, speed: np.ndarray, least_speed: float = 0.3) -> np.ndarray:
    """Return a `mask` in which whatever else moves is unlabelled, by its `speed` against the camera, of any size.

    That is each island of motion that touches neither a labelled object, as its shadow or wake would, nor the frame's
    edge, as near ground does under a camera that travels.
    """
    moves = (speed > least_speed + 3 * np.median(speed)).astype(np.uint8)
    islands = cv2.connectedComponents(cv2.resize(moves, mask.shape[::-1], interpolation=cv2.INTER_NEAREST))[1]
    touched = [islands[(mask > COVERED // 2) & (mask != UNLABELLED)], islands[[0, -1]], islands[:, [0, -1]], [0]]
    is_other = ~np.isin(islands, np.concatenate(touched, axis=None))
    return np.where(cv2.dilate(is_other.view(np.uint8), np.ones((7, 7), np.uint8)) > mask, UNLABELLED, mask)
