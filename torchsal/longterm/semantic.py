"""The stages of `LongTermSaliency.semantic()`."""

from typing import Any

from torch import nn

from ..cues.diffusion import Diffusion
from ..cues.features import LearnedFeatures
from ..fusion.weights import DINOV2_FEATURES, shipped_fusion
from ..vision.dinov2 import DINOv2
from .appearance import AppearanceModel
from .coherency import LowRankCoherency
from .confirmation import Confirmation
from .learning import SelfLearning
from .patterns import PatternSampler
from .resemblance import Resemblance
from .transfer import Transfer


def semantic_stages(backbone: nn.Module | None, seed: int) -> dict[str, Any]:
    """Return the arguments of `LongTermSaliency` that make it work on a backbone's features."""
    backbone = DINOv2() if backbone is None else backbone
    learning = SelfLearning(
        patterns=PatternSampler(seed=seed),
        coherency=LowRankCoherency(learned=True),
        transfer=Transfer(appearance=12.0, topology=3.0, spatial=2.0),
        appearance=AppearanceModel(seed=seed),
    )
    stages = {
        "diffusion": Diffusion(features=3.0),
        "learning": learning,
        "resemblance": Resemblance(Transfer(appearance=12.0, topology=3.0, spatial=None)),
    }
    if isinstance(backbone, DINOv2) and backbone.is_default():
        features = LearnedFeatures(backbone, width=DINOV2_FEATURES)
        return stages | {"features": features, "fusion": shipped_fusion(DINOV2_FEATURES)}
    return stages | {"features": LearnedFeatures(backbone), "confirmation": Confirmation()}
