"""The options that decide a result, and the model that they ask for."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

DEFAULT_SAVE = "maps,masks,boxes,overlay"


class Settings(NamedTuple):
    """What `run` and `batch` share. A result's manifest records all of it but the device."""

    method: str = "longterm"
    features: str = "color"
    refine: str | None = None
    features_from: str | None = None
    refine_from: str | None = None
    fps: float = 24.0
    save: tuple[str, ...] = ()
    device: str | None = None

    def recorded(self) -> dict[str, Any]:
        """Return the manifest's `settings`. Weights go by their last name: results are shared, and paths private."""
        fields: dict[str, Any] = self._asdict() | {"save": list(self.save)}
        del fields["device"]
        return fields | {name: Path(fields[name]).name for name in ("features_from", "refine_from") if fields[name]}


def parse_save(text: str) -> tuple[str, ...]:
    """Return the outputs in a comma-separated list, in the order of `OUTPUTS`."""
    from torchsal.io.writers import OUTPUTS

    asked = {word.strip().lower() for word in text.split(",")} - {""}
    if not asked or not asked <= OUTPUTS.keys():
        raise ValueError(f"--save {text}: expected a comma-separated list of {', '.join(OUTPUTS)}")
    return tuple(kind for kind in OUTPUTS if kind in asked)


def choose_device(name: str | None) -> torch.device:
    """Return the named device if it works; by default a CUDA GPU if there is one, else the CPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"--device {name}: not available ({str(error).splitlines()[0].split('. ')[0]})") from error
    return probe.device


def load_model(settings: Settings) -> nn.Module:
    """Build the model on its device."""
    from torchsal.models import build_model

    device = choose_device(settings.device)
    model = build_model(
        settings.method, settings.features, settings.refine, settings.features_from, settings.refine_from
    )
    return model.to(device)
