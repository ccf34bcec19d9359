"""Adapting the shipped weights to a user's own labelled frames."""

from collections.abc import Iterator

from torch import Tensor

from ..fusion.fitting import FitSchedule
from ..longterm.model import LongTermSaliency
from .batches import OwnBatches
from .labelled import LabelledClip
from .running import fit_model


def hold_out(clips: list[LabelledClip], one_in: int = 4) -> tuple[list[LabelledClip], list[LabelledClip]]:
    """Return the clips with the masks to fit on, and with those to score on.

    The second are the last of each clip, since a frame between two fitted ones would flatter the score. Of clips
    with a single mask, some are held out whole.
    """
    if sum(len(clip.masks) for clip in clips) < 2:
        raise ValueError("expected at least two labelled frames: one to fit on, and one to score on")
    fitted, scored, singles = [], [], 0
    for clip in clips:
        masks = sorted(clip.masks.items())
        singles += len(masks) == 1
        kept = len(masks) - max(len(masks) // one_in, 1) if len(masks) > 1 else int(singles % one_in != 2)
        fitted.append(clip._replace(masks=dict(masks[:kept])))
        scored.append(clip._replace(masks=dict(masks[kept:])))
    return [clip for clip in fitted if clip.masks], [clip for clip in scored if clip.masks]


def adapt(model: LongTermSaliency, clips: list[LabelledClip], batches: int, seed: int = 0) -> Iterator[Tensor]:
    """Fit the model's fusion further, gently, and yield the loss after each of the `batches`."""
    schedule = FitSchedule(batches, steps=3, frames=8, kept=8, memory=1e9, rate=0.002)
    return fit_model(model, OwnBatches(clips, model.short_side, seed), schedule, seed)
