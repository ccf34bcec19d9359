"""Propagating the hints' targets with SAM 2, which remembers each one's prompted frame and its last few frames."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from ...hints.frames import FloatFrames, TargetMaps
from ...hints.hint import Hint
from ...hints.prompts import PromptedFrame
from ...runtime.stage import Stage
from ...runtime.transfer import send
from ...vision.sam2 import BOTTOM_RIGHT, INSIDE, SAM2, TOP_LEFT, Embedding, MaskCandidates
from .crops import UnitBox, paste_logits, resized_crop, snap_to_edges, unit_boxes, window_around
from .prompting import ChosenMasks, MapPrompter
from .tracker import ObjectCrop, SAM2Tracker


def _best_candidate(candidates: MaskCandidates, scores: Tensor) -> ChosenMasks:
    """Return the candidate with the highest of the `(1, K)` `scores`."""
    best = scores.argmax(1)
    quality = candidates.quality[0, best]
    zero = torch.zeros_like(quality)
    return ChosenMasks(candidates.logits[0, best], quality, zero, zero.bool())


class SAM2Target:
    """One target, which starts from its `(h, w)` `seed` in a `(3, h, w)` `image`.

    Attributes:
        probability: its `(h, w)` map in the latest frame.
        box: its box in the latest frame that showed it.
        velocity: the x and y by which that box last moved.
        missed: the frames since it was last seen.
    """

    RECENT_FRAMES = 2  # This many recent frames are remembered, beside the prompted one.
    MIN_QUALITY = 0.6  # A frame is remembered only if the predicted IoU of its mask is above this.
    SEARCH_MARGIN = 0.25  # Each frame that misses the target moves the box's sides out by this share of the frame.

    def __init__(self, tracker: SAM2Tracker, image: Tensor, seed: Tensor) -> None:
        self.tracker, self.probability = tracker, seed
        self.box: UnitBox = unit_boxes(seed[None])[0].tolist()
        self.velocity, self.missed = [0.0, 0.0], 0
        crop = ObjectCrop(image, window_around(self.box, tracker.size))
        logits = resized_crop(seed[None], crop.window, tracker.sam.size)[0] - 0.5
        self.prompted_memory = tracker.sam.encode_memory(tracker.embed([crop]), logits)[0]
        self.recent_memories: deque[Tensor] = deque(maxlen=self.RECENT_FRAMES)

    def recall(self, crops: list[ObjectCrop], embedding: Embedding) -> ChosenMasks:
        """Decode the target's mask from its memories. This is a `MaskDecoder`, so it takes `crops`."""
        memories = torch.stack([self.prompted_memory, *self.recent_memories])
        candidates = self.tracker.recall(embedding, memories[None], [True], ages=list(range(len(memories))))
        return _best_candidate(candidates, candidates.quality)

    def advance(self, image: Tensor) -> None:
        """Find the target in the next frame."""
        margin, size = self.SEARCH_MARGIN * self.missed, self.tracker.size
        margins = -margin, -margin, margin, margin
        box = [edge + self.velocity[side % 2] + margins[side] for side, edge in enumerate(self.box)]
        [mask] = self.tracker.segment([ObjectCrop(image, window_around(box, size))], self.recall)
        if mask.box is None:
            self.probability, self.velocity = image.new_zeros(size), [0.0, 0.0]
            self.missed += 1
            return
        if mask.quality > self.MIN_QUALITY:
            self.recent_memories.extendleft(self.tracker.encode_memories([mask], hard=False))
        moved = [(mask.box[axis] + mask.box[axis + 2] - self.box[axis] - self.box[axis + 2]) / 2 for axis in (0, 1)]
        self.velocity = [0.0, 0.0] if self.missed else moved
        self.box, self.missed = mask.box, 0
        self.probability = snap_to_edges(paste_logits(mask.logits, mask.crop.window, size), image)


SAM2Targets = dict[int, SAM2Target]


def _target_maps(memory: SAM2Targets, image: Tensor) -> TargetMaps:
    """Give each target a layer. The first layer is empty, so that there always is one."""
    probability = torch.stack([torch.zeros_like(image[0]), *(target.probability for target in memory.values())])
    targets = send(np.array([0, *memory]), image.device)[:, None, None].expand_as(probability)
    return TargetMaps(probability[None], targets[None])


class SAM2Propagator(Stage):
    """A `Propagator` that uses SAM 2, for hints on frames of `size`."""

    QUALITY_SLACK = 0.1  # A point or a box means the largest mask whose predicted IoU is within this of the best.

    def __init__(self, sam: SAM2, prompter: MapPrompter, size: tuple[int, int]) -> None:
        super().__init__()
        self.sam, self.prompter, self.size = sam, prompter, size

    def segment(self, hint: Hint, frame: FloatFrames, region: Tensor, detected: Tensor | None) -> Tensor:
        tracker = SAM2Tracker(self.sam, self.prompter, region.shape)
        rough = region if hint.box else detected

        def prompt(crops: list[ObjectCrop], embedding: Embedding) -> ChosenMasks:
            if hint.point and detected is not None:
                return tracker.prompt(crops, embedding, [detected], allow_wholes=True)
            corners = self.sam.mean.new_tensor(crops[0].window).view(2, 2)
            points = corners.new_tensor(hint.box or hint.point).view(1, -1, 2) / corners.new_tensor(self.size[::-1])
            labels = [TOP_LEFT, BOTTOM_RIGHT] if hint.box else [INSIDE]
            candidates = self.sam.prompt(embedding, (points - corners[0]) / (corners[1] - corners[0]), labels)
            is_good = candidates.quality >= candidates.quality.max() - self.QUALITY_SLACK
            return _best_candidate(candidates, (candidates.logits > 0).sum([2, 3]) * is_good)

        box = [0.0, 0.0, 1.0, 1.0] if rough is None else unit_boxes(rough[None])[0].tolist()
        [mask] = tracker.segment([ObjectCrop(frame.images[0], window_around(box, region.shape))], prompt)
        return paste_logits(mask.logits, mask.crop.window, region.shape) if mask.box else torch.zeros_like(region)

    def prepare(self, frames: FloatFrames) -> tuple[Tensor, ...]:
        return frames.images.unbind()

    def seed(
        self, memory: SAM2Targets | None, frame: Tensor, prompt: PromptedFrame, all_targets: list[int]
    ) -> tuple[SAM2Targets, TargetMaps]:
        memory = {number: target for number, target in (memory or {}).items() if number not in prompt.hints}
        tracker, seeds = SAM2Tracker(self.sam, self.prompter, frame.shape[1:]), prompt.seeds
        for number in sorted(prompt.seeded):
            if seeds is not None and (seed := seeds.probability * (seeds.targets == number)).any():
                memory[number] = SAM2Target(tracker, frame, seed)
        return memory, _target_maps(memory, frame)

    def advance(self, memory: SAM2Targets, frame: Tensor) -> tuple[SAM2Targets, TargetMaps]:
        for target in memory.values():
            target.advance(frame)
        return memory, _target_maps(memory, frame)
