"""The object's outline within its box, by a graph cut over the regions of the last few frames. It runs on the host."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .graph_cut import minimum_cut
from .regions import Regions, edge_fragments, gabriel_regions


class Layer(NamedTuple):
    """One frame of the graph. `labels` covers the frame, with -1 outside the box. `past` pairs a region of the layer
    before with one of this."""

    labels: NDArray
    gains: NDArray
    pairs: NDArray
    costs: NDArray
    past: NDArray
    past_costs: NDArray


def _sum_by_pair(first: NDArray, second: NDArray, amounts: NDArray) -> tuple[NDArray, NDArray]:
    keys, index = np.unique(first << 32 | second, return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], 1), np.bincount(index, amounts, len(keys))


def grown(box: NDArray, share: float, height: int, width: int) -> tuple[slice, slice]:
    """Return the rows and columns of `x1, y1, x2, y2` grown by `share` of its size, and by two pixels a side."""
    margin = share / 2 * (box[2:] - box[:2]) + 2
    left, top = np.floor(box[:2] - margin).astype(int).clip(0, (width - 4, height - 4))
    right, bottom = np.ceil(box[2:] + margin).astype(int).clip((left + 4, top + 4), (width, height))
    return slice(top, bottom), slice(left, right)


class Segmenter:
    """Sec. 3.3 of the paper.

    Args:
        depth: frames in the graph.
        smoothness: the cost of a cut for each pixel of its length, where there is no edge, in pixels of saliency.
        steadiness: the cost of a change of label, for each pixel that two regions share along the flow.
        colour: the weight of the box's own colour model, beside the saliency.
    """

    def __init__(self, depth: int = 3, smoothness: float = 2.0, steadiness: float = 0.15, colour: float = 0.5) -> None:
        self.smoothness, self.steadiness, self.colour = smoothness, steadiness, colour
        self.layers: deque[Layer] = deque(maxlen=depth)

    def reset(self) -> None:
        self.layers.clear()

    def evidence(self, image: NDArray, saliency: NDArray) -> NDArray:
        """Return how much each pixel gains by being the object, from -1 to 1."""
        levels = image.astype(np.int64) // 22
        bins = ((levels[..., 0] * 12 + levels[..., 1]) * 12 + levels[..., 2]).ravel()
        share = (np.bincount(bins, saliency.ravel()) + 0.5) / (np.bincount(bins) + 1)
        return 2 * ((1 - self.colour) * saliency + self.colour * share[bins].reshape(saliency.shape)) - 1

    def borders(self, regions: Regions, image: NDArray) -> tuple[NDArray, NDArray]:
        """Return the pairs of regions that touch, and what it costs to part them."""
        first, second = (
            np.concatenate([regions.labels[:, part].ravel(), regions.labels[part].ravel()])
            for part in (slice(-1), slice(1, None))
        )
        change = np.concatenate([np.square(np.diff(image.astype(np.float32), axis=a)).sum(2).ravel() for a in (1, 0)])
        meet = first != second
        weak = np.exp(-change[meet] / (change.mean() + 1.0))
        pairs, costs = _sum_by_pair(np.minimum(first, second)[meet], np.maximum(first, second)[meet], weak)
        bridged = np.isin(pairs @ (regions.size, 1), regions.bridges @ (regions.size, 1))
        return pairs, self.smoothness * costs * np.where(bridged, 0.7, 1.0)

    def __call__(self, image: NDArray, saliency: NDArray, flow: NDArray, box: NDArray) -> NDArray:
        """Take a `(H, W, 3)` uint8 frame, `(H, W)` saliency and `(H, W, 2)` flow to the last one. Returns the mask."""
        height, width = saliency.shape
        window = grown(box, 0.15, height, width)
        crop, motion = np.ascontiguousarray(image[window]), flow[window]
        shear = np.square(np.stack(np.gradient(motion, axis=(0, 1)))).sum((0, 3))
        regions = gabriel_regions(edge_fragments(crop), shear > 4 * shear.mean() + 1e-3)
        labels = np.full((height, width), -1)
        labels[window] = regions.labels

        cap = 0.1 * regions.labels.size
        gains = np.bincount(regions.labels.ravel(), self.evidence(crop, saliency[window]).ravel()).clip(-cap, cap)
        before = np.full_like(regions.labels, -1)
        if self.layers:
            y, x = np.mgrid[window].astype(np.float32)
            earlier = self.layers[-1].labels.astype(np.float32)
            place = (x + motion[..., 0], y + motion[..., 1])
            before = cv2.remap(earlier, *place, cv2.INTER_NEAREST, borderValue=(-1,)).astype(np.int64)
        shared = before >= 0
        past = _sum_by_pair(before[shared], regions.labels[shared], np.full(shared.sum(), self.steadiness))
        self.layers.append(Layer(labels, gains, *self.borders(regions, crop), *past))
        return np.append(self.cut()[-regions.size :], False)[labels]

    def cut(self) -> NDArray:
        offsets = np.cumsum([0] + [len(layer.gains) for layer in self.layers])
        pairs, costs = [], []
        for index, layer in enumerate(self.layers):
            pairs.append(layer.pairs + offsets[index])
            costs.append(layer.costs)
            if index > 0:
                pairs.append(layer.past + offsets[index - 1 : index + 1])
                costs.append(layer.past_costs)
        gains = np.concatenate([layer.gains for layer in self.layers])
        return minimum_cut(gains, np.concatenate(pairs), np.concatenate(costs))
