"""Conversions of images and masks, and plane geometry."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..labelled import COVERED, UNLABELLED

Size = tuple[int, int]
"""A height and a width, in pixels."""
Window = tuple[slice, ...]
"""The rows and the columns of a box in an image."""


class RenderedFrame(NamedTuple):
    """A float `image`, the `coverage` of each pixel by objects in [0, 1], and where that is `unknown`, if anywhere."""

    image: np.ndarray
    coverage: np.ndarray
    unknown: np.ndarray | None = None


def float32(values: ArrayLike) -> np.ndarray:
    """Return `values` in single precision, in which OpenCV takes them."""
    return np.asarray(values, np.float32)


def to_float(image: np.ndarray) -> np.ndarray:
    return np.multiply(image, np.float32(1 / 255), dtype=np.float32)


def to_bytes(image: np.ndarray) -> np.ndarray:
    return (255 * image.clip(0, 1)).round().astype(np.uint8)


def encode_mask(coverage: np.ndarray, unknown: np.ndarray | None) -> np.ndarray:
    """Return a uint8 mask from how much of each pixel an object covers, in [0, 1], and where that is `unknown`."""
    mask = (coverage * float32(COVERED) + float32(0.5)).astype(np.uint8)
    if unknown is not None:
        mask[unknown] = UNLABELLED
    return mask


def extent(image: np.ndarray) -> np.ndarray:
    """Return the width and the height of an image."""
    return np.array(image.shape[1::-1])


def unit_vector(angle: ArrayLike) -> np.ndarray:
    """Return the `(..., 2)` x and y of one or more angles in radians."""
    return np.stack([np.cos(angle), np.sin(angle)], -1)


def rotation(angle: float) -> np.ndarray:
    """Return the `(2, 2)` matrix that turns the x axis towards the y axis, by `angle` in radians."""
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, -sine], [sine, cosine]])
