"""Measures which objects move against the scene, given the camera motion that the model has measured."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.lighting import LightingFit
from ..errors import check_rate
from ..ops import blur, gradient_norm, region_sums, resize, stays_inside, warp
from ..ops.flow import exposure_ratio
from ..ops.grids import labels_at, neighbours
from ..result import FrameMotion
from ..runtime.chunks import Chunked, map_chunks
from ..vision.frames import working_size
from ..vision.motion import MotionEstimator
from ..vision.tensors import dilate_maps, smooth_norm
from .activity import UNKNOWN


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum([1, 2, 3], keepdim=True) / (weights.sum([1, 2, 3], keepdim=True) + 1)


def _region_labels(ids: Tensor, numbers: Tensor) -> Tensor:
    """Return the place of each pixel's id among its frame's `numbers`, from 1. The background has 0."""
    ordered, order = F.pad(numbers.int(), [1, 0]).sort(dim=1, stable=True)
    places = torch.searchsorted(ordered, ids.flatten(1)).clamp_(max=numbers.shape[1])
    return order.gather(1, places).view_as(ids).int()


class LocalLighting(LightingFit):
    """A field that is fine enough to follow a soft shadow as it comes or goes."""

    FIELD_STRIDE = 1
    TOLERANCES = ()  # type: ignore[assignment]
    FIELD_TOLERANCES = (0.15,)  # type: ignore[assignment]


class ObjectMotion(Chunked):
    """The share of each object that has changed since an earlier frame, once the camera and the light are undone."""

    CAMERA_GAIN = 0.9  # The camera is at rest unless its shift brings the background's difference down to this share.
    LEAST_CHANGE = 0.025  # A pixel has changed if it differs by more than this share of the frame's brightest value.
    TREMOR = 0.3  # That bound rises by the difference that a shift of this many pixels would cause.
    NOISE_FACTOR = 2.5  # An object must also differ this many times as much as the background, as through parallax.
    LEAST_GRADIENT = 0.02  # A pixel with a smaller gradient, as a share of the brightest value, cannot show motion.
    LEAST_DETAIL = 4.0  # This many pixels are added to each object's textured area, so that a speck cannot decide.
    CREEP_SHIFT = 0.25  # An object that creeps has shifted as a whole by this many pixels.
    CREEP_EXPLAINED = 0.6  # Its shift explains this share of its squared difference.
    CREEP_AREA = 100.0  # The fewest pixels on which creeping is measured.

    def __init__(self) -> None:
        super().__init__()
        self.lighting = LocalLighting()

    def difference(self, frames: Tensor, earlier: Tensor, camera: Tensor, background: Tensor) -> Tensor:
        """Return `frames` less `earlier`, but for the `(n, 2)` `camera` shift and a change of exposure."""
        flow = -camera[..., None, None].expand(-1, -1, *frames.shape[2:])
        inside = stays_inside(flow)
        shared = background * inside
        at_rest, moved = (
            torch.addcmul(frames, other, exposure_ratio(frames, other, shared), value=-1)
            for other in (earlier, warp(earlier, flow))
        )
        has_moved = _weighted_mean(moved.abs(), shared) < self.CAMERA_GAIN * _weighted_mean(at_rest.abs(), shared)
        return torch.where(has_moved, moved.mul_(inside), at_rest)

    def change_beyond_light(self, frames: Tensor, difference: Tensor) -> Tensor:
        """Return `(n, 1, h, w)`: the size of `difference`, less what a local change of light explains."""
        earlier = frames - difference
        gains = self.lighting(earlier, frames, torch.ones_like(frames[:, :1]))
        relit = frames - self.lighting.apply_gains(earlier, gains)
        return relit.abs_().amax(1, keepdim=True).minimum(difference.abs().amax(1, keepdim=True))

    def changed_share(self, frames: Tensor, difference: Tensor, labels: Tensor, count: int) -> Tensor:
        """Return `(n, count)`: the share of each object's detail that has changed."""
        brightest = frames.amax([1, 2, 3], keepdim=True).clamp(min=0.1)
        gradient = dilate_maps(gradient_norm(frames)) / brightest
        change = self.change_beyond_light(frames, difference) / brightest / (self.LEAST_CHANGE + self.TREMOR * gradient)
        is_textured = gradient > self.LEAST_GRADIENT
        noise = _weighted_mean(change, is_textured & (labels == 0)[:, None])
        is_changed = change > (self.NOISE_FACTOR * noise).clamp(min=1)
        counts = region_sums(torch.cat([is_changed, is_changed | is_textured], 1).float(), labels, count + 1)[:, 1:]
        return counts[..., 0] / (counts[..., 1] + self.LEAST_DETAIL)

    def creeps(self, frames: Tensor, difference: Tensor, labels: Tensor, count: int) -> Tensor:
        """Return whether each object has shifted as a whole, by too little to change a pixel (Lucas and Kanade)."""
        left, right, above, below = neighbours(frames.mean(1, keepdim=True))
        planes = torch.cat([(right - left) / 2, (below - above) / 2, difference.mean(1, keepdim=True)], 1)
        sums = region_sums((planes[:, :, None] * planes[:, None]).flatten(1, 2), labels, count + 1)
        products, areas = sums[..., :9].unflatten(2, [3, 3]), sums[:, 1:, -1]
        structure = products[..., :2, :2] + 1e-3 * torch.eye(2, device=frames.device)
        shifts = (torch.linalg.inv_ex(structure)[0] * products[..., 2:, :2]).sum(3)
        explained = (shifts * products[..., 2, :2]).sum(2) / (products[..., 2, 2] + 1e-9)
        noise = (products[:, :1, 2, 2] / (structure[:, :1, 0, 0] + structure[:, :1, 1, 1])).sqrt()  # As a shift.
        is_shifted = smooth_norm(shifts[:, 1:]) > (self.NOISE_FACTOR * noise).clamp(min=self.CREEP_SHIFT)
        return is_shifted & (explained[:, 1:] > self.CREEP_EXPLAINED) & (areas > self.CREEP_AREA)

    def measure(self, frames: Tensor, earlier: Tensor, camera: Tensor, ids: Tensor, numbers: Tensor) -> Tensor:
        labels, count = _region_labels(ids, numbers), numbers.shape[1]
        difference = self.difference(frames, earlier, camera, (labels == 0)[:, None].float())
        share = self.changed_share(frames, difference, labels, count)
        return share.masked_fill(self.creeps(frames, difference, labels, count), 1)

    def forward(self, frames: Tensor, earlier: Tensor, camera: Tensor, ids: Tensor, numbers: Tensor) -> Tensor:
        """Return `(n, K)` in [0, 1] for `(n, 3, h, w)` float `frames`. See `MotionMeter.measure` for the last two.

        `camera` is `(n, 2)`: how far the ground has moved since the `earlier` frames, in pixels.
        """
        size = self.frames_at_once(frames, 1, ids[0].numel())
        return map_chunks(self.measure, frames, earlier, camera, ids, numbers, size=size)


