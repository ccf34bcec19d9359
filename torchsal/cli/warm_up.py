"""Captures a model's CUDA graphs on rendered frames, so that no capture holds up a live run."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from torchsal.runtime.replay import stop_capturing
from torchsal.streaming import stream_batches
from torchsal.streaming.pipeline import StreamOptions
from torchsal.streaming.schedule import LEAST_WINDOW

WINDOWS = 4  # The windows to stream. The first differs from the rest, and a shape is captured at its second use.


def _square_on_noise(size: tuple[int, int], count: int) -> Iterator[Tensor]:
    """Yield frames in which a square moves to and fro. A model would skip a still picture."""
    height, width = size
    noise = torch.randint(64, 128, (3, height, width), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    side, travel, step = min(size) // 4, width // 2, max(width // 80, 1)
    for index in range(count):
        left, frame = abs(index * step % (2 * travel) - travel), noise.clone()
        frame[0, side : 2 * side, left : left + side] += 127
        yield frame


def capture_graphs(model: nn.Module, size: tuple[int, int], options: StreamOptions) -> None:
    """Stream frames of this height and width through `model`. Afterwards it captures nothing more."""
    window = max(min(options.lag or options.window, options.window), LEAST_WINDOW)
    deque(stream_batches(model, _square_on_noise(size, WINDOWS * window), **options._asdict()), 0)
    stop_capturing(model)
