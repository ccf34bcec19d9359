import pytest

from torchsal.ops import use_kernels


@pytest.fixture(params=["kernel", "reference"])
def build(request):
    """Switches a module to its kernels, and then to its references."""
    return lambda module: use_kernels(module, request.param == "kernel")