class MotionMeter:
    """Runs `ObjectMotion` along a stream of `fps` frames a second. It keeps small copies of the last few frames.

    A shot's first frame reads `UNKNOWN`, as do the frames that it skips.
    """

    SHORT_SIDE = 240  # The size at which frames are compared.
    RATE = 10  # It skips frames as long as this many a second are left.
    SECONDS = 0.2  # A frame is compared with one at least this long before.

    def __init__(self, fps: float) -> None:
        check_rate(fps)
        self.stride = max(1, int(fps / self.RATE + 0.05))
        self.lag = math.ceil(self.SECONDS * fps / self.stride - 1e-6)  # In the frames that are not skipped.
        self.object_motion, self.estimator = ObjectMotion(), MotionEstimator()
        self.restart(0)

    def restart(self, shot: int) -> None:
        """Forget the frames so far."""
        self.shot, self.frame_count = shot, 0
        self.first_shifted = 0  # The frame from which `recent_shifts` has had every frame's shift.
        self.recent: Tensor | None = None
        self.recent_shifts: Tensor | None = None

    def camera_shifts(self, motion: FrameMotion, height: int) -> Tensor:
        """Return `(n, 2)`: how far the ground has moved since each frame's earlier one, on a grid of this `height`."""
        window, shifts = self.lag * self.stride, motion.camera * (height / motion.flow.shape[2])
        if self.recent_shifts is None:
            shifts = F.pad(shifts[1:], [0, 0, window, 0])  # Nothing comes before the first frame.
        else:
            shifts = torch.cat([self.recent_shifts, shifts])
        self.recent_shifts = shifts[len(motion.camera) :]
        return shifts.unfold(0, window, 1).sum(2)

    @torch.no_grad()
    def measure(self, frames: Tensor, ids: Tensor, numbers: Tensor, shot: int, motion: FrameMotion | None) -> Tensor:
        """Return the `(n, K)` readings for the next frames of a `shot`.

        Args:
            frames: `(n, 3, H, W)`.
            ids: `(n, H, W)`.
            numbers: `(n, K)` the ids to measure, padded with 0.
            shot: as in `FrameResult`.
            motion: the frames' motion. If no model has measured it, the camera's is measured here.
        """
        if shot != self.shot:
            self.restart(shot)
        size = working_size(frames.shape[2], frames.shape[3], self.SHORT_SIDE)
        if motion is None:
            shifts = self.recent_shifts = None
            self.first_shifted = self.frame_count + len(frames)
        else:
            shifts = self.camera_shifts(motion, size[0])
            if self.first_shifted and self.frame_count - self.first_shifted < self.lag * self.stride:
                shifts = None  # Some frames are compared with one from before `first_shifted`.
        readings = torch.full(numbers.shape, UNKNOWN, device=ids.device)
        step = self.stride * self.object_motion.frames_at_once(ids)
        for start in range(-self.frame_count % self.stride, len(frames), step):
            rows = slice(start, start + step, self.stride)
            small = resize(frames[rows].to(ids.device, torch.float32 if frames.is_floating_point() else None), *size)
            camera = None if shifts is None else shifts[rows]
            readings[rows] = self.compare(blur(small), labels_at(ids[rows], *size).int(), numbers[rows], camera)
        self.frame_count += len(frames)
        return readings

    def compare(self, frames: Tensor, ids: Tensor, numbers: Tensor, camera: Tensor | None) -> Tensor:
        """Return the readings for the next small `frames` that are not skipped."""
        known = frames if self.recent is None else torch.cat([self.recent, frames])
        self.recent = known[-self.lag :].clone()
        if not numbers.shape[1]:
            return frames.new_zeros(numbers.shape)
        places = torch.arange(len(known) - len(frames), len(known), device=frames.device)
        earlier = known[(places - self.lag).clamp(min=0)]
        if camera is None:
            flow, camera = self.estimator.to(frames.device).measure(frames, earlier, (ids > 0).float())
            camera = camera * (frames.shape[2] / flow.shape[2])
        return self.object_motion(frames, earlier, camera, ids, numbers).masked_fill((places == 0)[:, None], UNKNOWN)
