"""The fitted networks that ship in this package. `make weights` fits them, and docs/licences.md names their data."""

from functools import cache
from pathlib import Path

import torch
from torch import nn

from .association.model import Association
from .detector import Detector

WEIGHTS_FILE = Path(__file__).with_name("objects.pt")


def _as_one_module(detector: Detector, association: Association) -> nn.Module:
    return nn.ModuleDict({"detector": detector, "identities": association})


@cache
def load_networks(path: Path, device: torch.device) -> tuple[Detector, Association]:
    """Return the networks in a file. They keep no state, so all callers share them."""
    with torch.inference_mode(False), torch.device("cpu"):
        detector, association = Detector(), Association()
        networks = _as_one_module(detector, association).float()
        networks.load_state_dict(torch.load(path, weights_only=True))
        networks.to(device)
    return detector, association


def load_shipped_networks(device: torch.device) -> tuple[Detector, Association]:
    return load_networks(WEIGHTS_FILE, device)


def save_networks(detector: Detector, association: Association, path: Path) -> None:
    """Write the weights as they ship, in half precision."""
    state = _as_one_module(detector, association).state_dict()
    torch.save({name: values.detach().cpu().half().contiguous() for name, values in state.items()}, path)
