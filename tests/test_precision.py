"""The guard against TF32, in processes of their own: torch cannot undo a write to these settings."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, torch
from torchsal.runtime.stage import Stage

backends, cudnn = torch.backends, torch.backends.cudnn

def followed(setting, guarded):
    exec(setting)
    if guarded:
        with Stage().running():
            assert cudnn.conv.fp32_precision == "ieee", setting
    seen = []
    for general in (backends.fp32_precision, "ieee", "tf32", "none"):
        backends.fp32_precision = general
        seen.append((cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision, backends.cuda.matmul.fp32_precision))
    print(seen, flush=True)

for setting in sys.argv[1:]:
    for guarded in (False, True):
        if os.fork() == 0:
            followed(setting, guarded)
            os._exit(0)
        assert os.wait()[1] == 0
"""
SETTINGS = [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "cudnn.fp32_precision = 'tf32'",
    "cudnn.conv.fp32_precision = 'tf32'",
    "cudnn.allow_tf32 = True",
    "cudnn.allow_tf32 = False; backends.fp32_precision = 'tf32'",
]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_stage_runs_without_tf32_and_leaves_every_setting_as_it_was():
    done = subprocess.run([sys.executable, "-c", SCRIPT, *SETTINGS], capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert len(lines) == 2 * len(SETTINGS), done.stderr
    assert lines[::2] == lines[1::2]
