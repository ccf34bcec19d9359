"""The motion that is left after the camera's, as planes."""

import torch
from torch import Tensor

from ..ops import gradient_norm, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import length, median, quantile
from ..vision.camera.fit import camera_flow, from_middle
from ..vision.scene import Scene, coarse_size
from .evidence import by_frame


class ResidualMotion(Chunked):
    """Describe how each pixel, superpixel and frame moves against the camera, and what there is to measure that on."""

    PEAK = 0.98  # The quantile of a frame's residuals that stands for its fastest part.
    LEAST_PEAK = 0.1  # In pixels. Less than this is not scaled up.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, (height, width) = chunk.rows, chunk.sizes
        residual = rows["flow"] - camera_flow(rows["camera"], rows["flow"]).view(rows["flow"].shape)
        heading = (
            resize(residual.flatten(1, 2), height, width).unflatten(1, [2, 2]) * rows["scale"][..., None, None, None]
        )
        across, down = residual.unbind(2)
        return {
            "speed": (across * across).addcmul_(down, down).amin(1, keepdim=True).add(1e-10).sqrt(),
            "heading": heading.flatten(1, 2),
            "texture": resize(gradient_norm(rows["halves"]), height, width),
        }

    def variation(self, scene: Scene, samples: int = 6) -> Tensor:
        """Return how much each pixel of the screen changes over a clip. A logo does not, while the camera moves."""
        count, (height, width) = scene.halves.shape[1], coarse_size(scene)
        frames = scene.halves[:, torch.arange(samples, device=scene.halves.device) * (count - 1) // (samples - 1)]
        variation = (frames - frames.mean(1, keepdim=True)).abs().mean([1, 2])
        return resize(variation[:, None], height, width)[:, None].expand(-1, count, -1, -1, -1)

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        motion, (_, count, regions) = scene.motion, scene.regions.areas.shape
        gaps = (scene.partners - torch.arange(count, device=scene.partners.device)[:, None]).to(motion.residual.dtype)
        peak, on_screen = quantile(motion.residual, self.PEAK), length(motion.flow).amin(3)
        given = {"flow": scene.flow, "camera": motion.camera, "halves": scene.halves}
        given["scale"] = gaps.sign() / (peak + self.LEAST_PEAK)  # Both ways then point forward in time.
        planes = self.over_clips(given, {}, coarse_size(scene), scene.coarse.shape[2] * scene.coarse.shape[3])

        clarity = motion.clarity[..., None]
        frame = [peak, median(motion.residual), median(on_screen), gaps.abs().mean(2, keepdim=True) / 8, clarity]
        planes["frame_motion"] = by_frame(frame + [clarity.mean(1, keepdim=True).expand_as(clarity)], regions)
        planes["motion"] = torch.stack([motion.residual, on_screen], 2)
        planes["support"] = torch.stack([motion.gain * 10, motion.share, motion.proof], 2)
        planes["place"] = from_middle(scene.regions.centres, scene.labels.shape[2], scene.labels.shape[3]).mT
        planes["colours"], planes["mismatch"], planes["variation"] = (
            scene.halves,
            motion.mismatch,
            self.variation(scene),
        )
        return planes
