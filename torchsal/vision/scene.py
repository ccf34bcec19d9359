"""Everything that is measured on the frames before any learning."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import Superpixels, region_means, resize_flow
from ..ops.grids import labels_at
from ..runtime.chunks import Chunk, Chunked
from ..runtime.contracts import check_output, check_type
from .adjacency import FlowTies, NeighbourLinks, on_border, touching
from .batched import as_rows
from .camera.compensation import CameraCompensation, Motion
from .colour import pattern_colours
from .contours import moving_contours
from .flow import DenseFlow
from .frame_pairs import FramePairing, adjacent_frames
from .frames import ResizeClips
from .superpixels import SLIC


class Regions(NamedTuple):
    """What each of a frame's `N` superpixels is.

    Attributes:
        centres: `(B, T, N, 2)` x and y, as fractions of the short side.
        areas: `(B, T, N)` as fractions of the frame; 0 for an empty superpixel.
        colours: `(B, T, N, 5)` RGB and Lab's a and b.
        border: `(B, T, N)` bool, whether it reaches the frame's edge.
    """

    centres: Tensor
    areas: Tensor
    colours: Tensor
    border: Tensor


class Scene(NamedTuple):
    """`B` clips of `T` frames at the working size `H x W`. The flow's grid, `h x w`, is half that.

    The first six fields are for the stages that work on pixels, and the others for those that work on superpixels.

    Attributes:
        frames: `(B, T, 3, H, W)` RGB in [0, 1].
        halves: `(B, T, 3, h, w)` the same on the flow's grid.
        labels: `(B, T, H, W)` int32 superpixels.
        coarse: `(B, T, h, w)` the same on the flow's grid.
        flow: `(B, T, 2, 2, h, w)` to the partner ahead and to the partner behind, in pixels of its grid.
        partners: `(B, T, 2)` the frames that `flow` points to.
        regions: each superpixel's place, size and colour.
        motion: how it moves against the camera.
        neighbours: `(B, T, N, 8)` those that it touches, longest shared border first.
        successors: `(B, T, N, 8)` those that it lands on in the partners, as indices into the clip's `T * N`.
    """

    frames: Tensor
    halves: Tensor
    labels: Tensor
    coarse: Tensor
    flow: Tensor
    partners: Tensor
    regions: Regions
    motion: Motion
    neighbours: NeighbourLinks
    successors: NeighbourLinks

    @property
    def gradient(self) -> Tensor:
        """`(B, T, h, w)`, the spatial-temporal gradient of Eq. A3. Few stages read it, so it is computed when asked."""
        return moving_contours(self.frames.flatten(0, -4), self.flow.flatten(0, -5)).view(self.coarse.shape)


def at_half_size(scene: Scene) -> Scene:
    """Return the scene with the flow's grid as its working size."""
    _, halves, _, coarse, flow, partners, regions, motion, neighbours, successors = scene
    return Scene(halves, halves, coarse, coarse, flow, partners, regions, motion, neighbours, successors)


