"""The method of Chen, Wang and Peng (2019), end to end."""

from torch import Tensor, nn

from ...cues.features import ColourFeatures
from ...fusion.interpolation import FlowInterpolation
from ...runtime.stage import make_constant
from ...vision.frames import Footage
from ...vision.scene import FrontEnd
from ..analysis import Analysis
from ..appearance import AppearanceModel
from ..base import ClipModel
from ..learning import SelfLearning
from ..overrides import Overrides
from ..painting import Painting
from ..patterns import PatternSampler
from ..shape import SoftLabelling
from ..transfer import Transfer
from ..window_state import WindowState
from .contrast import ContrastSaliency


class PaperSaliency(ClipModel):
    """Low-level contrast, improved by self-learning, with the paper's parameters. Nothing in it is fitted.

    `LongTermSaliency.paper()` returns one. It has the methods of `LongTermSaliency`, which describes the arguments.
    """

    def __init__(self, *, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> None:
        learning = SelfLearning(
            labelling=make_constant(SoftLabelling()),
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
        is_given = overrides.low_level is not None
        return self.decide_by_learning(measured, measured.features, measured.evidence.saliency, is_given, state)
