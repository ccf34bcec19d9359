"""The weights that ship in the package. `make weights` fits them, and docs/licences.md names their data."""

from pathlib import Path

import torch

from .rounds import Fusion

FOLDER = Path(__file__).parent
DINOV2_FEATURES = 384
FILES = {0: "default.pt", DINOV2_FEATURES: "dinov2.pt"}
"""The file for each width of the features that a fusion reads."""


def shipped_fusion(features: int = 0) -> Fusion:
    fusion = Fusion(features)
    fusion.load_state_dict(torch.load(FOLDER / FILES[features], map_location="cpu", weights_only=True))
    return fusion


def save_fusion(fusion: Fusion, folder: Path) -> None:
    """Write a fusion's weights as they ship, in half precision."""
    state = {name: values.detach().cpu().half().contiguous() for name, values in fusion.state_dict().items()}
    torch.save(state, folder / FILES[fusion.features])
