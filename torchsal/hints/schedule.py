"""Which hint holds on which frames of a shot."""

import sys
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..runtime.transfer import send
from .hint import Hint, report_split
from .prompts import PromptedFrame

Visibility = Callable[[list[int], range], np.ndarray]
"""Takes detected ids and frames. Returns for each frame whether it shows any of those objects."""


class HintSpan(NamedTuple):
    """The frames from `start` up to `stop` on which a `target`'s `hint` holds, which was given on `frame`.

    `object_id` is the detected object that the hint selects, or 0 if it gives a seed.
    """

    target: int
    hint: Hint
    frame: int
    start: int
    stop: int
    object_id: int = 0

    def rows(self, frames: range) -> slice:
        """Return the rows that the span has in a batch of these `frames`."""
        return slice(max(self.start - frames.start, 0), max(self.stop - frames.start, 0))


def _switch_frame(between: range, scores: np.ndarray | None = None) -> int:
    """Return the first frame of the later of two hints: of those with the highest `scores`, the nearest to half way.

    `between` has the frames after the earlier hint, up to and with the later one's.
    """
    frames = np.array(between) if scores is None else np.array(between)[scores == scores.max()]
    return int(frames[np.abs(frames - (between.start - 1 + between[-1]) // 2 - 1).argmin()])


def _target_spans(target: int, prompts: list[PromptedFrame], visibility: Visibility) -> dict[int, HintSpan]:
    """Divide a shot among a target's `prompts`, by their frames. Selections leave as few frames empty as they can."""
    switches = []
    for earlier, later in pairwise(prompts):
        between, scores = range(earlier.frame + 1, later.frame + 1), None
        if target not in earlier.seeded | later.seeded:
            before, after = (
                visibility([key for key, value in prompt.selections.items() if value == target], between).astype(int)
                for prompt in (earlier, later)
            )
            scores = np.cumsum(before - after) - (before - after)
        switches.append(_switch_frame(between, scores))
    pairs = zip(prompts, pairwise([0, *switches, sys.maxsize]), strict=True)
    return {prompt.frame: HintSpan(target, prompt.hints[target], prompt.frame, *ends) for prompt, ends in pairs}


def _separate_spans(spans: list[HintSpan], visibility: Visibility) -> list[HintSpan]:
    """Shorten the overlapping `spans` of one detected id, in order. They meet where it is not seen, if they can."""
    for index in range(1, len(spans)):
        earlier, later = spans[index - 1 : index + 1]
        if earlier.stop <= later.start:
            continue
        if not (earlier.hint.drops and later.hint.drops):
            report_split(earlier.hint, later.hint)
        between = range(earlier.frame + 1, later.frame + 1)
        switch = _switch_frame(between, ~visibility([later.object_id], between))
        spans[index - 1] = earlier._replace(stop=min(switch, earlier.stop))
        spans[index] = later._replace(start=max(switch, later.start))
    return spans


def schedule_hints(prompts: list[PromptedFrame], visibility: Visibility) -> tuple[list[HintSpan], list[HintSpan]]:
    """Return the spans of the selections and of the seeds, given a shot's `prompts` in order.

    Of two hints for one target, the nearer holds.
    """
    by_target, by_id = defaultdict(list), defaultdict(list)
    for prompt in prompts:
        for target in prompt.hints:
            by_target[target].append(prompt)
    spans = {target: _target_spans(target, its_prompts, visibility) for target, its_prompts in by_target.items()}
    for prompt in prompts:
        for object_id, target in prompt.selections.items():
            by_id[object_id].append(spans[target][prompt.frame]._replace(object_id=object_id))
    selections = [span for its_spans in by_id.values() for span in _separate_spans(its_spans, visibility)]
    return selections, [spans[target][prompt.frame] for prompt in prompts for target in prompt.seeded]


def selected_targets(selections: list[HintSpan], frames: range, ids: Tensor) -> Tensor:
    """Return the target that selects each pixel of the `frames`' `(n, h, w)` detected `ids`, or 0."""
    beyond = max(span.object_id for span in selections) + 1
    table = np.zeros((len(frames), beyond + 1), np.int64)
    for span in selections:
        table[span.rows(frames), span.object_id] = span.target
    return send(table, ids.device).gather(1, ids.flatten(1).long().clamp_(max=beyond)).view(ids.shape)


def prompt_weights(spans: list[HintSpan], frames: range, target_count: int, device: torch.device) -> Tensor:
    """Return `(n, target_count + 1)`: 1 on a target's prompted frame, less farther from it, and 0 outside its spans."""
    table = np.zeros((len(frames), target_count + 1), np.float32)
    for span in spans:
        rows = span.rows(frames)
        table[rows, span.target] = 1 / (1 + np.abs(np.array(frames[rows]) - span.frame))
    return send(table, device)
