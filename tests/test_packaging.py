"""Builds and installs, each run outside the checkout against the dependencies at hand."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.cli.support import images
from tests.io.footage import write_folder
from tests.scenes import fit, moving

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
ALONE = ["--no-deps", "--no-build-isolation"]

pytestmark = pytest.mark.packaging


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    skipped = shutil.ignore_patterns(".*", "*.so", "_build.json", "build", "*.egg-info", "__pycache__", "out")
    shutil.copytree(ROOT, folder, ignore=skipped)
    return folder


def installed(tmp_path, requirement, environment=None):
    """Install, find an object, and return what `info` says."""
    subprocess.run([*PIP, "install", *ALONE, "--target", tmp_path / "site", requirement], env=environment, check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "text": True}
    where = subprocess.check_output([sys.executable, "-c", "import torchsal; print(torchsal.__file__)"], **options)
    assert where.startswith(str(tmp_path / "site"))
    video, truth = moving(4)
    write_folder(tmp_path / "frames", video.permute(0, 2, 3, 1).numpy())
    command = [tmp_path / "site/bin/torchsal", "run", "frames", "-o", "found", "--save", "masks,report"]
    subprocess.run(command, check=True, **options)
    assert fit(torch.from_numpy(images(tmp_path / "found/masks") > 0), truth) > 0.9
    return json.loads(subprocess.check_output([tmp_path / "site/bin/torchsal", "info", "--json"], **options))


def test_a_wheel_built_without_nvcc_has_cpu_kernels(source, tmp_path):
    compiler = """sh -c 'c++ "$@" -O0' c++"""  # Optimising takes minutes, and the install has shown that it works.
    environment = os.environ | {"CUDA_HOME": str(tmp_path), "CXX": compiler}
    subprocess.run([*PIP, "wheel", *ALONE, "--wheel-dir", tmp_path, source], env=environment, check=True)
    info = installed(tmp_path, next(tmp_path.glob("*.whl")))
    assert (info["cpu_kernels"], info["cuda_kernels"]) == (True, False)
    assert "no nvcc" in info["cuda_reason"]


def test_an_install_from_git_without_a_compiler_runs_on_the_references(source, tmp_path):
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    environment = os.environ | {"CUDA_HOME": str(tmp_path), "CXX": str(tmp_path / "c++")}
    info = installed(tmp_path, f"git+{source.as_uri()}", environment)
    assert (info["cpu_kernels"], info["cuda_kernels"]) == (False, False)
    assert "no c++" in info["cpu_reason"]
