"""Runs a model over overlapping windows of each shot."""

from collections.abc import Container, Iterable, Iterator

import torch
from torch import Tensor

from ..vision.drafts import Draft, faded, small_copy
from ..vision.frames import as_kernel_input, check_video
from ..vision.shots import CutScore, after_pair, first_shot
from .analysts import AnyModel
from .scout import Scout


class Windows:
    """The state of one stream. See `torchsal.stream`. With `copies`, each draft gets its `small` one."""

    def __init__(
        self, analyst: AnyModel, device: torch.device, window: int, overlap: int, scout: Iterator[Tensor], copies: bool
    ) -> None:
        if not 0 < 2 * overlap <= window:
            raise ValueError(f"expected an overlap from 1 to half the window of {window}, got {overlap}")
        self.analyst, self.device, self.copies = analyst, device, copies
        self.window = min(window, analyst.length or window)
        self.overlap = min(overlap, self.window // 2)
        self.cut_score, self.shots = CutScore().to(device), first_shot()
        self.scout, self.taken = Scout(scout, self.keep, self.cut_score), 0
        self.pending: list[Tensor] = []
        self.fading: list[Draft] = []

    def keep(self, frame: Tensor) -> Tensor:
        check_video(frame[None])
        return self.analyst.keep(frame[None].to(self.device))

    def flush(self, shared: int) -> Iterator[Draft]:
        """Analyse the pending frames, and yield all but the last `shared`, which stay for the next window."""
        video, done = torch.cat(self.pending), len(self.pending) - shared
        self.pending = self.pending[done:]
        with self.analyst.running():
            looks_ahead = shared > 0 and self.analyst.looks_ahead
            ahead = self.scout.ahead(self.taken - 1, video[-1:]) if looks_ahead else None
            drafts = self.analyst.analyse(video, shared, ahead)
            copies = [small_copy(frame[None], self.analyst.model) if self.copies else None for frame in video[:done]]
        del video
        earlier, self.fading = self.fading, drafts[done:]
        for index, (draft, small) in enumerate(zip(drafts, copies, strict=False)):
            if index < len(earlier):
                draft = faded(earlier[index], draft, (index + 1) / (len(earlier) + 1))
            yield draft._replace(shot=self.shots.cuts, small=small)

    def run(self, frames: Iterable[Tensor], seams: Container[int]) -> Iterator[Draft]:
        previous = None
        for frame in frames:
            with self.analyst.running():
                kept = self.keep(frame)
                thumbnail, shots = self.cut_score.thumbnail(as_kernel_input(kept, kept)), self.shots
                if previous is not None and self.taken not in seams:
                    shots = after_pair(shots, float(self.cut_score(thumbnail, previous)))
            if shots.cuts > self.shots.cuts or (self.taken in seams and self.pending):
                yield from self.flush(0)
            elif len(self.pending) == self.window:
                yield from self.flush(self.overlap)
            self.pending.append(kept)
            previous, self.shots, self.taken = thumbnail, shots, self.taken + 1
        if self.pending:
            yield from self.flush(0)
