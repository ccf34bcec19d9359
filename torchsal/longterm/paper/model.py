"""The method of Chen, Wang and Peng (2019), end to end."""

from torch import Tensor, nn

from ...cues.features import ColourFeatures
from ...fusion.interpolation import FlowInterpolation
from ...vision.frame_pairs import FramePairing
from ...vision.frames import Footage
from ...vision.scene import FrontEnd
from ..analysis import Analysis
from ..appearance import AppearanceModel
from ..base import ClipModel
from ..blending import MinMaxBlending
from ..learning import SelfLearning
from ..overrides import Overrides
from ..painting import Painting
from ..patterns import PatternSampler
from ..transfer import Transfer
from ..window_state import WindowState
from .constraints import SectorConstraints
from .contrast import ContrastSaliency
from .labelling import AdaptiveLabelling
from .rings import RangeRings
from .shape import ShapePrior


class PaperSaliency(ClipModel):
    """Low-level contrast, improved by self-learning, with the paper's parameters. Nothing in it is fitted.

    `LongTermSaliency.paper()` returns one. It has the methods of `LongTermSaliency`, which describes the arguments.
    """

    def __init__(self, *, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> None:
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
        super().__init__(
            front_end=FrontEnd(flow, partners=FramePairing(gaps=(1,))),
            features=ColourFeatures(chroma=1.0),
            low_level=ContrastSaliency(),
            learning=learning,
            painting=Painting(level=0.25, colour=None),
            interpolation=FlowInterpolation(),
        )
        self.chunk_size = chunk_size

    def run_stages(
        self, footage: Footage, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        measured = self.measure(footage, overrides, state)
        is_given = overrides.low_level is not None
        return self.decide_by_learning(measured, measured.features, measured.evidence.saliency, is_given, state)
