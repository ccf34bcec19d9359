"""Peak memory of the Python calls on 480p frames, each in a process of its own: python -m bench.memory

Linux only. bench/streaming_memory.py measures `torchsal run`.
"""

import multiprocessing
import resource
from collections.abc import Callable
from typing import Any


def clip(frames: int) -> Any:
    """Play a short rendered clip forwards and backwards: rendering a long one would set the peak."""
    from torchsal.synthetic import render_clip

    return render_clip(8, (480, 854)).video[[abs((index + 7) % 14 - 7) for index in range(frames)]]


def report(work: str) -> None:
    print(f"| {work} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} |", flush=True)


def forward() -> None:
    from torchsal import LongTermSaliency

    LongTermSaliency()(clip(100))
    report("Default, 100 frames")


def backward() -> None:
    from torchsal import LongTermSaliency

    LongTermSaliency().requires_grad_()((clip(16) / 255).requires_grad_()).saliency.mean().backward()
    report("Default, backward to 16 frames and all weights")


def tracking() -> None:
    from torchsal import KeyObjectTracker

    tracker, frames = KeyObjectTracker(), clip(14)
    for count in range(1, 3001):
        tracker.step(frames[count % 14])
        if count in (300, 3000):
            report(f"Tracker, {count:,} steps")


def alone(work: Callable[[], None]) -> None:
    """A child's peak starts at its parent's, so this process never imports torch."""
    child = multiprocessing.Process(target=work)
    child.start()
    child.join()
    if child.exitcode:
        raise SystemExit(f"{work.__name__} failed")


if __name__ == "__main__":
    print("| Work | Peak, GB |\n|---|---|", flush=True)
    for job in (forward, backward, tracking):
        alone(job)
