"""The motion that is left after the camera's is subtracted, as planes for the fusion."""

import torch
from torch import Tensor

from ..ops import gradient_norm, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.fit import camera_flow
from ..vision.scene import Scene, fusion_size, normalised_centres
from ..vision.tensors import median, quantile, smooth_norm
from .evidence import broadcast_to_regions


class ResidualMotion(Chunked):
    """Describe how each pixel, superpixel and frame moves against the camera, and how much texture shows that."""

    PEAK_QUANTILE = 0.98  # The quantile of a frame's residual motion that stands for its fastest part.
    MIN_PEAK = 0.1  # This many pixels are added to the peak before flow is divided by it, so that noise stays small.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        flow, (height, width) = chunk.rows["flow"], chunk.sizes
        residual = flow - camera_flow(chunk.rows["camera"], flow).view(flow.shape)
        small = resize(residual.flatten(1, 2), height, width).unflatten(1, [2, 2])
        heading = small * chunk.rows["scale"][..., None, None, None]
        x, y = residual.unbind(2)
        return {
            "speed": (x * x).addcmul_(y, y).amin(1, keepdim=True).add(1e-10).sqrt(),
            "heading": heading.flatten(1, 2),
            "texture": resize(gradient_norm(chunk.rows["half_frames"]), height, width),
        }

    def variation(self, scene: Scene, samples: int = 6) -> Tensor:
        """Return `(B, T, 1, ., .)`: how much each pixel changes over the clip. A logo does not, even in a pan."""
        count, (height, width) = scene.half_frames.shape[1], fusion_size(scene)
        sampled = torch.arange(samples, device=scene.half_frames.device) * (count - 1) // (samples - 1)
        frames = scene.half_frames[:, sampled]
        variation = (frames - frames.mean(1, keepdim=True)).abs().mean([1, 2])
        return resize(variation[:, None], height, width)[:, None].expand(-1, count, -1, -1, -1)

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        motion, (_, count, regions) = scene.motion, scene.regions.areas.shape
        gaps = (scene.partners - torch.arange(count, device=scene.partners.device)[:, None]).to(motion.residual.dtype)
        peak, screen_speed = quantile(motion.residual, self.PEAK_QUANTILE), smooth_norm(motion.flow).amin(3)
        rows = {"flow": scene.flow, "camera": motion.camera, "half_frames": scene.half_frames}
        rows["scale"] = gaps.sign() / (peak + self.MIN_PEAK)  # The sign makes both flows point forward in time.
        planes = self.over_clips(rows, {}, fusion_size(scene), scene.half_labels.shape[2] * scene.half_labels.shape[3])

        certainty, mean_gap = motion.certainty[..., None], gaps.abs().mean(2, keepdim=True)
        clip_certainty = certainty.mean(1, keepdim=True).expand_as(certainty)
        statistics = [peak, median(motion.residual), median(screen_speed), mean_gap / 8, certainty, clip_certainty]
        planes["frame_motion"] = broadcast_to_regions(statistics, regions)
        planes["motion"] = torch.stack([motion.residual, screen_speed], 2)
        planes["support"] = torch.stack([motion.gain * 10, motion.relative_gain, motion.significance], 2)
        planes["place"], planes["variation"] = normalised_centres(scene).mT, self.variation(scene)
        planes["colours"], planes["mismatch"] = scene.half_frames, motion.mismatch
        return planes
