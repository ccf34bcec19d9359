"""Footage of any length, in bounded memory."""

from collections import deque
from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from ..hints import Hint
from ..io.frames import Stamp
from ..io.reader import FrameReader
from ..result import Batch, StreamedObjects
from .adapter import unwrap
from .assembly import build_stream
from .frame_buffer import open_frame_buffer
from .pipeline import StreamOptions
from .schedule import OVERLAP, WINDOW


def stream_batches(
    model: nn.Module | ExportedProgram,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    scout: Iterable[Tensor] | None = None,
    seams: Container[int] = (),
    **options: Any,
) -> Generator[Batch, None, None]:
    """Yield what `stream` does, for several frames at a time. It takes the same arguments."""
    model = unwrap(model)
    device = next(chain(model.parameters(), model.buffers(), [torch.zeros(0, device="cpu")])).device
    with closing(open_frame_buffer(frames, device, replay, scout, seams)) as buffer:
        if buffer.size is None:
            return
        pipeline = build_stream(model, buffer, StreamOptions(**options))
        state = pipeline.start()
        for batch in chain(buffer.batches(pipeline.batch_size, pipeline.waiting), [None]):
            state, results = pipeline.step(state, batch)
            # A loop, or `no_grad` around this generator, would keep a full-size batch alive through the next window.
            yield from iter(torch.no_grad()(partial(next, results, None)), None)
            if state.done:
                return


def stream(
    model: nn.Module | ExportedProgram,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    scout: Iterable[Tensor] | None = None,
    objects: bool = False,
    hints: Iterable[Hint] = (),
    seams: Container[int] = (),
    lag: int | None = None,
    min_size: float = 0,
    min_frames: int = 0,
    window: int = WINDOW,
    overlap: int = OVERLAP,
    stride: int | None = None,
) -> Iterator[Any]:
    """Yield a `FrameResult` for each `(3, H, W)` frame, in order. A cut starts a new shot.

    The tracker answers each frame at once. Other models look `window` frames ahead, and a batch or two more.

    Args:
        model: a `LongTermSaliency` or a `KeyObjectTracker` on any device, also compiled or exported, or a module of
            your own from a video to the four fields of a `Result`.
        frames: uint8, or float in [0, 1], on any device. What `iter_frames` returns needs no `replay`, `scout` or
            `seams`: it is read as the command reads it, and the frames around a part help the analysis of that.
        replay: the same frames once more, read as results are yielded, so that only small copies of those ahead
            need be held. It pays above 720p.
        scout: the same frames once more, read up to about 1,000 frames ahead, to find an object that stands until
            then. A tensor or a list of frames is its own scout.
        objects: whether to yield `FrameObjects`, which also have ids. Models that look ahead then do so by 40 more.
        hints: which objects to keep, add or drop. Results wait for the last hint, so pass `replay` with a late one.
        seams: the indices of frames at which the picture jumps without a cut, as after damage. Analysis starts anew
            there, and the shot and its ids go on.
        lag: the most frames that are read after a frame before its result comes, unless it waits for a hint.
            The windows are then short, and there is no scout.
        min_size: objects whose box never has a side of this many pixels are dropped.
        min_frames: objects that last fewer frames are dropped. Results wait that long, unless you give a shorter `lag`.
        window: frames that are analysed together.
        overlap: frames that two windows share, over which one fades into the other.
        stride: one frame in this many is analysed, in place of the model's own choice. Every frame gets a result.
    """
    options = StreamOptions(objects, hints, lag, min_size, min_frames, window, overlap, stride)
    batches = stream_batches(model, frames, replay, scout=scout, seams=seams, **options._asdict())
    results = chain.from_iterable(map(Batch.each_frame, batches))
    yield from _add_stamps(results, frames) if objects and isinstance(frames, FrameReader) else results


def _add_stamps(results: Iterator[Any], reader: FrameReader) -> Iterator[StreamedObjects]:
    """Give each of the `results` its frame's stamp, so that counting knows the true times. None is read yet."""
    stamps: deque[Stamp] = deque()
    reader.listeners.append(stamps.extend)
    for result in results:
        result.stamp, result.rate = stamps.popleft(), None if reader.source.has_true_times else reader.source.rate
        yield result
