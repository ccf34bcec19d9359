"""The stages that only `LongTermSaliency.paper()` uses. Each also fits the same slot of any other model."""

from typing import Any

from torch import nn

from ...cues.features import ColourFeatures
from ...vision.frame_pairs import FramePairing
from ...vision.scene import FrontEnd
from ..appearance import AppearanceModel
from ..learning import SelfLearning
from ..painting import Painting
from ..patterns import PatternSampler
from ..transfer import Transfer
from .blending import MinMaxBlending
from .constraints import SectorConstraints
from .contrast import ContrastSaliency
from .labelling import AdaptiveLabelling
from .presence import presence
from .rings import RangeRings
from .shape import ShapePrior

__all__ = [
    "AdaptiveLabelling",
    "ContrastSaliency",
    "MinMaxBlending",
    "RangeRings",
    "SectorConstraints",
    "ShapePrior",
    "paper_stages",
    "presence",
]


def paper_stages(flow: nn.Module | None, seed: int) -> dict[str, Any]:
    """Return the arguments of `LongTermSaliency` that make it the paper's method, with the paper's weights."""
    learning = SelfLearning(
        block_length=8,
        shape=ShapePrior(),
        labelling=AdaptiveLabelling(),
        rings=RangeRings(),
        patterns=PatternSampler(SectorConstraints(), count=128, vote_labels=False, seed=seed),
        transfer=Transfer(appearance=10.0, topology=20.0),
        fusion=MinMaxBlending(),
        appearance=AppearanceModel(seed=seed),
    )
    return {
        "front_end": FrontEnd(flow, partners=FramePairing(gaps=(1,))),
        "features": ColourFeatures(chroma=1.0),
        "low_level": ContrastSaliency(),
        "learning": learning,
        "painting": Painting(level=0.25, colour=None),
    }
