"""The clips that the fusion is fitted on: of many kinds, sizes and lengths, whole or in a stream's windows."""

from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from .datasets import ClipSets, pick_clip
from .fusion_loop import LabelledBatch
from .labelled import UNLABELLED
from .objects.generator import ObjectSceneGenerator
from .scenes.arrays import Size
from .scenes.assets import AssetLibrary
from .scenes.currents import CurrentSceneGenerator
from .scenes.generator import SceneGenerator
from .scenes.rng import Rng
from .scenes.specks import SpeckSceneGenerator

SIZE_ODDS = {(240, 428): 0.28, (240, 320): 0.2, (180, 320): 0.22, (144, 208): 0.16, (96, 160): 0.1, (48, 80): 0.04}
"""The odds of each height and width of a batch."""
LENGTH_ODDS = {3: 0.025, 6: 0.055, 12: 0.17, 20: 0.29, 32: 0.28, 48: 0.13, 80: 0.04, 120: 0.01}
"""The odds of each number of frames in a batch that is one window."""
WINDOW_ODDS = {9: 0.25, 14: 0.4, 20: 0.25, 32: 0.1}
"""The same for each window of a batch that is streamed. A live source's are this short."""
SCENE_ODDS = {"figures": 0.55, "specks": 0.15, "currents": 0.13, "crowds": 0.17}
"""The odds of each kind of composed scene."""
CROWD_ODDS = {"abreast": 3, "traffic": 2.5, "crowd": 2, "arena": 1.5, "swarm": 0.7, "procession": 1, "close_up": 1}
"""The odds of each kind of the detector's scenes among the crowds."""
STREAMED_SHARE = 0.3  # The share of batches that are cut into windows.
LOOKAHEAD_SHARE = 0.15  # The share of the others that also have frames from beyond their window, as a stream's may.
STANDSTILL_SHARE = 0.3  # The share of streamed clips in which everything comes to rest.
LEAST_TRAVEL = 1.5  # An object of a crowd that moves by fewer pixels than this is unlabelled.


class BatchTiming(NamedTuple):
    """The `times` of a batch's frames, and the start and stop of its `windows`. Later frames are looked ahead to."""

    times: np.ndarray
    windows: list[tuple[int, int]]


def random_timing(rng: Rng) -> BatchTiming:
    if rng.chance(STREAMED_SHARE):
        length = rng.pick_key(WINDOW_ODDS)
        advance = length - 2 - rng.integer(length // 2 - 1)
        windows = [(number * advance, number * advance + length) for number in range(rng.pick([2, 3, 3, 4]))]
        return BatchTiming(np.arange(windows[-1][1], dtype=float), windows)
    length = rng.pick_key(LENGTH_ODDS)
    ahead = [length + 20, length + 45, length + 70] if length >= 12 and rng.chance(LOOKAHEAD_SHARE) else []
    return BatchTiming(np.array([*range(length), *ahead], float), [(0, length)])


def with_standstill(rng: Rng, timing: BatchTiming) -> np.ndarray:
    """Return times that stop late in the first window. They creep on, so that each frame has noise of its own."""
    stop = timing.windows[0][1] * rng.uniform(0.55, 1)
    return np.minimum(timing.times, stop + 1e-4 * timing.times)


def crowd_clip(generator: ObjectSceneGenerator) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames and masks of one of the detector's scenes, which have many objects and hard shadows."""
    frames, masks = generator.record(*generator.object_scene(generator.rng.pick_key(CROWD_ODDS)), 0.6)
    standing = [number for number, actor in enumerate(generator.actors, 1) if actor.travel < LEAST_TRAVEL]
    masks[np.isin(generator.labels.bodies, standing)] = UNLABELLED
    return frames, masks


class GeneratedBatches(Dataset[LabelledBatch]):
    """Augmented and composed clips. A batch has about this many `frames`, and follows from `seed` and its number."""

    def __init__(self, sets: ClipSets, frames: int, seed: int) -> None:
        self.sets, self.frames, self.seed = sets, frames, seed
        self.library = AssetLibrary(list(sets.values()))

    def generate(self, rng: Rng, size: Size, timing: BatchTiming) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the frames and masks of one clip, and whether it is only partly labelled."""
        is_streamed, source = len(timing.windows) > 1, pick_clip(rng, self.sets)
        kind = rng.pick_key(SCENE_ODDS) if source is None else "figures"
        stands_still = is_streamed and kind == "figures" and rng.chance(STANDSTILL_SHARE)
        times = with_standstill(rng, timing) if stands_still else timing.times
        scene = rng, self.library, size, times, timing.windows[-1][1]
        if kind == "specks":
            return *SpeckSceneGenerator(*scene).generate_specks(), False
        if kind == "currents":
            return *CurrentSceneGenerator(*scene).generate(None), False
        if kind == "crowds" and not is_streamed:
            return *crowd_clip(ObjectSceneGenerator(*scene)), False

        generator = SceneGenerator(*scene)
        if is_streamed:
            generator.pause_chance = 0.0 if stands_still else 0.7
        frames, masks = generator.generate(source)
        for _, stop in timing.windows[:-1]:
            if stop <= generator.last_start + 1:  # This window cannot know that an object which stands will move.
                masks[:stop] = UNLABELLED
        return frames, masks, source is not None and source.is_partial

    def __getitem__(self, number: int) -> LabelledBatch:
        rng = Rng(self.seed, number)
        size, timing = rng.pick_key(SIZE_ODDS), random_timing(rng)
        count = min(max(round(self.frames / len(timing.times)), 1), max(self.frames // 8, 1))
        clips = [self.generate(rng, size, timing) for _ in range(count)]
        frames, masks, is_partial = (torch.from_numpy(np.stack(field)) for field in zip(*clips, strict=True))
        return LabelledBatch(frames, masks, is_partial, timing.windows)
