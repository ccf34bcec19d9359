"""The weights that ship in the package. `make weights` fits them, and docs/licences.md names their data."""

from pathlib import Path

import torch
from torch import nn

from .interpolation import FittedInterpolation
from .rounds import Fusion

FOLDER = Path(__file__).parent
DINOV2_FEATURES = 384
FILES = {0: "default.pt", DINOV2_FEATURES: "dinov2.pt"}
"""The file for each width of the features that a fusion reads."""
INTERPOLATION_FILE = FOLDER / "interpolation.pt"


def shipped_fusion(features: int = 0) -> Fusion:
    fusion = Fusion(features)
    fusion.load_state_dict(torch.load(FOLDER / FILES[features], map_location="cpu", weights_only=True))
    return fusion


def shipped_interpolation() -> FittedInterpolation:
    """Return the fitted stage. Its weights are constants: no model's parameters or state dict list them."""
    stage, weights = FittedInterpolation(), torch.load(INTERPOLATION_FILE, map_location="cpu", weights_only=True)
    for path, values in weights.items():
        owner, _, name = path.rpartition(".")
        layer = stage.get_submodule(owner)
        constant = getattr(layer, name).detach().copy_(values)
        delattr(layer, name)
        layer.register_buffer(name, constant, persistent=False)
    return stage


def save_weights(network: nn.Module, path: Path) -> None:
    """Write a network's weights as they ship, in half precision."""
    torch.save({name: values.detach().cpu().half().contiguous() for name, values in network.state_dict().items()}, path)


def save_fusion(fusion: Fusion, folder: Path) -> None:
    save_weights(fusion, folder / FILES[fusion.features])
