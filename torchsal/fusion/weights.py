"""The weights that ship in the package. `make weights` fits them, and docs/licences.md names their data."""

from pathlib import Path

import torch
from torch import nn

from ..runtime.stage import Module, make_constant
from .embedding import SuperpixelEmbedding
from .interpolation import FittedInterpolation
from .rounds import Fusion

FOLDER = Path(__file__).parent
DINOV2_FEATURES = 384
FILES = {0: "default.pt", DINOV2_FEATURES: "dinov2.pt"}
"""The file for each width of the features that a fusion reads."""
INTERPOLATION_FILE = FOLDER / "interpolation.pt"
EMBEDDING_FILE = FOLDER / "embedding.pt"


def shipped_fusion(features: int = 0) -> Fusion:
    fusion = Fusion(features)
    fusion.load_state_dict(torch.load(FOLDER / FILES[features], map_location="cpu", weights_only=True))
    return fusion


def _load_constants(stage: Module, path: Path) -> Module:
    """Return `stage` with the weights at `path`, as constants: no model's parameters or state dict list them."""
    stage.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    return make_constant(stage)


def shipped_interpolation() -> FittedInterpolation:
    return _load_constants(FittedInterpolation(), INTERPOLATION_FILE)


def shipped_embedding() -> SuperpixelEmbedding:
    return _load_constants(SuperpixelEmbedding(), EMBEDDING_FILE)


def save_weights(network: nn.Module, path: Path) -> None:
    """Write a network's weights as they ship, in half precision."""
    torch.save({name: values.detach().cpu().half().contiguous() for name, values in network.state_dict().items()}, path)


def save_fusion(fusion: Fusion, folder: Path) -> None:
    save_weights(fusion, folder / FILES[fusion.features])
