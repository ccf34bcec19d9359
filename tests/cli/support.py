"""Footage with a known object, and ways to look at what a command did."""

import csv
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]


def scene(count=12, height=48, width=64):
    """Return frames in which a red square moves 2 pixels a frame over green, and its masks. Frame 6 has none."""
    truth = np.zeros((count, height, width), bool)
    for index in set(range(count)) - {6}:
        truth[index, 10:30, 4 + 2 * index : 24 + 2 * index] = True
    return np.where(truth[..., None], (200, 60, 50), (40, 160, 90)).astype(np.uint8), truth


def images(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))])


def rows(folder):
    with (folder / "boxes.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """Return every file under `folder` by its relative name."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def environment(**extra):
    """Return the environment for a process that uses the double."""
    return os.environ | {"PYTHONPATH": str(ROOT)} | extra


@contextmanager
def started(*arguments, env, **options):
    """Start `torchsal` on the double in a process of its own, which ends with the block."""
    command = [sys.executable, "-m", "tests.cli.double", *map(str, arguments)]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    """Return the first true value of `condition()`, which must come while `process` runs."""
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert process.poll() is None, process.communicate()[1]
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return value
