"""From the analysed frames to all frames of a clip: their maps, confidence and motion."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..fusion.interpolation import FlowInterpolation
from ..ops import resize_flow
from ..runtime.stage import Stage
from ..vision.frames import Footage, ResizeClips
from ..vision.in_between import ReferenceFlow, ReferenceMotion, frames_in_between, interleave
from ..vision.scene import Scene


class Filled(NamedTuple):
    """The `(B, T, h, w)` `maps` and `(B, T)` `confidence` of all frames, and the `motion` of any in between."""

    maps: Tensor
    confidence: Tensor
    motion: ReferenceMotion | None


class GapFilling(Stage):
    """Give the frames in between their maps and confidence, from those of one frame in `stride`."""

    def __init__(self, interpolation: FlowInterpolation) -> None:
        super().__init__()
        self.resize, self.flow, self.interpolation = ResizeClips(), ReferenceFlow(), interpolation

    def forward(self, footage: Footage, maps: Tensor, confidence: Tensor, stride: int) -> Filled:
        """Take all frames, and the `(B, K, h, w)` maps of any size and `(B, K)` confidence of the analysed ones."""
        if stride == 1:
            return Filled(maps, confidence, None)
        clips, frames, gains = footage
        maps, between = maps.to(frames.dtype), frames_in_between(clips.shape[1], stride, maps.device)
        motion = self.flow(frames, gains, maps, between)
        if maps.shape[2:] != frames.shape[3:]:
            frames = self.resize(clips, maps.shape[2], maps.shape[3], frames)
        others = self.interpolation(frames, maps, motion)
        area = torch.linalg.vector_norm(others, dim=[2, 3]).square()
        other_confidence = confidence[:, between.references].mean(2) * (area / (area + 1)).to(confidence.dtype)
        return Filled(interleave(maps, others, between), interleave(confidence, other_confidence, between), motion)


def frame_motion(scene: Scene, motion: ReferenceMotion | None) -> tuple[Tensor, Tensor]:
    """Return the `(B, T, 2, 2, h, w)` flow to each frame's next and previous, and `(B, T, 2)` `FrameMotion.camera`.

    Objects are taken to move evenly over a gap. The camera may shake, so its steps are those that were measured.
    """
    device, (clips, analysed, height, width) = scene.flow.device, scene.half_labels.shape
    flow, camera = scene.flow, scene.motion.camera[:, :, :, 0]
    gaps = scene.partners - torch.arange(analysed, device=device)[:, None]
    if motion is not None:
        between, other_flow = motion.between, resize_flow(motion.flow.flatten(0, 2), height, width)
        flow = interleave(flow, other_flow.view(clips, -1, 2, 2, height, width), between)
        camera = interleave(camera, motion.camera[:, :, :, 0] * (height / motion.flow.shape[4]), between)
        other_gaps = between.references * between.stride - between.frames[:, None]
        gaps = interleave(gaps * between.stride, other_gaps.expand(clips, -1, -1), between)
    scales = (torch.arange(1, -2, -2, device=device) / gaps).nan_to_num(0.0, 0.0, 0.0).to(flow.dtype)[..., None]
    even_steps = camera * scales
    if motion is None:
        return flow * scales[..., None, None], -even_steps[:, :, 1]

    # An analysed frame lies where the one before it points ahead to. The others lie by their reference behind.
    phases = torch.arange(flow.shape[1], device=device)[:, None] % motion.between.stride
    to_ahead, to_behind = (camera * phases.sign()[..., None]).unbind(2)
    steps = torch.where(phases[1:] == 0, to_ahead[:, :-1], -to_behind.diff(dim=1))
    forward, backward = torch.cat([steps, even_steps[:, -1:, 0]], 1), torch.cat([even_steps[:, :1, 1], -steps], 1)
    shake = torch.stack([forward, backward], 2) - even_steps
    return flow.mul_(scales[..., None, None]).add_(shake[..., None, None]), -backward
