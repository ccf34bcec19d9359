"""Maps for the frames in between, from those of the analysed frames on either side."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import dilate, reference_planes, resize, resize_flow, warp
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.fit import camera_flow
from ..vision.camera.homography import CameraHomography, identity
from ..vision.in_between import ReferenceMotion
from .network import Convolution, Stem
from .planes import Plane, PlaneEncoder

FINE_PLANES = [
    Plane("by_flow", 2, 3.0),  # The log-odds of the two references, warped along the flow.
    Plane("by_camera", 2, 3.0),  # The same, warped by the camera's motion alone.
    Plane("flow_error", 2, 0.03),  # Their brightness, warped along the flow, less the frame's.
    Plane("change", 2, 0.03),  # Their distance in colour from the frame, under the camera's motion.
    Plane("colours", 3, 0.25, 0.45),
]
"""What the network reads at the size of the maps, in the order of `reference_planes`."""
COARSE_PLANES = [
    Plane("residual", 4, 0.5),  # The flow to the two references, less the camera's.
    Plane("progress", 1, 0.25, 0.5),  # How far the frame lies along the way from the one behind to the one ahead.
]
"""What it reads at a quarter of that size."""


class InterpolationNetwork(nn.Module):
    """A small U-Net. It returns what to add to the log-odds that the flow carries onto a frame."""

    WIDTHS = (16, 24, 32)  # The channels at a half, a quarter and an eighth of the maps' size.

    def __init__(self, fine_planes: int, coarse_planes: int) -> None:
        super().__init__()
        fine, middle, coarse = self.WIDTHS
        self.patches = Convolution(fine_planes, fine, 2, stride=2)
        self.patches.padding = 0
        self.to_middle, self.stem = Convolution(fine, middle, stride=2), Stem(coarse_planes, middle)
        self.to_coarse = Convolution(middle, coarse, stride=2)
        self.look, self.look_again = Convolution(coarse, coarse), Convolution(coarse, coarse)
        self.coarse_up, self.middle_merge = Convolution(coarse, middle, 1), Convolution(middle, middle)
        self.middle_up, self.fine_merge = Convolution(middle, fine, 1), Convolution(fine, fine)
        self.out = Convolution(fine, 4, 1)

    def forward(self, fine_planes: Tensor, coarse_planes: Tensor) -> Tensor:
        """Take `(n, C, H, W)` planes, and those of a quarter of that size, rounded up. Return `(n, H, W)`."""
        height, width = fine_planes.shape[2:]
        if height % 2 + width % 2 > 0:
            fine_planes = F.pad(fine_planes, [0, width % 2, 0, height % 2])
        fine = self.patches(fine_planes).contiguous(memory_format=torch.channels_last).relu_()
        middle = self.to_middle(fine).add_(self.stem([coarse_planes])).relu_()
        coarse = self.look_again(self.look(self.to_coarse(middle).relu_()).relu_()).relu_()
        middle = self.middle_merge(F.interpolate(self.coarse_up(coarse), middle.shape[2:]).add_(middle).relu_()).relu_()
        fine = self.fine_merge(F.interpolate(self.middle_up(middle), fine.shape[2:]).add_(fine).relu_()).relu_()
        return F.pixel_shuffle(self.out(fine), 2)[:, 0, :height, :width]


def smooth_logit(maps: Tensor, floor: float = 1e-4) -> Tensor:
    """Return the log-odds of maps in [0, 1], kept finite by a `floor` that, unlike a clamp, passes every gradient."""
    return (maps + floor).div_(1 + floor - maps).log()


class FlowInterpolation(Chunked):
    """Warp the log-odds of two references onto each frame in between, and take their mean. Nothing in it is fitted."""

    def gather(self, frames: Tensor, maps: Tensor, motion: ReferenceMotion) -> Chunk:
        """Return a row for each frame in between, of all clips. `forward` describes the arguments."""
        between, rows = motion.between, motion.rows.copy()
        progress = (between.frames % between.stride).to(maps.dtype) / between.stride
        rows["progress"] = progress.view(-1, 1, 1).repeat(frames.shape[0], 1, 1)
        rows["flow"], rows["camera"] = motion.flow.flatten(0, 1), motion.camera.flatten(0, 1)
        logits = smooth_logit(maps.reshape(-1, 1, maps.shape[2], maps.shape[3]))
        return Chunk(rows, {"frames": frames.flatten(0, 1), "logits": logits}, [])

    def mean_by_progress(self, warped: Tensor, chunk: Chunk) -> Tensor:
        """Return the `(n, H, W)` mean of the references' `(n, 2, H, W)` log-odds, in which the nearer weighs more."""
        ahead, behind = warped.unbind(1)
        return torch.lerp(behind, ahead, chunk.rows["progress"])

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        logits = chunk.whole["logits"][chunk.rows["sources"][:, 3:].flatten()]
        height, width = logits.shape[2:]
        warped = warp(logits, resize_flow(chunk.rows["flow"].flatten(0, 1), height, width)).view(-1, 2, height, width)
        return {"maps": self.mean_by_progress(warped, chunk).sigmoid()}

    def forward(self, frames: Tensor, maps: Tensor, motion: ReferenceMotion) -> Tensor:
        """Return the `(B, n, H, W)` maps of the frames in between.

        Args:
            frames: all `(B, T, 3, H, W)` frames in [0, 1].
            maps: `(B, K, H, W)`, those of the analysed frames.
            motion: that of the others.
        """
        clips, _, height, width = maps.shape
        everything = self.gather(frames, maps, motion)
        return self.in_chunks(everything, clips, height * width)["maps"].reshape(clips, -1, height, width)


