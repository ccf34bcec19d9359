"""Finding ghosts: objects that have got into a background image."""

import torch
from torch import Tensor

from ..ops import blur, gradient_norm, smooth
from ..runtime.stage import Stage
from ..vision.tensors import ramp


class GhostTest(Stage):
    """Where a sample differs from the plate, decide which of the two shows an object.

    An object has an outline, and the background that it uncovers has none. So the test compares the edges of the two
    images along the border of each region in which they differ.
    """

    MIN_DIFFERENCE = 0.035  # The difference in each colour from which two pixels differ.
    MISALIGNMENT = 0.4  # The misalignment, in pixels, whose effect at an edge is not counted as a difference.
    DECAY = 0.96  # The share of an edge's vote that passes from one pixel of a region to the next.
    MIN_EDGE = 0.004  # The gradient under which edges decide nothing.
    SOLID_SHARE = (0.25, 0.5)  # The share of nearby pixels that must differ too, as a ramp. A speck has no outline.
    DEAD_ZONE = 0.05  # A score within this of 0 becomes 0.

    def plate_returns(self, differs: Tensor, inside: Tensor, times: Tensor) -> Tensor:
        """Return `(n, S, 1, h, w)` in [0, 1]: whether both an earlier and a later sample agree with the plate."""
        earlier = (times[:, None] < times[:, :, None]).to(differs.dtype)
        agrees = (inside * (1 - differs) ** 4).flatten(2)
        return torch.minimum(earlier @ agrees, earlier.mT @ agrees).clamp(max=1).view(differs.shape)

    def forward(self, samples: Tensor, plate: Tensor, errors: Tensor, inside: Tensor, times: Tensor) -> Tensor:
        """Return a `(n, S, 1, h, w)` score: towards 1 where the object is in the plate, and -1 where in the sample.

        Args:
            samples: `(n, S, 3, h, w)`, aligned with the plate.
            plate: `(n, 3, h, w)`, the background so far.
            errors: `(n, S, 1, h, w)`, the mean squared differences between the samples and the plate.
            inside: `(n, S, 1, h, w)`, 1 where a sample covers the pixel.
            times: `(n, S)`, the samples' order in time.
        """
        plate_edges, edges = gradient_norm(plate)[:, None], gradient_norm(samples.flatten(0, 1)).view(errors.shape)
        tolerance = self.MIN_DIFFERENCE**2 + (self.MISALIGNMENT * plate_edges).square()
        differs = blur(((errors / (errors + tolerance)).square() * inside).flatten(0, 1))
        outline = (4 * differs * (1 - differs)).square() * inside.flatten(0, 1)
        votes = outline * torch.cat([plate_edges - edges, plate_edges + edges], 2).flatten(0, 1)
        region = (4 * differs).clamp(max=1) * self.DECAY
        links = torch.cat([torch.minimum(region, region.roll(1, 3)), torch.minimum(region, region.roll(1, 2))], 1)
        balance, total = smooth(votes, links, 2).chunk(2, 1)
        score = balance / (total + self.MIN_EDGE) * differs * ramp(blur(differs, 2), *self.SOLID_SHARE)
        score = (score - score.clamp(-self.DEAD_ZONE, self.DEAD_ZONE)).view(errors.shape)
        # No object leaves and returns to the very same pixels, so a plate that does is no ghost.
        return torch.minimum(score, score * (1 - self.plate_returns(differs.view(errors.shape), inside, times)))
