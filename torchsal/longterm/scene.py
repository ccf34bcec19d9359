"""Everything that is measured on the frames before any learning."""

from typing import NamedTuple

from torch import Tensor, nn

from ..ops.resize import Resize
from ..ops.stencils import GradientNorm
from ..vision.adjacency import Adjacency, on_border
from ..vision.batched import fill
from ..vision.camera import CameraCompensation
from ..vision.colour import pattern_colours
from ..vision.contours import Contours
from ..vision.flow import DenseFlow, resize_flow
from ..vision.pacing import Partners, adjacent_frames
from ..vision.smoothing import DomainTransform
from ..vision.stage import Stage
from ..vision.superpixels import SLIC, RegionMeans, labels_at


class Scene(NamedTuple):
    """`T` frames at the working size `H x W`, each cut into `N` superpixels. The flow's grid, `h x w`, is half that.

    Attributes:
        labels: `(T, H, W)` int32 superpixels.
        coarse: `(T, h, w)` the same on the flow's grid.
        centres: `(T, N, 2)` x and y, as fractions of the short side.
        areas: `(T, N)` as fractions of the frame; 0 for an empty superpixel.
        colours: `(T, N, 5)` RGB and Lab's a and b.
        neighbours: `(T, N, 8)` the superpixels that each one touches, longest shared border first.
        contact: `(T, N, 8)` that border's length in superpixel widths; 0 for padding.
        border: `(T, N)` bool, whether it reaches the frame's edge.
        contours: `(T, h, w)` in [0, 1).
        gradient: `(T, h, w)` the spatial-temporal gradient of Eq. A3.
        flow: `(T, 2, 2, h, w)` to the partner ahead and to the partner behind, in pixels of its grid.
        motion: `(T, N, 2, 2)` its mean.
        residual: `(T, N)`; this and the next three are the fields of `vision.camera.Motion`.
        gain: `(T, N)`.
        share: `(T, N)`.
        clarity: `(T,)`.
        partners: `(T, 2)` the frames that `flow` points to.
        successors: `(T, N, 8)` where each superpixel lands in those frames, as indices into all `T * N`.
        overlap: `(T, N, 8)` how much of it lands there, in superpixel areas.
    """

    labels: Tensor
    coarse: Tensor
    centres: Tensor
    areas: Tensor
    colours: Tensor
    neighbours: Tensor
    contact: Tensor
    border: Tensor
    contours: Tensor
    gradient: Tensor
    flow: Tensor
    motion: Tensor
    residual: Tensor
    gain: Tensor
    share: Tensor
    clarity: Tensor
    partners: Tensor
    successors: Tensor
    overlap: Tensor


class FrontEnd(Stage):
    """Turn `(T, 3, H, W)` float frames into a `Scene`, a chunk of frames at a time.

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow of any size, in pixels of that size.
        superpixels: a module from frames to `Superpixels`.
        smoothing: a module from frames to frames, run before `superpixels`.
        contours: a module from frames to `(B, 1, H, W)` strength.
        partners: a module from frames and the chunk size to the `(T, 2)` frames that flow is measured to.
    """

    def __init__(
        self,
        flow: nn.Module | None = None,
        superpixels: nn.Module | None = None,
        smoothing: nn.Module | None = None,
        contours: nn.Module | None = None,
        partners: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.flow = flow or DenseFlow(full_size=False)
        self.superpixels = superpixels or SLIC()
        self.smoothing = smoothing or DomainTransform()
        self.contours = contours or Contours()
        self.partners = partners or Partners()
        self.adjacency = Adjacency()
        self.gradient_norm = GradientNorm()
        self.camera, self.resize, self.means = CameraCompensation(), Resize(), RegionMeans()

    def measure(self, frames: Tensor, others: Tensor, flow: Tensor) -> list[Tensor]:
        """Return the fields of `Scene` up to `clarity`, for one chunk."""
        height, width = flow.shape[3], flow.shape[4]
        superpixels = self.superpixels(self.smoothing(frames.detach()))
        labels, regions = superpixels.labels, superpixels.areas.shape[1]
        colours = pattern_colours(self.means(frames, labels, regions))
        coarse = labels_at(labels, height, width)
        neighbours, contact = self.adjacency(coarse, regions)
        small = self.resize(frames, height, width)
        contours = self.contours(small)[:, 0]
        gradient = contours * self.gradient_norm(flow.flatten(0, 1)).view(-1, 2, height, width).amin(1)
        motion = self.camera(small, others, flow, superpixels)
        around = [neighbours, contact.to(frames.dtype), on_border(labels, regions), contours, gradient, flow]
        return [labels, coarse, superpixels.centres, superpixels.areas, colours] + around + list(motion)[:5]

    def link(self, coarse: Tensor, partners: Tensor, flow: Tensor, regions: int, chunk: int) -> list[Tensor]:
        """Return `successors` and `overlap`."""
        links: list[Tensor] = []
        for start in range(0, coarse.shape[0], chunk):
            end = start + chunk
            own, pairs = coarse[start:end].repeat_interleave(2, 0), partners[start:end].flatten()
            index, overlap = self.adjacency.along(own, coarse[pairs], flow[start:end].flatten(0, 1), regions)
            both = [index + pairs[:, None, None] * regions, overlap.to(flow.dtype)]
            both = [part.unflatten(0, [-1, 2]).transpose(1, 2).flatten(2) for part in both]
            links = fill(links, both, start, coarse.shape[0])
        return links

    def forward(self, frames: Tensor, chunk: int = 4, flow: Tensor | None = None) -> Scene:
        """`flow`, if given, is `(T, 2, 2, ., .)`: to the next frame and to the last, or the other at the ends."""
        count, height, width = frames.shape[0], (frames.shape[2] + 1) // 2, (frames.shape[3] + 1) // 2
        partners = self.partners(frames, chunk) if flow is None else adjacent_frames(count, frames.device)
        f: list[Tensor] = []
        for start in range(0, count, chunk):
            own, others = frames[start : start + chunk], frames[partners[start : start + chunk].flatten()]
            if flow is None:
                field = self.flow(own.repeat_interleave(2, 0), others)
            else:
                field = flow[start : start + chunk].flatten(0, 1)
            field = resize_flow(field.to(frames.dtype), height, width)
            f = fill(f, self.measure(own, others.unflatten(0, [-1, 2]), field.unflatten(0, [-1, 2])), start, count)
        successors, overlap = self.link(f[1], partners, f[10], f[3].shape[1], chunk)
        return Scene(
            f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9], f[10], f[11], f[12], f[13], f[14], f[15],
            partners, successors, overlap,
        )  # fmt: skip
