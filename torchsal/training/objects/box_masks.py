"""Masks for clips that are labelled with boxes, from SAM 2. They are model-labelled."""

import cv2
import numpy as np
import torch

from ...vision.sam2 import BOTTOM_RIGHT, SAM2, TOP_LEFT, Embedding

MARGIN = 0.08  # A mask may reach beyond its box by this share of the box's size.
HIDDEN_SHARE = 0.6  # An object is hidden if nearer ones have this share of its mask: SAM has outlined those.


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
