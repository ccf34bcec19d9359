"""The parts of the benchmarks that follow the package's names."""

import pytest

from bench.kernels import LargestCalls, operator_function
from tests.scenes import moving
from torchsal import LongTermSaliency, ops


@pytest.mark.skipif(not ops.kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_each_operator_of_the_model_can_be_timed():
    with LargestCalls() as largest:
        LongTermSaliency()(moving(4).video)
    assert "opponent" in largest.calls
    for name, (_, arguments) in largest.calls.items():
        assert operator_function(name)(*arguments) is not None, name
