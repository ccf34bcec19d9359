"""Brings decoded frames to a device as a batch of RGB."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torchsal.io.frames import Pixels
from torchsal.io.threads import split_evenly, usable_cores
from torchsal.runtime.transfer import staging, upload

if TYPE_CHECKING:  # Images need no PyAV.
    from torchsal.io.colour.display import PlanarFormat


class FrameUploader:
    """Brings frames of `size` to `device` as `(n, 3, H, W)` RGB. Close it afterwards.

    A GPU gets their YUV planes where it can convert those. On a CPU, FFmpeg is quicker at that than torch.
    """

    ALIKE, SPARSE = 3, 8  # Alike previews differ by at most 3 levels on average, in one row and column of every 8.

    def __init__(self, size: tuple[int, int], device: torch.device) -> None:
        self.size, self.device, self.sends_yuv = size, device, device.type != "cpu"
        self.cores = usable_cores()
        self.threads = ThreadPoolExecutor(self.cores)
        self.close = self.threads.shutdown

    def upload_format(self, frames: Sequence[Pixels]) -> "PlanarFormat | None":
        """Return the frames' YUV format if `sends_yuv` is set and they share one, or else None for RGB."""
        formats = {frame.planar_format() for frame in frames} if self.sends_yuv else set()
        return formats.pop() if len(formats) == 1 else None

    def pack(self, frames: Sequence[Pixels], planar: "PlanarFormat | None", size: Sequence[int] = ()) -> Tensor:
        """Return a row of uint8 on the host for each frame: its `planar` bytes, or else RGB, at any smaller `size`."""
        first_index = {frame: index for index, frame in reversed(list(enumerate(frames)))}
        shape = [planar.yuv.nbytes] if planar else [3, *(size or self.size)]
        packed = staging([len(frames), *shape], torch.uint8, self.device)

        def write(share: slice) -> None:
            for index, row in enumerate(packed[share].numpy(), share.start):
                if first_index[frames[index]] != index:  # FFmpeg lets only one thread at a time convert a frame.
                    continue
                if planar:
                    planar.write(frames[index], row)
                else:
                    frames[index].write_rgb(row)

        list(self.threads.map(write, split_evenly(len(frames), self.cores)))
        for index, frame in enumerate(frames):
            if first_index[frame] != index:
                packed[index] = packed[first_index[frame]]
        return packed

    def previews(self, frames: Sequence[Pixels], size: Sequence[int]) -> Tensor:
        """Return the frames of a source that `has_previews` at a smaller `size`.

        If every second frame and the last are all alike, each stands for the next one too.
        """
        sampled = self.pack([*frames[:-1:2], frames[-1]], None, size).numpy()
        steps = np.abs(np.diff(sampled[..., :: self.SPARSE, :: self.SPARSE].astype(np.int16), axis=0))
        if steps.mean((1, 2, 3)).max(initial=0) > self.ALIKE:
            return upload(self.pack(frames, None, size), self.device)
        rows = np.append(np.arange(len(frames) - 1) // 2, len(sampled) - 1)
        return upload(torch.from_numpy(sampled[rows]), self.device)

    def __call__(self, frames: Sequence[Pixels]) -> Tensor:
        planar = self.upload_format(frames)
        packed = upload(self.pack(frames, planar), self.device)
        return planar.unpack(packed) if planar else packed
