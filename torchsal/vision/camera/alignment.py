"""Which frames show the background of which, and how they lie over one another."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...runtime.stage import Stage
from ..batched import as_rows
from ..blocks import frame_blocks
from ..frames import ResizeClips
from ..scene import Scene
from .homography import camera_path, inverse
from .registration import Greys, Registration


class ContextFrames(NamedTuple):
    """`E` pictures of the same shot from beyond a window's ends.

    Attributes:
        frames: `(B, E, 3, H, W)` at the working size.
        ground: `(B, E, 2, h, w)`, how far each pixel shows the background, and a factor on its worth as a sample.
        beside: `(E,)`, the window's frame from whose place each was probably taken.
        times: `(E,)`, their order in time, counted like the window's frames.
    """

    frames: Tensor
    ground: Tensor
    beside: Tensor
    times: Tensor


class Views(NamedTuple):
    """A clip's `T` frames in `R` blocks. Each block has a key frame, and `S` samples from near and far.

    Attributes:
        frames: `(B, M, 3, H, W)`: the clip's frames, and then those of any `ContextFrames`.
        halves: `(B, M, 3, h, w)`, the same on the flow's grid.
        samples: `(R, S)` numbers among those. The first is the key, and the next two lie about a second away.
        times: `(R, S)` their order in time.
        to_samples: `(B, R, S, 3, 3)` homographies from each key to its samples.
        blocks: `(T,)` the block of each frame.
        to_keys: `(B, T, 3, 3)` homographies from each frame to its key.
    """

    frames: Tensor
    halves: Tensor
    samples: Tensor
    times: Tensor
    to_samples: Tensor
    blocks: Tensor
    to_keys: Tensor


class Alignment(Stage):
    """Choose the `Views` of a scene, and register them.

    Near samples suit a camera that travels. Far ones show the ground under an object that lingers.

    Args:
        block_length: the most frames that share a key.
        near: how far from the key its near samples lie, on both sides.
        far: how many more are spread evenly from the clip's first frame to its last.
    """

    def __init__(self, block_length: int = 16, near: tuple[int, ...] = (22, 10, 4), far: int = 6) -> None:
        super().__init__()
        self.block_length, self.far = block_length, far
        self.near = [0] + [side * gap for gap in near for side in (-1, 1)]
        self.shrink, self.greys, self.registration = ResizeClips(), Greys(), Registration()

    def samples(self, keys: Tensor, count: int) -> Tensor:
        near = torch.stack([keys + offset for offset in self.near], 1)
        mirrored = keys[:, None] + (keys[:, None] - near) * 4 // 3  # Past a clip's end, farther on the other side.
        near = torch.where((near < 0) | (near >= count), mirrored, near).clamp(0, count - 1)
        far = torch.arange(self.far, device=keys.device) * (count - 1) // (self.far - 1)
        return torch.cat([near, far.expand(keys.shape[0], -1)], 1)

    def forward(self, scene: Scene, context: ContextFrames | None = None) -> Views:
        frames, halves, (clips, count, height, width) = scene.frames, scene.halves, scene.coarse.shape
        blocks = frame_blocks(count, self.block_length, frames.device)
        keys, length = blocks.members[:, blocks.members.shape[1] // 2], blocks.members.shape[1]
        samples = self.samples(keys, count)
        times = samples
        path = camera_path(scene.motion.camera[:, :, 0], scene.partners[:, :, 0], height, width)
        if context is not None:
            beyond = torch.arange(count, count + context.beside.shape[0], device=keys.device)
            samples = torch.cat([samples, beyond.expand(keys.shape[0], -1)], 1)
            times = torch.cat([times, context.times.expand(keys.shape[0], -1)], 1)
            frames, path = torch.cat([frames, context.frames], 1), torch.cat([path, path[:, context.beside]], 1)
            halves = torch.cat([halves, self.shrink(context.frames, height, width, halves)], 1)

        others = torch.cat([samples, blocks.members], 1)
        guesses = path[:, others] @ inverse(path[:, keys, None])
        guesses = (guesses / guesses.abs().amax([3, 4], keepdim=True)).to(frames.dtype)
        rows = as_rows(others.expand(clips, -1, -1), frames.shape[1])
        levels = self.greys(halves)
        levels["halves"] = halves.flatten(0, 1)
        found = self.registration(levels, rows[:, :, 0], rows, guesses)
        to_frames = found[:, :, -length:].flatten(1, 2)[:, blocks.slots]
        return Views(frames, halves, samples, times, found[:, :, :-length], blocks.slots // length, inverse(to_frames))
