import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.cli.support import contents
from torchsal import models
from torchsal.cli.options.settings import parse_time
from torchsal.ops import kernel_status


def test_info_says_which_kernels_are_loaded_and_why(real_cli):
    status = kernel_status()
    facts = json.loads(real_cli("info", "--json").out)
    assert {name: facts[name] for name in status} == status
    assert facts["torch"] == torch.__version__
    text = real_cli("info").out
    assert f"CPU kernels   {'loaded' if status['cpu_kernels'] else 'not loaded'}" in text
    assert status["cuda_reason"] in text


def test_export_replaces_a_file_only_when_asked(cli, tmp_path):
    assert cli("export", "-o", "models/a.pt").code == 0
    assert "--overwrite" in cli("export", "-o", "models/a.pt", "--native").error()
    assert contents(tmp_path) == {"models/a.pt": b"native=False"}
    assert cli("export", "-o", "models/a.pt", "--native", "--overwrite").code == 0
    assert contents(tmp_path) == {"models/a.pt": b"native=True"}


@pytest.mark.parametrize("arguments", [["run"], ["run", "a", "-o", "b", "--method", "x"], ["nonsense"], ["info", "-x"]])
def test_wrong_usage_gets_the_usage_and_no_traceback(cli, arguments):
    result = cli(*arguments)
    assert (result.code, result.err[:15]) == (2, "Usage: torchsal")


def test_times_as_people_write_them(cli, clip):
    texts = {"90": 90, "1e2": 100, "1:30": 90, "1:30.1": 90.1, "00:01:30.5": 90.5, "1:2:03": 3723, "75:00": 4500}
    assert {text: parse_time(text) for text in texts} == texts
    for text in ("1:75", "1:60:00", "-1", "-0:30", "nan", "inf", "1:", "00:00:10:12", "soon", ""):
        result = cli("run", clip, "-o", "out", f"--end={text}")
        assert (result.code, "expected a time such as 90, 1:30" in result.err) == (2, True)


def test_running_out_of_gpu_memory_names_what_to_lower(real_cli, clip, tmp_path, monkeypatch):
    def allocate(stage, arguments):  # There is room for the flow of two frames.
        if len(arguments[0]) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nAnd more lines.")

    model = models.build_model()
    model.front_end.flow.register_forward_pre_hook(allocate)
    monkeypatch.setattr(models, "build_model", lambda *_: model)
    assert "lower --chunk-size" in real_cli("run", clip, "-o", "out").error()
    assert not (tmp_path / "out").exists()
    assert real_cli("run", clip, "-o", "out", "--chunk-size", 2).code == 0


@pytest.mark.parametrize("start", [["-m", "torchsal"], [Path(sys.executable).with_name("torchsal")]])
def test_help_does_not_wait_for_torch(start):
    done = subprocess.run([sys.executable, "-X", "importtime", *start, "run", "--help"], capture_output=True, text=True)
    assert "--weights" in done.stdout
    assert not {"torch", "numpy"} & {line.split()[-1] for line in done.stderr.splitlines()}
