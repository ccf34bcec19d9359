"""Maps and truths that reach the metrics' corners."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter


def blobs(frames=6, size=(37, 53), seed=0):
    """Return uint8 maps, and bool truths that they roughly follow."""
    random = np.random.default_rng(seed)
    field = gaussian_filter(random.normal(size=(frames, *size)), (0, 4, 4))
    field /= field.std()
    maps = np.clip(110 + 45 * field + random.normal(0, 12, field.shape), 3, 240).astype(np.uint8)
    return torch.from_numpy(maps), torch.from_numpy(field > 0.5)


def corners():
    """Return `blobs` with empty, full and one-pixel truths, and black, white, perfect and inverted maps."""
    maps, truth = blobs(12)
    truth[0], truth[1], truth[2], truth[3] = False, True, False, False
    truth[2, 5, 7] = True
    maps[3], maps[4], maps[5] = 0, 0, 255
    maps[6], maps[7] = truth[6] * 255, ~truth[7] * 255
    return maps, truth
