"""Reads a clip whole or frame by frame."""

import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import torch
from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.io.folder import FolderSource
from torchsal.io.memory import available_memory
from torchsal.io.source import Source, describe_size


def open_source(path: str | os.PathLike[str], fps: float = 24) -> Source:
    """Open a video file, or a folder of frames that plays at `fps`.

    Raises:
        FileError: it is not footage, or is empty, truncated or past the size limit.
        OSError: it is missing or may not be read.
    """
    path = Path(path)
    if path.is_dir():
        return FolderSource(path, Fraction(fps).limit_denominator(1001))
    if path.exists() and not path.is_file():
        raise FileError(f"{path}: a pipe or a device, not a video file")
    from torchsal.io.video import VideoSource  # A folder of frames needs no PyAV.

    return VideoSource(path)


def iter_frames(path: str | os.PathLike[str]) -> Iterator[Tensor]:
    """Yield the `(3, H, W)` uint8 RGB frames of a video file or a folder, one at a time, as a player shows them.

    Raises as `open_source` does, and with a `FileError` on reaching a damaged frame or one of another size.
    """
    return (image for _, image in open_source(path).frames())


def read_video(path: str | os.PathLike[str]) -> Tensor:
    """Return all frames of a video file or a folder as `(T, 3, H, W)` uint8 RGB, as a player shows them.

    Raises as `iter_frames` does, and with a `FileError`, before decoding, if the clip does not fit in memory.
    """
    source = open_source(path)
    needed, free = source.count * 3 * source.size[0] * source.size[1], available_memory()
    if needed > free:
        raise FileError(
            f"{path}: {source.count:,} frames of {describe_size(source.size)} need {needed / 1e9:.1f} GB of memory "
            f"but {free / 1e9:.1f} GB is free; stream it with torchsal.stream(model, torchsal.iter_frames(path))"
        )
    video = torch.empty(source.count, 3, *source.size, dtype=torch.uint8, device="cpu")
    count = 0
    for count, (_, image) in enumerate(source.frames(), 1):
        if count > len(video):  # A packet can hold more than one frame.
            video.resize_(2 * count, 3, *source.size)
        video[count - 1] = image
    return video[:count]
