"""A rendered clip with known truth, for the demo, the examples and the tests."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Clip(NamedTuple):
    """`video` is `(T, 3, H, W)` uint8 RGB, and `truth` is `(T, H, W)`: the object's bool mask, or the objects' ids."""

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


def _pixel_grid(height: int, width: int) -> Tensor:
    """Return each pixel's `(H, W, 2)` x and y from the middle, in short sides."""
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    return torch.stack([xs - (width - 1) / 2, ys - (height - 1) / 2], -1) / min(height, width)


def _render_object(offsets: Tensor, surface: Tensor, radius: float, phase: float) -> tuple[Tensor, Tensor]:
    """Return an object's colours, and its coverage at the `(H, W, 2)` offsets from its centre."""
    angle = torch.atan2(offsets[..., 1], offsets[..., 0])
    outline = radius * (1 + 0.16 * torch.cos(3 * angle + phase) + 0.1 * torch.cos(2 * angle))
    coverage = ((outline - offsets.norm(dim=-1)) * min(angle.shape) + 0.5).clamp(0, 1) * (radius > 0)
    return F.grid_sample(surface, offsets[None] / 0.3, padding_mode="reflection", align_corners=False), coverage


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
    ground = texture(1024, (0.36, 0.48, 0.38), generator)
    surface = texture(128, (0.74, 0.44, 0.28), generator)
    phase = 2 * math.pi * torch.rand(1, generator=generator).item()
    screen = _pixel_grid(height, width)
    video = torch.empty(frames, 3, height, width, dtype=torch.uint8)
    truth = torch.empty(frames, height, width, dtype=torch.bool)
    for index in range(frames):
        paused = min(max(index - pause[0], 0), pause[1] - pause[0])
        camera = torch.tensor([1.0, 0.2]) * pan
        turn = (index - paused) * speed / 0.3 - 1.5
        centre = torch.tensor([0.4 * math.sin(turn), 0.17 * math.cos(turn)]) + camera * (index - paused)
        world = screen + camera * index
        offsets = world - centre
        front, coverage = _render_object(offsets, surface, radius, phase)
        back = F.grid_sample(ground, world[None] / 1.6, padding_mode="reflection", align_corners=False)
        image = torch.lerp(back, front, coverage)[0] + noise * torch.randn(3, height, width, generator=generator)
        video[index] = (255 * image.clamp(0, 1)).round()
        truth[index] = coverage > 0.5
    return Clip(video, truth)


def render_crossing(frames: int = 72, size: tuple[int, int] = (240, 426)) -> Clip:
    """Render `render_clip`'s object, with id 1, and a smaller one that crosses in front of it."""
    video, truth = render_clip(frames, size)
    ids, screen = truth.to(torch.uint8), _pixel_grid(*size)
    surface = texture(128, (0.25, 0.35, 0.75), torch.Generator().manual_seed(1))
    for index in range(frames):
        front, coverage = _render_object(screen - torch.tensor([0.55 - 0.017 * index, -0.02]), surface, 0.14, 1.0)
        video[index] = torch.lerp(video[index].float(), 255 * front[0], coverage).round()
        ids[index, coverage > 0.5] = 2
    return Clip(video, ids)
