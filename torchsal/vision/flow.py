"""Our own flow, as a stage."""

from torch import Tensor

from ..ops.flow import dense_flow, search_proposals
from ..runtime.stage import Stage


class DenseFlow(Stage):
    """`torchsal.ops.dense_flow`, which describes the arguments, with its table kept on the device.

    Example:
        >>> DenseFlow()(torch.rand(1, 3, 48, 64), torch.rand(1, 3, 48, 64)).shape
        torch.Size([1, 2, 48, 64])
    """

    TAKES_HALVES = True  # It starts from half size, so the front end passes the halves that it has.

    proposals: Tensor

    def __init__(self, smoothness: float = 5.0, warps: int = 3, steps: int = 16, full_size: bool = True) -> None:
        super().__init__()
        self.smoothness, self.warps, self.steps, self.full_size = smoothness, warps, steps, full_size
        self.register_buffer("proposals", search_proposals(), persistent=False)

    def forward(self, first: Tensor, second: Tensor, halved: bool = False) -> Tensor:
        return dense_flow(
            first, second, self.smoothness, self.warps, self.steps, self.full_size, self.proposals, halved=halved
        )
