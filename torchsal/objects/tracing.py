"""Following hinted things along the flow, with no weights."""

from torch import Tensor

from ..hints.hint import Hint, Thing
from ..runtime.stage import Stage
from ..vision.flow import DenseFlow
from .carrying import Carrier, Sight
from .seeds import seeds_of


class Trace:
    """One walk through a shot, in either direction."""

    def __init__(self, flow: DenseFlow) -> None:
        self.flow = flow
        self.carriers: dict[Thing, Carrier] = {}
        self.last: Tensor | None = None

    def __call__(self, sight: Sight, hints: list[Hint], size: tuple[int, int]) -> dict[Thing, Tensor]:
        if self.carriers:
            flow = self.flow(sight.frame, self.last)
            for carrier in self.carriers.values():
                carrier(sight, flow)
        if hints:
            seeds = seeds_of(hints, sight, size)
            for thing in dict.fromkeys(hint.thing for hint in hints):
                seed = seeds[[hint.thing == thing for hint in hints]].amax(0)
                self.carriers[thing] = Carrier(sight, seed[None, None])
        self.last = sight.frame
        for carrier in self.carriers.values():
            self.last = carrier.redrawn(self.last)
        return {thing: carrier.chance[0, 0] for thing, carrier in self.carriers.items()}


class Tracing(Stage):
    """Starts walks for `Steering`."""

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow()

    def forward(self) -> Trace:
        return Trace(self.flow)
