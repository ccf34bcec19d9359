"""Builds the two kernel libraries. Each is optional, and why one is missing is recorded for `torchsal info`."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

COMMON = ["-std=c++20", "-O3", "-shared", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
HOST = ["-fPIC", "-fvisibility=hidden"]
VECTORISE = ["-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-Wno-psabi"]
ARCHITECTURES = "7.5;8.0;9.0+PTX"


def torch_folder() -> Path:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        raise RuntimeError("torch must be installed to build torchsal")
    return Path(spec.origin).parent


def cpu_command() -> list[str]:
    return [*shlex.split(os.environ.get("CXX", "c++")), *COMMON, *HOST, *VECTORISE, "csrc/cpu.cpp"]


def cuda_command() -> list[str]:
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    nvcc = str(home / "bin/nvcc") if "CUDA_HOME" in os.environ or not shutil.which("nvcc") else "nvcc"
    targets = []
    for entry in os.environ.get("TORCH_CUDA_ARCH_LIST", ARCHITECTURES).replace(";", " ").split():
        number = entry.removesuffix("+PTX").replace(".", "")
        targets.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if entry.endswith("+PTX"):
            targets.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return [nvcc, *COMMON, "-DUSE_CUDA", f"-Xcompiler={','.join(HOST)}", *targets, "csrc/cuda.cu", "-ltorch_cuda"]


class BuildKernels(build_ext):
    """Calls the compilers itself: torch's builder needs a visible GPU and fails when a compiler is missing."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def run(self) -> None:
        folder = Path("torchsal/ops") if self.inplace or self.editable_mode else Path(self.build_lib, "torchsal/ops")
        folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as pool:
            cpu = pool.submit(self.compile, cpu_command(), folder / "_cpu.so")
            cuda = pool.submit(self.compile, cuda_command(), folder / "_cuda.so")
        (folder / "_build.json").write_text(json.dumps({"cpu": cpu.result(), "cuda": cuda.result()}))

    def compile(self, command: list[str], target: Path) -> str:
        """Return why `target` could not be built, or nothing."""
        target.unlink(missing_ok=True)
        if not shutil.which(command[0]):
            return f"no {Path(command[0]).name} was found at install time"
        torch = torch_folder()
        if "-ltorch_cuda" in command and not (torch / "lib/libtorch_cuda.so").exists():
            return "it was built against a torch without CUDA"
        paths = [f"-I{torch / 'include'}", f"-L{torch / 'lib'}", "-ltorch_cpu", "-o", str(target)]
        done = subprocess.run(command + paths, capture_output=True, text=True, check=False)
        print(done.stdout + done.stderr, file=sys.stderr)
        if done.returncode == 0:
            return ""
        errors = [line for line in done.stderr.splitlines() if "error" in line or "fatal" in line]
        return f"{Path(command[0]).name} failed at install time: {errors[0] if errors else done.returncode}"


setup(
    ext_modules=[
        Extension(f"torchsal.ops._{name}", [], optional=True, py_limited_api=True) for name in ("cpu", "cuda")
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
