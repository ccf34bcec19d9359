"""Which of two pictures that differ holds the object."""

import torch
from torch import Tensor

from ..ops import blur, gradient_norm, smooth
from ..runtime.stage import Stage
from ..vision.batched import ramp


class GhostTest(Stage):
    """An object has an outline, and the ground that it uncovers has none.

    So around each region in which a sample differs from the background, this asks which of the two has the edges.
    """

    DIFFERENT = 0.035  # The difference in each colour from which pixels differ,
    MISPLACED = 0.4  # beside this many pixels of misalignment.
    REACH = 0.96  # How much of an edge's vote passes from pixel to pixel within a region.
    FAINT = 0.004  # Edges weaker than this decide nothing.
    SOLID = (0.25, 0.5)  # The share of the pixels around that must differ too. A speck has no outline to judge.
    CHANCE = 0.05  # A verdict this near to 0 is none.

    def passing(self, differs: Tensor, inside: Tensor, times: Tensor) -> Tensor:
        """Return where the plate is seen both before and after each sample. Nothing leaves and returns so exactly."""
        earlier, same = (times[:, None] < times[:, :, None]).to(differs.dtype), (inside * (1 - differs) ** 4).flatten(2)
        return torch.minimum(earlier @ same, earlier.mT @ same).clamp(max=1).view(differs.shape)

    def forward(self, samples: Tensor, plate: Tensor, squares: Tensor, inside: Tensor, times: Tensor) -> Tensor:
        """Return `(n, S, 1, h, w)`: towards 1 where the object is in `plate`, and towards -1 where it is in the sample.

        Args:
            samples: `(n, S, 3, h, w)`.
            plate: `(n, 3, h, w)`, the background so far.
            squares: `(n, S, 1, h, w)`, the mean squared differences of the two.
            inside: of that shape, where the samples exist.
            times: `(n, S)`, their order in time.
        """
        plate_edges, edges = gradient_norm(plate)[:, None], gradient_norm(samples.flatten(0, 1)).view(squares.shape)
        slack = self.DIFFERENT**2 + (self.MISPLACED * plate_edges).square()
        differs = blur(((squares / (squares + slack)).square() * inside).flatten(0, 1))
        outline = (4 * differs * (1 - differs)).square() * inside.flatten(0, 1)
        votes = outline * torch.cat([plate_edges - edges, plate_edges + edges], 2).flatten(0, 1)
        region = (4 * differs).clamp(max=1) * self.REACH
        links = torch.cat([torch.minimum(region, region.roll(1, 3)), torch.minimum(region, region.roll(1, 2))], 1)
        balance, total = smooth(votes, links, 2).chunk(2, 1)
        verdict = balance / (total + self.FAINT) * differs * ramp(blur(differs, 2), *self.SOLID)
        verdict = (verdict - verdict.clamp(-self.CHANCE, self.CHANCE)).view(squares.shape)
        return torch.minimum(verdict, verdict * (1 - self.passing(differs.view(squares.shape), inside, times)))
