"""The fitted networks that ship in this package. `make weights` fits them, and docs/licences.md names their data."""

from functools import cache
from pathlib import Path

import torch
from torch import nn

from .detector import Detector
from .identities import Association

FILE = Path(__file__).with_name("objects.pt")


def _together(detector: Detector, identities: Association) -> nn.Module:
    return nn.ModuleDict({"detector": detector, "identities": identities})


@cache
def load_networks(path: Path, device: torch.device) -> tuple[Detector, Association]:
    """Return the networks in a file. They keep no state, so all callers share them."""
    with torch.inference_mode(False), torch.device("cpu"):
        detector, identities = Detector(), Association()
        networks = _together(detector, identities).float()
        networks.load_state_dict(torch.load(path, weights_only=True))
        networks.to(device)
    return detector, identities


def shipped_networks(device: torch.device) -> tuple[Detector, Association]:
    return load_networks(FILE, device)


def save_networks(detector: Detector, identities: Association, path: Path) -> None:
    """Write the weights as they ship, in half precision."""
    state = _together(detector, identities).state_dict()
    torch.save({name: values.detach().cpu().half().contiguous() for name, values in state.items()}, path)
