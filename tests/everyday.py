"""Rendered clips of what everyday footage holds: no object or several, and things that only seem to move."""

import io
import math

import av
import torch
import torch.nn.functional as F

from torchsal.synthetic import Clip, texture

SIZE = (96, 160)
COATS = [(0.75, 0.4, 0.25), (0.2, 0.25, 0.7), (0.85, 0.8, 0.3)]


def read(image, places):
    """Sample a texture at `(H, W, 2)` places, in short sides."""
    return F.grid_sample(image, places[None] / 1.2, padding_mode="reflection", align_corners=False)[0]


def film(frames, *actors, size=SIZE, camera=lambda t: (0.0, 0.0), ground=None, noise=0.004, seed=0, coats=(0, 1, 2)):
    """Film discs on textured ground. An actor is a radius and a function from the frame to its place in the world.

    Lengths are in short sides, from the middle. `ground` may change what is seen: it takes the frame's number, a
    function from places to the ground's colours, and the places on the screen. `coats` picks each actor's.
    """
    generator, (height, width) = torch.Generator().manual_seed(seed), size
    land, cloths = texture(256, (0.36, 0.48, 0.38), generator), [texture(64, coat, generator) for coat in COATS]
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    screen = torch.stack([xs - (width - 1) / 2, ys - (height - 1) / 2], -1) / height
    video, truth = [], []
    for t in range(frames):
        world = screen + torch.tensor(camera(t))
        image = read(land, world) if ground is None else ground(t, lambda places: read(land, places), world)
        ids = torch.zeros(size, dtype=torch.long)
        for number, (radius, path) in enumerate(actors):
            local = world - torch.tensor(path(t))
            cover = ((radius - local.norm(dim=-1)) * height + 0.5).clamp(0, 1)
            image, ids = (
                torch.lerp(image, read(cloths[coats[number]], local / radius), cover),
                ids.masked_fill(cover > 0.5, number + 1),
            )
        video.append(image + noise * torch.randn(image.shape, generator=generator))
        truth.append(ids)
    return Clip((255 * torch.stack(video).clamp(0, 1)).round().byte(), torch.stack(truth))


def panning(t):
    return 0.012 * t, 0.0


def walking(t, land, places):
    """A floor and a near post, seen from a camera that bobs along."""
    travel = torch.tensor([0.006 * t + 0.025 * math.sin(t / 2.5), 0.015 * math.sin(t / 1.8)])
    floor = land(places + travel * ((places[..., 1:] + 0.1) / 0.6).clamp(min=0))
    near = places + 1.2 * travel
    return torch.lerp(floor, 0.6 * land(near.flip(-1)), ((0.06 - (near[..., 0] - 0.4).abs()) * 96).clamp(0, 1))


def rippling(t, land, places):
    """Water: waves that run through one another."""
    x, y = places.unbind(-1)
    waves = sum(torch.sin(a * x + b * y + c * t) for a, b, c in [(23, 61, 0.9), (-31, 83, -0.7), (11, 47, 1.3)])
    return 0.3 * land(places) + 0.25 + 0.02 * waves


def belt(t, land, places):
    """A textured band that runs across still ground."""
    running = 0.8 * land((places - torch.tensor([0.012 * t, 0])).flip(-1))
    return torch.where(places[..., 1].abs() < 0.25, running, land(places))


def drifting_sky(t, land, places):
    """Faint clouds, which the wind moves."""
    clouds = land((places - torch.tensor([0.0004 * t, 0])) / 4).mean(0)
    return torch.tensor([0.45, 0.55, 0.7]).view(3, 1, 1) + 0.3 * (clouds - 0.4)


def stamped():
    video = film(20, camera=panning).video
    digits = torch.rand(1, 1, 4, 30, generator=torch.Generator().manual_seed(1)) > 0.5
    video[:, :, 83:91, 8:68] = 255 * F.interpolate(digits.byte(), scale_factor=2)
    return video


def flashed():
    video = film(16).video
    video[8] = (2.2 * video[8] + 60).clamp(max=255)
    return video


def dissolved():
    share = ((torch.arange(20) - 4) / 12).clamp(0, 1).view(-1, 1, 1, 1)
    return torch.lerp(film(20).video.float(), film(20, seed=1).video.flip(1).float(), share).byte()


def compressed():
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", 24, {"crf": "33", "threads": "1"}, width=SIZE[1], height=SIZE[0])
        for frame in film(20, camera=panning).video.permute(0, 2, 3, 1).contiguous().numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as container:
        frames = [torch.from_numpy(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
    return torch.stack(frames).permute(0, 3, 1, 2)


def pixel_f(mask, truth):
    """The F1 over all of a clip's pixels."""
    mask, truth = mask.cpu(), truth > 0
    return float(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))


def raining(video):
    """Bright streaks, which are new in each frame."""
    drops = torch.rand(len(video), 1, *video.shape[2:], generator=torch.Generator().manual_seed(0)) < 0.003
    cover = F.avg_pool2d(F.max_pool2d(drops.float(), (9, 1), 1, (4, 0)), (1, 3), 1, (0, 1))
    return torch.lerp(video.float(), torch.tensor(235.0), cover).byte()


def snowing(video):
    """Two layers of flakes, which fall at their own speeds."""
    flakes = torch.rand(2, 1, *video.shape[2:], generator=torch.Generator().manual_seed(0)) < 0.002
    flakes = F.avg_pool2d(F.max_pool2d(flakes.float(), 2, 1, 1), 2, 1)
    cover = torch.stack([flakes[0].roll((3 * t, t), (1, 2)) + flakes[1].roll(7 * t, 1) for t in range(len(video))])
    return torch.lerp(video.float(), torch.tensor(240.0), 0.8 * cover.clamp(max=1)).byte()


def _pool(video, x):
    ys, xs = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in video.shape[2:]), indexing="ij")
    return torch.exp(-((((xs - x.view(-1, 1, 1, 1)) / 0.35) ** 2 + (ys / 0.55) ** 2) ** 1.5))


def lamp_lit(video):
    """A lamp comes on at dusk."""
    times = torch.arange(len(video)).view(-1, 1, 1, 1)
    return (video * (0.4 + 0.7 * (times > 5) * _pool(video, torch.tensor(0.4)))).clamp(max=255).byte()


def clouded(video):
    """The shadow of a cloud passes."""
    return (video * (1 - 0.35 * _pool(video, torch.linspace(-1, 1, len(video))))).byte()
