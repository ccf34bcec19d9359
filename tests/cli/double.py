"""The commands on a stand-in for the models, so that their tests have exact answers: python -m tests.cli.double

The object is whatever is more red than green. Every fifth frame is an anchor, and a shot lasts eight frames.
Each shot has an id of its own.
"""

import os
import time
from pathlib import Path

import torch

from torchsal.cli import Engine, main
from torchsal.errors import UnavailableError
from torchsal.result import Batch, Result, Seen, mask_boxes


class SeesRed(Engine):
    first_id = 1

    def build(self, settings):
        if settings.refine:
            raise UnavailableError("--refine sam2 needs the sam extra")
        return torch.nn.Identity()

    def export(self, model, path, native):
        Path(path).write_text(f"native={native}")

    def stream(self, model, frames, replay, objects, **_):
        for index, frame in enumerate(frames):
            if min(frame.shape[1:]) < 8:
                raise ValueError("expected frames of at least 8x8")
            while index == 4 and Path(os.environ.get("HOLD_WHILE_EXISTS", "/no/such/file")).exists():
                time.sleep(0.02)
            mask = (frame[0] > frame[1])[None]
            shown = frame if replay is None else next(replay)
            box, confidence = mask_boxes(mask), torch.tensor([1 / (1 + index % 8)])
            result, number = Result(frame[:1] / 255, mask, box, confidence), self.first_id + index // 8
            seen = Seen(torch.tensor([[number]]), box[None], mask.sum().view(1, 1), confidence[None])
            named = (number * mask.int(), seen) if objects else (None, None)
            yield Batch([shown], shown[None], result, index // 8, [index % 5 == 0], False, *named)


if __name__ == "__main__":
    main(engine=SeesRed())
