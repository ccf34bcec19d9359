"""Runs the long-term method over overlapping windows of each shot."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.native import use_kernels
from ..result import FrameResult
from ..vision.cuts import CutScore, is_cut
from ..vision.frames import check_video, readable, working_size
from ..vision.output import result_of
from .patterns import Patterns
from .pipeline import LongTermSaliency, Memory


class Sketch(NamedTuple):
    """One frame's result at the working size. `box` is the picture within frames of `size`."""

    map: Tensor
    guide: Tensor
    confidence: Tensor
    anchor: bool
    box: list[int]
    size: torch.Size


class Windows:
    """The state of one stream. See `torchsal.stream`."""

    def __init__(self, model: LongTermSaliency, device: torch.device, window: int, overlap: int) -> None:
        if not 0 < 2 * overlap <= window:
            raise ValueError(f"expected an overlap from 1 to half the window of {window}, got {overlap}")
        self.model, self.device, self.window, self.overlap = model, device, window, overlap
        self.cut_score = CutScore().to(device)
        use_kernels(self.cut_score, model.resize.native)
        self.pending: list[Tensor] = []
        self.fading: list[Sketch] = []
        self.memory: Memory | None = None
        self.shot = 0

    def reduced(self, frame: Tensor) -> Tensor:
        """Return a copy of `frame` on the device, as `(1, 3, h, w)`, no larger than the analysis can use."""
        check_video(frame[None])
        copy, side = readable(frame[None].to(self.device), self.model.precision), self.model.short_side
        if min(frame.shape[1:]) <= 3 * side:
            return copy.clone()
        small = self.model.resize(copy, *working_size(frame.shape[1], frame.shape[2], 2 * side))
        return (255 * small).round().to(torch.uint8) if frame.dtype == torch.uint8 else small

    def analyse(self, keep: int) -> list[Sketch]:
        """Analyse the pending frames, and keep the last `keep` of them for the next window."""
        video, count = torch.cat(self.pending), len(self.pending)
        self.pending = self.pending[count - keep :]
        found = self.model.analyse(video, memory=self.memory)
        anchors = found.learned.anchors.tolist()
        carried = Patterns(*(field[-4:] for field in found.learned.patterns))
        self.memory = Memory(carried, found.maps[-keep:].clone()) if keep else None
        rows = zip(found.maps, found.frames, found.confidence, strict=True)
        return [Sketch(*row, index in anchors, found.box, video.shape[2:]) for index, row in enumerate(rows)]

    def draw(self, sketch: Sketch, frames: Tensor) -> Tensor:
        scales = [frames.shape[2 + axis] / sketch.size[axis] for axis in (0, 0, 1, 1)]
        box = [round(edge * scale) for edge, scale in zip(sketch.box, scales, strict=True)]
        return self.model.full_size(sketch.map[None], sketch.guide[None], frames, box)

    def flush(self, keep: int, replay: Iterator[Tensor]) -> Iterator[FrameResult]:
        sketches = self.analyse(keep)
        done, earlier = len(sketches) - keep, self.fading
        # Copies, or the few frames that wait would hold on to the whole window.
        self.fading = [s._replace(map=s.map.clone(), guide=s.guide.clone()) for s in sketches[done:]]
        for index, sketch in enumerate(sketches[:done]):
            frame = next(replay, None)
            if frame is None:
                raise ValueError("replay has fewer frames than the stream")
            large = frame[None].to(self.device)
            saliency, confidence = self.draw(sketch, large), sketch.confidence
            if index < len(earlier):
                share = (index + 1) / (len(earlier) + 1)
                saliency = torch.lerp(self.draw(earlier[index], large), saliency, share)
                confidence = torch.lerp(earlier[index].confidence, confidence, share)
            saliency, mask, box, confidence = (field[0] for field in result_of(saliency, confidence[None]))
            yield FrameResult(frame, saliency, mask, box, confidence, self.shot, sketch.anchor)

    def run(self, frames: Iterable[Tensor], replay: Iterator[Tensor]) -> Iterator[FrameResult]:
        previous, last = None, 0.2
        for frame in frames:
            small = self.reduced(frame)
            thumbnail = self.cut_score.thumbnail(small)
            score = last if previous is None else float(self.cut_score(thumbnail, previous))
            if is_cut(score, last):
                yield from self.flush(0, replay)
                self.shot += 1
            elif len(self.pending) == self.window:
                yield from self.flush(self.overlap, replay)
            self.pending.append(small)
            previous, last = thumbnail, score
        if self.pending:
            yield from self.flush(0, replay)
