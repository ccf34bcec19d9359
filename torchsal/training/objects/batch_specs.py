"""The mix of scenes, sizes and lengths among the training batches."""

from typing import NamedTuple


class BatchSpec(NamedTuple):
    """The distribution from which one batch is drawn. Each table gives the odds of its choices.

    Attributes:
        kinds: the kinds of composed scenes, as `ObjectSceneGenerator.compose` takes them.
        sizes: the heights and widths of the frames.
        lengths: the numbers of frames in a clip.
        true_masks: the chance that a composed batch gets its true masks in place of the model's, as a user's may be.
        common: the chance that a batch uses the clips of no fold.
        real: the chance that a batch is real footage: first for a common batch, and then for that of a fold.
        tiles: how often each clip is repeated down and across.
    """

    kinds: dict[str, float]
    sizes: dict[tuple[int, int], float]
    lengths: dict[int, float]
    true_masks: float
    common: float = 0.7
    real: tuple[float, float] = (0, 0)
    tiles: int = 1


MIXED = BatchSpec(
    kinds={
        "crowd": 0.32,
        "traffic": 0.2,
        "meeting": 0.14,
        "comings_and_goings": 0.06,
        "procession": 0.09,
        "arena": 0.06,
        "lone": 0.13,
    },
    sizes={(240, 428): 0.5, (240, 320): 0.25, (180, 320): 0.15, (96, 160): 0.1},
    lengths={16: 0.27, 32: 0.35, 64: 0.26, 128: 0.12},
    true_masks=0.125,
    real=(0.08, 0.6),
)
"""Scenes of most kinds, at all sizes and lengths."""
LARGE = BatchSpec(
    kinds={"whole_things": 0.75, "close_up": 0.25},
    sizes={(240, 428): 0.7, (240, 320): 0.3},
    lengths={6: 0.8, 32: 0.2},
    true_masks=0.3,
)
"""Many short clips, from which the detector learns what must stay whole."""
LONG = BatchSpec(
    kinds={"procession": 0.4, "comings_and_goings": 0.3, "meeting": 0.25, "whole_things": 0.05},
    sizes={(96, 160): 0.7, (108, 192): 0.3},
    lengths={112: 1},
    true_masks=0.8,
)
"""Small, long clips, from which the association learns who comes back."""
PEOPLE = BatchSpec(
    kinds={"crowd": 0.9, "meeting": 0.1},
    sizes={(240, 428): 0.5, (240, 320): 0.5},
    lengths={16: 0.55, 32: 0.3, 64: 0.15},
    true_masks=0,
    common=0,
    real=(0, 0.45),
)
"""The folds' footage, and crowds of the people who are cut out of it."""
SWARMS = BatchSpec(
    kinds={"swarm": 0.6, "behind_posts": 0.4},
    sizes={(96, 160): 0.6, (180, 320): 0.4},
    lengths={16: 0.7, 48: 0.3},
    true_masks=0.7,
)
"""Small things that are close but apart, and large ones that are cut in two but whole."""
VAST_SWARMS = BatchSpec(
    kinds={"swarm": 0.85, "arena": 0.15},
    sizes={(48, 64): 0.5, (60, 80): 0.5},
    lengths={8: 1},
    true_masks=0.8,
    tiles=4,
)
"""Hundreds of small things that fill the frame, and are not one thing with holes."""
ROADS = BatchSpec(
    kinds={"oncoming": 0.55, "traffic": 0.2, "procession": 0.25},
    sizes={(108, 192): 0.5, (180, 320): 0.5},
    lengths={80: 1},
    true_masks=0.4,
)
"""Long clips in which what drives away does not come back."""
MEETINGS = BatchSpec(
    kinds={"meeting": 0.7, "comings_and_goings": 0.2, "behind_posts": 0.1},
    sizes={(96, 160): 0.75, (180, 320): 0.25},
    lengths={48: 1},
    true_masks=0.8,
)
"""A few things that hide one another, which the detector must still tell apart."""
SHADOWS = BatchSpec(
    kinds={"abreast": 0.8, "traffic": 0.2},
    sizes={(240, 320): 0.5, (180, 320): 0.5},
    lengths={12: 0.75, 32: 0.25},
    true_masks=0,
)
"""Things side by side, which their hard shadows join in the model's maps."""
SQUARES = BatchSpec(
    kinds={"square": 1},
    sizes={(108, 192): 0.4, (180, 240): 0.6},
    lengths={96: 1},
    true_masks=0,
    common=0.4,
)
"""Long clips of small people, from which the association learns who is who after they have stood together."""
TRAFFIC = BatchSpec(
    kinds={"traffic": 1},
    sizes={(240, 428): 0.6, (180, 320): 0.4},
    lengths={16: 0.5, 32: 0.5},
    true_masks=0,
)
"""Cars in neighbouring lanes, which move alike and are two, and lorries, whose cab and load are one."""
BATCH_SPECS = (
    *[MIXED] * 7,
    *[LARGE, LONG, SQUARES] * 2,
    *[SHADOWS] * 5,
    *[PEOPLE, MEETINGS, TRAFFIC] * 3,
    SWARMS,
    VAST_SWARMS,
    ROADS,
)
"""Batch number `n` is drawn from the spec at `n` modulo their number."""
