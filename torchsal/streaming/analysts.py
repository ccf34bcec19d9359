"""What a stream asks of a model for each window."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from ..longterm.handover import Handover, drafts_of
from ..ops import resize, use_kernels
from ..ops.switch import uses_kernels
from ..result import Result
from ..vision.drafts import Draft, finished
from ..vision.frames import as_kernel_input, working_size
from ..vision.stage import Stage


class AnyModel:
    """Calls a module on each window. It sees whole frames, and remembers nothing of the last window."""

    looks_ahead = False  # Whether `analyse` has a use for frames from beyond the window.

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.guard = use_kernels(Stage(), uses_kernels(model))
        self.length = None
        if isinstance(model, torch.fx.GraphModule):  # `torch.export` fixes the number of frames.
            self.length = model.graph.find_nodes(op="placeholder")[0].meta["val"].shape[0]

    def running(self) -> AbstractContextManager[None]:
        """Return the context for work on the model's behalf: its precision, and its choice of kernels."""
        return self.guard.running()

    def keep(self, frames: Tensor) -> Tensor:
        """Return a copy of what the analysis needs of one frame, `(1, 3, H, W)`."""
        return frames.clone()

    def analyse(self, video: Tensor, shared: int, ahead: Tensor | None) -> list[Draft]:
        """Analyse a window whose last `shared` frames will be the next one's first."""
        count = len(video)
        if self.length is not None:
            video = video[torch.arange(self.length, device=video.device).clamp(max=count - 1)]
        fields = self.model(video)
        if isinstance(fields, Tensor) or len(fields) != len(Result._fields) or len(fields[0]) != len(video):
            raise ValueError("expected a model that returns saliency, mask, boxes and confidence for each frame")
        results = [Result(*(field[index, None].clone() for field in fields)) for index in range(count)]
        return [finished(result) for result in results]


class LongTerm(AnyModel):
    """Runs a `LongTermSaliency`, eager or scripted, which hands what it learned from one window to the next."""

    LARGE = 3  # A frame of more than this many times the working size is not kept as it is,
    KEPT = 2  # but at this many times, which leaves room to crop bars.

    looks_ahead = True
    model: Any
    handover: Handover | None = None

    def keep(self, frames: Tensor) -> Tensor:
        copy, side = as_kernel_input(frames, self.model.precision), self.model.short_side
        if min(frames.shape[2:]) <= self.LARGE * side:
            return copy.clone()
        small = resize(copy, *working_size(frames.shape[2], frames.shape[3], self.KEPT * side))
        return (255 * small).round().to(torch.uint8) if frames.dtype == torch.uint8 else small

    def analyse(self, video: Tensor, shared: int, ahead: Tensor | None) -> list[Draft]:
        sketch, handover = self.model.sketch(video, self.handover, shared, ahead)
        self.handover = handover if shared else None
        return drafts_of(sketch, video.shape[2:], shared)
