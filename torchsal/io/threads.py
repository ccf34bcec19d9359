"""Lets decoding, computing and writing overlap. The codecs release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

READ_AHEAD = 8  # The frames that are decoded ahead of their use when batches are short.


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split_evenly(count: int, max_slices: int) -> list[slice]:
    """Divide `count` items into at most `max_slices` slices of about equal length."""
    slice_count = min(count, max_slices)
    return [slice(count * index // slice_count, count * (index + 1) // slice_count) for index in range(slice_count)]


class BoundedThreadPool(ThreadPoolExecutor):
    """A thread pool with at most `depth` unfinished calls.

    With one thread, calls run in order. Leaving its `with` block drops the calls that still wait.
    """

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


def prefetch_batches(frames: Iterator[T], length: int) -> Generator[list[T], None, None]:
    """Yield `length` frames at a time, while a thread reads ahead by two batches, or by `READ_AHEAD` frames if more."""
    depth, batches = max(2, READ_AHEAD // length), iter(lambda: list(islice(frames, length)), [])
    with BoundedThreadPool(depth) as reader:
        futures = deque(reader.submit(next, batches, None) for _ in range(depth))
        while (batch := futures.popleft().result()) is not None:
            futures.append(reader.submit(next, batches, None))
            yield batch
