"""Following hinted targets along the flow, all at once and with no pretrained model."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ops import domain_transform, resize_flow, warp
from ..runtime.crossing import send
from ..runtime.stage import Stage
from ..vision.batched import ramp
from ..vision.colour import colour_bins
from .frames import Claims, View
from .hint import Hint
from .keyframes import Keyframe, keyframe_of, spread, traced
from .marks import Mark
from .outlines import around_box, around_point


class Trace(NamedTuple):
    """What `Tracing` knows after a frame, of `K` targets in `L` layers.

    Attributes:
        chance: `(1, L, h, w)`, that a pixel belongs to its layer's target there,
        targets: and that target's number.
        key: the frame to which pixels are traced,
        shift: the flow to it,
        trust: `(1, 1, h, w)`, whether each has looked alike all the way,
        age: and the frames since.
        colours: `(K + 1, bins)`, each colour's log-odds for each target, from its hinted frame.
        overlaps: `(K + 1, SLOTS, 2)`, the pixels of each found object that have lain outside a target, and inside.
    """

    chance: Tensor
    targets: Tensor
    key: Keyframe
    shift: Tensor
    trust: Tensor
    age: int
    colours: Tensor
    overlaps: Tensor


def _counted(cells: Tensor, inside: Tensor, shape: list[int]) -> Tensor:
    """Return `(*shape, 2)`: how many pixels of each of the flat `cells` lie outside, and `inside`."""
    cells = torch.add(inside, cells, alpha=2).flatten()
    return cells.new_zeros(shape[0] * shape[1] * 2).scatter_add_(0, cells, torch.ones_like(cells)).view(*shape, 2)


class Tracing(Stage):
    """A `Follower` that sums log-odds for each pixel.

    Each pixel is traced back along the flow to the hinted frame, and takes its side from there as long as it still
    looks as it did. The model's own objects count as far as they have agreed with the hint.

    Targets share a few layers of maps, in which each pixel belongs to the nearest. So a frame costs about the same for
    any number of them.
    """

    LAYERS = 4
    FOUND = 4.0  # Log-odds for a pixel of an object that has always lain within the hint,
    NOT_FOUND = 4.0  # and against any other pixel, if such objects have always covered it.
    TRACED = 7.0  # For the side that a pixel was traced to.
    SURE_COLOUR = 2.5  # Its colour's log-odds count up to this.
    STAYED = 1.5  # For the side that it was on in the last frame.
    BELONGS = (0.15, 0.7)  # The share of an object within the hint from which it counts, and counts fully.
    HINT_FRAMES = 20.0  # The hinted frame counts as this many in those shares,
    MEMORY = 0.995  # and each frame by this much less than the next.
    SLOTS = 1024  # Found ids that are this far apart share a count.
    LEVELS = 16  # Bins along each of red, green and blue.
    COLOUR_PRIOR = 2.0  # Votes for each side in a bin before any pixel's.
    SMOOTHING = (0.02, 0.2)  # Of the log-odds: the width in short sides, and the change in colour that stops it.
    RENEWAL = 64  # After this many frames, pixels are traced to a newer frame, since light and view change.

    def outline(self, hint: Hint, view: View, region: Tensor, found: Tensor | None) -> Tensor:
        if hint.box is not None:
            return around_box(view.frame, region > 0.5).float()
        return around_point(view.frame, region > 0.5, ((view.saliency <= 0.5) | (view.ids == 0))[0, 0]).float()

    def found_cells(self, view: View, targets: Tensor) -> Tensor:
        """Return each pixel's place in a table of targets and found objects."""
        return torch.add(view.ids % self.SLOTS, targets, alpha=self.SLOTS)

    def colour_cells(self, view: View, targets: Tensor) -> Tensor:
        """Return each pixel's place in a table of targets and colours."""
        return torch.add(colour_bins(view.frame, self.LEVELS), targets, alpha=self.LEVELS**3)

    def overlaps(self, view: View, chance: Tensor, targets: Tensor, count: int) -> Tensor:
        cells = self.found_cells(view._replace(ids=view.ids * (view.saliency > 0.5)), targets)
        return _counted(cells, chance > 0.5, [count, self.SLOTS])

    def seed(self, memory: Trace | None, view: View, mark: Mark, drawn: list[int]) -> tuple[Trace, Claims]:
        device, count, layers = view.frame.device, max(drawn) + 1, min(len(drawn), self.LAYERS)
        by_layer = np.zeros((layers, count), np.int64)
        by_layer[np.arange(len(drawn)) % layers, drawn] = drawn
        renewed = send(np.isin(np.arange(count), list(mark.hints)), device)
        chance = view.frame.new_zeros(1, layers, *view.frame.shape[2:])
        targets = chance.long()
        if memory is not None:
            chance, targets = memory.chance * ~renewed[memory.targets], memory.targets
        if mark.seeds is not None:
            seeded = send(by_layer, device)[None, :, mark.seeds.targets]
            chance = torch.where(seeded > 0, mark.seeds.chance, chance * (1 - mark.seeds.chance))
            targets = torch.where(seeded > 0, seeded, targets)
        targets = spread((targets * (chance > 0.5)).float()).long()

        votes = _counted(self.colour_cells(view, targets), chance > 0.5, [count, self.LEVELS**3]) + self.COLOUR_PRIOR
        colours = (votes[..., 1] / votes[..., 0]).log()
        overlaps = self.HINT_FRAMES * self.overlaps(view, chance, targets, count)
        if memory is not None:
            colours = torch.where(renewed[:, None], colours, memory.colours)
            overlaps = torch.where(renewed[:, None, None], overlaps, memory.overlaps)
        key, shift = keyframe_of(view, chance, targets), torch.zeros_like(view.flow)
        trace = Trace(chance, targets, key, shift, torch.ones_like(view.saliency), 0, colours, overlaps)
        return trace, Claims(chance[0], targets[0])

    def found_odds(self, overlaps: Tensor, view: View, targets: Tensor) -> Tensor:
        """Return the log-odds that the model's objects give."""
        inside = overlaps[..., 1]
        belongs = ramp(inside / (overlaps.sum(2) + 1), *self.BELONGS)
        belongs[:, 0] = 0
        touches = (4 * belongs).clamp_(max=1)
        doubt = self.NOT_FOUND * (inside * touches).sum(1) / (inside.sum(1) + 1)
        gain = self.FOUND * belongs + doubt[:, None] * touches
        return gain.take(self.found_cells(view, targets)).mul_(view.saliency).sub_(doubt.take(targets))

    def advance(self, memory: Trace, view: View) -> tuple[Trace, Claims]:
        flow = resize_flow(view.flow, *view.frame.shape[2:])
        expected, match = warp(memory.chance, flow), traced(memory.key, memory.shift, view)
        targets, trust = match.targets, torch.minimum(warp(memory.trust, flow), match.alike)
        overlaps = self.MEMORY * memory.overlaps + self.overlaps(view, expected, targets, len(memory.overlaps))

        odds = self.found_odds(overlaps, view, targets)
        odds += self.TRACED * trust * (2 * match.chance - 1) + self.STAYED * (2 * expected - 1)
        # A colour alone makes no object of ground that has just come into view.
        most = self.STAYED / 2 + (self.SURE_COLOUR - self.STAYED / 2) * torch.maximum(expected, view.saliency)
        odds += torch.minimum(memory.colours.take(self.colour_cells(view, targets)), most).clamp(min=-self.SURE_COLOUR)
        odds = domain_transform(odds, view.frame, *self.SMOOTHING, passes=1)
        chance = odds.sigmoid() * (odds == odds.amax(1, keepdim=True))

        trace = Trace(chance, targets, memory.key, match.shift, trust, memory.age + 1, memory.colours, overlaps)
        if trace.age == self.RENEWAL:
            key, shift = keyframe_of(view, chance, targets), torch.zeros_like(view.flow)
            trace = trace._replace(key=key, shift=shift, trust=trust.clamp(min=0.5), age=0)
        return trace, Claims(chance[0], targets[0])
