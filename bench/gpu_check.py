"""Build the kernels for this machine's GPU, then test, sanitise and time them: make gpu-check

It needs no network. It uses the packages that are installed and the wheels that `make gpu-wheels` collected, and
skips by name what needs any other. With --device cpu it rehearses every step. The last step prints each goal for
speed beside its figure, and says which were missed. A miss does not fail the check.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
WHEELS = ROOT / ".wheels"
# What GPU images often lack. Each is the name of a module, and in lower case the start of its wheel's name.
CARRIED = ("av", "pythoncdt", "kornia", "kornia_rs", "shapely")
CPU_PATIENCE = 10  # A rehearsal may take this many times as long.
TESTS = "ops vision editing fusion/test_rounds.py longterm online test_methods.py test_streaming.py"
# Each kernel once on a small input, and once on NaN. Under a sanitizer every allocation and launch is slow.
SANITISED = "(test_equals_its_reference and size1 and dtype0) or nan or (orthogonal_rows_have and not large)"


class Step(NamedTuple):
    """A command, the seconds that it may take on a GPU, and the modules and programs that it needs."""

    name: str
    seconds: int
    command: list[str]
    modules: tuple[str, ...] = ()
    program: str = sys.executable
    environment: tuple[tuple[str, str], ...] = ()


def has(module: str) -> bool:
    return PathFinder.find_spec(module, [*sys.path, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]) is not None


def unpack_wheels(site: Path) -> None:
    """Make the collected wheels of missing packages importable by the steps, and leave the environment as it is."""
    wheels = [str(wheel) for wheel in WHEELS.glob("*.whl") if not has(wheel.name.split("-")[0].lower())]
    if wheels:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", str(site), *wheels], check=True)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))


def preparation(device: str) -> list[Step]:
    """Return the steps without which no other makes sense."""
    import torch

    if device == "cpu":
        architecture = "9.0"
    elif torch.cuda.is_available():
        architecture = "{}.{}".format(*torch.cuda.get_device_capability(device))
    else:
        raise SystemExit("torch sees no GPU; rehearse with DEVICE=cpu")
    kind = device.split(":")[0]
    status = f"from torchsal.ops import kernel_status as s; print(s()); assert s()['{kind}_kernels']"
    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    return [
        Step("build", 240, build, environment=(("TORCH_CUDA_ARCH_LIST", architecture),)),
        Step("launch", 30, [sys.executable, "-c", status]),
    ]


def checks(device: str, clip: Path | None, scratch: Path) -> list[Step]:
    python, where = [sys.executable, "-m"], ["--device", device]
    pytest = [*python, "pytest", "-q", "-rs", "--skip-missing", *where]
    workers = ["-n", "4"] if has("xdist") and (os.cpu_count() or 1) >= 8 else []
    tests = [
        *pytest,
        *workers,
        *(f"tests/{name}" for name in TESTS.split()),
        "-m",
        "not pretrained",
        "-k",
        "not read_backs and not reads_back and not more_calls and not real_clips",
    ]
    small, testing = [*pytest, "tests/ops/test_kernels.py", "-k", SANITISED], ("pytest", "hypothesis")
    command = ["run", str(clip)] if clip else ["demo"]
    offline = (("HF_HUB_OFFLINE", "1"),)  # The pretrained models are timed only if they are there already.

    def sanitised(tool: str) -> Step:
        if device == "cpu":
            return Step(f"{tool}, without the sanitizer", 50, small, testing)
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=torchsal"]
        return Step(tool, 50, sanitizer + small, testing, sanitizer[0], (("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),))

    return [
        Step(command[0], 40, [*python, "torchsal", *command, "-o", str(scratch / "out"), *where], ("av", "kornia")),
        Step("tests", 200, tests, testing),
        sanitised("memcheck"),
        sanitised("synccheck"),
        Step("kernels", 60, [*python, "bench.kernels", *where], ("kornia",)),
        Step("stages", 35, [*python, "bench.stages", *where], ("kornia",)),
        Step("goals", 180, [*python, "bench.throughput", *where], ("av", "kornia", "scipy"), environment=offline),
    ]


def run(step: Step, patience: int) -> str:
    """Return how the step ended, starting with passed, skipped or FAILED."""
    print(f"== {step.name}", flush=True)
    lacking = [module for module in step.modules if not has(module)] + [step.program] * (not shutil.which(step.program))
    if lacking:
        return f"skipped: needs {', '.join(lacking)}"
    start, limit = time.monotonic(), step.seconds * patience
    code = subprocess.call(["timeout", str(limit), *step.command], cwd=ROOT, env=os.environ | dict(step.environment))
    if code:
        return f"FAILED: {f'not done in {limit} s' if code == 124 else f'exit status {code}'}"
    return f"passed in {time.monotonic() - start:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--clip", type=Path, help="a video for `torchsal run`, in place of the demo")
    options = parser.parse_args()
    patience, endings = CPU_PATIENCE if options.device == "cpu" else 1, {}
    with tempfile.TemporaryDirectory() as scratch:
        unpack_wheels(Path(scratch, "site"))
        print("missing:", ", ".join(module for module in CARRIED if not has(module)) or "nothing", flush=True)
        needed = preparation(options.device)
        for step in needed + checks(options.device, options.clip and options.clip.resolve(), Path(scratch)):
            endings[step.name] = run(step, patience)
            if step in needed and endings[step.name].startswith("FAILED"):
                break
    print("\n".join(f"{name}: {ending}" for name, ending in endings.items()))
    sys.exit(any(ending.startswith("FAILED") for ending in endings.values()))


if __name__ == "__main__":
    main()
