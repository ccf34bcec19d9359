"""Stands in for the model, its stream and its export, so that the commands' tests have exact answers.

The object is whatever is more red than green. Every fifth frame is an anchor, and a shot lasts eight frames.
"""

import os
import time
from pathlib import Path

import torch

from torchsal.errors import UnavailableError
from torchsal.result import FrameResult, mask_boxes

MODULES = ("torchsal.models", "torchsal.streaming", "torchsal.export")


def build_model(method="longterm", features="color", refine=None, features_from=None, refine_from=None):
    if refine:
        raise UnavailableError("--refine sam2 needs the sam extra")
    return torch.nn.Identity()


def export_model(model, path, native=False):
    Path(path).write_text(f"native={native}")


def stream(model, frames, replay=None):
    for index, frame in enumerate(frames):
        if min(frame.shape[1:]) < 8:
            raise ValueError("expected frames of at least 8x8")
        while index == 4 and Path(os.environ.get("HOLD_WHILE_EXISTS", "/no/such/file")).exists():
            time.sleep(0.02)
        mask = frame[0] > frame[1]
        shown = frame if replay is None else next(replay)
        confidence = torch.tensor(1 / (1 + index % 8))
        yield FrameResult(
            shown, frame[0] / 255, mask, mask_boxes(mask[None])[0], confidence, index // 8, index % 5 == 0
        )
