"""Lets decoding, computing and writing overlap. The codecs release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shares(count: int, most: int) -> list[slice]:
    """Divide `count` items into at most `most` runs of about equal length."""
    runs = min(count, most)
    return [slice(count * run // runs, count * (run + 1) // runs) for run in range(runs)]


class WorkerThread(ThreadPoolExecutor):
    """Threads that fall at most `depth` calls behind. One runs them in order. Leaving it drops waiting calls."""

    def __init__(self, depth: int, threads: int = 1) -> None:
        super().__init__(max_workers=threads)
        self.depth, self.threads = depth, threads
        self.pending: deque[Future[Any]] = deque()

    def put(self, call: Callable[..., Any], *arguments: Any) -> None:
        """Queue a call. Raises what an earlier call raised."""
        self.drain(self.depth - 1)
        self.pending.append(self.submit(call, *arguments))

    def drain(self, keep: int = 0) -> None:
        """Wait until only `keep` calls are left."""
        while len(self.pending) > keep:
            self.pending.popleft().result()

    def __exit__(self, *error: object) -> None:
        self.shutdown(cancel_futures=True)


def prefetch(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """Yield `items`, none of which is None, while a thread reads up to `depth` ahead."""
    with WorkerThread(depth) as lane:
        ahead = deque(lane.submit(next, items, None) for _ in range(depth))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(lane.submit(next, items, None))
            yield item
