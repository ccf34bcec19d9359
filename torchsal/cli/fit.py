"""`torchsal fit`: adapt the shipped weights to labelled frames, and score them before and after."""

import io
import math
from pathlib import Path

import torch
from rich.progress import Progress
from torch import nn

from torchsal.cli.terminal import print_message
from torchsal.longterm.model import LongTermSaliency
from torchsal.models import state_without_pretrained
from torchsal.training.fine_tuning import fine_tune, hold_out
from torchsal.training.labelled import read_set
from torchsal.training.scoring import mean_scores, score_clip


def fit_weights(model: nn.Module, data: Path, output: Path, batches: int, bars: Progress) -> str:
    """Write the adapted state dict to `output`, and return a table of the scores."""
    if not isinstance(model, LongTermSaliency) or model.fusion is None:
        raise ValueError("expected a model that has a fusion to fit")
    if model.classifier is None and model.confirmation is not None:
        cause = "the fusion reads the features of the default DINOv2 alone"
        print_message(f"warning: {cause}, so it is fitted without these")
    fitted, scored = hold_out(read_set(data))
    before = mean_scores([score_clip(model, clip) for clip in bars.track(scored, description="scoring")])
    for _ in bars.track(fine_tune(model, fitted, batches), batches, description="fitting"):
        pass
    after = mean_scores([score_clip(model, clip) for clip in bars.track(scored, description="scoring again")])
    # Given a path, torch would store its name. Given a file, it would hide why that cannot be written.
    torch.save(state_without_pretrained(model), archive := io.BytesIO())
    output.write_bytes(archive.getvalue())
    if after.jaccard < before.jaccard:
        advice = "label more frames, or keep the shipped weights"
        print_message(f"warning: the held-out frames score lower than before; {advice}")

    counts = [sum(len(clip.masks) for clip in clips) for clips in (fitted, scored)]
    rows = [f"Labelled frames: {counts[0]} fitted, {counts[1]} held out and scored", f"{'':6}  {'J':>5}  {'F':>5}"]
    for title, scores in (("before", before), ("after", after)):
        cells = ["-" if math.isnan(score) else f"{score:.3f}" for score in (scores.jaccard, scores.f1)]
        rows.append(f"{title:6}  {cells[0]:>5}  {cells[1]:>5}")
    return "\n".join(rows)
