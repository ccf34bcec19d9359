"""How unlike two tracks look: Eq. 4 of the long-term paper, between the cells of their templates."""

import numpy as np
import torch
from torch import Tensor

from ..ops import distances, topology_cost
from ..ops.tracks import BEFORE_TEMPLATE, CELLS, COLOURS, COLUMNS, ROWS
from ..runtime.stage import Stage

CONSTRAINTS = ((0, -2), (-1, 2), (1, 2))
RING = (*CONSTRAINTS, (0, 2), (-1, -2), (1, -2))
"""The steps, in columns and rows, from a cell to the constraints of its pattern, and to the members of its ring."""


class TemplateDistance(Stage):
    """The mean cost from each pattern of either template to the best of the other's.

    A pattern may move within the template, more freely sideways, since things turn and walk.
    """

    TOPOLOGY = 0.3  # The weight of each constraint's colour, against 1 for the cell's own.
    SIDEWAYS = 0.02  # The cost of moving a pattern by one pair of columns,
    UPWARDS = 0.03  # and by one row.
    UNCOVERED = 0.2  # The cost of matching it to a cell that is empty.

    constraints: Tensor
    rings: Tensor
    moves: Tensor

    def __init__(self) -> None:
        super().__init__()
        columns = COLUMNS // 2
        cells = np.indices([columns, ROWS]).reshape(2, -1).T
        x, y = (cells[:, None] + RING).transpose(2, 0, 1)
        around = x.clip(0, columns - 1) * ROWS + y.clip(0, ROWS - 1)
        moves = np.abs(cells[:, None] - cells) @ [self.SIDEWAYS, self.UPWARDS]
        self.register_buffer("constraints", torch.from_numpy(around[:, : len(CONSTRAINTS)].T.copy()), False)
        self.register_buffer("rings", torch.from_numpy(around.astype(np.int32)), False)
        self.register_buffer("moves", torch.from_numpy(moves.astype(np.float32)), False)

    def patterns(self, tracks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(n, P, 1)` cover and `(n, P, 3)` colours of `(n, .)` tracks, two columns of cells as one."""
        cover, colours = tracks[:, BEFORE_TEMPLATE:].reshape(-1, 1 + COLOURS, CELLS).split([1, COLOURS], 1)
        sums = torch.cat([cover, cover * colours], 1).view(-1, 1 + COLOURS, COLUMNS // 2, 2, ROWS).sum(3)
        cover, colours = sums.flatten(2).mT.split([1, COLOURS], 2)
        return (cover / 2).clamp_(max=1), colours / cover.clamp(min=1e-6)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Compare `(n, .)` tracks with as many others, and return `(n,)`."""
        covers, colours = self.patterns(torch.cat([first, second]))
        unlike = distances(*colours.chunk(2))
        rings = self.rings.expand(len(unlike), -1, -1)
        around = topology_cost(unlike[:, :, self.constraints], rings, unlike.new_ones(rings.shape), 0.0)
        costs = unlike.add(around, alpha=self.TOPOLOGY) / (1 + len(CONSTRAINTS) * self.TOPOLOGY) + self.moves
        best = (torch.cat([costs, costs.mT]) + self.UNCOVERED * (1 - covers.roll(len(first), 0).mT)).amin(2, True)
        weights = covers.square()
        return ((best * weights).sum([1, 2]) / weights.sum([1, 2]).clamp(min=1e-6)).view(2, -1).mean(0)
