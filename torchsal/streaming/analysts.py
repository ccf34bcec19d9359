"""What a stream asks of a model for each window."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from ..longterm.handover import Handover, drafts_of
from ..ops import resize
from ..result import Result
from ..runtime.stage import Stage
from ..vision.drafts import Draft, finished, helping
from ..vision.frames import as_kernel_input, working_size
from .stillness import Stillness


class AnyModel:
    """Calls a module on each window. It sees whole frames, and remembers nothing of the last window."""

    looks_ahead = False  # Whether `analyse` has a use for frames from beyond the window.
    resting = False  # Whether the last window rested, and its shot goes on.

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.guard = helping(model, Stage())
        self.length = None
        if isinstance(model, torch.fx.GraphModule):  # `torch.export` fixes the number of frames.
            self.length = model.graph.find_nodes(op="placeholder")[0].meta["val"].shape[0]

    def running(self) -> AbstractContextManager[None]:
        """Return the context for work on the model's behalf: its precision, and its choice of kernels."""
        return self.guard.running()

    def keep(self, frames: Tensor) -> Tensor:
        """Return what the analysis needs of `(n, 3, H, W)` frames."""
        return frames

    def rests(self, parts: list[Tensor], shared: int, ahead: Tensor | None) -> bool:
        """Whether a window needs no analysis: nothing moves in its `parts` or after them, and no object waits."""
        return False

    def analyse(self, video: Tensor, batches: list[slice], shared: int, ahead: Tensor | None) -> list[Draft]:
        """Return a draft of each of a window's `batches`. Its last `shared` frames will be the next one's first."""
        if self.length is not None:
            video = video[torch.arange(self.length, device=video.device).clamp(max=len(video) - 1)]
        fields = self.model(video)
        if isinstance(fields, Tensor) or len(fields) != len(Result._fields) or len(fields[0]) != len(video):
            raise ValueError("expected a model that returns saliency, mask, boxes and confidence for each frame")
        return [finished(Result(*(field[batch].clone() for field in fields))) for batch in batches]


class LongTerm(AnyModel):
    """Runs a `LongTermSaliency`, eager or scripted, which hands what it learned from one window to the next.

    Args:
        model: the model.
        stillness: tells which windows the model need not see. With `None` it sees all.
        refined: whether its refinement runs.
    """

    LARGE = 3  # A frame of more than this many times the working size is not kept as it is,
    KEPT = 2  # but at this many times, which leaves room to crop bars.

    looks_ahead = True
    model: Any

    def __init__(self, model: nn.Module, stillness: Stillness | None, refined: bool) -> None:
        super().__init__(model)
        self.stillness, self.refined = stillness, refined
        self.handover: Handover | None = None

    def keep(self, frames: Tensor) -> Tensor:
        readable, side = as_kernel_input(frames, self.model.precision), self.model.short_side
        if min(frames.shape[2:]) <= self.LARGE * side:
            return readable
        small = resize(readable, *working_size(frames.shape[2], frames.shape[3], self.KEPT * side))
        return small.mul_(255).round_().to(torch.uint8) if frames.dtype == torch.uint8 else small

    def rests(self, parts: list[Tensor], shared: int, ahead: Tensor | None) -> bool:
        if self.stillness is None or not (self.resting or sum(map(len, parts)) >= self.stillness.LEAST_FRAMES):
            return False
        rests = self.stillness(*(part[:: self.stillness.STRIDE] for part in parts), *([] if ahead is None else [ahead]))
        rests = rests and (self.handover is None or not bool((self.handover.maps > 0.5).any()))
        self.resting, self.handover = rests and shared > 0, None if rests else self.handover
        return rests

    def analyse(self, video: Tensor, batches: list[slice], shared: int, ahead: Tensor | None) -> list[Draft]:
        sketch, handover = self.model.sketch(video, self.handover, shared, ahead, self.refined)
        self.handover = handover if shared else None
        return drafts_of(self.model, sketch, video.shape[2:], batches)
