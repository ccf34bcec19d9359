"""Date stamps and logos: a second rigid layer, at rest in the frame while the camera moves."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, gradient_norm, project
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows, ramp
from ..vision.camera import MARGIN, in_margins
from ..vision.views import Views


class Stamps(Chunked):
    """Mark the edges that all of a key's samples have in one place, and that the camera's motion would have smeared.

    Only the frame's margins count: in its middle, what stays put is the object that the camera follows.
    """

    MARGIN = MARGIN
    NOISE = 0.006
    LASTING = (0.75, 0.85)  # The share of a stamp's edge that is left in the samples' mean.
    STRONG = (0.04, 0.08)  # The gradient of that edge.
    SMEARED = (0.3, 0.5)  # The share of it that the camera's motion would have taken.
    DENSE = (0.2, 0.4)  # The share of such pixels around one of a stamp.
    REACH = 4  # In pixels of the flow's grid. The digits that change, and a stamp's outline, lie this near to them.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, homographies = chunk.rows["samples"], chunk.rows["homographies"].flatten(0, 1)
        samples, sizes = chunk.whole["grey"][rows], list(rows.shape)
        mean, owners = samples.mean(1), torch.arange(rows.numel(), device=rows.device) // sizes[1]
        smeared = gradient_norm(project(mean, owners, homographies)[0].unflatten(0, sizes).mean(1))
        usual, lasting = gradient_norm(samples.flatten(0, 1)).unflatten(0, sizes).mean(1), gradient_norm(mean)
        around, usual, smeared = blur(torch.cat([lasting, usual, smeared], 1)).split(1, 1)
        fixed = ramp(around / (usual + self.NOISE), *self.LASTING) * ramp(lasting, *self.STRONG)
        fixed = fixed * ramp(1 - smeared / (around + self.NOISE), *self.SMEARED) * in_margins(fixed, self.MARGIN)
        return {
            "stamped": F.max_pool2d(
                ramp(blur(fixed), *self.DENSE),
                [2 * self.REACH + 1, 4 * self.REACH + 1],
                [1, 1],
                [self.REACH, 2 * self.REACH],
            )
        }

    def forward(self, views: Views) -> Tensor:
        """Return `(B, R, 1, h, w)` in [0, 1] for the keys, on the flow's grid."""
        clips, count = views.grey.shape[0], views.grey.shape[1]
        samples = as_rows(views.samples.expand(clips, -1, -1), count).flatten(0, 1)
        rows = {"samples": samples, "homographies": views.to_samples.flatten(0, 1)}
        pixels = samples.shape[1] * views.grey.shape[3] * views.grey.shape[4]
        found = self.in_chunks(Chunk(rows, {"grey": views.grey.flatten(0, 1)}, []), clips, pixels)
        return found["stamped"].unflatten(0, [clips, -1])
