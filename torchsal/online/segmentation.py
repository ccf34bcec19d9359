"""The object's outline within its box, by a graph cut over the regions of the last few frames. It runs on the host."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from ..vision.colour import colour_bins, colour_histograms, object_odds
from .graph_cut import minimum_cut
from .regions import MergedTriangles, edge_fragments, gabriel_regions, import_cdt
from .state import GraphLayer


def _sum_by_pair(first: NDArray, second: NDArray, amounts: NDArray) -> tuple[NDArray, NDArray]:
    """Return the `(K, 2)` distinct pairs of `first` and `second`, and the sum of the `amounts` of each."""
    keys, index = np.unique(first << 32 | second, return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], 1), np.bincount(index, amounts, len(keys))


def box_window(box: NDArray, share: float, height: int, width: int) -> tuple[slice, slice]:
    """Return the rows and columns of `x1, y1, x2, y2` grown by `share` of its size, and by two pixels a side."""
    margin = share / 2 * (box[2:] - box[:2]) + 2
    left, top = np.floor(box[:2] - margin).astype(int).clip(0, (width - 4, height - 4))
    right, bottom = np.ceil(box[2:] + margin).astype(int).clip((left + 4, top + 4), (width, height))
    return slice(top, bottom), slice(left, right)


class Segmenter:
    """Outlines the key object by the graph cut of the paper's Sec. 3.3. It needs the `graph-cut` extra.

    Args:
        depth: the number of frames in the graph.
        smoothness: the cost of a cut for each pixel of its length, where there is no edge, in pixels of saliency.
        steadiness: the cost of a change of label, for each pixel that two regions share along the flow.
        colour: the weight of the box's own colour model, beside the saliency.
    """

    MARGIN = 0.15  # The box grows by this share, since it may cut a part off.
    COLOUR_LEVELS = 12  # The colour model has this many bins along each of red, green and blue.
    COLOUR_PRIOR = 0.5  # Each bin starts with this many pixels for the object, and as many for the background.
    FLOW_EDGE = 4.0  # Regions do not merge where the flow's squared gradient is this many times its mean.
    BRIDGE_COST = 0.7  # Scales the cost of a cut along a Delaunay edge, which may close a gap between two fragments.
    MAX_GAIN = 0.1  # A region gains at most this share of the box's pixels, so that a large one can be outvoted.

    def __init__(self, depth: int = 3, smoothness: float = 2.0, steadiness: float = 0.15, colour: float = 0.5) -> None:
        import_cdt()
        self.depth, self.smoothness, self.steadiness, self.colour = depth, smoothness, steadiness, colour

    def pixel_gains(self, image: NDArray, saliency: NDArray) -> NDArray:
        """Return how much each pixel gains by being the object, from -1 to 1."""
        bins = colour_bins(torch.from_numpy(image / 256).permute(2, 0, 1)[None], self.COLOUR_LEVELS)
        votes = torch.from_numpy(np.stack([saliency, 1 - saliency]))[None]
        odds = object_odds(colour_histograms(bins, votes, self.COLOUR_LEVELS), bins, self.COLOUR_PRIOR)[0].numpy()
        return 2 * ((1 - self.colour) * saliency + self.colour * odds / (odds + 1)) - 1

    def border_costs(self, regions: MergedTriangles, image: NDArray) -> tuple[NDArray, NDArray]:
        """Return the pairs of regions that touch, and what it costs to part them."""
        first, second = (
            np.concatenate([regions.labels[:, part].ravel(), regions.labels[part].ravel()])
            for part in (slice(-1), slice(1, None))
        )
        change = np.concatenate([np.square(np.diff(image.astype(np.float32), axis=a)).sum(2).ravel() for a in (1, 0)])
        is_border = first != second
        weak = np.exp(-change[is_border] / (change.mean() + 1.0))
        pairs, costs = _sum_by_pair(np.minimum(first, second)[is_border], np.maximum(first, second)[is_border], weak)
        bridged = np.isin(pairs @ (regions.size, 1), regions.bridges @ (regions.size, 1))
        return pairs, self.smoothness * costs * np.where(bridged, self.BRIDGE_COST, 1.0)

    def __call__(
        self, layers: list[GraphLayer], image: NDArray, saliency: NDArray, flow: NDArray, box: NDArray
    ) -> tuple[list[GraphLayer], NDArray]:
        """Add a frame to the graph's `layers`. Returns the new layers, and the frame's `(H, W)` bool mask.

        `image` is `(H, W, 3)` uint8, `saliency` is `(H, W)`, and `flow` is `(H, W, 2)` to the last frame.
        """
        height, width = saliency.shape
        window = box_window(box, self.MARGIN, height, width)
        crop, motion = np.ascontiguousarray(image[window]), flow[window]
        shear = np.square(np.stack(np.gradient(motion, axis=(0, 1)))).sum((0, 3))
        regions = gabriel_regions(edge_fragments(crop), shear > self.FLOW_EDGE * shear.mean() + 1e-3)
        labels = np.full((height, width), -1)
        labels[window] = regions.labels

        cap = self.MAX_GAIN * regions.labels.size
        gains = np.bincount(regions.labels.ravel(), self.pixel_gains(crop, saliency[window]).ravel()).clip(-cap, cap)
        before = np.full_like(regions.labels, -1)
        if layers:
            y, x = np.mgrid[window].astype(np.float32)
            earlier = layers[-1].labels.numpy().astype(np.float32)
            place = (x + motion[..., 0], y + motion[..., 1])
            before = cv2.remap(earlier, *place, cv2.INTER_NEAREST, borderValue=(-1,)).astype(np.int64)
        shared = before >= 0
        temporal = _sum_by_pair(before[shared], regions.labels[shared], np.full(shared.sum(), self.steadiness))
        fields = labels, gains, *self.border_costs(regions, crop), *temporal
        layers = [*layers, GraphLayer(*map(torch.from_numpy, fields))][-self.depth :]
        return layers, np.append(cut_layers(layers)[-regions.size :], False)[labels]


def cut_layers(layers: list[GraphLayer]) -> NDArray:
    """Return whether each region of all `layers` is the object, one layer after the other."""
    offsets = np.cumsum([0] + [len(layer.gains) for layer in layers])
    pairs, costs = [], []
    for index, layer in enumerate(layers):
        pairs.append(layer.pairs.numpy() + offsets[index])
        costs.append(layer.costs.numpy())
        if index > 0:
            pairs.append(layer.temporal_pairs.numpy() + offsets[index - 1 : index + 1])
            costs.append(layer.temporal_costs.numpy())
    gains = np.concatenate([layer.gains.numpy() for layer in layers])
    return minimum_cut(gains, np.concatenate(pairs), np.concatenate(costs))
