"""Following hinted targets with SAM 2's memory."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from ...hints.frames import Claims, SegmentedFrame
from ...hints.hint import Hint
from ...hints.marks import Mark
from ...runtime.stage import Stage
from ...runtime.transfer import send
from ...vision.sam2 import BOTTOM_RIGHT, INSIDE, SAM2, TOP_LEFT, Answers, Embedding
from .crops import Window, around, close_up, extents, placed, snapped, unit_boxes
from .prompting import Prompting

WHOLE_FRAME = [0.0, 0.0, 1.0, 1.0]
WIDENINGS = 2  # How often a window that cuts off its answer is made larger.


def _box(chance: Tensor) -> Window:
    return unit_boxes(chance[None]).flatten().tolist()


class Recollection:
    """One target, recalled in each frame from the hinted one and the last few. `seed` is its map in `frame`."""

    RECENT = 2  # Frames that are remembered beside the hinted one,
    SURE = 0.6  # of those whose answer SAM rates above this.
    SEARCH = 0.25  # A window grows by this share of the frame a side for each frame in which the thing is not seen.

    def __init__(self, sam: SAM2, frame: Tensor, seed: Tensor) -> None:
        self.sam, self.box, self.step, self.unseen = sam, _box(seed), [0.0, 0.0], 0
        self.chance, window = seed, around(self.box, seed.shape)
        image = sam.embed(close_up(frame, window, sam.size))
        self.hinted = sam.remember(image, close_up(seed[None], window, sam.size)[0] - 0.5)
        self.recent: deque[Tensor] = deque(maxlen=self.RECENT)

    def expected(self, size: torch.Size) -> Window:
        reach = self.SEARCH * self.unseen
        return around(
            [edge + self.step[index % 2] + (reach if index > 1 else -reach) for index, edge in enumerate(self.box)],
            size,
        )

    def recall(self, image: Embedding) -> tuple[Tensor, float]:
        """Return the best answer's `(1, h, w)` logits, and its rating, which is 0 if SAM finds the thing absent."""
        memories = torch.cat([self.hinted, *self.recent])[None]
        answers = self.sam.recall(image, memories, list(range(memories.shape[1])))
        quality, best = answers.quality[0].max(0, keepdim=True)
        return answers.logits[0, best], float(quality * (answers.presence[0, 0] > 0))

    def find(self, frame: Tensor) -> Tensor:
        """Move on to a `(3, H, W)` frame, and return the thing's map in it."""
        size = frame.shape[1:]
        window = self.expected(size)
        for attempt in range(WIDENINGS + 1):
            image = self.sam.embed(close_up(frame, window, self.sam.size))
            logits, quality = self.recall(image)
            box, wider = extents(logits, [window], size)[0]
            if quality == 0 or wider is None or attempt == WIDENINGS:
                break
            window = wider
        if quality == 0 or box is None:
            self.unseen, self.step = self.unseen + 1, [0.0, 0.0]
            return frame.new_zeros(size)
        if quality > self.SURE:
            self.recent.appendleft(self.sam.remember(image, logits, hard=False))
        moved = [(box[axis] + box[axis + 2] - self.box[axis] - self.box[axis + 2]) / 2 for axis in (0, 1)]
        self.box, self.step, self.unseen = box, [0.0, 0.0] if self.unseen else moved, 0
        return snapped(placed(logits[0], window, size), frame)


def _claims(memory: dict[int, Recollection], frame: Tensor) -> Claims:
    """Give each target a layer. The first is empty, so that there is one."""
    chance = torch.stack([torch.zeros_like(frame[0]), *(one.chance for one in memory.values())])
    targets = send(np.array([0, *memory]), chance.device)[:, None, None].expand_as(chance)
    return Claims(chance[None], targets[None])


class SAM2Propagator(Stage):
    """A `Follower` that asks `sam`. Hints speak of frames of `size`."""

    AS_GOOD = 0.1  # A click names the largest answer whose rating is within this of the best.

    def __init__(self, sam: SAM2, size: tuple[int, int]) -> None:
        super().__init__()
        self.sam, self.size, self.prompting = sam, size, Prompting()

    def ask(self, hint: Hint, found: Tensor | None, image: Embedding, window: Window) -> Tensor:
        """Return the `(1, h, w)` logits of what a point or a box means. `found` is the model's object there, if any."""
        if found is not None:
            return self.prompting(self.sam, image, close_up(found[None], window, self.sam.size // 4)[0]).logits
        corners = self.sam.mean.new_tensor(window).view(2, 2)
        places = corners.new_tensor(hint.box or hint.point).view(1, -1, 2) / corners.new_tensor(self.size[::-1])
        kinds = [TOP_LEFT, BOTTOM_RIGHT] if hint.box else [INSIDE]
        answers: Answers = self.sam.prompt(image, (places - corners[0]) / (corners[1] - corners[0]), kinds)
        good = answers.quality[0] >= answers.quality.max() - self.AS_GOOD
        return answers.logits[0, ((answers.logits[0] > 0).sum([1, 2]) * good).argmax(0, keepdim=True)]

    def outline(self, hint: Hint, view: SegmentedFrame, region: Tensor, found: Tensor | None) -> Tensor:
        found, shape = None if hint.box else found, region.shape
        window = WHOLE_FRAME
        if hint.box or found is not None:
            window = around(_box(region if found is None else found), shape)
        for attempt in range(WIDENINGS + 1):
            logits = self.ask(hint, found, self.sam.embed(close_up(view.frame[0], window, self.sam.size)), window)
            box, wider = extents(logits, [window], shape)[0]
            if wider is None or attempt == WIDENINGS:
                break
            window = wider
        if box is None:
            return torch.zeros_like(region)
        return placed(logits[0], window, shape)

    def prepare(self, view: SegmentedFrame) -> tuple[Tensor, ...]:
        return view.frame.unbind()

    def seed(
        self, memory: dict[int, Recollection] | None, frame: Tensor, mark: Mark, drawn: list[int]
    ) -> tuple[dict[int, Recollection], Claims]:
        memory = {target: one for target, one in (memory or {}).items() if target not in mark.hints}
        for target in sorted(mark.drawn):
            if mark.seeds is not None and (seed := mark.seeds.chance * (mark.seeds.targets == target)).any():
                memory[target] = Recollection(self.sam, frame, seed)
        return memory, _claims(memory, frame)

    def advance(self, memory: dict[int, Recollection], frame: Tensor) -> tuple[dict[int, Recollection], Claims]:
        for one in memory.values():
            one.chance = one.find(frame)
        return memory, _claims(memory, frame)
