"""The real CUDA source on the CPU, under sanitizers. `make test` leaves these out; `make test-kernels` runs them."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from tests.scenes import assert_same, fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency

ROOT, TORCH = Path(__file__).parents[2], Path(torch.__file__).parent
FLAGS = ["-std=c++20", "-DTORCH_TARGET_VERSION=0x020a000000000000", f"-I{TORCH / 'include'}"]
HOST = ["c++", *FLAGS, "-O1", "-g1", "-fopenmp-simd", "-Wno-psabi", "-pthread"]
LINK = [f"-L{TORCH / 'lib'}", "-ltorch_cpu"]

pytestmark = pytest.mark.kernels


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module", params=["tests/emulator/library.cpp", "csrc/cpu.cpp"])
def sanitised(request, tmp_path_factory):
    """Return a function that runs Python in a copy of the package whose CPU library is the sanitised source."""
    folder = tmp_path_factory.mktemp("package")
    for name in ("torchsal", "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)
    sanitize = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    if request.param == "csrc/cpu.cpp":
        sanitize.append("-O0")  # With its vector loops unrolled and checked, it takes minutes to compile.
    run(*HOST, *sanitize, "-shared", "-fPIC", ROOT / request.param, *LINK, "-o", folder / "torchsal/ops/_cpu.so")
    preload = " ".join(run("c++", f"-print-file-name={name}").strip() for name in ("libasan.so", "libstdc++.so"))
    environment = os.environ | {"LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0"}
    return partial(run, sys.executable, cwd=folder, env=environment)


def test_kernels_equal_their_references_with_no_bad_access(sanitised):
    tests = ["tests/ops/test_kernels.py", "tests/ops/test_grouping.py"]
    report = sanitised("-m", "pytest", *tests, "-q", "-x", "-s", "-k", "not opcheck and not gradient and not large")
    assert re.search(r"\d+ passed", report)
    assert "skipped" not in report


BOTH_MODELS = """
import os, sys, torch, torchsal
assert torchsal.ops.kernel_status()["cpu_kernels"] and torchsal.ops.native.FOLDER.is_relative_to(os.getcwd())
video = torch.load(sys.argv[1])
torch.save([tuple(model(video)) for model in (torchsal.LongTermSaliency(), torchsal.KeyObjectTracker())], sys.argv[1])
"""


def test_both_models_give_the_installed_kernels_result(sanitised, tmp_path):
    video, truth = moving(3, (64, 80))
    torch.save(video, tmp_path / "clip.pt")
    sanitised("-c", BOTH_MODELS, tmp_path / "clip.pt")
    for found, model in zip(torch.load(tmp_path / "clip.pt"), (LongTermSaliency(), KeyObjectTracker()), strict=True):
        assert_same(found, model(video))
        assert fit(found[1][2:], truth[2:]) > 0.8


def test_cooperating_threads_do_not_race(tmp_path):
    run(*HOST, "-fsanitize=thread", ROOT / "tests/emulator/races.cpp", "-o", tmp_path / "races")
    assert "ThreadSanitizer" not in run("setarch", "-R", tmp_path / "races")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Return the assembler's report on each kernel for an H100, and each one's PTX, by mangled name."""
    folder = tmp_path_factory.mktemp("cubin")
    options = ["-O3", "-DUSE_CUDA", "-cubin", "-arch=sm_90", "-Xptxas=-v", "--keep"]
    report = run("nvcc", *FLAGS, *options, ROOT / "csrc/cuda.cu", cwd=folder)
    reports = {part.split("'")[0]: part for part in report.split("Compiling entry function '")[1:]}
    return reports, {part.split("(")[0]: part for part in (folder / "cuda.ptx").read_text().split(".entry ")[1:]}


def in_float32(kernels, body):
    [found] = [text for name, text in kernels.items() if f"{body}If" in name]
    return found


def test_no_cuda_kernel_spills_registers(compiled):
    assert len(compiled[0]) > 40
    assert all(", 0 bytes spill stores, 0 bytes spill loads" in report for report in compiled[0].values())


def test_the_flows_steps_touch_no_memory_but_the_shared(compiled):
    assert " 0 bytes stack frame" in in_float32(compiled[0], "RelaxTiles")
    code = in_float32(compiled[1], "RelaxTiles")
    step = code[code.index("st.shared") : code.rindex("ld.shared")]
    assert "ld.shared.v2" in step
    assert ".global" not in step


@pytest.mark.parametrize("body", ["AlignFrames", "ProposalCosts"])
def test_a_pixel_of_features_is_one_load(body, compiled):
    assert len(re.findall(r"ld\.global\S*\.v4\.[fbu]32", in_float32(compiled[1], body))) >= 5


def test_a_row_is_smoothed_by_a_warp(compiled):
    assert "shfl.sync" in in_float32(compiled[1], "SmoothRows")
