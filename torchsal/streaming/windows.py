"""Runs a model over overlapping windows of each shot."""

from collections.abc import Container, Iterable, Iterator

import torch
from torch import Tensor

from ..vision.drafts import Draft, blank, faded, spans, with_copies
from ..vision.frames import as_kernel_input, check_video
from ..vision.shots import CutScore
from .analysts import AnyModel
from .scout import Scout


def _last(parts: list[Tensor], count: int) -> list[Tensor]:
    """Return views of the last `count` frames in `parts`."""
    found: list[Tensor] = []
    for part in reversed(parts):
        if count > 0:
            found.insert(0, part[-count:])
        count -= len(part)
    return found


class Windows:
    """The state of one stream. See `torchsal.stream`.

    Args:
        analyst: runs the model.
        scout: finds later frames.
        window: as in `stream`.
        overlap: likewise.
        longest: the most frames in a draft.
        copies: the short side of each draft's `small` copies, if it gets them.
    """

    SAME = 0.015  # After a still window, frames that differ by less than this on average are not tested for a cut,
    SPARSE = 16  # going by one row and column in this many.

    def __init__(
        self, analyst: AnyModel, scout: Scout, window: int, overlap: int, longest: int, copies: int | None
    ) -> None:
        if not 0 < 2 * overlap <= window:
            raise ValueError(f"expected an overlap from 1 to half the window of {window}, got {overlap}")
        self.analyst, self.scout, self.longest, self.copies = analyst, scout, longest, copies
        self.window = min(window, analyst.length or window)
        self.overlap = min(overlap, self.window // 2)
        self.cut_score: CutScore = scout.cut_score
        self.shot, self.taken, self.waiting = 0, 0, 0
        self.score = torch.full([1], CutScore.USUAL, device=scout.device)
        self.last: Tensor | None = None
        self.sparse: Tensor | None = None
        self.pending: list[Tensor] = []
        self.fading: list[Draft] = []

    def batch_length(self) -> int:
        """Return how many frames to pass at once: an equal part of those that each window adds."""
        return spans(0, self.window - self.overlap, self.longest)[0].stop

    def flush(self, shared: int) -> Iterator[Draft]:
        """Analyse the pending frames, and yield all but the last `shared`, which stay for the next window."""
        parts, done = [part for part in self.pending if len(part)], self.waiting - shared
        self.pending, self.waiting = _last(parts, shared), shared
        fading = sum(len(draft.anchors) for draft in self.fading)
        batches = spans(0, fading, self.longest) + spans(fading, done, self.longest)
        every = batches + spans(done, done + shared, self.longest)
        with self.analyst.running():
            looks_ahead = shared > 0 and self.analyst.looks_ahead
            ahead = self.scout.ahead(self.taken - 1, parts[-1][-1:]) if looks_ahead else None
            if self.analyst.rests(parts, shared, ahead):
                drafts = [blank(batch.stop - batch.start, self.score) for batch in every]
            else:
                parts = [torch.cat(parts)]
                drafts = self.analyst.analyse(parts[0], every, shared, ahead)
            shares = torch.arange(1, fading + 1, device=self.score.device) / (fading + 1)
            for index, earlier in enumerate(self.fading):
                drafts[index] = faded(earlier, drafts[index], shares[batches[index]])
            drafts, self.fading = drafts[: len(batches)], drafts[len(batches) :]
            for index, batch in enumerate(batches):
                if self.copies is not None and not drafts[index].blank:
                    parts = [torch.cat(parts)] if len(parts) > 1 else parts
                    drafts[index] = with_copies(drafts[index], parts[0][batch], self.copies)
        del parts
        while drafts:
            yield drafts.pop(0)._replace(shot=self.shot)

    def find_cuts(self, frames: Tensor) -> list[bool]:
        """Return whether each frame follows a cut."""
        frames = as_kernel_input(frames, frames)
        sparse = frames[:, :, :: self.SPARSE, :: self.SPARSE] / (255 if frames.dtype == torch.uint8 else 1)
        earlier, self.sparse = self.sparse, sparse[-1:]
        if self.analyst.resting:
            steps = sparse.diff(dim=0, prepend=earlier).abs_().mean([1, 2, 3])
            if float(steps.amax()) < self.SAME:
                self.last = self.cut_score.thumbnail(frames[-1:])
                return [False] * len(frames)
        thumbnails = self.cut_score.thumbnail(frames)
        before = torch.cat([thumbnails[:1] if self.last is None else self.last, thumbnails[:-1]])
        scores = torch.cat([self.score.to(thumbnails), self.cut_score(thumbnails, before)])
        if self.last is None:
            scores[1] = scores[0]
        self.last, self.score = thumbnails[-1:], scores[-1:]
        return self.cut_score.is_cut(scores[1:], scores[:-1]).tolist()

    def run(self, batches: Iterable[Tensor], seams: Container[int]) -> Iterator[Draft]:
        for frames in batches:
            check_video(frames)
            with self.analyst.running():
                frames = self.analyst.keep(frames)
                cuts = self.find_cuts(frames)
            start = 0
            for index, cut in enumerate(cuts):
                seam = self.taken in seams
                ends = seam or cut
                if self.waiting and (ends or self.waiting == self.window):
                    self.pending.append(frames[start:index])
                    start = index
                    yield from self.flush(0 if ends else self.overlap)
                self.shot, self.taken, self.waiting = self.shot + (cut and not seam), self.taken + 1, self.waiting + 1
            self.pending.append(frames[start:])
        if self.waiting:
            yield from self.flush(0)
