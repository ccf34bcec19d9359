"""Build the kernels for this machine's GPU, then time, test and sanitise them: make gpu-check

It ends within ten minutes, and goes on past a step that fails. It leaves a report with each goal for speed beside its
figure, and with how each step ended. A missed goal does not fail the check. It needs no network: it uses the packages
that are installed and what `make gpu-wheels` collected, and skips by name what needs anything else. With --device cpu
it rehearses every step.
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

from .goals import TABLE_HEAD

ROOT = Path(__file__).parents[1]
WHEELS = ROOT / ".wheels"
SECONDS = 590  # What all steps together may take on a GPU.
GRACE = 5  # The seconds between asking a step to end and killing it.
CPU_PATIENCE = 10  # A rehearsal may take this many times as long.
TESTS = "ops vision editing fusion/test_rounds.py longterm online test_methods.py test_streaming.py"
# Each kernel once on a small input, and once on NaN. Under a sanitizer every allocation and launch is slow.
SANITISED = "(test_equals_its_reference and size1 and dtype0) or nan or (orthogonal_rows_have and not large)"
PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile", "--target")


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


def builds(device: str, site: Path) -> list[Step]:
    """Return the steps that build the kernels and install what is missing in `site`."""
    import torch

    if device == "cpu":
        architecture = "9.0"
    elif torch.cuda.is_available():
        architecture = "{}.{}".format(*torch.cuda.get_device_capability(device))
    else:
        raise SystemExit("torch sees no GPU; rehearse with DEVICE=cpu")
    target = (("TORCH_CUDA_ARCH_LIST", architecture),)
    steps = [Step("build", 240, [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], environment=target)]
    if wheels := [str(wheel) for wheel in WHEELS.glob("*.whl") if not has(wheel.name.split("-")[0].lower())]:
        steps.append(Step("wheels", 60, [*PIP, str(site), *wheels]))
    return steps


def checks(device: str, clip: Path | None, scratch: Path, table: Path) -> list[Step]:
    """Return the other steps, the most important first. Those that measure goals add their rows to `table`."""
    python, where = [sys.executable, "-m"], ["--device", device]
    status = f"from torchsal.ops import kernel_status as s; print(s()); assert s()['{device.split(':')[0]}_kernels']"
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
    hub = (("HF_HUB_OFFLINE", "1"),) + (("HF_HUB_CACHE", str(WHEELS / "hub")),) * (WHEELS / "hub").exists()

    def goals(group: str, seconds: int, *modules: str) -> Step:
        measure = [*python, "bench.throughput", group, "--table", str(table), *where]
        return Step(f"goals: {group}", seconds, measure, ("av", "scipy", *modules), environment=hub)

    def sanitised(tool: str) -> Step:
        if device == "cpu":
            return Step(f"{tool}, without the sanitizer", 50, small, testing)
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=torchsal"]
        return Step(tool, 50, sanitizer + small, testing, sanitizer[0], (("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),))

    return [
        Step("launch", 30, [sys.executable, "-c", status]),
        Step(command[0], 40, [*python, "torchsal", *command, "-o", str(scratch / "out"), *where], ("av",)),
        goals("models", 60),
        goals("command", 60),
        goals("assignment", 40),
        goals("pretrained", 70, "timm", "transformers"),
        Step("tests", 200, tests, testing),
        sanitised("memcheck"),
        sanitised("synccheck"),
        Step("stages", 35, [*python, "bench.stages", *where]),
        Step("kernels", 60, [*python, "bench.kernels", *where]),
    ]


def run(step: Step, patience: int, deadline: float) -> str:
    """Return how the step ended, starting with passed, skipped or FAILED. `deadline` is by `time.monotonic`."""
    print(f"== {step.name}", flush=True)
    lacking = [module for module in step.modules if not has(module)] + [step.program] * (not shutil.which(step.program))
    if lacking:
        return f"skipped: needs {', '.join(lacking)}"
    start = time.monotonic()
    if (limit := int(min(step.seconds * patience, deadline - start - GRACE))) < 1:
        return "FAILED: no time was left"
    timed = ["timeout", f"--kill-after={GRACE}", str(limit), *step.command]
    code = subprocess.call(timed, cwd=ROOT, env=os.environ | dict(step.environment))
    if (seconds := time.monotonic() - start) >= limit:
        return f"FAILED: not done in {limit} s"
    return f"FAILED: exit status {code}" if code else f"passed in {seconds:.0f} s"


def describe(device: str) -> str:
    import torch

    name = "A rehearsal on the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    return f"{name}, with {os.cpu_count()} host cores, under torch {torch.__version__}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--clip", type=Path, help="a video for `torchsal run`, in place of the demo")
    parser.add_argument("--report", type=Path, default=ROOT / "out/gpu-check.md", help="the file to write")
    options = parser.parse_args()
    patience, report = CPU_PATIENCE if options.device == "cpu" else 1, options.report.resolve()
    deadline = time.monotonic() + SECONDS * patience
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        paths = [str(scratch / "site"), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        first = builds(options.device, scratch / "site")
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(f"{describe(options.device)}\n\n{TABLE_HEAD}\n")
        endings = {step.name: run(step, patience, deadline) for step in first}
        PathFinder.invalidate_caches()
        for step in checks(options.device, options.clip and options.clip.resolve(), scratch, report):
            endings[step.name] = run(step, patience, deadline)
    rows = "".join(f"| {name} | {ending} |\n" for name, ending in endings.items())
    report.write_text(f"{report.read_text()}\n| Step | Ending |\n|---|---|\n{rows}")
    print(f"\n{report.read_text()}\nThis is in {report}.")
    sys.exit(any(ending.startswith("FAILED") for ending in endings.values()))


if __name__ == "__main__":
    main()
