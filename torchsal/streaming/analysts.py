"""What a stream asks of a model for each window."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..longterm.handover import Handover
from ..ops import resize, use_kernels
from ..result import Result
from ..vision.frames import as_kernel_input, working_size
from ..vision.letterbox import Picture
from ..vision.output import full_size, result_of
from ..vision.stage import Stage


class Draft(NamedTuple):
    """One frame of an analysed window. `finish` takes that frame, `(1, 3, H, W)`, and returns its `Result`."""

    finish: Callable[[Tensor], Result]
    anchor: bool


class AnyModel:
    """Calls a module on each window. It sees whole frames, and remembers nothing of the last window."""

    looks_ahead = False  # Whether `analyse` has a use for frames from beyond the window.

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.guard = use_kernels(Stage(), all(getattr(part, "kernels", True) for part in model.modules()))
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
        return [Draft(partial(_as_it_is, result), False) for result in results]


def _as_it_is(result: Result, frames: Tensor) -> Result:
    return result


def _upsampled(
    maps: Tensor, guide: Tensor, confidence: Tensor, picture: Picture, size: torch.Size, frames: Tensor
) -> Result:
    """Bring `maps` to the size of `frames`. `picture` lies within copies of those of `size`."""
    scales = [frames.shape[2 + axis] / size[axis] for axis in (0, 0, 1, 1)]
    picture = Picture(*(round(edge * scale) for edge, scale in zip(picture, scales, strict=True)))
    return result_of(full_size(maps, guide, frames, picture), confidence)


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
        anchors, drafts = sketch.anchors.tolist(), []
        for index in range(len(video)):
            fields = [field[index, None] for field in (sketch.maps, sketch.guide, sketch.confidence)]
            if index >= len(video) - shared:  # Copies, or the few frames that wait would hold on to the whole window.
                fields = [field.clone() for field in fields]
            maps, guide, confidence = fields
            finish = partial(_upsampled, maps, guide, confidence, sketch.picture, video.shape[2:])
            drafts.append(Draft(finish, index in anchors))
        return drafts
