"""Our own optical flow, and the base of the stages in which a user's may replace it."""

from torch import Tensor, nn

from ..ops.flow import dense_flow, search_proposals
from ..runtime.chunks import Chunked
from ..runtime.stage import Stage


class DenseFlow(Stage):
    """`torchsal.ops.dense_flow`, which describes the arguments, with its table kept on the device.

    Example:
        >>> DenseFlow()(torch.rand(1, 3, 48, 64), torch.rand(1, 3, 48, 64)).shape
        torch.Size([1, 2, 48, 64])
    """

    proposals: Tensor

    def __init__(self, smoothness: float = 5.0, warps: int = 3, steps: int = 16, full_size: bool = True) -> None:
        super().__init__()
        self.smoothness, self.warps, self.steps, self.full_size = smoothness, warps, steps, full_size
        self.register_buffer("proposals", search_proposals(), persistent=False)

    def forward(self, first: Tensor, second: Tensor, halved: bool = False) -> Tensor:
        return dense_flow(
            first, second, self.smoothness, self.warps, self.steps, self.full_size, self.proposals, halved=halved
        )


class FlowStage(Chunked):
    """The base of a stage whose `flow` may be a user's module, which takes whole frames."""

    # As a constant, it lets a script compile only the call that suits `flow`.
    __constants__ = (*Chunked.__constants__, "takes_halves")  # type: ignore[attr-defined]
    __jit_unused_properties__ = ("takes_halves",)

    def __init__(self, flow: nn.Module) -> None:
        super().__init__()
        self.flow = flow

    @property
    def takes_halves(self) -> bool:
        """Whether `flow` starts from half size, and so should get the halves that the stage has."""
        return isinstance(self.flow, DenseFlow)
