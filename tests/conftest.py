import os

import pytest
import torch
from hypothesis import settings

# On OpenMP, importing pymatting would give torch a thread for each core, and parallel workers would spin in turns.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the tensor tests run, such as cpu or cuda")
    parser.addoption("--skip-missing", action="store_true", help="skip the tests that need a package which is missing")


def missing_package(config, error):
    """Return the other people's package whose absence caused `error`, if such tests are to be skipped."""
    while error is not None and config.getoption("--skip-missing"):
        if isinstance(error, ModuleNotFoundError) and error.name.split(".")[0] not in ("torchsal", "tests", "bench"):
            return error.name
        error = error.__cause__
    return None


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if package := missing_package(self.config, error):
                pytest.skip(f"{self.nodeid} needs {package}", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception as error:
        if package := missing_package(item.config, error):
            pytest.skip(f"needs {package}")
        raise


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def device(request):
    return torch.empty(0, device=request.config.getoption("--device")).device


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
