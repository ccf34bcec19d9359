"""Spreads a batch over a Ray cluster, one model to a worker."""

import logging
import socket
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.progress import Progress

from torchsal.cli.batch import Job, Outcome, run_job
from torchsal.cli.options.settings import Settings, choose_device
from torchsal.cli.pool import WorkerPool
from torchsal.cli.terminal import describe_error, is_user_error, print_message
from torchsal.errors import UnavailableError, import_optional
from torchsal.ops.native import slow_gpu_notice
from torchsal.results.manifest import MANIFEST

ATTEMPTS = 3  # How often a clip is tried, if its workers die.


class RemoteModel:
    """A Ray actor that loads the model once, and runs jobs on it."""

    def start(self, settings: Settings) -> tuple[str, str]:
        """Load the model. Return the error if that fails, and any notice for the user."""
        try:
            self.settings, self.model = settings, settings.load_model()
        except Exception as error:
            if not is_user_error(error):
                raise
            return describe_error(error), ""
        device = choose_device(settings.device)
        return "", slow_gpu_notice(device.index) if device.type == "cuda" else ""

    def run(self, job: Job) -> Outcome:
        return run_job(job, self.settings, self.model, Progress(disable=True))


def run_on_ray(jobs: list[Job], settings: Settings, address: str, workers: int | None) -> Iterator[Outcome]:
    """Run the jobs on a model for each GPU of the cluster at `address`, or for each two CPUs without."""
    kind, _, index = (settings.device or "").partition(":")
    if kind == "cuda" and index not in ("", "0"):
        raise ValueError(
            f"--device {settings.device}: Ray gives each worker a GPU of its own, so use --device cuda, and choose the "
            "GPUs with CUDA_VISIBLE_DEVICES when you start Ray"
        )
    # The workers have other working folders.
    settings = settings._replace(
        features_from=_absolute_if_local(settings.features_from),
        refine_from=_absolute_if_local(settings.refine_from),
        weights=_absolute_if_local(settings.weights),
        hint_files=tuple(path.absolute() for path in settings.hint_files),
    )
    ray = _connect(address)
    try:
        yield from _dispatch(WorkerPool(ray, RemoteModel, settings, kind, workers), jobs)
    finally:
        ray.shutdown()


def _connect(address: str) -> Any:
    ray, is_client = import_optional("ray", "ray"), address.startswith("ray://")
    if is_client:
        import_optional("grpc", "ray")
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if port.isdigit():  # Ray would keep trying a wrong address for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        advice = "" if is_client else "; from a machine that is none of its nodes, use ray://HOST:10001"
        raise UnavailableError(f"cannot reach a Ray cluster at {address}: {cause}{advice}") from error
    return ray


def _absolute_if_local(weights: str | None) -> str | None:
    return str(Path(weights).absolute()) if weights and Path(weights).exists() else weights


def _dispatch(pool: WorkerPool, jobs: list[Job]) -> Iterator[Outcome]:
    """Hand a job only to a worker that is up and idle, so that none waits on a node that is gone."""
    waiting = deque(job._replace(input=job.input.absolute(), folder=job.folder.absolute()) for job in jobs)
    deaths, shown_notices = Counter[Job | None](), {""}
    while waiting or pool.running:
        pool.resize(len(waiting))
        while waiting and pool.idle:
            pool.submit(waiting.popleft())
        if (ended := pool.wait()) is None:
            continue
        job, reply = ended
        if isinstance(reply, Exception):
            deaths[job] += 1
            if job is None and deaths[job] >= ATTEMPTS * (len(pool) + 1):
                cause = str(reply).strip().splitlines()[-1]
                raise UnavailableError(f"Ray's workers do not start; is torchsal on every node? {cause}") from reply
            if job and deaths[job] >= ATTEMPTS:
                yield Outcome.failure(job, f"its worker died {ATTEMPTS} times")
            elif job:
                print_message(f"retry   {job.input}: its worker died")
                waiting.append(job)
        elif job is None:
            error, notice = reply
            if error:
                raise UnavailableError(error)
            if notice not in shown_notices:
                shown_notices.add(notice)
                print_message(notice)
            deaths[None] = 0
        elif reply.state != "failed" and MANIFEST not in (path.name for path in job.folder.glob("*")):
            yield Outcome.failure(job, f"its results are not in {job.folder} here; all nodes must share that folder")
        else:
            yield reply
