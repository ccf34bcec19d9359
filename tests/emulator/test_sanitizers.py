"""The real CUDA source on the CPU, under sanitizers. `make test` leaves these out; `make test-kernels` runs them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT, TORCH = Path(__file__).parents[2], Path(torch.__file__).parent
FLAGS = ["-std=c++20", "-DTORCH_TARGET_VERSION=0x020a000000000000", f"-I{TORCH / 'include'}"]
HOST = ["c++", *FLAGS, "-O1", "-g1", "-fopenmp-simd", "-Wno-psabi", "-pthread"]
LINK = [f"-L{TORCH / 'lib'}", "-ltorch_cpu"]

pytestmark = pytest.mark.kernels


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


@pytest.mark.parametrize("source", ["tests/emulator/library.cpp", "csrc/cpu.cpp"])
def test_kernels_equal_their_references_with_no_bad_access(tmp_path, source):
    for name in ("torchsal", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    sanitize = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run(*HOST, *sanitize, "-shared", "-fPIC", ROOT / source, *LINK, "-o", tmp_path / "torchsal/ops/_cpu.so")
    preload = " ".join(run("c++", f"-print-file-name={name}").strip() for name in ("libasan.so", "libstdc++.so"))
    environment = os.environ | {"LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0"}
    tests = ["tests/ops/test_kernels.py", "-q", "-x", "-s", "-k", "not opcheck and not gradient and not large"]
    report = run(sys.executable, "-m", "pytest", *tests, cwd=tmp_path, env=environment)
    assert re.search(r"\d+ passed", report)
    assert "skipped" not in report


def test_cooperating_threads_do_not_race(tmp_path):
    run(*HOST, "-fsanitize=thread", ROOT / "tests/emulator/races.cpp", "-o", tmp_path / "races")
    assert "ThreadSanitizer" not in run("setarch", "-R", tmp_path / "races")


def test_no_cuda_kernel_spills_registers(tmp_path):
    options = ["-O3", "-DUSE_CUDA", "-cubin", "-arch=sm_90", "-Xptxas=-v"]
    report = run("nvcc", *FLAGS, *options, ROOT / "csrc/cuda.cu", "-o", tmp_path / "kernels.cubin")
    spills = re.findall(r"(\d+) bytes spill (?:stores|loads)", report)
    assert len(spills) >= 2 * report.count("Compiling entry function") > 40
    assert set(spills) == {"0"}
