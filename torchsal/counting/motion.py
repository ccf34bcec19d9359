"""Measures which objects move against the scene, whether or not the camera does."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import check_rate
from ..ops import blur, gradient_norm, region_sums, resize, warp
from ..ops.flow import exposure_ratio, resize_flow
from ..ops.flow_reading import stays_inside
from ..ops.grids import labels_at, neighbours, unit_grid
from ..result import Batch
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import grow, length
from ..vision.camera.fit import CameraFit, camera_flow
from ..vision.flow import DenseFlow
from ..vision.frames import working_size
from .activity import UNKNOWN


class ObjectMotion(Chunked):
    """The share of each object that has moved since an earlier frame, once the camera's motion is undone."""

    CAMERA_SHRINK = 4  # The camera is fitted to flow on a grid this much coarser.
    CAMERA_GAIN = 0.9  # It is at rest unless its fit brings the background's difference down to this share.
    LEAST_CHANGE = 0.025  # A pixel changes if it differs by this share of the frame's brightest,
    TREMOR = 0.3  # plus what a shift by this many pixels explains,
    RESTLESS = 2.5  # and this many times as much as the background's detail does, through noise or parallax.
    SHADOW = 1.2  # A soft shadow changes the light by up to this factor,
    SHADOW_CELL = 8  # evenly over about this many pixels.
    LEAST_GRADIENT = 0.02
    LEAST_DETAIL = 4.0  # In pixels. It is added to each object's, so that a speck cannot decide.
    LEAST_SHIFT = 0.25  # An object creeps if it has shifted by this many pixels,
    EXPLAINED = 0.6  # that explains this share of its squared difference,
    LEAST_AREA = 100.0  # and it has this many pixels.

    def __init__(self) -> None:
        super().__init__()
        self.flow, self.camera = DenseFlow(warps=2, steps=8, full_size=False), CameraFit(rival=False)

    def camera_motion(self, frames: Tensor, earlier: Tensor, background: Tensor) -> Tensor:
        """Return the flow that the camera causes from `frames` to `earlier`."""
        size = [side // self.CAMERA_SHRINK for side in frames.shape[2:]]
        small = resize(frames, *size)
        flow = self.flow(small, resize(earlier, *size), halved=True)
        outside = 1 - grow(resize(1 - background, *size).gt(0).float())
        known = (plane.flatten(1) for plane in (outside, gradient_norm(small), stays_inside(flow).float()))
        places = unit_grid(flow)[:2].T.expand(len(flow), -1, -1)
        fit = self.camera(places, flow.flatten(2).mT[:, None], *known)
        return resize_flow(camera_flow(fit, flow), *frames.shape[2:])

    def difference(self, frames: Tensor, earlier: Tensor, background: Tensor) -> Tensor:
        """Return `frames` less `earlier`, but for the camera's motion and its exposure."""
        motion = self.camera_motion(frames, earlier, background)
        inside = stays_inside(motion)
        shared = background * inside
        at_rest, moved = (
            torch.addcmul(frames, other, exposure_ratio(frames, other, shared), value=-1)
            for other in (earlier, warp(earlier, motion))
        )
        moves = _mean(moved.abs(), shared) < self.CAMERA_GAIN * _mean(at_rest.abs(), shared)
        return torch.where(moves, moved.mul_(inside), at_rest)

    def unshaded(self, frames: Tensor, difference: Tensor) -> Tensor:
        """Return `(n, 1, h, w)`: the size of `difference`, less what a soft shadow that comes or goes explains."""
        earlier, size = frames - difference, frames.shape[2:]
        cells = [side // self.SHADOW_CELL for side in size]
        ratio = (resize(frames, *cells) + 1e-3) / (resize(earlier, *cells) + 1e-3)
        light = F.interpolate(ratio.clamp(1 / self.SHADOW, self.SHADOW), size, mode="bilinear")
        relit = torch.addcmul(frames, earlier, light, value=-1)
        return relit.abs_().amax(1, keepdim=True).minimum(difference.abs().amax(1, keepdim=True))

    def changed_share(self, frames: Tensor, difference: Tensor, rows: Tensor, count: int) -> Tensor:
        """Return the share of each object's detail that has changed. Its plain parts would not show it."""
        brightest = frames.amax([1, 2, 3], keepdim=True).clamp(min=0.1)
        gradient = grow(gradient_norm(frames)) / brightest
        change = self.unshaded(frames, difference) / brightest / (self.LEAST_CHANGE + self.TREMOR * gradient)
        textured = gradient > self.LEAST_GRADIENT
        changed = change > (self.RESTLESS * _mean(change, textured & (rows == 0)[:, None])).clamp(min=1)
        counts = region_sums(torch.cat([changed, changed | textured], 1).float(), rows, count + 1)[:, 1:]
        return counts[..., 0] / (counts[..., 1] + self.LEAST_DETAIL)

    def creeps(self, frames: Tensor, difference: Tensor, rows: Tensor, count: int) -> Tensor:
        """Return whether each object has shifted as a whole, by too little to change a pixel (Lucas and Kanade)."""
        left, right, above, below = neighbours(frames.mean(1, keepdim=True))
        planes = torch.cat([(right - left) / 2, (below - above) / 2, difference.mean(1, keepdim=True)], 1)
        sums = region_sums((planes[:, :, None] * planes[:, None]).flatten(1, 2), rows, count + 1)
        products, areas = sums[..., :9].unflatten(2, [3, 3]), sums[:, 1:, -1]
        structure = products[..., :2, :2] + 1e-3 * torch.eye(2, device=frames.device)
        shifts = (torch.linalg.inv_ex(structure)[0] * products[..., 2:, :2]).sum(3)
        explained = (shifts * products[..., 2, :2]).sum(2) / (products[..., 2, 2] + 1e-9)
        unrest = (products[:, :1, 2, 2] / (structure[:, :1, 0, 0] + structure[:, :1, 1, 1])).sqrt()  # As a shift.
        far = length(shifts[:, 1:]) > (self.RESTLESS * unrest).clamp(min=self.LEAST_SHIFT)
        return far & (explained[:, 1:] > self.EXPLAINED) & (areas > self.LEAST_AREA)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        frames, numbers = chunk.rows["frames"], chunk.rows["numbers"]
        rows, count = _rows(chunk.rows["ids"], numbers), numbers.shape[1]
        difference = self.difference(frames, chunk.rows["earlier"], (rows == 0)[:, None].float())
        share = self.changed_share(frames, difference, rows, count)
        return {"motion": share.masked_fill(self.creeps(frames, difference, rows, count), 1)}

    def forward(self, frames: Tensor, earlier: Tensor, ids: Tensor, numbers: Tensor) -> Tensor:
        """Take `(n, 3, h, w)` floats twice, `(n, h, w)` ids, and the `(n, K)` ids to measure. Returns `(n, K)`."""
        rows = {"frames": frames, "earlier": earlier, "ids": ids, "numbers": numbers}
        return self.in_chunks(Chunk(rows, {}, []), 1, ids[0].numel())["motion"]


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum([1, 2, 3], keepdim=True) / (weights.sum([1, 2, 3], keepdim=True) + 1)


def _rows(ids: Tensor, numbers: Tensor) -> Tensor:
    """Return the place of each pixel's id among its frame's `numbers`, from 1. The background has 0."""
    ordered, order = F.pad(numbers.int(), [1, 0]).sort(dim=1, stable=True)
    places = torch.searchsorted(ordered, ids.flatten(1)).clamp_(max=numbers.shape[1])
    return order.gather(1, places).view_as(ids).int()


class MotionMeter:
    """Runs `ObjectMotion` along a stream of `fps` frames a second. It keeps small copies of the last few frames.

    A shot's first frame reads `UNKNOWN`, as do the frames that it skips.
    """

    SHORT_SIDE = 240
    RATE = 10  # It skips frames as long as this many a second are left.
    SECONDS = 0.2  # A frame is compared with one at least this long before.

    def __init__(self, fps: float) -> None:
        check_rate(fps)
        self.stride, self.motion = max(1, int(fps / self.RATE + 0.05)), ObjectMotion()
        self.lag = math.ceil(self.SECONDS * fps / self.stride - 1e-6)  # In the frames that it takes.
        self.recent: Tensor | None = None
        self.shot, self.seen = 0, 0

    def __call__(self, batch: Batch) -> Tensor:
        """Return `(n, K)`, for the rows of `batch.seen`."""
        assert batch.ids is not None and batch.seen is not None
        if batch.blank:
            self.recent = None
            return torch.zeros_like(batch.seen.confidence)
        return self.measure(batch.frames, batch.ids, batch.seen.ids * (batch.seen.areas > 0), batch.shot)

    @torch.no_grad()
    def measure(self, frames: Tensor, ids: Tensor, numbers: Tensor, shot: int) -> Tensor:
        """Take the next `(n, 3, H, W)` frames of a `shot`, their ids, and `(n, K)` ids to measure, padded with 0."""
        if shot != self.shot or self.recent is None:
            self.recent, self.shot, self.seen = None, shot, 0
            self.motion.to(ids.device)
        readings = torch.full(numbers.shape, UNKNOWN, device=ids.device)
        step = self.stride * self.motion.frames_at_once(ids, 1, 0)
        for start in range(-self.seen % self.stride, len(frames), step):
            taken = slice(start, start + step, self.stride)
            readings[taken] = self.compare(frames[taken], ids[taken], numbers[taken])
        self.seen += len(frames)
        return readings

    def compare(self, frames: Tensor, ids: Tensor, numbers: Tensor) -> Tensor:
        size = working_size(frames.shape[2], frames.shape[3], self.SHORT_SIDE)
        small = blur(resize(frames.to(ids.device, torch.float32 if frames.is_floating_point() else None), *size))
        known = small if self.recent is None else torch.cat([self.recent, small])
        self.recent = known[-self.lag :].clone()
        if not numbers.shape[1]:
            return small.new_zeros(numbers.shape)
        own = torch.arange(len(known) - len(small), len(known), device=small.device)
        motion = self.motion(small, known[(own - self.lag).clamp(min=0)], labels_at(ids, *size).int(), numbers)
        return motion.masked_fill((own == 0)[:, None], UNKNOWN)
