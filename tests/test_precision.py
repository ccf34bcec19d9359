"""The models keep TF32 out of their convolutions, and leave the process's settings to its owner."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.scenes import moving
from torchsal import KeyObjectTracker, LongTermSaliency


def settings():
    cudnn = torch.backends.cudnn
    return cudnn.allow_tf32, cudnn.fp32_precision, cudnn.conv.fp32_precision, torch.backends.fp32_precision


class Convolutions(TorchDispatchMode):
    """Notes whether each convolution may use TF32, and the settings at that time."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if "conv" in function.__name__:
            self.seen.add((function is not torch.ops.aten._convolution.default or args[12], settings()))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("work", [LongTermSaliency().objects, KeyObjectTracker()], ids=["objects", "tracker"])
def test_no_convolution_uses_tf32_and_no_setting_changes(work):
    before, video = settings(), moving(3).video
    with Convolutions() as convolutions:
        work(video)
    assert convolutions.seen == {(False, before)}
