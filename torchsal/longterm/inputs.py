"""Checks and conversions for the flow and the maps that a caller passes in place of a stage's."""

import torch
from torch import Tensor

from ..ops.resize import Resize
from ..ops.tracing import can_read_back
from ..vision.flow import resize_flow, reverse_flow
from ..vision.stage import Stage
from ..vision.superpixels import RegionMeans
from .scene import Scene


def check_given(name: str, given: Tensor, leading: list[int], layout: str) -> None:
    """Raise unless `given` is finite, and its sizes are `leading`, where -1 is any, and then two more."""
    fits = given.dim() == len(leading) + 2 and given.is_floating_point()
    for index, size in enumerate(leading):
        fits = fits and (size == -1 or size == given.shape[index])
    if not fits:
        raise ValueError(f"expected {name} as floats of shape {layout}, got {given.dtype} of {list(given.shape)}")
    if can_read_back() and not bool(given.isfinite().all()):
        raise ValueError(f"expected {name} to be finite, got NaN or infinity")


def check_saliency(given: Tensor, count: int) -> None:
    check_given("low_level", given, [count], f"({count}, h, w)")
    if can_read_back() and bool(((given < -1e-3) | (given > 1 + 1e-3)).any()):
        raise ValueError(f"expected low_level in [0, 1], got {float(given.min())} to {float(given.max())}")


def both_ways(flow: Tensor, frames: Tensor) -> Tensor:
    """Turn the flow from each of `frames` to the next into `FrontEnd`'s `(T, 2, 2, h, w)`."""
    count, height, width = frames.shape[0], (frames.shape[2] + 1) // 2, (frames.shape[3] + 1) // 2
    check_given("flow", flow, [count - 1, 2], f"({count - 1}, 2, h, w), from each frame to the next")
    if count == 1:
        return frames.new_zeros(1, 2, 2, height, width)
    ahead = resize_flow(flow.to(frames.dtype), height, width)
    behind = reverse_flow(ahead)
    return torch.stack([torch.cat([ahead, behind[-1:]]), torch.cat([ahead[:1], behind])], 1)


class MapPooling(Stage):
    """Average `(T, C, h, w)` maps of any size over the first `T` frames' superpixels, as `(T, N, C)`."""

    def __init__(self) -> None:
        super().__init__()
        self.resize, self.means = Resize(), RegionMeans()

    def forward(self, maps: Tensor, scene: Scene) -> Tensor:
        labels, regions = scene.labels[: maps.shape[0]], scene.areas.shape[1]
        return self.means(self.resize(maps.to(scene.areas.dtype), labels.shape[1], labels.shape[2]), labels, regions)
