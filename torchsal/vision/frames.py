"""Checks on input frames, and bringing them to the size at which they are analysed."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..ops.tracing import can_read_back
from ..runtime.chunks import Chunk, Chunked, map_chunks


class Footage(NamedTuple):
    """`B` clips of `T` frames, ready for a model.

    Attributes:
        clips: `(B, T, 3, ., .)`, as they were given but for any black bars.
        guide: `(B, T, 3, H, W)`, the same as floats at the working size.
        gains: `(B,)`, the factors by which dark clips are brightened for their analysis.
    """

    clips: Tensor
    guide: Tensor
    gains: Tensor


def check_tensor(name: str, value: Tensor) -> None:
    """Raise unless `value` is a tensor, on a device that can run the models."""
    if not isinstance(value, Tensor):
        raise ValueError(
            f"expected {name} as a torch.Tensor with channels before height and width, got {type(value).__name__}; "
            "convert a NumPy array with torch.from_numpy(array), and move channels that come last with .movedim(-1, -3)"
        )
    if value.is_mps:
        raise ValueError(f"expected {name} on the CPU or a CUDA GPU: the models need float64, which MPS lacks")


def check_video(video: Tensor, min_side: int = 8, tolerance: float = 1e-3) -> None:
    """Raise unless `video` is `(T, 3, H, W)` RGB, as uint8 or as floats in [0, 1], with no side under `min_side`."""
    check_tensor("video", video)
    if video.dim() != 4 or video.shape[1] != 3:
        hint = "; use video.permute(0, 3, 1, 2)" if video.dim() == 4 and video.shape[3] == 3 else ""
        raise ValueError(f"expected RGB frames of shape (T, 3, H, W), got {list(video.shape)}{hint}")
    if video.shape[0] == 0 or min(video.shape[2], video.shape[3]) < min_side:
        raise ValueError(
            f"expected at least one frame of at least {min_side} x {min_side} pixels, got shape {list(video.shape)}"
        )
    if video.is_floating_point():
        if can_read_back(video):
            low, high = float(video.detach().min()), float(video.detach().max())
            if math.isnan(low):
                raise ValueError("expected float frames in [0, 1], got NaN")
            if low < -tolerance or high > 1 + tolerance:
                raise ValueError(f"expected float frames in [0, 1] or uint8 frames, got floats from {low} to {high}")
    elif video.dtype != torch.uint8:
        raise ValueError(f"expected frames of dtype uint8, or float in [0, 1], got dtype {video.dtype}")


def check_frame(frame: Tensor) -> None:
    """Raise unless `frame` is `(3, H, W)`, and passes `check_video` as a video of one frame."""
    check_tensor("frame", frame)
    if frame.dim() != 3 or frame.shape[0] != 3:
        raise ValueError(f"expected an RGB frame of shape (3, H, W), got {list(frame.shape)}")
    check_video(frame[None])


def as_clips(video: Tensor) -> Tensor:
    """Check one video or a batch of them, and return it as `(B, T, 3, H, W)`."""
    check_tensor("video", video)
    if video.dim() != 5:
        check_video(video)
        return video[None]
    if video.shape[2] != 3:
        hint = "; use clips.permute(0, 1, 4, 2, 3)" if video.shape[4] == 3 else ""
        raise ValueError(f"expected RGB clips of shape (B, T, 3, H, W), got {list(video.shape)}{hint}")
    check_video(video.flatten(0, 1))
    return video


def as_kernel_input(frames: Tensor, like: Tensor) -> Tensor:
    """Return `frames` in a dtype that kernels read: float64 if it or `like` is, and otherwise uint8 or float32."""
    if frames.dtype == torch.float64 or like.dtype == torch.float64:
        return frames.double() / 255 if frames.dtype == torch.uint8 else frames.double()
    return frames if frames.dtype == torch.uint8 else frames.float()


def working_size(
    height: int, width: int, short_side: int, max_aspect: float = 3.0, min_side: int = 32
) -> tuple[int, int]:
    """Return the size at which a frame is analysed: shrunk to `short_side`, but with no side under `min_side`.

    A panorama is shrunk further, to the area of a frame of `max_aspect`.
    """
    scale = min(1.0, short_side / min(height, width), short_side * math.sqrt(max_aspect / (height * width)))
    return max(int(height * scale + 0.5), min_side), max(int(width * scale + 0.5), min_side)


def even_working_size(height: int, width: int, short_side: int) -> tuple[int, int]:
    """Return the `working_size` with each side rounded up to even, since the fusion works on 2 x 2 pixels at a time."""
    height, width = working_size(height, width, short_side)
    return height + height % 2, width + width % 2


def chunk_cost(frames: Tensor) -> int:
    """Return what a full-size frame costs when choosing a chunk size: its pixels count a fifth of analysed ones."""
    return frames.shape[-2] * frames.shape[-1] // 5


class ResizeClips(Chunked):
    """Resize `(B, T, 3, H, W)` clips to floats in [0, 1], of the precision of `like`."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        height, width = chunk.sizes
        return {"frames": resize(as_kernel_input(chunk.rows["frames"], chunk.whole["like"]), height, width)}

    def forward(self, clips: Tensor, height: int, width: int, like: Tensor) -> Tensor:
        if clips.dtype == like.dtype and list(clips.shape[3:]) == [height, width]:
            return clips
        return self.over_clips({"frames": clips}, {"like": like}, [height, width], chunk_cost(clips))["frames"]


class ResizeToBytes(Chunked):
    """Resize `(T, 3, H, W)` frames to uint8."""

    def forward(self, frames: Tensor, height: int, width: int) -> Tensor:
        def to_bytes(chunk: Tensor) -> Tensor:
            return resize(as_kernel_input(chunk, chunk), height, width).mul_(255).round_().clamp_(0, 255).byte()

        return map_chunks(to_bytes, frames, size=self.frames_at_once(frames, 1, chunk_cost(frames)))


class ExposureGain(Chunked):
    """Brighten dark `(B, T, 3, H, W)` float clips, so that the same thresholds on colours suit every clip."""

    TARGET_BRIGHTNESS = 0.5  # A clip's brightest cell is raised to this value, in [0, 1].
    MAX_GAIN = 4.0  # The greatest gain. A greater one would only amplify noise.
    CELL = 8  # The side of the cells over which brightness is averaged, in pixels.

    def __init__(self) -> None:
        super().__init__()
        self.shrink = ResizeClips()

    def gains(self, clips: Tensor) -> Tensor:
        """Return the `(B,)` factors by which `forward` should multiply the clips."""
        cells = self.shrink(clips, clips.shape[3] // self.CELL, clips.shape[4] // self.CELL, clips)
        brightest = cells.flatten(1).amax(1).clamp(self.TARGET_BRIGHTNESS / self.MAX_GAIN, self.TARGET_BRIGHTNESS)
        return self.TARGET_BRIGHTNESS / brightest

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"frames": (chunk.rows["frames"] * chunk.rows["gains"].view(-1, 1, 1, 1)).clamp_(max=1)}

    def forward(self, clips: Tensor, gains: Tensor) -> Tensor:
        rows = {"frames": clips, "gains": gains[:, None].expand(clips.shape[:2])}
        return self.over_clips(rows, {}, [], clips.shape[3] * clips.shape[4])["frames"]
