"""Whole objects with sharp outlines, from SAM 2.

`tracker.py` runs SAM 2 on crops. `anchors.py` uses it for `Refinement`, and `propagator.py` for hints.
"""

from itertools import pairwise

import torch
from torch import Tensor

from ...objects.finder import ObjectFinder
from ...ops import resize
from ...ops.grids import labels_at
from ...runtime.chunks import Chunked
from ...vision.estimates import estimate_from_result
from ...vision.frames import working_size
from ...vision.sam2 import SAM2
from ...vision.tensors import dilate_maps, ramp
from ...vision.upsampling import result_from_saliency
from .anchors import AnchorSegmenter, RoughObject
from .canvas import RefinementCanvas
from .crops import unit_boxes
from .occluders import FrameAreas, occluded_frames, passing_frames
from .prompting import MapPrompter
from .propagator import SAM2Propagator
from .tracker import CropMask, SAM2Tracker

SURE_LOGIT = 2.0  # A pixel of a good mask stays, whatever SAM says, from these log-odds on.
GOOD_CONFIDENCE = (0.4, 0.6)  # Over this range of the model's confidence, a mask goes from poor to good.


def restore_sure_parts(refined: Tensor, maps: Tensor, confidence: Tensor) -> Tensor:
    """Put the sure pixels of the model's `(B, T, h, w)` `maps` back into `refined` ones of any size.

    That holds in the frames whose `(B, T)` `confidence` is good. SAM may add to those masks, and move their edges.
    """
    sure = (maps.logit(1e-6) - SURE_LOGIT).sigmoid() * ramp(confidence, *GOOD_CONFIDENCE)[..., None, None]
    return torch.maximum(refined, resize(sure.detach(), refined.shape[2], refined.shape[3]))


