"""`objects` under `torch.use_deterministic_algorithms`."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.objects.scenes import crossing
from torchsal import Hint, KeyObjectTracker, LongTermSaliency, Matting
from torchsal.vision.motion import median_outside

# These raise on CUDA in that mode, and pass on the CPU.
REFUSED = ("median.dim", "nanmedian.dim", "kthvalue", "histc", "put.", "put_.", "max_unpool")


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator.__name__)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("build", [LongTermSaliency, KeyObjectTracker])
def test_no_operator_is_one_that_cuda_refuses(build):
    video = crossing(6, size=(48, 64)).video
    with Recording() as recording:
        Matting()(video, build().objects(video, [Hint(2, box=(8, 8, 40, 40))]).ids)
    assert len(recording.names) > 20
    assert [name for name in recording.names if name.startswith(REFUSED)] == []


def test_the_median_of_the_ground_is_nanmedians(device):
    values, marked = torch.randn(9, 2, 31), torch.rand(9, 1, 31) < torch.linspace(0, 1, 9).view(9, 1, 1)
    expected = values.masked_fill(marked, torch.nan).nanmedian(2)[0].nan_to_num()
    assert torch.equal(median_outside(values.to(device), marked.to(device)).cpu(), expected)
