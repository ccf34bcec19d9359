"""Keeps as many Ray actors as a cluster can use, while its nodes come and go."""

import time
from typing import Any, NamedTuple

from torchsal.cli.batch import Job
from torchsal.cli.options.settings import Settings
from torchsal.cli.terminal import print_message

POLL_SECONDS = 2  # The longest wait for a worker, before the cluster's size is checked again.
FIRST_NOTICE_SECONDS = 15  # The wait for a first worker after which the user is told of it.
NOTICE_SECONDS = 60  # The time between two such notices.


class WorkerPlan(NamedTuple):
    """The `cpus` and `gpus` of one worker, and the cluster's `capacity` in such workers."""

    cpus: int
    gpus: int
    capacity: int


def plan_workers(nodes: list[dict[str, float]], device: str, workers: int | None) -> WorkerPlan:
    """Plan for nodes with these resources. `device` is `cpu`, `cuda`, or empty for a GPU if the cluster has any."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    on_gpus = device == "cuda" or (device != "cpu" and any(gpus for _, gpus in sizes))
    # Each node's CPUs, and the most workers that it could hold.
    usable = [(cpus, gpus if on_gpus else cpus) for cpus, gpus in sizes if cpus and (gpus or not on_gpus)]
    if on_gpus:
        cpus_each = min((cpus // gpus for cpus, gpus in usable), default=1)
    else:
        cpus_each = max((cpus for cpus, _ in usable), default=1)
    if workers:
        cpus_each = min(cpus_each, sum(cpus for cpus, _ in usable) // workers)
    cpus_each = max(1, min(2, cpus_each))
    return WorkerPlan(cpus_each, int(on_gpus), sum(min(cpus // cpus_each, max_workers) for cpus, max_workers in usable))


class PoolWorker(NamedTuple):
    """A worker's `handle`, the `gpus` that it asked for, and its `job` unless it is starting or idle."""

    handle: Any
    gpus: int
    job: Job | None = None


class WorkerPool:
    """Actors of the class `remote`, which are started with `settings`. See `plan_workers` for the last two arguments.

    Unless `workers` sets the number, it asks for twice as many as there is room for. The surplus makes an autoscaler
    add nodes.
    """

    def __init__(self, ray: Any, remote: type, settings: Settings, device: str, workers: int | None) -> None:
        self.ray, self.remote, self.settings = ray, ray.remote(remote), settings
        self.device, self.workers = device, workers
        self.starting: dict[Any, PoolWorker] = {}
        self.running: dict[Any, PoolWorker] = {}
        self.idle: list[PoolWorker] = []
        self.next_notice: float | None = None

    def __len__(self) -> int:
        return len(self.starting) + len(self.running) + len(self.idle)

    def resize(self, waiting: int) -> None:
        """Start and stop workers, for the cluster as it is now and this many `waiting` jobs."""
        nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"]]
        plan = plan_workers(nodes, self.device, self.workers)
        wanted = min(waiting + len(self.running), self.workers or max(1, 2 * plan.capacity))
        # A worker that was asked for before the first GPU came would leave that unused.
        for worker in [worker for worker in self.idle if worker.gpus < plan.gpus]:
            self.idle.remove(worker)
            self.ray.kill(worker.handle)
        for call, worker in reversed(list(self.starting.items())):
            if worker.gpus < plan.gpus or len(self) > wanted:
                self.ray.kill(self.starting.pop(call).handle)
        while len(self) < wanted:
            # Ray starts each GPU worker with only its own GPU visible.
            handle = self.remote.options(num_cpus=plan.cpus, num_gpus=plan.gpus).remote()
            # One without a GPU may see all of its node's, and would take the first from the worker that has it.
            settings = self.settings if plan.gpus or self.device else self.settings._replace(device="cpu")
            self.starting[handle.start.remote(settings)] = PoolWorker(handle, plan.gpus)
        self._report_waiting(plan)

    def submit(self, job: Job) -> None:
        """Give a job to an idle worker."""
        worker = self.idle.pop()
        self.running[worker.handle.run.remote(job)] = worker._replace(job=job)

    def wait(self) -> tuple[Job | None, Any] | None:
        """Return a job that has ended, or None for a worker's start, with the worker's reply or the error if it died.

        Returns None if nothing ends for a while.
        """
        ready, _ = self.ray.wait([*self.running, *self.starting], timeout=POLL_SECONDS)
        if not ready:
            return None
        worker = self.running.pop(ready[0], None) or self.starting.pop(ready[0])
        try:
            reply = self.ray.get(ready[0])
        except self.ray.exceptions.RayError as error:
            self.ray.kill(worker.handle)
            return worker.job, error
        self.idle.append(worker._replace(job=None))
        return worker.job, reply

    def _report_waiting(self, plan: WorkerPlan) -> None:
        if self.running or self.idle:
            self.next_notice = None
            return
        now = time.monotonic()
        if self.next_notice is None:
            self.next_notice = now + (FIRST_NOTICE_SECONDS if plan.capacity else 0)
        if now >= self.next_notice:
            self.next_notice = now + NOTICE_SECONDS
            needs = "a GPU" if plan.gpus else "a CPU"
            cause = "it is starting, or the nodes are busy" if plan.capacity else f"no node with {needs} is up yet"
            print_message(f"Waiting for a Ray worker: {cause}")
