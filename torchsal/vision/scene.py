"""The `Scene`: everything that is measured on a clip's frames before any cue or learning."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import Superpixels, region_means, resize_flow
from ..ops.grids import labels_at
from ..runtime.chunks import Chunk
from ..runtime.contracts import check_output, check_type
from .adjacency import FlowLinks, NeighbourLinks, border_superpixels, link_neighbours
from .camera.compensation import CameraCompensation, Motion
from .camera.fit import normalise_points
from .colour import rgb_with_chroma
from .contours import moving_contours
from .flow import DenseFlow, FlowStage
from .frame_pairs import FramePairing, adjacent_frames
from .frames import ResizeClips
from .superpixels import SLIC
from .tensors import flat_index


class Regions(NamedTuple):
    """The position, size and colour of each of a frame's `N` superpixels.

    Attributes:
        centres: `(B, T, N, 2)` x and y, as fractions of the frame's short side.
        areas: `(B, T, N)` as fractions of the frame; 0 for an empty superpixel.
        colours: `(B, T, N, 5)` mean RGB, and Lab's a and b over 100.
        border: `(B, T, N)` bool, whether the superpixel touches the frame's edge.
    """

    centres: Tensor
    areas: Tensor
    colours: Tensor
    border: Tensor


class Scene(NamedTuple):
    """The frames, superpixels, optical flow and camera motion of `B` clips of `T` frames.

    `H x W` is the working size, at which frames are analysed. The flow has half that size, `h x w`.

    Attributes:
        frames: `(B, T, 3, H, W)` RGB in [0, 1].
        half_frames: `(B, T, 3, h, w)`, the frames at half size.
        labels: `(B, T, H, W)` int32, the superpixel of each pixel.
        half_labels: `(B, T, h, w)` int32, the labels at half size.
        flow: `(B, T, 2, 2, h, w)`: for the partner frame ahead and the one behind, x and y in half-size pixels.
        partners: `(B, T, 2)`, the numbers of the frames to which the flow points.
        regions: the position, size and colour of each superpixel.
        motion: the camera's motion, and each superpixel's motion against it.
        neighbours: `(B, T, N, 8)` links to the superpixels that each one touches, the longest shared border first.
        flow_neighbours: `(B, T, N, 8)` links to those that the flow moves it onto, four in each partner frame. They
            index the clip's `T * N` superpixels.
    """

    frames: Tensor
    half_frames: Tensor
    labels: Tensor
    half_labels: Tensor
    flow: Tensor
    partners: Tensor
    regions: Regions
    motion: Motion
    neighbours: NeighbourLinks
    flow_neighbours: NeighbourLinks

    @property
    def gradient(self) -> Tensor:
        """`(B, T, h, w)`, the spatial-temporal gradient of Eq. A3. Few stages read it, so it is computed when asked."""
        return moving_contours(self.frames.flatten(0, -4), self.flow.flatten(0, -5)).view(self.half_labels.shape)


def half_size_scene(scene: Scene) -> Scene:
    """Return the scene with its half-size frames and labels in place of those at the working size."""
    _, frames, _, labels, flow, partners, regions, motion, neighbours, flow_neighbours = scene
    return Scene(frames, frames, labels, labels, flow, partners, regions, motion, neighbours, flow_neighbours)


def fusion_size(scene: Scene) -> list[int]:
    """Return a quarter of the working size, rounded up. The fusion does most of its work at this size."""
    return [(scene.half_labels.shape[2] + 1) // 2, (scene.half_labels.shape[3] + 1) // 2]


def normalised_centres(scene: Scene) -> Tensor:
    """Return the `(B, T, N, 2)` centres of the superpixels, from -1 to 1 across the frame."""
    return normalise_points(scene.regions.centres, scene.labels.shape[2], scene.labels.shape[3])


def _check_superpixels(superpixels: Superpixels, frames: Tensor) -> None:
    if not torch.jit.is_scripting():
        check_type("superpixels", superpixels, Superpixels)
    count, _, height, width = frames.shape
    check_output("superpixels", "labels (B, H, W)", superpixels.labels, [count, height, width], frames, torch.int32)
    check_output("superpixels", "areas (B, N)", superpixels.areas, [count, -1], frames, frames.dtype)
    sizes = [count, superpixels.areas.shape[1], 2]
    check_output("superpixels", "centres (B, N, 2)", superpixels.centres, sizes, frames, frames.dtype)


class FrontEnd(FlowStage):
    """Measure the `Scene` of `(B, T, 3, H, W)` RGB frames in [0, 1].

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow of any size, in pixels of that size.
        superpixels: a module from `(B, 3, H, W)` frames to `Superpixels`.
        partners: a module from the clips to the `(B, T, 2)` frames that flow is measured to.
    """

    MOTION_FIELDS = tuple(f"motion.{name}" for name in Motion._fields)  # Their names among a chunk's results.

    def __init__(
        self, flow: nn.Module | None = None, superpixels: nn.Module | None = None, partners: nn.Module | None = None
    ) -> None:
        super().__init__(flow or DenseFlow(full_size=False))
        self.superpixels = superpixels or SLIC()
        self.partners = partners or FramePairing()
        self.shrink, self.camera, self.flow_links = ResizeClips(), CameraCompensation(), FlowLinks()

    def measure_flow(self, chunk: Chunk, half_partners: Tensor) -> Tensor:
        """Return the `(2 * n, 2, ., .)` flow from a chunk's `n` frames to their partners, unless it was given."""
        if "flow" in chunk.rows:
            return chunk.rows["flow"].flatten(0, 1)
        if self.takes_halves:
            return self.flow(chunk.rows["half_frames"].repeat_interleave(2, 0), half_partners.flatten(0, 1), True)
        else:
            partners = chunk.whole["frames"][chunk.rows["partner_rows"].flatten()]
            return self.flow(chunk.rows["frames"].repeat_interleave(2, 0), partners)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        frames, half_frames = chunk.rows["frames"], chunk.rows["half_frames"]
        half_partners = chunk.whole["half_frames"][chunk.rows["partner_rows"]]
        height, width = half_frames.shape[2:]
        flow = self.measure_flow(chunk, half_partners)
        check_output("flow", "(B, 2, h, w)", flow, [2 * frames.shape[0], 2, -1, -1], frames, None)
        flow = resize_flow(flow.to(frames.dtype), height, width).unflatten(0, [-1, 2])

        superpixels = self.superpixels(frames)
        _check_superpixels(superpixels, frames)
        labels, regions = superpixels.labels, superpixels.areas.shape[1]
        half_labels = labels_at(labels, height, width)
        neighbours = link_neighbours(half_labels, regions)
        fields = {
            "labels": labels,
            "half_labels": half_labels,
            "flow": flow,
            "centres": superpixels.centres,
            "areas": superpixels.areas,
            "rgb": region_means(frames, labels, regions),
            "border": border_superpixels(labels, regions),
            "neighbours": neighbours.indices,
            "shared_border": neighbours.strength.to(frames.dtype),
        }
        motion = self.camera(half_frames, half_partners, flow, superpixels)
        for name, values in zip(list(self.MOTION_FIELDS), list(motion)):  # noqa: B905  TorchScript lacks `strict`.
            fields[name] = values
        return fields

    def forward(self, frames: Tensor, flow: Tensor | None = None) -> Scene:
        """`flow`, if given, is `(B, T, 2, 2, ., .)`: to each frame's two `adjacent_frames`."""
        clips, count, _, height, width = frames.shape
        partners = self.partners(frames) if flow is None else adjacent_frames(frames)
        check_output("partners", "(B, T, 2)", partners, [clips, count, 2], frames, torch.int64)
        half_frames = self.shrink(frames, (height + 1) // 2, (width + 1) // 2, frames)
        whole = {"frames": frames.flatten(0, 1), "half_frames": half_frames.flatten(0, 1)}
        rows = whole.copy()
        rows["partner_rows"] = flat_index(partners, count).flatten(0, 1)
        if flow is not None:
            rows["flow"] = flow.flatten(0, 1)
        fields = self.in_chunks(Chunk(rows, whole, []), clips, height * width)
        fields = {name: values.unflatten(0, [clips, count]) for name, values in fields.items()}
        labels, half_labels, flow = fields["labels"], fields["half_labels"], fields["flow"]
        regions = Regions(fields["centres"], fields["areas"], rgb_with_chroma(fields["rgb"]), fields["border"])
        mean_flow, residual, gain, relative_gain, significance, certainty, camera, mismatch = [
            fields[name] for name in self.MOTION_FIELDS
        ]
        motion = Motion(mean_flow, residual, gain, relative_gain, significance, certainty, camera, mismatch)
        links = NeighbourLinks(fields["neighbours"], fields["shared_border"])
        flow_links = self.flow_links(half_labels, partners, flow, regions.areas.shape[2])
        return Scene(frames, half_frames, labels, half_labels, flow, partners, regions, motion, links, flow_links)
