"""The models that the command line's options name."""

from .longterm.pipeline import LongTermSaliency
from .online.tracker import KeyObjectTracker
from .vision.dinov2 import DINOv2


def build_model(
    method: str = "longterm",
    features: str = "color",
    refine: str | None = None,
    features_from: str | None = None,
    refine_from: str | None = None,
) -> LongTermSaliency | KeyObjectTracker:
    """Build a model from the options of `torchsal run`."""
    if method not in ("longterm", "paper", "online") or features not in ("color", "dinov2") or refine not in (None,):
        raise ValueError(f"no such model: method {method}, features {features}, refine {refine}")
    if method != "longterm" and (features != "color" or refine):
        raise ValueError(f"--features and --refine work with --method longterm, not with {method}")
    if (features_from and features == "color") or (refine_from and not refine):
        raise ValueError("--features-from needs --features dinov2, and --refine-from needs --refine sam2")
    if method == "online":
        return KeyObjectTracker()
    if method == "paper":
        return LongTermSaliency.paper()
    if features == "color":
        return LongTermSaliency()
    return LongTermSaliency.semantic(DINOv2(features_from) if features_from else None)
