"""No tensor on the host meets one on a GPU, which CI can show only on a device that pretends to be one."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.cuda.is_available(), reason="`pytest --device cuda` has a real one")
def test_every_interface_runs_on_a_pretend_device():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/on_a_pretend_device.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
