"""The motion that is left after the camera's is subtracted, as planes for the fusion."""

import torch
from torch import Tensor

from ..ops import gradient_norm, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import length, median, quantile
from ..vision.camera.fit import camera_flow
from ..vision.scene import Scene, coarse_size, normalised_centres
from .evidence import by_frame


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
        count, (height, width) = scene.halves.shape[1], coarse_size(scene)
        frames = scene.halves[:, torch.arange(samples, device=scene.halves.device) * (count - 1) // (samples - 1)]
        variation = (frames - frames.mean(1, keepdim=True)).abs().mean([1, 2])
        return resize(variation[:, None], height, width)[:, None].expand(-1, count, -1, -1, -1)

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        motion, (_, count, regions) = scene.motion, scene.regions.areas.shape
        gaps = (scene.partners - torch.arange(count, device=scene.partners.device)[:, None]).to(motion.residual.dtype)
        peak, screen_speed = quantile(motion.residual, self.PEAK_QUANTILE), length(motion.flow).amin(3)
        rows = {"flow": scene.flow, "camera": motion.camera, "half_frames": scene.halves}
        rows["scale"] = gaps.sign() / (peak + self.MIN_PEAK)  # The sign makes both flows point forward in time.
        planes = self.over_clips(rows, {}, coarse_size(scene), scene.coarse.shape[2] * scene.coarse.shape[3])

        certainty, mean_gap = motion.clarity[..., None], gaps.abs().mean(2, keepdim=True)
        statistics = [peak, median(motion.residual), median(screen_speed), mean_gap / 8, certainty]
        planes["frame_motion"] = by_frame(statistics + [certainty.mean(1, keepdim=True).expand_as(certainty)], regions)
        planes["motion"] = torch.stack([motion.residual, screen_speed], 2)
        planes["support"] = torch.stack([motion.gain * 10, motion.share, motion.proof], 2)
        planes["place"], planes["variation"] = normalised_centres(scene).mT, self.variation(scene)
        planes["colours"], planes["mismatch"] = scene.halves, motion.mismatch
        return planes
