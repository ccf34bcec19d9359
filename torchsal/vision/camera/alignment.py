"""Choosing key frames and the frames that sample their background, and aligning them by homographies."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...runtime.stage import Stage
from ..blocks import split_into_blocks
from ..frames import ResizeClips
from ..scene import Scene
from ..tensors import flat_index
from .homography import CameraHomography, chain_camera_motion, inverse
from .registration import Registration


class ContextFrames(NamedTuple):
    """`E` images of the same shot from outside a stream's window, which are further samples of the background.

    Attributes:
        frames: `(B, E, 3, H, W)` at the working size.
        weights: `(B, E, 2, h, w)`, the two maps that `BackgroundWeights` gives for a frame.
        nearest: `(E,)`, the window's frame whose camera position is probably nearest to each image's.
        times: `(E,)`, their order in time, counted like the window's frames.
    """

    frames: Tensor
    weights: Tensor
    nearest: Tensor
    times: Tensor


class AlignedFrames(NamedTuple):
    """A clip's `T` frames in `R` blocks. Each block has a key frame, and `S` frames that sample the key's background.

    Attributes:
        frames: `(B, M, 3, H, W)`: the clip's frames, and then any `ContextFrames`.
        half_frames: `(B, M, 3, h, w)`, those frames at half size.
        samples: `(R, S)` indices into those frames. The first is the key, and the next two lie about a second away.
        times: `(R, S)`, the samples' order in time.
        to_samples: `(B, R, S, 3, 3)`, the homographies from each key to its samples.
        blocks: `(T,)`, the block of each frame.
        to_keys: `(B, T, 3, 3)`, the homographies from each frame to its key.
    """

    frames: Tensor
    half_frames: Tensor
    samples: Tensor
    times: Tensor
    to_samples: Tensor
    blocks: Tensor
    to_keys: Tensor


class Alignment(Stage):
    """Choose a scene's key frames and their samples, and register them.

    Near samples suit a camera that travels. Far ones show the background behind an object that lingers.
    """

    BLOCK_LENGTH = 16  # The most frames that share a key.
    NEAR_OFFSETS = (0, -22, 22, -10, 10, -4, 4)  # Where the near samples lie, in frames from the key.
    FAR_SAMPLES = 6  # The number of samples that are spread evenly from the clip's first frame to its last.

    def __init__(self) -> None:
        super().__init__()
        self.shrink, self.homography, self.registration = ResizeClips(), CameraHomography(), Registration()

    def choose_samples(self, keys: Tensor, count: int) -> Tensor:
        """Return the `(R, S)` samples of `(R,)` key frames, in a clip of `count` frames."""
        near = torch.stack([keys + offset for offset in self.NEAR_OFFSETS], 1)
        # A sample beyond the clip's end moves to the key's other side, a third farther away.
        mirrored = keys[:, None] + (keys[:, None] - near) * 4 // 3
        near = torch.where((near < 0) | (near >= count), mirrored, near).clamp(0, count - 1)
        far = torch.arange(self.FAR_SAMPLES, device=keys.device) * (count - 1) // (self.FAR_SAMPLES - 1)
        return torch.cat([near, far.expand(keys.shape[0], -1)], 1)

    def forward(self, scene: Scene, context: ContextFrames | None = None) -> AlignedFrames:
        frames, half_frames, (clips, count, height, width) = scene.frames, scene.half_frames, scene.half_labels.shape
        blocks = split_into_blocks(count, self.BLOCK_LENGTH, frames.device)
        size = blocks.members.shape[1]
        keys = blocks.members[:, size // 2]
        samples = self.choose_samples(keys, count)
        times = samples
        path = chain_camera_motion(
            self.homography(scene.motion.camera[:, :, 0], height, width), scene.partners[:, :, 0]
        )
        if context is not None:
            context_index = torch.arange(count, count + context.times.shape[0], device=keys.device)
            samples = torch.cat([samples, context_index.expand(keys.shape[0], -1)], 1)
            times = torch.cat([times, context.times.expand(keys.shape[0], -1)], 1)
            frames, path = torch.cat([frames, context.frames], 1), torch.cat([path, path[:, context.nearest]], 1)
            half_frames = torch.cat([half_frames, self.shrink(context.frames, height, width, half_frames)], 1)

        others = torch.cat([samples, blocks.members], 1)
        guesses = path[:, others] @ inverse(path[:, keys, None])
        guesses = (guesses / guesses.abs().amax([3, 4], keepdim=True)).to(frames.dtype)
        rows = flat_index(others.expand(clips, -1, -1), frames.shape[1])
        homographies = self.registration(half_frames, rows[:, :, 0], rows, guesses)
        to_samples, block_index = homographies[:, :, :-size], blocks.positions // size
        to_keys = inverse(homographies[:, :, -size:].flatten(1, 2)[:, blocks.positions])
        return AlignedFrames(frames, half_frames, samples, times, to_samples, block_index, to_keys)
