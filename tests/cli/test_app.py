import json

import torch

from tests.cli.support import contents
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
