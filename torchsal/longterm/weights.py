"""Opening the state dicts of earlier releases."""

import warnings
from typing import Any

import torch

MOVED = {
    "low_level.moving.share": "low_level.share",
    "low_level.moving.enclosure": "low_level.enclosure",
    "low_level.moving.centrality": "low_level.centrality",
    "low_level.novelty": "recognition.novelty",
    "low_level.motion": "recognition.motion",
    "low_level.second": "recognition.second",
}
"""Where `semantic()` of version 0.1.0 kept a weight, and where it is now."""

MERGED = {f"low_level.diffusion.{name}": f"diffusion.{name}" for name in ("space", "time", "colour")}
"""Its second copies, and the weight that now serves for both."""


def migrate_weights(state: dict[str, Any], prefix: str) -> None:
    """Rename the entries of `state` that belong to the `LongTermSaliency` at `prefix`."""
    for old, new in MOVED.items():
        if prefix + old in state:
            state[prefix + new] = state.pop(prefix + old)
    for old, new in MERGED.items():
        copy = state.pop(prefix + old, None)
        if copy is not None and not torch.equal(copy, state.setdefault(prefix + new, copy)):
            warnings.warn(f"{old} = {float(copy):g} is left out: {new} now serves for both", stacklevel=2)
