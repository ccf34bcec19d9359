"""Motion that is too slow to show between neighbouring frames."""

import torch
from torch import Tensor

from ..ops import Superpixels, project, region_means
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows, quantile, ramp
from ..vision.camera import CameraCompensation, Motion, clarity_of
from ..vision.flow import DenseFlow
from ..vision.scene import Scene
from ..vision.views import Views


class Drift(Chunked):
    """Measure each key frame's motion again, to its two aligned samples that lie about a second away.

    It takes the place of the key's own motion where nothing moves faster. Over that long, parallax and water move
    too, so it counts only as far as the rest of the frame stays exactly in place.
    """

    REST = 0.75  # The share of the frame that must stay in place,
    IN_PLACE = (0.12, 0.22)  # to within this many pixels.
    BUSY = (0.1, 0.4)  # The mean clarity of a key's block from which something moves faster.

    def __init__(self) -> None:
        super().__init__()
        self.flow, self.camera = DenseFlow(warps=2, full_size=False), CameraCompensation(rival=False)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, frames = chunk.rows, chunk.whole["frames"]
        own = frames[rows["samples"][:, 0]]
        twice = own.repeat_interleave(2, 0)
        others, inside = project(frames, rows["samples"][:, 1:].flatten(), rows["homographies"].flatten(0, 1))
        others = torch.lerp(twice, others, inside)
        flow = self.flow(twice, others).unflatten(0, [-1, 2])
        motion = self.camera(
            own, others.unflatten(0, [-1, 2]), flow, Superpixels(rows["labels"], rows["centres"], rows["areas"])
        )
        clear = 1 - region_means(rows["stamped"], rows["coarse"], rows["areas"].shape[1])[..., 0]
        clear = (2 * clear - 1).clamp(min=0) ** 2
        return {"fields": torch.stack([motion.residual * clear, motion.gain, motion.share, motion.proof * clear], 2)}

    def forward(self, scene: Scene, views: Views, stamped: Tensor) -> Motion:
        """`stamped` is what `Stamps` returns."""
        motion, clips, keys = scene.motion, scene.labels.shape[0], views.samples[:, 0]
        given = {
            "samples": as_rows(views.samples[:, :3].expand(clips, -1, -1), views.frames.shape[1]),
            "homographies": views.to_samples[:, :, 1:3],
            "stamped": stamped,
            "labels": scene.labels[:, keys],
            "coarse": scene.coarse[:, keys],
            "centres": scene.regions.centres[:, keys],
            "areas": scene.regions.areas[:, keys],
        }
        rows = {name: values.flatten(0, 1) for name, values in given.items()}
        pixels = scene.labels.shape[2] * scene.labels.shape[3]
        slow = self.in_chunks(Chunk(rows, {"frames": views.frames.flatten(0, 1)}, []), clips, pixels)["fields"]
        slow = slow.unflatten(0, [clips, -1])

        members = (views.blocks[:, None] == torch.arange(keys.shape[0], device=keys.device)).to(slow.dtype)
        idle = 1 - ramp(motion.clarity @ members / members.sum(0), *self.BUSY)
        share = idle * clarity_of(slow[..., 3]) * (1 - ramp(quantile(slow[..., 0], self.REST)[..., 0], *self.IN_PLACE))
        fields = torch.stack([motion.residual, motion.gain, motion.share, motion.proof], 3)
        fields = fields.index_copy(1, keys, torch.lerp(fields[:, keys], slow, share[..., None, None]))
        residual, gain, explained, proof = fields.unbind(3)
        return Motion(motion.flow, residual, gain, explained, proof, clarity_of(proof), motion.camera)
