"""Rendered composites with known alpha: a moving object with motion blur and fine strands."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F

from torchsal.synthetic import texture

COLOURS = [(0.74, 0.44, 0.28), (0.2, 0.25, 0.6), (0.8, 0.78, 0.7), (0.2, 0.16, 0.14), (0.36, 0.48, 0.38)]


class Composite(NamedTuple):
    """`video` and `colours` are `(T, 3, H, W)` floats. The object moves `step` pixels to the right in each frame."""

    video: torch.Tensor
    alpha: torch.Tensor
    colours: torch.Tensor
    step: int


def silhouette(height, width, strands, generator, finer=3):
    """Return the `(H, W)` cover of a blob with `strands` of about a pixel around its top."""
    ys, xs = torch.meshgrid(torch.arange(finer * height), torch.arange(finer * width), indexing="ij")
    x, y = (xs / finer - 0.4 * width) / height, (ys / finer - 0.55 * height) / height
    angle, radius = torch.atan2(y, x), torch.hypot(x, y)
    beyond = radius - 0.28 * (1 + 0.15 * torch.cos(3 * angle + 1) + 0.1 * torch.cos(2 * angle))
    cover = beyond < 0
    for root, bend, length in torch.rand(strands, 3, generator=generator).tolist():
        aside = (angle + math.pi * root - 4 * (bend - 0.5) * beyond).abs() * radius * height
        cover |= (aside < 0.45) & (beyond < 0.01 + 0.02 * length)
    return F.avg_pool2d(cover[None].float(), finer)[0]


def composite(frames=4, size=(240, 320), step=4, blur=0, strands=0, noise=0.006, seed=0, coat=None, ground=None):
    """Move an object over still ground, smeared over `blur` pixels. `coat` and `ground` may be `(3, H, W)` pictures."""
    generator, (height, width) = torch.Generator().manual_seed(seed), size
    made = [
        texture(max(size), COLOURS[(seed + shift) % 5], generator)[0, :, :height, :width] for shift in (0, 1 + seed % 3)
    ]
    coat, ground = made[0] if coat is None else coat, made[1] if ground is None else ground
    cover = silhouette(height, width, strands, generator)[None]
    layer = torch.stack([torch.cat([coat * cover, cover]).roll(shift, 2) for shift in range(blur + 1)]).mean(0)
    layers = torch.stack([layer.roll(step * index, 2) for index in range(frames)])
    video = layers[:, :3] + (1 - layers[:, 3:]) * ground
    video = (video + noise * torch.randn(video.shape, generator=generator)).clamp(0, 1)
    return Composite(video, layers[:, 3], layers[:, :3] / layers[:, 3:].clamp(min=1e-3), step)


def trimap(mask, reach):
    """Return 1 inside, 0 outside and one half within `reach` pixels of the edge of `(T, H, W)` masks."""
    grown, shrunk = (F.max_pool2d(sign * mask.float(), 2 * reach + 1, 1, reach) * sign for sign in (1, -1))
    return (grown + shrunk) / 2


def flicker(alpha, step, near):
    """Return the mean change of alpha from one frame to the next along the object's motion, where `near` holds."""
    return float((alpha[1:] - alpha[:-1].roll(step, 2)).abs()[near[1:]].mean())
