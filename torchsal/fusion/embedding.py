"""Features for the self-learning, under which an object's parts find each other across a shot."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import region_means
from ..ops.grids import labels_at
from ..runtime.chunks import Chunk, Chunked
from ..vision.scene import Scene
from .network import Convolution
from .rounds import STATE


class SuperpixelEmbedding(Chunked):
    """Adds to each superpixel's colours what the fusion's first round knows of it. `shipped_embedding` is fitted."""

    INPUTS = (STATE, 5)  # The channels of the first round's state, and of `ColourFeatures`.
    WIDTH = 8  # The channels of the result.
    HIDDEN = 48  # The channels of the network's hidden layer.

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.out = Convolution(sum(self.INPUTS), self.HIDDEN, 1), Convolution(self.HIDDEN, self.WIDTH, 1)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        state = chunk.rows["state"].permute(0, 3, 1, 2)
        labels = labels_at(chunk.rows["labels"], state.shape[2], state.shape[3])
        return {"pooled": region_means(state, labels, chunk.sizes[0])}

    def pool(self, scene: Scene, state: Tensor) -> Tensor:
        """Return the `(B, T, N, STATE)` means of a `FirstGuess.state` over the superpixels."""
        rows = {"state": state, "labels": scene.half_labels}
        return self.over_clips(rows, {}, [scene.regions.areas.shape[2]], state.shape[2] * state.shape[3])["pooled"]

    def embed(self, pooled: Tensor, colours: Tensor) -> Tensor:
        """Return `(B, T, N, WIDTH)`, from the `pooled` state and the `(B, T, N, 5)` `colours`."""
        inputs = torch.cat([pooled.asinh(), 4 * colours], 3).permute(0, 3, 1, 2)
        return self.out(self.hidden(inputs).relu_()).permute(0, 2, 3, 1) / 8 + F.pad(
            colours, [0, self.WIDTH - colours.shape[3]]
        )

    def forward(self, scene: Scene, state: Tensor, colours: Tensor) -> Tensor:
        """Return the `colours` as they are if they or the `state` have another width, as from a user's stage."""
        if colours.shape[3] != self.INPUTS[1] or state.dim() != 5 or state.shape[4] != self.INPUTS[0]:
            return colours
        return self.embed(self.pool(scene, state), colours)