class Refinement(Chunked):
    """Divides the model's maps into objects, and replaces each by SAM 2's mask of it.

    That is the whole object of which a part was marked, without the smoke or the shadow that was marked with it.

    Args:
        sam: in place of `SAM2()`.
        memories: the number of anchors that each frame recalls.
        fading: what an anchor's score, from 0 to 1, loses for each frame of distance.
        remembered: the share of the model's map that SAM's mask must cover for an anchor to be remembered.
        kept: the share of the model's map that a recalled mask must cover to replace it.
    """

    MOST_FRAMES = 16  # The most crops in a batch. SAM needs far more memory for a frame than other stages do.
    SHORT_SIDE = 480  # The refined maps' short side in pixels, unless the input's is less. Thin parts need that much.
    ANCHOR_SPACING = 8  # The anchors that are prompted lie at least this many frames apart.
    MIN_AREA = 2e-4  # An object under this share of the frame has too few pixels for SAM, and stays as it is.
    HALO = 8  # The model's map gives way to SAM's mask within this many pixels of an object.
    MAX_GAP = 16  # SAM also segments the gaps of up to this many frames in which the model's map loses an object.
    GAP_QUALITY = 0.8  # A mask in a gap counts if its predicted IoU is above this.
    FADE = 0.05  # A mask fades in from this far below its threshold, `kept` or `GAP_QUALITY`, to this far above.

    def __init__(
        self,
        sam: SAM2 | None = None,
        memories: int = 3,
        fading: float = 0.002,
        remembered: float = 0.4,
        kept: float = 0.2,
    ) -> None:
        super().__init__()
        self.sam, self.prompter = sam or SAM2(), MapPrompter()
        self.memories, self.fading, self.remembered, self.kept = memories, fading, remembered, kept

    def propagator(self, size: tuple[int, int]) -> SAM2Propagator:
        """Return the propagator for hints on frames of this height and width."""
        return SAM2Propagator(self.sam, self.prompter, size)

    def object_ids(self, maps: Tensor, video: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(T, h, w)` ids of the objects in `maps`, and the same ids grown by `HALO`."""
        finder = ObjectFinder(self, [], maps.shape[1:], maps.device)
        frames = finder.copies(video)
        estimate = estimate_from_result(result_from_saliency(maps, maps.new_ones(len(maps))))._replace(frames=frames)
        batches = finder.step(finder.start(), estimate, last=True)[1]
        ids = grown = labels_at(torch.cat([batch.id_maps.ids for batch in batches if batch.id_maps]), *maps.shape[1:])
        for _ in range(self.HALO):
            grown = torch.where(grown > 0, grown, dilate_maps(grown))
        return ids, grown

    def frame_areas(self, maps: Tensor) -> FrameAreas:
        areas = (maps > 0.5).float().mean([1, 2]).tolist()
        return {frame: area for frame, area in enumerate(areas) if area > self.MIN_AREA}

    def choose_anchors(self, areas: FrameAreas, trusted: list[int]) -> list[int]:
        """Return the frames to prompt an object on: trusted ones that show it, or else the one where it is largest."""
        anchors: list[int] = []
        for frame in sorted(set(trusted) & areas.keys()):
            if not anchors or frame - anchors[-1] >= self.ANCHOR_SPACING:
                anchors.append(frame)
        return anchors or [max(areas, key=areas.__getitem__)]

    def plan_object(
        self, canvas: RefinementCanvas, target: int, areas: dict[int, FrameAreas], trusted: list[int]
    ) -> RoughObject | None:
        """Choose the frames of an object, or return None if it is dropped from all. `areas` has those of every id."""
        maps, followed = canvas.object_maps(target), max(areas.values(), key=len)
        dropped = canvas.drop(target, passing_frames(maps, areas[target], followed, canvas.maps, canvas.video))
        visible = {frame: area for frame, area in areas[target].items() if not dropped[frame]}
        if not visible:
            return None
        frames = {frame: frame for frame in visible}
        for before, after in pairwise(visible):
            gap = range(before + 1, after) if after - before <= self.MAX_GAP + 1 else ()
            frames |= {frame: before if 2 * frame <= before + after else after for frame in gap if not dropped[frame]}
        anchors = self.choose_anchors(visible, trusted)
        return RoughObject(unit_boxes(maps).tolist(), anchors, frames, occluded_frames(maps, visible))

    def margin(self, rough: RoughObject, mask: CropMask) -> float:
        """Return by how much a mask passes its threshold. On an occluded frame it always does."""
        frame = mask.crop.frame
        margin = mask.coverage - self.kept if rough.frames[frame] == frame else mask.quality - self.GAP_QUALITY
        return margin + (frame in rough.occluded)

    def refine(self, maps: Tensor, video: Tensor, anchors: Tensor) -> Tensor:
        """Refine the `(T, h, w)` maps of a `video`, given the numbers of its trusted frames."""
        size = max(working_size(video.shape[2], video.shape[3], self.SHORT_SIDE), tuple(maps.shape[1:]))
        ids, halo_ids = self.object_ids(maps, video)
        canvas, trusted = RefinementCanvas(maps, video, ids, halo_ids, size), anchors.tolist()
        tracker = SAM2Tracker(self.sam, self.prompter, maps.shape[1:], self.frames_at_once(maps, 1, 0))
        targets, counts = ids[maps > 0.5].unique(return_counts=True)
        largest_first = list(filter(None, targets[counts.argsort(descending=True, stable=True)].tolist()))
        areas = {target: self.frame_areas(canvas.object_maps(target)) for target in largest_first}
        # The largest goes first, since the others are often its parts, which SAM then need not see.
        for group in (largest_first[:1], largest_first[1:]):
            objects = {target: rough for target in group if (rough := self.plan_object(canvas, target, areas, trusted))}
            segmenter = AnchorSegmenter(tracker, objects, video, maps, ids, self.memories, self.fading, self.remembered)
            for target, masks in segmenter.segment().items():
                for batch in tracker.batches(canvas.drop_parts(target, masks, objects[target].frames)):
                    margins = maps.new_tensor([self.margin(objects[target], mask) for mask in batch])
                    canvas.paste(target, batch, ramp(margins, -self.FADE, self.FADE))
        return canvas.finish()

    @torch.no_grad()
    def forward(self, maps: Tensor, clips: Tensor, anchors: Tensor) -> Tensor:
        """Refine `(B, T, h, w)` maps, given the `(B, R)` trusted frames, to a finer size. No gradient passes."""
        return torch.stack([self.refine(*clip) for clip in zip(maps, clips, anchors, strict=True)])
