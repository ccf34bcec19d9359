"""Building the model that the command line's options name, and loading its weights."""

from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from .longterm.base import ClipModel
from .longterm.model import LongTermSaliency
from .longterm.refinement import Refinement
from .online.tracker import KeyObjectTracker
from .vision.dinov2 import DINOv2
from .vision.sam2 import SAM2

Model = TypeVar("Model", bound=nn.Module)


def build_model(
    method: str = "longterm",
    features: str = "color",
    refine: str | None = None,
    features_from: str | None = None,
    refine_from: str | None = None,
) -> ClipModel | KeyObjectTracker:
    """Build a model from the options of `torchsal run`."""
    known = method in ("longterm", "paper", "online") and features in ("color", "dinov2") and refine in (None, "sam2")
    if not known:
        raise ValueError(f"no such model: method {method}, features {features}, refine {refine}")
    if method != "longterm" and (features != "color" or refine):
        raise ValueError(f"--features and --refine work with --method longterm, not with {method}")
    if (features_from and features == "color") or (refine_from and not refine):
        raise ValueError("--features-from needs --features dinov2, and --refine-from needs --refine sam2")
    if method == "online":
        return KeyObjectTracker()
    if method == "paper":
        return LongTermSaliency.paper()
    sam = SAM2(refine_from) if refine_from else None
    refinement = Refinement(sam) if refine else None
    if features == "color":
        return LongTermSaliency(refinement=refinement)
    return LongTermSaliency.semantic(DINOv2(features_from) if features_from else None, refinement=refinement)


def use_cuda_graphs(model: Model, enabled: bool = True) -> Model:
    """Set whether `model` may be captured and replayed as CUDA graphs. Returns `model`."""
    model.capturable = enabled  # type: ignore[assignment]
    return model


def state_without_pretrained(model: nn.Module) -> dict[str, Tensor]:
    """Return a model's state dict, on the CPU and without its pretrained networks."""
    pretrained = tuple(f"{name}." for name, part in model.named_modules() if isinstance(part, DINOv2 | SAM2))
    return {name: values.cpu() for name, values in model.state_dict().items() if not name.startswith(pretrained)}


def load_weights(model: nn.Module, path: Path) -> None:
    """Load a saved state dict. It need not hold the pretrained networks, which then stay as they are."""
    with path.open("rb") as file:
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
            missing, unexpected = model.load_state_dict(state, strict=False)
        except Exception as error:  # Unpickling raises whatever the bytes lead to.
            raise ValueError(
                f"{path}: not a state dict of this model; save one with torch.save(model.state_dict(), FILE)"
            ) from error
    needed = state_without_pretrained(model)
    missing = [name for name in missing if name in needed]
    if missing or unexpected:
        cause = f"lacks {missing[0]}" if missing else f"has {unexpected[0]} too"
        raise ValueError(f"{path}: saved from another model than the options name; it {cause}")
    for name, values in model.state_dict().items():
        if not values.isfinite().all():
            raise ValueError(f"{path}: {name} is not finite")
