"""Small pictures for the pages, on the host."""

import cv2
import numpy as np

PREVIEW_SIDE = 854  # The most pixels on the long side of the report's video.


def fit_size(size: tuple[int, ...], longest: int) -> tuple[int, int]:
    """Return a height and width, scaled down if need be so that neither passes `longest`."""
    scale = min(1, longest / max(size[:2]))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Return `image` at its `fit_size` size."""
    return cv2.resize(image, fit_size(image.shape, longest)[::-1], interpolation=cv2.INTER_AREA)
