"""What patterns are compared by."""

import torch
from torch import Tensor

from ..vision.stage import Stage
from .scene import Scene


class ColourFeatures(Stage):
    """The paper's five colours, centred, with Lab's a and b scaled by `chroma`."""

    def __init__(self, chroma: float = 2.0) -> None:
        super().__init__()
        self.chroma = chroma

    def forward(self, scene: Scene, video: Tensor, chunk: int = 4) -> Tensor:
        return torch.cat([scene.colours[..., :3] - 0.5, self.chroma * scene.colours[..., 3:]], 2)
