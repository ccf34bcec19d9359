"""`batch --ray` on a real Ray instance."""

import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock

import psutil
import pytest

from tests.cli.support import ROOT, contents, environment, scene, started, wait_until
from tests.io.footage import write_video
from torchsal.cli.pool import WorkerPool, plan_workers

pytest.importorskip("ray")


class Cluster(NamedTuple):
    """The head's process, its addresses, the environment, and the file that holds workers mid-clip."""

    head: subprocess.Popen
    address: str
    client_address: str
    env: dict
    hold: Path

    def scale_up(self):
        """Start the node that can run workers, unless it is up."""
        print(file=self.head.stdin, flush=True)
        assert self.head.stdout.readline()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    hold = tmp_path_factory.mktemp("ray") / "hold"
    env = environment(
        HOLD_WHILE_EXISTS=str(hold),
        CUDA_VISIBLE_DEVICES="98,99",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system: use 127.0.0.1, and probe no outside address.
    )
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,  # Short enough for a socket's name.
        subprocess.Popen(
            [sys.executable, ROOT / "tests/cli/ray_head.py", scratch],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as head,
    ):
        address, client_address = head.stdout.readline().split()
        assert address.startswith("127.0.0.1:")
        yield Cluster(head, address, client_address, env, hold)


def writers(head, folder):
    """Return the cluster's processes that have a file open under `folder`."""
    found = []
    for child in psutil.Process(head.pid).children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path.startswith(str(folder)) for file in child.open_files()):
                found.append(child)
    return found


def test_a_cluster_that_starts_with_no_worker_and_loses_one_mid_clip(cli, tmp_path, cluster):
    head, address, _, env, hold = cluster
    (tmp_path / "in").mkdir()
    for count in (8, 10, 12):
        write_video(tmp_path / f"in/{count}.mp4", scene(count)[0], audio="aac")
    (tmp_path / "in/bad.mp4").touch()
    hold.touch()
    with started("batch", "in", "-o", "spread", "--ray", address, env=env, cwd=tmp_path) as process:
        assert any("Waiting for a Ray worker: no node with a CPU is up" in line for line in process.stderr)
        cluster.scale_up()
        wait_until(lambda: len(list(tmp_path.glob("spread/**/masks/00003.png"))) == 2, process)
        workers = writers(head, tmp_path / "spread")
        assert len(workers) == 2
        workers[0].kill()
        hold.unlink()
        log = process.communicate()[1]
    assert process.returncode == 1
    assert log.count("its worker died") == 1
    assert "bad.mp4: the file is empty" in log
    assert "3 done, 0 skipped, 1 failed" in log
    cli("batch", "in", "-o", "local", "--device", "cpu")
    assert contents(tmp_path / "spread") == contents(tmp_path / "local")


def test_a_client_outside_the_cluster_hears_why_workers_cannot_load_a_model(tmp_path, clip, cluster):
    arguments = ("--ray", cluster.client_address, "--refine", "sam2", "--device", "cpu")
    cluster.scale_up()
    with started("batch", clip, "-o", tmp_path / "out", *arguments, env=cluster.env) as process:
        assert process.communicate()[1].splitlines()[-1] == "error: --refine sam2 needs the sam extra"
    assert process.returncode == 1


def test_an_address_with_no_cluster(cli, clip):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"cannot reach a Ray cluster at {address}" in cli("batch", clip, "-o", "out", "--ray", address).error()


def test_a_gpu_number_that_no_worker_sees_is_refused(cli, clip, tmp_path):
    assert "use --device cuda," in cli("batch", clip, "-o", "out", "--ray", "auto", "--device", "cuda:1").error()
    assert not (tmp_path / "out").exists()


def test_a_client_without_grpc_is_told_the_extra(cli, clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    assert "pip install '.[ray]'" in cli("batch", clip, "-o", "out", "--ray", "ray://127.0.0.1:1").error()


@pytest.mark.parametrize(
    ("nodes", "device", "workers", "cpus_gpus_room"),
    [
        ([{}], "cuda", None, (1, 1, 0)),
        ([{"CPU": 4}], "cuda", 3, (1, 1, 0)),
        ([{"CPU": 4}, {"CPU": 16, "GPU": 4}], "", None, (2, 1, 4)),
        ([{"CPU": 4}, {"CPU": 16, "GPU": 4}], "cpu", None, (2, 0, 10)),
        ([{"CPU": 1}] * 4, "", None, (1, 0, 4)),
        ([{"CPU": 8}], "", 8, (1, 0, 8)),
    ],
)
def test_workers_are_sized_to_fit_the_nodes(nodes, device, workers, cpus_gpus_room):
    assert plan_workers(nodes, device, workers) == cpus_gpus_room


@pytest.mark.parametrize(("gpus", "device"), [(0, "cpu"), (1, None)])
def test_a_worker_that_was_given_no_gpu_takes_none(gpus, device):
    ray, settings = Mock(), Mock(device=None, _replace=Mock)
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 2, "GPU": gpus}}]
    WorkerPool(ray, object, settings, "", 1).resize(1)
    assert ray.remote().options().remote().start.remote.call_args.args[0].device == device
