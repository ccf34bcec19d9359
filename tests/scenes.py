"""Small clips with known answers, and how well a mask fits one."""

import torch

from torchsal.metrics import jaccard
from torchsal.ops import Superpixels
from torchsal.ops.grids import labels_at, pixel_grid
from torchsal.synthetic import render_clip

SMALL = (96, 144)


def moving(frames=10, size=SMALL, **options):
    return render_clip(frames, size, **{"speed": 0.03, "pause": (999, 999), **options})


def empty(frames=8, size=(120, 180), **options):
    return render_clip(frames, size, radius=0, **options).video


STILL = {
    "still": lambda: empty(pan=0),
    "noisy": lambda: empty(pan=0, noise=0.05),
    "slow pan": lambda: empty(pan=0.004),
    "fast noisy pan": lambda: empty(pan=0.04, noise=0.02),
    "flat": lambda: torch.full((4, 3, 64, 64), 0.5),
    "flat and noisy": lambda: (0.5 + 0.03 * torch.randn(6, 3, 120, 160)).clamp(0, 1),
    "flicker": lambda: empty(pan=0) / 255 * torch.tensor([1, 0.8] * 4).view(-1, 1, 1, 1),
}

BAD = {
    r"\(T, 3, H, W\).*permute": torch.zeros(2, 16, 16, 3),
    r"\(T, 3, H, W\), got \[3, 16, 16\]": torch.zeros(3, 16, 16),
    "at least one frame": torch.zeros(0, 3, 16, 16),
    "at least 8 x 8": torch.zeros(2, 3, 7, 16),
    "uint8, or float.*int64": torch.zeros(2, 3, 16, 16, dtype=torch.long),
    r"in \[0, 1\].*255": torch.full((2, 3, 16, 16), 255.0),
    "NaN": torch.full((2, 3, 16, 16), torch.nan),
}


def fit(mask, truth):
    return float(jaccard(mask.cpu(), truth.cpu()).mean())


def assert_same(found, expected, saliency=1e-3, overlap=0.99):
    assert (found[0] - expected[0]).abs().mean() <= saliency
    assert fit(found[1], expected[1]) >= overlap


def assert_well_formed(out, video):
    frames, _, height, width = video.shape
    assert [tuple(field.shape) for field in out] == [(frames, height, width)] * 2 + [(frames, 4), (frames,)]
    assert out.mask.dtype == torch.bool
    assert out.boxes.isfinite().all()
    assert all(((field >= 0) & (field <= 1)).all() for field in (out.saliency, out.confidence))


def grid_cells(frames, rows):
    """Cut `(B, C, H, W)` frames into `rows` rows of about square cells."""
    height, width, count = frames.shape[2], frames.shape[3], frames.shape[0]
    columns = max(rows * width // height, 1)
    cells = torch.arange(rows * columns, dtype=torch.int32, device=frames.device).view(1, rows, columns)
    centres = (pixel_grid(frames[:1, :1, :rows, :columns]).flatten(2).mT + 0.5) * (height / rows / min(height, width))
    areas = frames.new_full([count, rows * columns], 1 / (rows * columns))
    return Superpixels(labels_at(cells, height, width).expand(count, -1, -1), centres.expand(count, -1, -1), areas)
