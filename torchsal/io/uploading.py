"""Brings decoded frames to a device as a batch of RGB."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchsal.io.frames import Pixels, UploadFormat
from torchsal.io.threads import split_evenly, usable_cores
from torchsal.runtime.transfer import staging, upload


class _RgbFormat(NamedTuple):
    """The `UploadFormat` of frames that the host converts."""

    shape: tuple[int, ...]

    def write(self, pixels: Pixels, row: np.ndarray) -> None:
        pixels.write_rgb(row)

    def unpack(self, packed: Tensor) -> Tensor:
        return packed


class FrameUploader:
    """Brings frames of `size` to `device` as `(n, 3, H, W)` RGB. Close it afterwards.

    A GPU gets their YUV planes where it can convert those. On a CPU, FFmpeg is quicker at that than torch.
    """

    def __init__(self, size: tuple[int, int], device: torch.device) -> None:
        self.size, self.device, self.sends_yuv = size, device, device.type != "cpu"
        self.cores = usable_cores()
        self.threads = ThreadPoolExecutor(self.cores)
        self.close = self.threads.shutdown

    def upload_format(self, frames: Sequence[Pixels]) -> UploadFormat:
        """Return the frames' YUV format, if `sends_yuv` is set and they share one, or else RGB."""
        formats = {frame.planar_format() for frame in frames} if self.sends_yuv else set()
        return (formats.pop() if len(formats) == 1 else None) or _RgbFormat((3, *self.size))

    def pack(self, frames: Sequence[Pixels], packing: UploadFormat) -> Tensor:
        """Return the frames in that format as `(n, *upload_format.shape)` uint8, on the host."""
        first_index = {frame: index for index, frame in reversed(list(enumerate(frames)))}
        packed = staging([len(frames), *packing.shape], torch.uint8, self.device)

        def write(share: slice) -> None:
            for index, row in enumerate(packed[share].numpy(), share.start):
                if first_index[frames[index]] == index:  # FFmpeg lets only one thread at a time convert a frame.
                    packing.write(frames[index], row)

        list(self.threads.map(write, split_evenly(len(frames), self.cores)))
        for index, frame in enumerate(frames):
            if first_index[frame] != index:
                packed[index] = packed[first_index[frame]]
        return packed

    def previews(self, frames: Sequence[Pixels], size: Sequence[int]) -> Tensor:
        """Return the frames of a source that `has_previews` at a smaller `size`."""
        return upload(self.pack(frames, _RgbFormat((3, *size))), self.device)

    def __call__(self, frames: Sequence[Pixels]) -> Tensor:
        packing = self.upload_format(frames)
        return packing.unpack(upload(self.pack(frames, packing), self.device))
