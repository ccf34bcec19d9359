"""The commands on a stand-in for the models, so that their tests have exact answers: python -m tests.cli.double

The object is whatever is more red than green. Every fifth frame is an anchor, and a shot lasts eight frames.
Each shot has an id of its own.
"""

import importlib
import os
import time
from pathlib import Path

import torch

from torchsal.cli import cluster, main
from torchsal.errors import UnavailableError
from torchsal.result import Batch, ObjectTable, Result, mask_boxes

FIRST_ID = 1


def build_model(method, features, refine, *_):
    if refine:
        raise UnavailableError("--refine sam2 needs the sam extra")
    return torch.nn.Identity()


def export_model(model, path, native):
    Path(path).write_text(f"native={native}")


def stream_batches(model, frames, objects, **_):
    for index, frame in enumerate(frames):
        if min(frame.shape[1:]) < 8:
            raise ValueError("expected frames of at least 8x8")
        while index == 4 and Path(os.environ.get("HOLD_WHILE_EXISTS", "/no/such/file")).exists():
            time.sleep(0.02)
        time.sleep(float(os.environ.get("SECONDS_A_FRAME", 0)))
        mask = (frame[0] > frame[1])[None]
        box, confidence = mask_boxes(mask), torch.tensor([1 / (1 + index % 8)])
        result, number = Result(frame[:1] / 255, mask, box, confidence), FIRST_ID + index // 8
        seen = ObjectTable(torch.tensor([[number]]), box[None], mask.sum().view(1, 1), confidence[None])
        named = (number * mask.int(), seen) if objects else (None, None)
        yield Batch([frame], frame[None], result, index // 8, [index % 5 == 0], False, *named)


def install(patch=setattr):
    """Put the stand-ins in place with `patch`, such as `monkeypatch.setattr`."""
    for module, function in (("models", build_model), ("export", export_model), ("cli.run", stream_batches)):
        patch(importlib.import_module(f"torchsal.{module}"), function.__name__, function)


class RemoteDouble(cluster.RemoteModel):
    def start(self, settings):
        importlib.import_module("tests.cli.double").install()
        return super().start(settings)


if __name__ == "__main__":
    install()
    cluster.RemoteModel = importlib.import_module("tests.cli.double").RemoteDouble
    main()
