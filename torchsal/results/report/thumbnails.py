"""Small pictures for the pages, on the host."""

import cv2
import numpy as np

from torchsal.results.overlay import TINT, colour_of

__all__ = ["BOX", "PREVIEW_SIDE", "colour_of", "fitted", "outline", "shrink"]

BOX = 255, 225, 60
PREVIEW_SIDE = 854


def outline(image: np.ndarray, mask: np.ndarray, line: int, colour: tuple[int, ...] = TINT) -> None:
    """Draw the edge of a uint8 mask on `image`."""
    cv2.drawContours(image, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, colour, line)


def fitted(size: tuple[int, ...], longest: int) -> tuple[int, int]:
    """Return a height and width, scaled down if need be so that neither passes `longest`."""
    scale = min(1, longest / max(size[:2]))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Return `image` at its `fitted` size."""
    return cv2.resize(image, fitted(image.shape, longest)[::-1], interpolation=cv2.INTER_AREA)
