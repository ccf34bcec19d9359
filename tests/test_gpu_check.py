"""`make gpu-check` keeps to its time, and goes on past what fails."""

import sys
import time

import pytest

from bench import gpu_check, throughput
from bench.gpu_check import Step, run
from bench.throughput import Trial


def python(name, code, seconds=20, modules=()):
    return Step(name, seconds, [sys.executable, "-c", code], modules)


def test_a_step_ends_by_the_deadline():
    sleeping = python("sleep", "import time; time.sleep(60)")
    assert run(sleeping, 1, time.monotonic() + gpu_check.GRACE + 1.5) == "FAILED: not done in 1 s"
    assert run(sleeping, 1, time.monotonic()) == "FAILED: no time was left"


def test_the_report_has_every_step_after_one_that_fails(tmp_path, monkeypatch):
    later = [python("lacking", "", modules=("no_such_module",)), python("last", "")]
    monkeypatch.setattr(gpu_check, "builds", lambda *_: [python("build", "raise SystemExit(3)")])
    monkeypatch.setattr(gpu_check, "checks", lambda *_: later)
    monkeypatch.setattr(sys, "argv", ["", "--device=cpu", f"--report={tmp_path}/report.md"])
    monkeypatch.setenv("PYTHONPATH", "")
    with pytest.raises(SystemExit, match="True"):
        gpu_check.main()
    *_, build, lacking, last = (tmp_path / "report.md").read_text().splitlines()
    assert (build, lacking) == ("| build | FAILED: exit status 3 |", "| lacking | skipped: needs no_such_module |")
    assert last.startswith("| last | passed")


def test_a_goal_that_cannot_be_measured_leaves_a_row_and_the_next_is_measured(tmp_path, monkeypatch):
    trials = [Trial("first", "ms", lambda: 1 / 0, 2), Trial("second", "ms", lambda: 4.0, 2, at_most=True)]
    monkeypatch.setattr(throughput, "GROUPS", {"some": lambda _: trials})
    monkeypatch.setattr(sys, "argv", ["", "--device=cpu", f"--table={tmp_path}/table.md"])
    with pytest.raises(SystemExit, match="True"):
        throughput.main()
    assert (tmp_path / "table.md").read_text().splitlines() == [
        "| first | ms |  | at least 2 | NOT MEASURED: division by zero |",
        "| second | ms | 4 | at most 2 | MISSED by 2.00x |",
    ]