def coarse_size(scene: Scene) -> list[int]:
    """Return half the size of the flow's grid, at which the fusion does most of its work."""
    return [(scene.coarse.shape[2] + 1) // 2, (scene.coarse.shape[3] + 1) // 2]


def _check_superpixels(found: Superpixels, frames: Tensor) -> None:
    if not torch.jit.is_scripting():
        check_type("superpixels", found, Superpixels)
    count, _, height, width = frames.shape
    check_output("superpixels", "labels (B, H, W)", found.labels, [count, height, width], frames, torch.int32)
    check_output("superpixels", "areas (B, N)", found.areas, [count, -1], frames, frames.dtype)
    sizes = [count, found.areas.shape[1], 2]
    check_output("superpixels", "centres (B, N, 2)", found.centres, sizes, frames, frames.dtype)


class FrontEnd(Chunked):
    """Turn `(B, T, 3, H, W)` float frames into a `Scene`.

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow of any size, in pixels of that size.
        superpixels: a module from `(B, 3, H, W)` frames to `Superpixels`.
        partners: a module from the clips to the `(B, T, 2)` frames that flow is measured to.
    """

    def __init__(
        self, flow: nn.Module | None = None, superpixels: nn.Module | None = None, partners: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.flow = flow or DenseFlow(full_size=False)
        self.superpixels = superpixels or SLIC()
        self.partners = partners or FramePairing()
        self.shrink, self.camera, self.flow_ties = ResizeClips(), CameraCompensation(), FlowTies()

    def measure(self, chunk: Chunk, others: Tensor) -> Tensor:
        """Return the flow from each frame to its two partners, whose halves are `others`."""
        if "flow" in chunk.rows:
            return chunk.rows["flow"].flatten(0, 1)
        if hasattr(self.flow, "TAKES_HALVES"):
            return self.flow(chunk.rows["halves"].repeat_interleave(2, 0), others.flatten(0, 1), True)
        else:
            partners = chunk.whole["frames"][chunk.rows["partner_rows"].flatten()]
            return self.flow(chunk.rows["frames"].repeat_interleave(2, 0), partners)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        frames, halves = chunk.rows["frames"], chunk.rows["halves"]
        others, height, width = chunk.whole["halves"][chunk.rows["partner_rows"]], halves.shape[2], halves.shape[3]
        flow = self.measure(chunk, others)
        check_output("flow", "(B, 2, h, w)", flow, [2 * frames.shape[0], 2, -1, -1], frames, None)
        flow = resize_flow(flow.to(frames.dtype), height, width).unflatten(0, [-1, 2])

        superpixels = self.superpixels(frames)
        _check_superpixels(superpixels, frames)
        labels, regions = superpixels.labels, superpixels.areas.shape[1]
        coarse = labels_at(labels, height, width)
        neighbours = touching(coarse, regions)
        motion = self.camera(halves, others, flow, superpixels)
        return {
            "labels": labels,
            "coarse": coarse,
            "flow": flow,
            "centres": superpixels.centres,
            "areas": superpixels.areas,
            "rgb": region_means(frames, labels, regions),
            "border": on_border(labels, regions),
            "neighbours": neighbours.others,
            "contact": neighbours.strength.to(frames.dtype),
            "mean_flow": motion.flow,
            "residual": motion.residual,
            "gain": motion.gain,
            "share": motion.share,
            "proof": motion.proof,
            "clarity": motion.clarity,
            "camera": motion.camera,
            "mismatch": motion.mismatch,
        }

    def forward(self, frames: Tensor, flow: Tensor | None = None) -> Scene:
        """`flow`, if given, is `(B, T, 2, 2, ., .)`: to the next frame and to the last, or the other at the ends."""
        clips, count = frames.shape[0], frames.shape[1]
        partners = self.partners(frames) if flow is None else adjacent_frames(frames)
        check_output("partners", "(B, T, 2)", partners, [clips, count, 2], frames, torch.int64)
        halves = self.shrink(frames, (frames.shape[3] + 1) // 2, (frames.shape[4] + 1) // 2, frames)
        whole = {"frames": frames.flatten(0, 1), "halves": halves.flatten(0, 1)}
        rows = {
            "frames": whole["frames"],
            "halves": whole["halves"],
            "partner_rows": as_rows(partners, count).flatten(0, 1),
        }
        if flow is not None:
            rows["flow"] = flow.flatten(0, 1)
        found = self.in_chunks(Chunk(rows, whole, []), clips, frames.shape[3] * frames.shape[4])
        found = {name: values.unflatten(0, [clips, count]) for name, values in found.items()}
        return Scene(
            frames=frames,
            halves=halves,
            labels=found["labels"],
            coarse=found["coarse"],
            flow=found["flow"],
            partners=partners,
            regions=Regions(found["centres"], found["areas"], pattern_colours(found["rgb"]), found["border"]),
            motion=Motion(
                flow=found["mean_flow"],
                residual=found["residual"],
                gain=found["gain"],
                share=found["share"],
                proof=found["proof"],
                clarity=found["clarity"],
                camera=found["camera"],
                mismatch=found["mismatch"],
            ),
            neighbours=NeighbourLinks(found["neighbours"], found["contact"]),
            successors=self.flow_ties(found["coarse"], partners, found["flow"], found["areas"].shape[2]),
        )
