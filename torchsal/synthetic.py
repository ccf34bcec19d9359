"""A rendered clip with known truth, for the demo, the examples and the tests."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Clip(NamedTuple):
    """`video` is `(T, 3, H, W)` uint8 RGB, and `truth` is the object's `(T, H, W)` bool mask."""

    video: Tensor
    truth: Tensor


def texture(size: int, colour: tuple[float, float, float], generator: torch.Generator) -> Tensor:
    """Return `(1, 3, size, size)` noise around `colour` in [0, 1], with detail at every scale."""
    image = torch.tensor(colour).view(1, 3, 1, 1)
    cells = 4
    while cells <= size // 2:
        shade = torch.randn(1, 1, cells, cells, generator=generator)
        tint = torch.randn(1, 3, cells, cells, generator=generator)
        image = image + F.interpolate(0.045 * shade + 0.015 * tint, (size, size), mode="bicubic")
        cells *= 2
    return image.clamp(0, 1)


def render_clip(
    frames: int = 72,
    size: tuple[int, int] = (240, 426),
    *,
    pause: tuple[int, int] = (24, 48),
    pan: float = 0.005,
    speed: float = 0.014,
    radius: float = 0.2,
    noise: float = 0.0,
    seed: int = 0,
) -> Clip:
    """Render a textured object that wanders over textured ground. Lengths are fractions of the short side.

    Args:
        frames: the clip's length.
        size: height and width in pixels.
        pause: the object holds still on the ground from the first of these frames to the second.
        pan: how far the camera moves a frame.
        speed: about how far the object moves a frame.
        radius: the object's size; 0 leaves it out.
        noise: the standard deviation of sensor noise, on colours in [0, 1].
        seed: picks the textures, the object's shape and the noise.
    """
    generator = torch.Generator().manual_seed(seed)
    height, width = size
    short = min(size)
    ground = texture(1024, (0.36, 0.48, 0.38), generator)
    coat = texture(128, (0.74, 0.44, 0.28), generator)
    phase = 2 * math.pi * torch.rand(1, generator=generator).item()
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    screen = torch.stack([xs - (width - 1) / 2, ys - (height - 1) / 2], -1) / short
    video = torch.empty(frames, 3, height, width, dtype=torch.uint8)
    truth = torch.empty(frames, height, width, dtype=torch.bool)
    for index in range(frames):
        paused = min(max(index - pause[0], 0), pause[1] - pause[0])
        camera = torch.tensor([1.0, 0.2]) * pan
        turn = (index - paused) * speed / 0.3 - 1.5
        centre = torch.tensor([0.4 * math.sin(turn), 0.17 * math.cos(turn)]) + camera * (index - paused)
        world = screen + camera * index
        local = world - centre
        angle = torch.atan2(local[..., 1], local[..., 0])
        outline = radius * (1 + 0.16 * torch.cos(3 * angle + phase) + 0.1 * torch.cos(2 * angle))
        cover = ((outline - local.norm(dim=-1)) * short + 0.5).clamp(0, 1) * (radius > 0)
        back = F.grid_sample(ground, world[None] / 1.6, padding_mode="reflection", align_corners=False)
        front = F.grid_sample(coat, local[None] / 0.3, padding_mode="reflection", align_corners=False)
        image = torch.lerp(back, front, cover)[0] + noise * torch.randn(3, height, width, generator=generator)
        video[index] = (255 * image.clamp(0, 1)).round()
        truth[index] = cover > 0.5
    return Clip(video, truth)
