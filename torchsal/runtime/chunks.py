"""Running a step over many frames, a few at a time."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..ops.switch import runs_kernels
from .stage import Stage
from .transfer import in_huge_pages

Output = TypeVar("Output")


class Chunk(NamedTuple):
    """What `each_chunk` gets.

    Attributes:
        rows: tensors with a row for each frame of this chunk.
        whole: tensors that every chunk sees in full.
        sizes: any whole numbers that the step needs.
    """

    rows: dict[str, Tensor]
    whole: dict[str, Tensor]
    sizes: list[int]


def write_rows(whole: dict[str, Tensor], part: dict[str, Tensor], start: int, count: int) -> None:
    """Write `part` into `whole`, from row `start` of `count`. The first part makes the tensors of `whole`.

    Concatenating at the end would hold every field twice, and a long clip pays for each page of memory that it touches.
    """
    for name, rows in part.items():
        if name not in whole:
            whole[name] = rows.new_empty([count] + list(rows.shape[1:]))
            if not torch.jit.is_scripting():
                in_huge_pages(whole[name])
        whole[name][start : start + rows.shape[0]] = rows


def map_chunks(step: Callable[..., Output], *tensors: Tensor, size: int) -> Output:
    """Return `step(*tensors)`, computed on `size` rows of each tensor at a time. TorchScript cannot compile this.

    `step` returns a tensor, or a tuple or dict of tensors, with a row for each row that it is given.
    """
    count = len(tensors[0])
    if count <= size:
        return step(*tensors)
    joined: dict[str, Tensor] = {}
    for index, chunk in enumerate(zip(*(tensor.split(size) for tensor in tensors), strict=True)):
        outputs, structure = tree_flatten(step(*chunk))
        write_rows(joined, {str(place): output for place, output in enumerate(outputs)}, index * size, count)
    return tree_unflatten(list(joined.values()), structure)


class Chunked(Stage):
    """A stage whose frames are independent. `frames_at_once` says how many of them to take together.

    A stage that is never scripted passes that to `map_chunks`. TorchScript cannot pass a function, so a stage that is
    scripted defines `each_chunk`, whose tensors travel by name, and its `forward` calls `in_chunks`.
    """

    USUAL_PIXELS = 240 * 428  # A 16:9 frame at the working size. Larger ones go fewer at a time, in proportion.
    CPU_FRAMES = 4  # Of each clip, so that their temporaries stay in the caches. Smaller frames go more at a time.
    GPU_FRAMES = 160  # Enough to fill a GPU, in about 2 GB.
    GPU_FRAMES_ON_REFERENCES = 32  # The references keep more temporaries.
    MOST_FRAMES = 2**20  # For a stage that needs far more memory than its pixels suggest.

    def __init__(self) -> None:
        super().__init__()
        self.chunk_size = 0

    def frames_at_once(self, like: Tensor, clips: int = 1, pixels: int = 0) -> int:
        """Return the rows in a chunk, for `clips` clips on the device of `like` whose frames cost `pixels` each."""
        kernels = self.kernels
        if not torch.jit.is_scripting():
            kernels = kernels and runs_kernels(like)
        if self.chunk_size > 0:
            usual = self.chunk_size * clips
        elif like.is_cpu:
            more = self.USUAL_PIXELS // pixels if 0 < pixels < self.USUAL_PIXELS else 1
            usual = self.CPU_FRAMES * clips * more
        else:
            usual = self.GPU_FRAMES if kernels else self.GPU_FRAMES_ON_REFERENCES
        return max(min(usual * self.USUAL_PIXELS // max(pixels, self.USUAL_PIXELS), self.MOST_FRAMES), 1)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        """Return tensors with a row for each of `chunk.rows`."""
        raise NotImplementedError

    def in_chunks(self, everything: Chunk, clips: int, pixels: int = 0) -> dict[str, Tensor]:
        """Return what `each_chunk` would for `everything`, whose rows are the frames of `clips` clips."""
        first = list(everything.rows.values())[0]  # noqa: RUF015  TorchScript has no `next`.
        count, step = first.shape[0], self.frames_at_once(first, clips, pixels)
        if not torch.jit.is_scripting():  # noqa: SIM102  A script would hold the whole step twice, and be slow to start.
            if count <= step:
                return self.each_chunk(everything)
        # Going backward, each slice and each write to a part would cost as much as the whole. `split` and `cat` do not.
        pieces = {name: values.split(step) for name, values in everything.rows.items()}
        found: dict[str, Tensor] = {}
        with_graphs: list[dict[str, Tensor]] = []
        for index in range(max((count + step - 1) // step, 1)):
            rows = {name: some[index] for name, some in pieces.items()}
            part = self.each_chunk(Chunk(rows, everything.whole, everything.sizes))
            if count <= step:
                found = part
            elif len(with_graphs) > 0 or (index == 0 and any([values.requires_grad for values in part.values()])):
                with_graphs.append(part)
            else:
                write_rows(found, part, index * step, count)
        if len(with_graphs) > 0:
            return {name: torch.cat([part[name] for part in with_graphs]) for name in with_graphs[0]}
        return found

    def over_clips(
        self, given: dict[str, Tensor], whole: dict[str, Tensor], sizes: list[int], pixels: int = 0
    ) -> dict[str, Tensor]:
        """`in_chunks`, for rows that are `given` and returned with the two leading sizes `(B, T)`."""
        clips = list(given.values())[0].shape[0]  # noqa: RUF015
        rows = {name: values.flatten(0, 1) for name, values in given.items()}
        found = self.in_chunks(Chunk(rows, whole, sizes), clips, pixels)
        return {name: values.unflatten(0, [clips, -1]) for name, values in found.items()}


def set_chunk_size(model: nn.Module, frames: int | None) -> None:
    """Let every stage of `model` take `frames` frames of each clip at once, or choose by itself for `None`."""
    if frames is not None and frames < 1:
        raise ValueError(f"expected a chunk_size of at least 1, got {frames}")
    for stage in model.modules():
        if isinstance(stage, Chunked):
            stage.chunk_size = frames or 0
