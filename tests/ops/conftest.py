from contextlib import nullcontext

import pytest

from torchsal.ops import references


@pytest.fixture(params=["kernel", "reference"])
def both_ways(request):
    """Runs a test on the kernels, and then on the references."""
    with references() if request.param == "reference" else nullcontext():
        yield
