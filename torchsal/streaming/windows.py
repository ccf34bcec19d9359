"""Runs a model over overlapping windows of each shot."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from ..result import FrameResult, Result
from ..vision.frames import as_kernel_input, check_video
from ..vision.output import result_of
from ..vision.shots import CutScore, after_pair, first_shot
from .analysts import AnyModel, Draft
from .scout import Scout


def _fade(earlier: Result, later: Result, share: float) -> Result:
    saliency = torch.lerp(earlier.saliency, later.saliency, share)
    return result_of(saliency, torch.lerp(earlier.confidence, later.confidence, share))


class Windows:
    """The state of one stream. See `torchsal.stream`."""

    def __init__(
        self, analyst: AnyModel, device: torch.device, window: int, overlap: int, scout: Iterator[Tensor]
    ) -> None:
        if not 0 < 2 * overlap <= window:
            raise ValueError(f"expected an overlap from 1 to half the window of {window}, got {overlap}")
        self.analyst, self.device = analyst, device
        self.window = min(window, analyst.length or window)
        self.overlap = min(overlap, self.window // 2)
        self.cut_score, self.shots = CutScore().to(device), first_shot()
        self.scout, self.taken = Scout(scout, self.keep, self.cut_score), 0
        self.pending: list[Tensor] = []
        self.fading: list[Draft] = []

    def keep(self, frame: Tensor) -> Tensor:
        check_video(frame[None])
        return self.analyst.keep(frame[None].to(self.device))

    def flush(self, shared: int, replay: Iterator[Tensor]) -> Iterator[FrameResult]:
        """Analyse the pending frames, and yield all but the last `shared`, which stay for the next window."""
        video, done = torch.cat(self.pending), len(self.pending) - shared
        self.pending = self.pending[done:]
        with self.analyst.running():
            looks_ahead = shared > 0 and self.analyst.looks_ahead
            ahead = self.scout.ahead(self.taken - 1, video[-1:]) if looks_ahead else None
            drafts = self.analyst.analyse(video, shared, ahead)
        del video
        earlier, self.fading = self.fading, drafts[done:]
        for index, draft in enumerate(drafts[:done]):
            frame = next(replay, None)
            if frame is None:
                raise ValueError("replay has fewer frames than the stream")
            large = frame[None].to(self.device)
            with self.analyst.running():
                result = draft.finish(large)
                if index < len(earlier):
                    result = _fade(earlier[index].finish(large), result, (index + 1) / (len(earlier) + 1))
            saliency, mask, box, confidence = (field[0] for field in result)
            yield FrameResult(frame, saliency, mask, box, confidence, self.shots.cuts, draft.anchor)

    def run(self, frames: Iterable[Tensor], replay: Iterator[Tensor]) -> Iterator[FrameResult]:
        previous = None
        for frame in frames:
            with self.analyst.running():
                kept = self.keep(frame)
                thumbnail, shots = self.cut_score.thumbnail(as_kernel_input(kept, kept)), self.shots
                if previous is not None:
                    shots = after_pair(shots, float(self.cut_score(thumbnail, previous)))
            if shots.cuts > self.shots.cuts:
                yield from self.flush(0, replay)
            elif len(self.pending) == self.window:
                yield from self.flush(self.overlap, replay)
            self.pending.append(kept)
            previous, self.shots, self.taken = thumbnail, shots, self.taken + 1
        if self.pending:
            yield from self.flush(0, replay)
