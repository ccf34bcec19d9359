"""Builds the kernel libraries. Each is optional, and why one is missing is recorded for `torchsal info`."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

COMMON = ["-std=c++20", "-O3", "-shared", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
HOST = ["-fPIC", "-fvisibility=hidden"]
VECTORISE = ["-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-Wno-psabi"]
PACKAGE = Path("torchsal/ops")


class NotBuilt(Exception):
    """The message says why, in one line."""


def torch_flags() -> list[str]:
    folder = Path(torch.__file__).parent
    return [f"-I{folder / 'include'}", f"-L{folder / 'lib'}", "-ltorch_cpu"]


def run_compiler(command: list[str]) -> str:
    """Return what `command` prints."""
    name = Path(command[0]).name
    if not shutil.which(command[0]):
        raise NotBuilt(f"no {name} was found at install time")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode != 0:
        errors = [line for line in done.stderr.splitlines() if "error" in line or "fatal" in line]
        raise NotBuilt(f"{name} failed at install time: {errors[0] if errors else done.returncode}")
    return done.stdout


def architecture_flags(nvcc: str) -> list[str]:
    """Target each architecture of `TORCH_CUDA_ARCH_LIST`, or else of torch's own build, that `nvcc` supports."""
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    wanted = re.findall(r"(\d+)[af]?(\+PTX)?", (listed or torch._C._cuda_getArchFlags() or "").replace(".", ""))
    supported = re.findall(r"\d+", run_compiler([nvcc, "--list-gpu-code"]))
    machine_code = sorted({int(number) for number, _ in wanted if number in supported})
    if not machine_code:
        raise NotBuilt(f"nvcc supports none of the architectures of {'TORCH_CUDA_ARCH_LIST' if listed else 'torch'}")
    # PTX lets the driver compile for a newer GPU than nvcc knows.
    portable = [number for number in machine_code if (str(number), "+PTX") in wanted] if listed else machine_code[-1:]
    flags = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in machine_code]
    return flags + [f"-gencode=arch=compute_{number},code=compute_{number}" for number in portable]


def build_cpu(folder: Path) -> None:
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), *COMMON, *HOST, *VECTORISE]
    run_compiler([*compiler, "csrc/cpu.cpp", *torch_flags(), "-o", str(folder / "_cpu.so")])


def build_cuda(folder: Path) -> None:
    """Build the kernels, and with the same options the probe that says whether they can launch."""
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    nvcc = str(home / "bin/nvcc") if "CUDA_HOME" in os.environ or not shutil.which("nvcc") else "nvcc"
    run_compiler([nvcc, "--version"])
    if torch.version.cuda is None:
        raise NotBuilt("it was built against a torch without CUDA")
    compiler = [nvcc, *COMMON, "--threads=0", "-DUSE_CUDA", f"-Xcompiler={','.join(HOST)}", *architecture_flags(nvcc)]
    run_compiler([*compiler, "csrc/probe.cu", "-o", str(folder / "_probe.so")])
    run_compiler([*compiler, "csrc/cuda.cu", *torch_flags(), "-ltorch_cuda", "-o", str(folder / "_cuda.so")])


def fault_of(build: Callable[[Path], None], folder: Path) -> str:
    try:
        build(folder)
    except NotBuilt as error:
        return str(error)
    return ""


class BuildKernels(build_ext):
    """Calls the compilers itself: torch's builder needs a visible GPU and fails when a compiler is missing."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def run(self) -> None:
        folder = PACKAGE if self.inplace or self.editable_mode else self.build_lib / PACKAGE
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob("_*.so"):
            stale.unlink()
        with ThreadPoolExecutor() as pool:
            cpu, cuda = pool.map(fault_of, [build_cpu, build_cuda], [folder, folder])
        (folder / "_build.json").write_text(json.dumps({"cpu": cpu, "cuda": cuda}))


if __name__ == "__main__":
    setup(
        ext_modules=[
            Extension(f"torchsal.ops._{name}", [], optional=True, py_limited_api=True)
            for name in ("cpu", "cuda", "probe")
        ],
        cmdclass={"build_ext": BuildKernels},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
