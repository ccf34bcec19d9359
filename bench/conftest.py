import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
import torch

from bench.clips import DATA
from bench.goals import verdict

PEERS = Path(__file__).parents[1] / ".peers"
ROWS = []


@pytest.fixture(autouse=True)
def _two_threads():
    torch.set_num_threads(2)
    cv2.setNumThreads(2)


@pytest.fixture(scope="session")
def footage():
    if not DATA.exists():
        pytest.skip("needs the DAVIS training clips")
    return DATA / "videos/bear.mp4"


@pytest.fixture
def with_peers():
    """Runs a script that sees the packages in .peers, and returns the number that it prints."""
    environment = os.environ | {"PYTHONPATH": str(PEERS), "PYTHONDONTWRITEBYTECODE": "1"}
    return lambda *command: float(subprocess.check_output([sys.executable, *map(str, command)], env=environment))


@pytest.fixture
def race(benchmark):
    """Times our work and the peer's in turns, so that both meet the same load, and notes the ratio of their bests.

    `peer` returns its own seconds. The table says if the target was missed. That does not fail: times are noisy.
    """

    def run(name, ours, peer, target, note="", rounds=3):
        theirs = []

        def turn():
            time.sleep(0.3)  # Each side's idle threads spin for a while, and would slow the other's.
            theirs.append(peer())
            time.sleep(0.3)

        benchmark.pedantic(ours, setup=turn, rounds=rounds)
        best = benchmark.stats["min"]
        ratio = best / min(theirs)
        benchmark.extra_info.update(peer=min(theirs), ratio=ratio)
        ending = target and verdict(ratio, target, at_most=True)
        ROWS.append((name, f"{1000 * best:.0f}", f"{1000 * min(theirs):.0f}", f"{ratio:.3f}", target, ending, note))

    return run


@pytest.fixture
def timed():
    def seconds(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return lambda work: lambda: seconds(work)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        "| Work | Ours, ms | Peer, ms | Ratio | Target | Verdict | Quality |\n" + "|---" * 7 + "|"
    )
    for row in ROWS:
        terminalreporter.write_line(f"| {' | '.join(map(str, row))} |")
