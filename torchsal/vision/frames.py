"""Checks on input frames, and bringing them to the size at which they are analysed."""

import math

import torch
from torch import Tensor

from ..ops import resize
from ..ops.tracing import can_read_back
from ..runtime.chunks import Chunk, Chunked


def check_tensor(name: str, value: Tensor) -> None:
    """Raise unless `value` is a tensor, on a device that can run the models."""
    if not isinstance(value, Tensor):
        raise ValueError(
            f"expected {name} as a torch.Tensor with channels before height and width, got {type(value).__name__}; "
            "convert a NumPy array with torch.from_numpy(array), and move channels that come last with .movedim(-1, -3)"
        )
    if value.is_mps:
        raise ValueError(f"expected {name} on the CPU or a CUDA GPU: the models need float64, which MPS lacks")


def check_video(video: Tensor, smallest: int = 8, slack: float = 1e-3) -> None:
    """Raise unless `video` is `(T, 3, H, W)` RGB of sides from `smallest`, as uint8 or within `slack` of [0, 1]."""
    check_tensor("video", video)
    if video.dim() != 4 or video.shape[1] != 3:
        hint = "; use video.permute(0, 3, 1, 2)" if video.dim() == 4 and video.shape[3] == 3 else ""
        raise ValueError(f"expected RGB frames of shape (T, 3, H, W), got {list(video.shape)}{hint}")
    if video.shape[0] == 0 or min(video.shape[2], video.shape[3]) < smallest:
        raise ValueError(
            f"expected at least one frame of at least {smallest} x {smallest} pixels, got shape {list(video.shape)}"
        )
    if video.is_floating_point():
        if can_read_back(video):
            low, high = float(video.detach().min()), float(video.detach().max())
            if math.isnan(low):
                raise ValueError("expected float frames in [0, 1], got NaN")
            if low < -slack or high > 1 + slack:
                raise ValueError(f"expected float frames in [0, 1] or uint8 frames, got floats from {low} to {high}")
    elif video.dtype != torch.uint8:
        raise ValueError(f"expected frames of dtype uint8, or float in [0, 1], got dtype {video.dtype}")


def check_frame(frame: Tensor) -> None:
    """Raise unless `frame` is one frame of what `check_video` takes."""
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
    """Return `frames` in a type that kernels read: float64 if it or `like` is, and otherwise uint8 or float32."""
    if frames.dtype == torch.float64 or like.dtype == torch.float64:
        return frames.double() / 255 if frames.dtype == torch.uint8 else frames.double()
    return frames if frames.dtype == torch.uint8 else frames.float()


def working_size(height: int, width: int, short_side: int, widest: float = 3.0, least: int = 32) -> tuple[int, int]:
    """Shrink to `short_side`, and a panorama to the area of aspect `widest`. No side comes out under `least`."""
    scale = min(1.0, short_side / min(height, width), short_side * math.sqrt(widest / (height * width)))
    return max(int(height * scale + 0.5), least), max(int(width * scale + 0.5), least)


def even_working_size(height: int, width: int, short_side: int) -> tuple[int, int]:
    """Return the `working_size` with each side rounded up to even, since the fusion decides pixels four at a time."""
    height, width = working_size(height, width, short_side)
    return height + height % 2, width + width % 2


def input_cost(frames: Tensor, cheaper: int = 5) -> int:
    """Return what reading or writing a full-size frame costs `in_chunks`: a pixel is `cheaper` than one analysed."""
    return frames.shape[-2] * frames.shape[-1] // cheaper


class ResizeClips(Chunked):
    """Resize `(B, T, 3, H, W)` clips to floats of the precision of `like`."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        height, width = chunk.sizes
        return {"frames": resize(as_kernel_input(chunk.rows["frames"], chunk.whole["like"]), height, width)}

    def forward(self, clips: Tensor, height: int, width: int, like: Tensor) -> Tensor:
        everything = Chunk({"frames": clips.flatten(0, 1)}, {"like": like}, [height, width])
        return self.in_chunks(everything, clips.shape[0], input_cost(clips))["frames"].unflatten(0, clips.shape[:2])


class ResizeToBytes(Chunked):
    """Resize `(T, 3, H, W)` frames to uint8."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        frames, (height, width) = chunk.rows["frames"], chunk.sizes
        small = resize(as_kernel_input(frames, frames), height, width)
        return {"frames": small.mul_(255).round_().clamp_(0, 255).to(torch.uint8)}

    def forward(self, frames: Tensor, height: int, width: int) -> Tensor:
        return self.in_chunks(Chunk({"frames": frames}, {}, [height, width]), 1, input_cost(frames))["frames"]


class Brighten(Chunked):
    """Raise dark clips to the brightness that the thresholds on colours are meant for."""

    BRIGHT = 0.5  # What a clip's brightest cell is raised to,
    MOST = 4.0  # by at most this gain, past which there is only noise.
    CELL = 8  # In pixels.

    def __init__(self) -> None:
        super().__init__()
        self.shrink = ResizeClips()

    def gains(self, clips: Tensor) -> Tensor:
        """Return the `(B,)` gains for `(B, T, 3, H, W)` float clips."""
        cells = self.shrink(clips, clips.shape[3] // self.CELL, clips.shape[4] // self.CELL, clips)
        return self.BRIGHT / cells.flatten(1).amax(1).clamp(self.BRIGHT / self.MOST, self.BRIGHT)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"frames": (chunk.rows["frames"] * chunk.rows["gains"].view(-1, 1, 1, 1)).clamp_(max=1)}

    def forward(self, clips: Tensor, gains: Tensor) -> Tensor:
        rows = {"frames": clips.flatten(0, 1), "gains": gains.repeat_interleave(clips.shape[1])}
        found = self.in_chunks(Chunk(rows, {}, []), clips.shape[0], clips.shape[3] * clips.shape[4])
        return found["frames"].view(clips.shape)
