"""Footage of one walker, for the tests of counting."""

import numpy as np

from tests.cli import double


def walk(lefts):
    """Return 96x48 frames with a red box of 10x20 at each of these `lefts`, or none for None. It ends at y = 30."""
    frames = np.full((len(lefts), 48, 96, 3), (40, 160, 90), np.uint8)
    for frame, left in zip(frames, lefts, strict=True):
        if left is not None:
            frame[10:30, left : left + 10] = 200, 60, 50
    return frames


def without_cuts(monkeypatch):
    """Give the double one shot and one id."""
    with_cuts = double.stream_batches

    def stream_batches(*arguments, **options):
        for batch in with_cuts(*arguments, **options):
            seen = batch.seen._replace(ids=batch.seen.ids.clamp(max=1))
            yield batch._replace(shot=0, ids=batch.ids.clamp(max=1), seen=seen)

    monkeypatch.setattr(double, "stream_batches", stream_batches)
