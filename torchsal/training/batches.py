"""The batches that a fit goes through. Each follows from the seed and its number alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from ..fusion.fitting import LabelledBatch
from ..vision.frames import even_working_size
from .labelled import LabelledClip
from .scenes.assets import Library
from .scenes.augmentation import Retake
from .scenes.generator import SceneGenerator, as_mask
from .scenes.rng import Rng


def _batch(clips: list[tuple[np.ndarray, np.ndarray]], shown: int) -> LabelledBatch:
    frames, masks = (torch.from_numpy(np.stack(part)) for part in zip(*clips, strict=True))
    return LabelledBatch(frames, masks[:, :shown])


class VariedBatches(Dataset[LabelledBatch]):
    """Retakes and composed scenes, of many sizes and lengths, for fitting from nothing.

    Args:
        sets: of labelled clips.
        shares: of all clips, for the retakes of each set. The rest are composed.
        frames: about how many a batch has.
        seed: for all draws.
    """

    SIZES = ((240, 428), (240, 320), (180, 320), (144, 208), (96, 160), (48, 80))
    SIZE_ODDS = (0.42, 0.14, 0.2, 0.1, 0.09, 0.05)
    LENGTHS = (3, 6, 12, 20, 32, 48, 80, 120)
    LENGTH_ODDS = (0.025, 0.05, 0.11, 0.2, 0.25, 0.2, 0.12, 0.045)
    LOOKING_AHEAD = 0.15  # The share of batches that have frames from beyond the window, as a stream's scout gives.

    def __init__(self, sets: list[list[LabelledClip]], shares: list[float], frames: int, seed: int) -> None:
        self.library, self.frames, self.seed = Library(sets), frames, seed
        self.sources: list[Sequence[LabelledClip | None]] = [*sets, [None]]
        self.shares = [*shares, 1 - sum(shares)]

    def __getitem__(self, number: int) -> LabelledBatch:
        rng = Rng(self.seed, number)
        size, shown = rng.pick(self.SIZES, self.SIZE_ODDS), rng.pick(self.LENGTHS, self.LENGTH_ODDS)
        times = np.arange(shown, dtype=float)
        if shown >= 12 and rng.chance(self.LOOKING_AHEAD):
            times = np.append(times, shown + np.array([20, 45, 70]))
        count = min(max(round(self.frames / shown), 1), self.frames // 8)
        clips = [rng.pick(rng.pick(self.sources, self.shares)) for _ in range(count)]
        return _batch([SceneGenerator(rng, self.library, size, times, shown).film(clip) for clip in clips], shown)


class OwnBatches(Dataset[LabelledBatch]):
    """Mild retakes of a user's own `clips`, at the size at which a model of this `short_side` analyses them."""

    LENGTH = 32
    STRENGTH = 0.35

    def __init__(self, clips: list[LabelledClip], short_side: int, seed: int) -> None:
        self.clips, self.short_side, self.seed = clips, short_side, seed

    def __getitem__(self, number: int) -> LabelledBatch:
        rng = Rng(self.seed, number)
        clip = rng.pick(self.clips, [len(clip.masks) ** 0.5 for clip in self.clips])
        rows, columns = clip.frames[0].shape[:2]
        height, width = even_working_size(rows, columns, self.short_side)
        times = np.arange(min(self.LENGTH, len(clip.frames)), dtype=float)
        retake = Retake(rng, clip, times, (height, width), self.STRENGTH)
        pictures, covers, unknown = (np.stack(part) for part in zip(*map(retake.draw, range(len(times))), strict=True))
        return _batch([((255 * pictures.clip(0, 1)).round().astype(np.uint8), as_mask(covers, unknown))], len(times))
