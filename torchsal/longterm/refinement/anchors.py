"""How `Refinement` uses the tracker: each object is prompted on anchor frames, and recalled from those."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...vision.sam2 import Embedding
from .crops import MARGIN, UnitBox, paste_logits, unit_boxes, window_around
from .prompting import ChosenMasks, blend_best, overlaps
from .tracker import CropMask, ObjectCrop, SAM2Tracker


class AnchorMemory(NamedTuple):
    """SAM's memory `features` of an object on an anchor, their `score` from 0 to 1, and the object's `box` there."""

    features: Tensor
    score: float
    box: UnitBox


@dataclass
class RoughObject:
    """An object in the model's maps, which SAM is to segment.

    Attributes:
        boxes: the box of its rough map in each frame of the clip.
        anchors: the frames to prompt it on.
        frames: the frames to segment, anchors included, each with the nearest frame in which the rough map shows it.
        occluded: the frames in which the rough map may show an occluder instead. There SAM may find the object absent.
        memories: the memory of each anchor on which SAM agrees with the rough map.
    """

    boxes: list[UnitBox]
    anchors: list[int]
    frames: dict[int, int]
    occluded: set[int]
    memories: dict[int, AnchorMemory] = field(default_factory=dict)


@dataclass
class AnchorSegmenter:
    """Segments `objects`, by id, in a `video` with `(T, h, w)` `maps` and `ids`.

    `memories`, `fading` and `remembered` are the arguments of `Refinement`.
    """

    tracker: SAM2Tracker
    objects: dict[int, RoughObject]
    video: Tensor
    maps: Tensor
    ids: Tensor
    memories: int
    fading: float
    remembered: float

    QUALITY_POWER = 3.0  # A recalled mask's score is its coverage of the rough map, times its quality to this power.
    TEMPERATURE = 0.07  # Recalled masks within about this share of the best score are blended.
    PROBES = 3  # This many anchors vote on whether the rough map marks only a part of a larger whole.
    PROBE_MARGIN = 0.5  # A window that looks for a whole has this share of the rough map's box as room on each side.
    COMPLETIONS = 2  # A whole is prompted this many times more, each time from its own last mask.
    COMPLETION_SLACK = 1.5  # The next prompt for a whole takes in the pixels whose logit is less than this below 0.
    COMPLETION_WIDTH = 7  # That prompt leaves out specks that are narrower than this many pixels of SAM's mask.

    def rough_maps(self, crops: list[ObjectCrop]) -> list[Tensor]:
        """Return each crop's own rough map if it has one, and otherwise the model's map of its object."""
        frames, targets = self.ids.new_tensor([[crop.frame, crop.target] for crop in crops], dtype=torch.long).T
        maps = self.maps[frames] * (self.ids[frames] == targets[:, None, None])
        return [rough if crop.rough_map is None else crop.rough_map for crop, rough in zip(crops, maps, strict=True)]

    def prompt(self, crops: list[ObjectCrop], embedding: Embedding, allow_wholes: bool = False) -> ChosenMasks:
        return self.tracker.prompt(crops, embedding, self.rough_maps(crops), allow_wholes)

    def is_occluded(self, crop: ObjectCrop) -> bool:
        return crop.frame in self.objects[crop.target].occluded

    def memory_count(self, crop: ObjectCrop) -> int:
        """Count the memories of a crop's object, up to one more than it recalls. A batch needs equal counts."""
        return min(len(self.objects[crop.target].memories), self.memories + 1)

    def best_memories(self, crop: ObjectCrop, others_only: bool) -> list[Tensor]:
        memories = self.objects[crop.target].memories
        anchors = [anchor for anchor in memories if not others_only or anchor != crop.frame]
        anchors.sort(key=lambda anchor: memories[anchor].score - self.fading * abs(anchor - crop.frame), reverse=True)
        return [memories[anchor].features for anchor in anchors[: min(self.memories, len(memories) - others_only)]]

    def recall(self, crops: list[ObjectCrop], embedding: Embedding, others_only: bool = False) -> ChosenMasks:
        """Recall from the best memories, or with `others_only` from the best of other frames than the crop's."""
        memories = torch.stack([memory for crop in crops for memory in self.best_memories(crop, others_only)])
        occluded = [self.is_occluded(crop) for crop in crops]
        candidates = self.tracker.recall(embedding, memories.unflatten(0, [len(crops), -1]), occluded)
        maps = self.tracker.crop_maps(crops, self.rough_maps(crops))
        scores = (overlaps(candidates.logits, maps)[0] + 1e-2) * candidates.quality**self.QUALITY_POWER
        return blend_best(candidates, scores, maps, self.TEMPERATURE)

    def recall_again(self, masks: Iterable[CropMask], others_only: bool = False) -> list[CropMask]:
        """Return the recalled masks in the crops of `masks`."""
        groups, recall = defaultdict(list), partial(self.recall, others_only=others_only)
        for mask in masks:
            groups[self.memory_count(mask.crop)].append(mask)
        return [mask for group in groups.values() for mask in self.tracker.decode_again(group, recall)]

    def remember(self, masks: list[CropMask]) -> None:
        """Give the objects a memory of each mask that agrees with the rough map."""
        masks = [mask for mask in masks if mask.box and mask.coverage >= self.remembered]
        for mask, features in zip(masks, self.tracker.encode_memories(masks), strict=True):
            assert mask.box is not None
            memory = AnchorMemory(features, mask.coverage * mask.quality, mask.box)
            self.objects[mask.crop.target].memories[mask.crop.frame] = memory

    def anchor_crop(self, target: int, frame: int, margin: float = MARGIN) -> ObjectCrop:
        window = window_around(self.objects[target].boxes[frame], self.tracker.size, margin)
        return ObjectCrop(self.video[frame], window, frame, target)

    def completion_crops(self, masks: list[CropMask]) -> Iterator[ObjectCrop]:
        """Yield for each mask a crop whose rough map is that mask, with all that narrowly missed it."""
        logits, size = torch.stack([mask.logits for mask in masks]), self.tracker.size
        area = (logits > -self.COMPLETION_SLACK).float().mean([1, 2], keepdim=True)
        is_ground = area > self.tracker.prompter.GROUND_AREA
        eroded = -F.max_pool2d(-logits, self.COMPLETION_WIDTH, 1, self.COMPLETION_WIDTH // 2)
        logits = torch.maximum(logits, eroded + self.COMPLETION_SLACK * ~is_ground)
        pasted = [paste_logits(grown, mask.crop.window, size) for grown, mask in zip(logits, masks, strict=True)]
        maps = (torch.stack(pasted) > 0.5).to(self.maps)
        for mask, rough, box in zip(masks, maps, unit_boxes(maps).tolist(), strict=True):
            yield mask.crop._replace(window=window_around(box, size), rough_map=rough)

    def prompt_wholes(self, anchors: Iterable[tuple[int, int]]) -> list[CropMask]:
        """Return the masks that are larger wholes, on some anchors given as an id and a frame."""
        crops = [self.anchor_crop(target, frame, self.PROBE_MARGIN) for target, frame in anchors]
        return [mask for mask in self.tracker.segment(crops, partial(self.prompt, allow_wholes=True)) if mask.is_whole]

    def find_wholes(self) -> list[CropMask]:
        """Return a larger whole's masks on the anchors, for each object on most of whose probes SAM finds one."""
        probes = {
            target: {rough.anchors[(2 * n + 1) * len(rough.anchors) // (2 * self.PROBES)] for n in range(self.PROBES)}
            for target, rough in self.objects.items()
        }
        masks = self.prompt_wholes((target, frame) for target in probes for frame in sorted(probes[target]))
        votes = Counter(mask.crop.target for mask in masks)
        parts = [target for target in probes if 2 * votes[target] > len(probes[target])]
        masks = [mask for mask in masks if mask.crop.target in parts] + self.prompt_wholes(
            (target, frame) for target in parts for frame in self.objects[target].anchors if frame not in probes[target]
        )
        for _ in range(self.COMPLETIONS):  # Prompted from a part, SAM is unsure of the whole's far end.
            crops = [crop for batch in self.tracker.batches(masks) for crop in self.completion_crops(batch)]
            masks = list(self.tracker.segment(crops, self.prompt))
        return masks

    def remember_anchors(self) -> list[CropMask]:
        """Give the objects their memories. Returns the masks on anchors whose crops can serve for recalling too."""
        wholes = self.find_wholes()
        parts = {mask.crop.target for mask in wholes}
        others = [target for target in self.objects if target not in parts]
        crops = [self.anchor_crop(target, frame) for target in others for frame in self.objects[target].anchors]
        plain = list(self.tracker.segment(crops, self.prompt))
        clear = [mask for mask in wholes + plain if not self.is_occluded(mask.crop)]
        occluded = [mask for mask in wholes + plain if self.is_occluded(mask.crop)]
        self.remember(clear)
        self.remember(self.recall_again(mask for mask in occluded if self.memory_count(mask.crop)))
        # The other anchors mend a stray mask.
        self.remember(self.recall_again((mask for mask in clear if self.memory_count(mask.crop) > 1), others_only=True))
        return [mask for mask in plain if self.memory_count(mask.crop)]

    def recall_crop(self, target: int, frame: int) -> ObjectCrop:
        """Crop around the rough map's box, enlarged by as much as SAM's box exceeded it on the nearest anchor."""
        rough = self.objects[target]
        nearest = min(sorted(rough.memories), key=lambda anchor: abs(anchor - frame))
        added = [sams - models for sams, models in zip(rough.memories[nearest].box, rough.boxes[nearest], strict=True)]
        left, top, right, bottom = rough.boxes[rough.frames[frame]]
        box = [left + min(added[0], 0), top + min(added[1], 0), right + max(added[2], 0), bottom + max(added[3], 0)]
        return ObjectCrop(self.video[frame], window_around(box, self.tracker.size), frame, target)

    def segment(self) -> dict[int, list[CropMask]]:
        """Return for each object a mask in each of its frames, or none if SAM agrees with it on no anchor."""
        on_anchors = self.recall_again(self.remember_anchors())
        done = {(mask.crop.target, mask.crop.frame) for mask in on_anchors}
        wanted = [(target, frame) for target, rough in self.objects.items() if rough.memories for frame in rough.frames]
        crops = [self.recall_crop(*pair) for pair in wanted if pair not in done]
        crops += [mask.crop._replace(window=mask.wider) for mask in on_anchors if mask.wider]
        groups = defaultdict(list)
        for crop in crops:
            groups[self.memory_count(crop)].append(crop)
        recalled = (mask for group in groups.values() for mask in self.tracker.segment(group, self.recall))
        masks: dict[int, list[CropMask]] = {target: [] for target in self.objects}
        for mask in chain((mask for mask in on_anchors if not mask.wider), recalled):
            masks[mask.crop.target].append(mask._replace(embedding=()))  # Those of all frames would fill the memory.
        return masks
