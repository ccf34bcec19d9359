"""Pictures of a result. They use OpenCV, so that writing does not compete for torch's threads."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from torchsal.io.source import Stamp
from torchsal.result import FrameResult

TINT, BOX = (255, 40, 130), (255, 225, 60)


class Record(NamedTuple):
    """A `FrameResult` on the host. `image` is `(H, W, 3)`; `saliency` and `mask` are uint8, from 0 to 255."""

    stamp: Stamp
    image: np.ndarray
    saliency: np.ndarray
    mask: np.ndarray
    box: list[float] | None
    confidence: float
    shot: int
    anchor: bool

    @classmethod
    def of(cls, stamp: Stamp, result: FrameResult) -> "Record":
        box = result.box.tolist()
        return cls(
            stamp,
            cv2.merge(list(result.frame.contiguous().numpy(force=True))),
            result.saliency.float().mul(255).round_().to(torch.uint8).contiguous().numpy(force=True),
            result.mask.to(torch.uint8).mul_(255).contiguous().numpy(force=True),
            box if any(box) else None,
            float(result.confidence),
            int(result.shot),
            bool(result.anchor),
        )


def overlay(record: Record) -> np.ndarray:
    """Return the frame with the mask tinted and outlined, and the box drawn."""
    image = record.image.copy()
    line = max(1, round(min(record.mask.shape) / 300))
    x, y, width, height = cv2.boundingRect(record.mask)
    if width:
        window = np.s_[y : y + height, x : x + width]
        tinted = cv2.transform(image[window], np.column_stack([0.65 * np.eye(3), 0.35 * np.array(TINT)]))
        image[window] = cv2.copyTo(tinted, record.mask[window], image[window].copy())
        outline(image, record.mask, line)
    if record.box:
        left, top, right, bottom = map(round, record.box)
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), BOX, line)
    return image


def outline(image: np.ndarray, mask: np.ndarray, line: int) -> None:
    """Draw the edge of a uint8 mask on `image`."""
    cv2.drawContours(image, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, TINT, line)


def cutout(record: Record) -> np.ndarray:
    """Return RGBA with the mask as alpha.

    The background is blanked, or a player that ignores alpha would show it. A thin rim stays against dark fringes.
    """
    kept = cv2.dilate(record.mask, np.ones((5, 5), np.uint8))
    return np.dstack([cv2.copyTo(record.image, kept), record.mask])


def fitted(size: tuple[int, ...], longest: int) -> tuple[int, int]:
    """Return a height and width, scaled down if need be so that neither passes `longest`."""
    scale = min(1, longest / max(size[:2]))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Return `image` at its `fitted` size."""
    return cv2.resize(image, fitted(image.shape, longest)[::-1], interpolation=cv2.INTER_AREA)


def strip(records: list[Record]) -> np.ndarray:
    """Return one picture with a column for each record: its frame, its map and its overlay."""
    columns = [(one.image, cv2.cvtColor(one.saliency, cv2.COLOR_GRAY2RGB), overlay(one)) for one in records]
    border = ((2, 2), (2, 2), (0, 0))
    return np.hstack(
        [np.vstack([np.pad(shrink(cell, 320), border, constant_values=255) for cell in column]) for column in columns]
    )
