"""The method of Chen, Wang and Peng (2019), end to end."""

from typing import Any

from torch import Tensor, nn

from ...cues.features import ColourFeatures
from ...fusion.interpolation import FlowInterpolation
from ...vision.frames import Footage
from ...vision.scene import FrontEnd
from ..analysis import Analysis
from ..appearance import AppearanceModel
from ..base import ClipModel
from ..learning import SelfLearning
from ..migration import migrate_paper_weights
from ..overrides import Overrides
from ..painting import Painting
from ..patterns import PatternSampler
from ..transfer import Transfer
from ..window_state import WindowState
from .contrast import ContrastSaliency


class PaperSaliency(ClipModel):
    """Low-level contrast, improved by self-learning. Nothing in it is fitted.

    `LongTermSaliency.paper()` returns one. It has the methods of `LongTermSaliency`, which describes the arguments.
    """

    def __init__(self, *, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> None:
        learning = SelfLearning(
            patterns=PatternSampler(seed=seed),
            transfer=Transfer(appearance=18.0),
            appearance=AppearanceModel(seed=seed),
            rounds=2,
        )
        super().__init__(
            front_end=FrontEnd(flow),
            features=ColourFeatures(chroma=3.0),
            low_level=ContrastSaliency(),
            learning=learning,
            painting=Painting(colour=None),
            interpolation=FlowInterpolation(),
        )
        self.chunk_size = chunk_size

    def run_stages(
        self, footage: Footage, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        measured = self.measure(footage, overrides, state)
        return self.decide_by_learning(
            measured, measured.features, measured.evidence.saliency, overrides.low_level, state
        )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        migrate_paper_weights(state_dict, prefix, self)
        super()._load_from_state_dict(state_dict, prefix, *others)
