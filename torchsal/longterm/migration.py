"""Opening the state dicts of earlier releases."""

import warnings
from typing import Any

import torch
from torch import nn

MOVED = {
    "low_level.moving.share": "low_level.share",
    "low_level.moving.enclosure": "low_level.enclosure",
    "low_level.moving.centrality": "low_level.centrality",
}
"""Where `semantic()` of version 0.1.0 kept a weight, and where it is now."""

MERGED = {f"low_level.diffusion.{name}": f"diffusion.{name}" for name in ("space", "time", "colour")}
"""The weights that `semantic()` of version 0.1.0 held twice, and the one that now serves for both."""

REPLACED = [f"{stage}.{name}" for stage in ("low_level", "recognition") for name in ("novelty", "motion", "second")]
"""The weights of the rules by which `semantic()` of versions 0.1.0 and 0.2.0 did what its fusion does."""

RESCALED = {
    "learning.transfer.appearance": 18 / 10,
    "learning.transfer.topology": 4 / 20,
    "learning.transfer.spatial": 2 / 4,
    "learning.fusion.eta1": 0.02 / 0.7,
    "learning.fusion.eta2": 0.9 / 0.7,
    "painting.level": 0.4 / 0.25,
}
"""The weights of `paper()` that had another scale up to version 0.3.0, each with its new default over its old one."""


def migrate_paper_weights(state: dict[str, Any], prefix: str, model: nn.Module) -> None:
    """Rescale the entries of `state` for the `paper()` at `prefix`, if they are from before its labels had a level."""
    level, own = "learning.labelling.level", model.state_dict()
    if level in own and prefix + level not in state and all(prefix + name in state for name in RESCALED):
        state[prefix + level] = own[level]
        state.update({prefix + name: state[prefix + name] * factor for name, factor in RESCALED.items()})


def migrate_weights(state: dict[str, Any], prefix: str, model: nn.Module) -> None:
    """Rename the entries of `state` that belong to the `LongTermSaliency` at `prefix`, and add what is newer."""
    for old, new in MOVED.items():
        if prefix + old in state:
            state[prefix + new] = state.pop(prefix + old)
    for old, new in MERGED.items():
        copy = state.pop(prefix + old, None)
        if copy is not None and not torch.equal(copy, state.setdefault(prefix + new, copy)):
            warnings.warn(f"{old} = {float(copy):g} is left out: {new} now serves for both", stacklevel=2)
    for name in REPLACED:
        if (value := state.pop(prefix + name, None)) is not None:
            warnings.warn(f"{name} = {float(value):g} is left out: the fusion has replaced its rule", stacklevel=2)

    fusion: Any = model.fusion
    if fusion is not None and not any(name.startswith(f"{prefix}fusion.") for name in state):
        state.update(fusion.state_dict(prefix=f"{prefix}fusion."))  # The model's own fusion stays.
        for name in model.state_dict():  # One transfer served both stages.
            shared = prefix + name.replace("resemblance.", "learning.")
            if shared in state:
                state.setdefault(prefix + name, state[shared])