class FittedInterpolation(FlowInterpolation):
    """Let a network correct that mean. Its weights are zero, and `shipped_interpolation` gives a fitted one.

    The network sees the frame and both references, aligned by the flow and by the camera. Where the flow is wrong, as
    on a small fast object, the second still shows what has changed. It only carries what the references mark: no pixel
    gets higher log-odds than they have nearby, so noise between two empty frames never becomes an object.
    """

    CELL = 24  # "Nearby" is the same square of this many pixels, or the next.

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = PlaneEncoder(FINE_PLANES), PlaneEncoder(COARSE_PLANES)
        self.homography = CameraHomography()
        self.network = InterpolationNetwork(self.fine.channels, self.coarse.channels)

    def inputs(self, chunk: Chunk) -> dict[str, Tensor]:
        """Return the `fine` and `coarse` planes, and `(n, H, W)` log-odds: those `carried`, and their `ceiling`."""
        rows, frames, logits = chunk.rows, chunk.whole["frames"], chunk.whole["logits"]
        small_flow, camera, (height, width) = rows["flow"].flatten(0, 1), rows["camera"], frames.shape[2:]
        count, coarse_size = camera.shape[0], [(height + 3) // 4, (width + 3) // 4]

        flow = resize_flow(small_flow, height, width).view(count, 4, height, width)
        shifts = self.homography(camera, small_flow.shape[2], small_flow.shape[3])
        fine = reference_planes(frames, logits, rows["sources"], flow, shifts + identity(shifts), rows["gains"])
        coarse = {
            "residual": (small_flow - camera_flow(camera, small_flow)).view(count, 4, -1, small_flow.shape[3]),
            "progress": rows["progress"][:, None].expand([count, 1] + coarse_size),
        }
        by_flow = fine[:, :2]
        ceiling = resize(dilate(F.max_pool2d(by_flow.amax(1, keepdim=True), self.CELL, ceil_mode=True)), height, width)
        return {
            "fine": self.fine.scale(fine),
            "coarse": self.coarse(coarse, count, coarse_size),
            "carried": self.mean_by_progress(by_flow, chunk),
            "ceiling": ceiling[:, 0],
        }

    def decide(self, inputs: dict[str, Tensor]) -> Tensor:
        """Return the `(n, H, W)` log-odds, before their ceiling."""
        return inputs["carried"] + self.network(inputs["fine"], inputs["coarse"])

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        inputs = self.inputs(chunk)
        return {"maps": torch.minimum(self.decide(inputs), inputs["ceiling"]).sigmoid_()}
