"""Rendered objects with exact masks, so that a test is about ids alone."""

import numpy as np
import torch
from scipy import ndimage

from tests.everyday import film
from torchsal import stream
from torchsal.metrics import id_pairs, identity_scores
from torchsal.result import mask_boxes


class Oracle(torch.nn.Module):
    """Knows the mask of each frame of a clip."""

    def __init__(self, clip):
        super().__init__()
        self.masks = {frame.numpy().tobytes(): truth > 0 for frame, truth in zip(*clip, strict=True)}
        self.register_buffer("place", torch.zeros(0))

    def forward(self, video):
        mask = torch.stack([self.masks[frame.cpu().numpy().tobytes()] for frame in video]).to(video.device)
        return mask.float(), mask, mask_boxes(mask), mask.flatten(1).any(1).float()


def ids_in(clip, device="cpu", **options):
    results = stream(Oracle(clip).to(device), clip.video, objects=True, **options)
    return torch.stack([result.ids.cpu() for result in results])


def id_j(ids, truth):
    return float(identity_scores(id_pairs(ids.cpu(), truth))["idJ"])


def assert_ids_divide(masks, ids):
    """Check docs/outputs.md: ids lie on the mask and cover each of its blobs, but a speck may have none at all."""
    assert not ids[~masks].any()
    for mask, frame_ids in zip(masks.cpu().numpy(), ids.cpu().numpy(), strict=True):
        blobs, _ = ndimage.label(mask, np.ones((3, 3)))
        for blob in np.unique(blobs[mask & (frame_ids == 0)]):
            assert not frame_ids[blobs == blob].any()
            assert (blobs == blob).mean() < 0.0005


def along(*keys):
    """Return a path through `(frame, x, y)` keys."""

    def path(t):
        (t0, *a), (t1, *b) = next((keys[i : i + 2] for i in range(len(keys) - 1) if t <= keys[i + 1][0]), keys[-2:])
        share = min(max((t - t0) / (t1 - t0), 0), 1)
        return [one + share * (other - one) for one, other in zip(a, b, strict=True)]

    return path


def crossing(frames=40, **options):
    right, left = along((0, -0.55, -0.05), (frames, 0.55, -0.05)), along((0, 0.55, 0.06), (frames, -0.55, 0.06))
    return film(frames, (0.16, right), (0.16, left), **options)
