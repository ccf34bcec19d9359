"""Following hinted targets along the flow, all at once and with no pretrained model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, dilate, domain_transform, resize_flow, warp
from ..runtime.stage import Stage
from ..runtime.transfer import send
from ..vision.batched import ramp
from ..vision.colour import colour_bins
from .frames import Claims, SegmentedFrame
from .hint import Hint
from .keyframes import Imagery, Keyframe, keyframe_of, spread, traced
from .marks import Mark
from .outlines import around_box, around_point


class Trace(NamedTuple):
    """What `FlowPropagator` knows after a frame, of `K` targets in `L` layers.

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


class Readings(NamedTuple):
    """What `FlowPropagator` reads of a frame, apart from its `Imagery`. All but the flow is `(1, 1, h, w)`.

    Attributes:
        flow: `(1, 2, h, w)`, to the last frame.
        saliency: the model's.
        slots: a number under `SLOTS` for each found id, and 0 for none,
        salient_slots: and the same on the mask alone.
        bins: of the colours.
    """

    flow: Tensor
    saliency: Tensor
    slots: Tensor
    salient_slots: Tensor
    bins: Tensor


class Agreements(NamedTuple):
    """What the model's objects say of each pixel, as `(1, L, h, w)` from 0 to 1.

    Attributes:
        belongs: whether its object has lain within the target.
        covers: its saliency, if its object has held a part of the target.
        reliance: whether such objects have held all of the target.
    """

    belongs: Tensor
    covers: Tensor
    reliance: Tensor


def _counted(targets: Tensor, values: Tensor, inside: Tensor, shape: Sequence[int]) -> Tensor:
    """Count the pixels of each target and value that lie outside, and `inside`, in a table of `(*shape, 2)`."""
    cells = torch.add(inside, torch.add(values, targets, alpha=shape[1]), alpha=2).flatten()
    return cells.new_zeros(shape[0] * shape[1] * 2).scatter_add_(0, cells, torch.ones_like(cells)).view(*shape[:2], 2)


class FlowPropagator(Stage):
    """A `Follower` that sums log-odds for each pixel: from its trace, its place, its colour and the model's objects.

    A pixel takes the side that it had on the hinted frame, as long as it still looks as it did. The model's objects
    count as far as they have agreed with the hint. Targets share a few layers of maps, in which each pixel belongs to
    the nearest, so a frame costs about the same for any number of them.
    """

    TRACED = 6.0  # Log-odds between the sides that a pixel may be traced to, doubled where the model is no help,
    STAYED = 3.2  # and between those that it had in the last frame.
    FAR = 2.6  # Against a pixel that is not near the target.
    DOUBT = 0.5  # Against any pixel, so that a target does not creep into what merely resembles it.
    COLOUR = 0.8  # The weight of its colour's log-odds,
    SURE_COLOUR = 2.5  # which count up to this.
    FOUND = 3.5  # For a pixel of an object that has always lain within the hint.
    FOUND_NEAR = 2.0  # For one of an object that holds a part of the target, if its pixels nearby were that part.
    OTHER = 2.0  # Against one of an object that has held no part of the target.
    NOT_FOUND = 2.5  # Against one outside the objects that have always covered the target.

    BELONGS = (0.5, 0.85)  # The share of an object within the hint from which it counts as the target's, and fully.
    COVERS = (0.05, 0.2)  # The share of either in the other from which it holds a part of the target, and surely.
    STILL_FOUND = 0.6  # In a frame where such objects cover less of the target, the model has begun to miss it.
    HINT_FRAMES = 20.0  # The hinted frame counts as this many in those shares,
    MEMORY = 0.995  # and each frame by this much less than the next.
    SLOTS = 1024  # Found ids that are this far apart share a count.
    LEVELS = 16  # Bins along each of red, green and blue.
    COLOUR_PRIOR = 2.0  # Votes for each side in a bin before any pixel's.
    FAR_COLOURS = 0.1  # The vote of a pixel that is not near the target.
    CELLS = 30  # Along the short side.
    SMOOTHING = (0.02, 0.2)  # Of the log-odds: the width in short sides, and the change in colour that stops it.
    RENEWAL = 64  # After this many frames, pixels are traced to a newer frame, since light and view change.
    FAINT = 0.15  # A lower chance is 0, or a far thing of the target's colour would gain on it from frame to frame.
    LAYERS = 4

    def outline(self, hint: Hint, view: SegmentedFrame, region: Tensor, found: Tensor | None) -> Tensor:
        if hint.box is not None:
            return around_box(view.frame, region > 0.5).float()
        return around_point(view.frame, region > 0.5, ((view.saliency <= 0.5) | (view.ids == 0))[0, 0]).float()

    def prepare(self, view: SegmentedFrame) -> list[tuple[Imagery, Readings]]:
        slots = (view.ids > 0) * (1 + view.ids.long() % (self.SLOTS - 1))
        flow, bins = resize_flow(view.flow, *view.frame.shape[2:]), colour_bins(view.frame, self.LEVELS)[:, None]
        readings = Readings(flow, view.saliency, slots, slots * (view.saliency > 0.5), bins)
        first, second = (
            zip(*(maps.split(1) for maps in fields), strict=True) for fields in (Imagery.of(view), readings)
        )
        return [(Imagery(*one), Readings(*other)) for one, other in zip(first, second, strict=True)]

    def pooled(self, maps: Tensor) -> Tensor:
        return F.avg_pool2d(maps, max(min(maps.shape[2:]) // self.CELLS, 1), ceil_mode=True)

    def near(self, chance: Tensor) -> Tensor:
        """Return 1 within two cells of one that is half full, and less around emptier ones."""
        return F.interpolate(
            dilate(dilate(self.pooled(chance))).mul_(2).clamp_(max=1), chance.shape[2:], mode="bilinear"
        )

    def colour_odds(self, bins: Tensor, chance: Tensor, targets: Tensor, count: int) -> Tensor:
        """Return each target's log-odds for each colour, mostly against what lies beside it."""
        shape, inside = [count, self.LEVELS**3], chance > 0.5
        votes, near = (_counted(own, bins, inside, shape) for own in (targets, targets * (self.near(chance) > 0.01)))
        outside = torch.lerp(near[..., 0].float(), votes[..., 0].float(), self.FAR_COLOURS)
        # Both sides get as many votes in all, or no colour would speak for a small target.
        outside *= (votes[..., 1].sum(1) / (outside.sum(1) + 1)).clamp(max=1)[:, None]
        odds = ((votes[..., 1] + self.COLOUR_PRIOR) / (outside + self.COLOUR_PRIOR)).log()
        return self.COLOUR * odds.clamp(-self.SURE_COLOUR, self.SURE_COLOUR)

    def seed(
        self, memory: Trace | None, frame: tuple[Imagery, Readings], mark: Mark, drawn: list[int]
    ) -> tuple[Trace, Claims]:
        (imagery, readings), count, layers = frame, max(drawn) + 1, min(len(drawn), self.LAYERS)
        by_layer = np.zeros((layers, count), np.int64)
        by_layer[np.arange(len(drawn)) % layers, drawn] = drawn
        chance = torch.zeros_like(readings.saliency).repeat(1, layers, 1, 1)
        targets, renewed = chance.long(), send(np.isin(np.arange(count), list(mark.hints)), chance.device)
        if memory is not None:
            chance, targets = memory.chance * ~renewed[memory.targets], memory.targets
        if mark.seeds is not None:
            seeded = send(by_layer, chance.device)[None, :, mark.seeds.targets]
            chance = torch.where(seeded > 0, mark.seeds.chance, chance * (1 - mark.seeds.chance))
            targets = torch.where(seeded > 0, seeded, targets)
        targets = spread((targets * (chance > 0.5)).float()).long()

        colours = self.colour_odds(readings.bins, chance, targets, count)
        overlaps = self.HINT_FRAMES * _counted(targets, readings.salient_slots, chance > 0.5, [count, self.SLOTS])
        if memory is not None:
            colours = torch.where(renewed[:, None], colours, memory.colours)
            overlaps = torch.where(renewed[:, None, None], overlaps, memory.overlaps)
        key, shift = keyframe_of(imagery, chance, targets), torch.zeros_like(imagery.flow)
        trace = Trace(chance, targets, key, shift, torch.ones_like(readings.saliency), 0, colours, overlaps)
        return trace, Claims(chance, targets)

    def agreements(self, overlaps: Tensor, latest: Tensor, readings: Readings, targets: Tensor) -> Agreements:
        """Weigh the model's objects by their `overlaps` with each target, of which `latest` are this frame's."""
        outside, inside = overlaps.unbind(2)
        counts = torch.stack([inside, latest[..., 1]])
        parts = counts / counts.sum(2, keepdim=True).add_(1)
        shares = inside / (outside + inside).add_(1)
        covers = ramp(torch.maximum(shares, parts[0]), *self.COVERS)
        covers[:, 0].zero_()
        always, now = (parts * covers).sum(2)
        reliance = torch.minimum(always, now / self.STILL_FOUND).take(targets)
        cells = torch.add(readings.slots, targets, alpha=self.SLOTS)
        return Agreements(ramp(shares, *self.BELONGS).take(cells), covers.take(cells).mul_(readings.saliency), reliance)

    def salient_share(self, expected: Tensor, saliency: Tensor) -> Tensor:
        """Return the share of the salient pixels around each pixel that were the target's."""
        sums = blur(blur(self.pooled(torch.cat([saliency * expected, saliency], 1))), 2)
        ours, every = sums.split([expected.shape[1], 1], 1)
        return F.interpolate(ours / (every + 1e-3), expected.shape[2:], mode="bilinear")

    def advance(self, memory: Trace, frame: tuple[Imagery, Readings]) -> tuple[Trace, Claims]:
        imagery, readings = frame
        expected, match = warp(memory.chance, readings.flow), traced(memory.key, memory.shift, imagery)
        targets, trust = match.targets, torch.minimum(warp(memory.trust, readings.flow), match.alike)
        latest = _counted(targets, readings.salient_slots, expected > 0.5, memory.overlaps.shape)
        overlaps = torch.add(latest, memory.overlaps, alpha=self.MEMORY)
        found = self.agreements(overlaps, latest, readings, targets)
        side = (match.chance - 0.5).mul_(trust).mul_(2 - found.reliance)

        odds = memory.colours.take(torch.add(readings.bins, targets, alpha=self.LEVELS**3))
        odds.add_(side, alpha=self.TRACED / 2)
        odds.add_(expected, alpha=self.STAYED).add_(self.near(expected), alpha=self.FAR).sub_(
            self.STAYED / 2 + self.FAR + self.DOUBT
        )
        odds.addcmul_(found.reliance, found.covers - 1, value=self.NOT_FOUND)
        odds = domain_transform(odds, imagery.frame, *self.SMOOTHING, passes=1)
        # The model's outlines and a small target's trace are finer than the smoothing, so they come after it.
        odds.add_(side, alpha=self.TRACED / 2)
        odds.addcmul_(found.covers, found.belongs, value=self.FOUND)
        odds.addcmul_(found.covers, self.salient_share(expected, readings.saliency), value=self.FOUND_NEAR)
        odds.add_(found.covers - readings.saliency, alpha=self.OTHER)
        chance = F.threshold(odds.sigmoid(), self.FAINT, 0.0).mul_(odds == odds.amax(1, keepdim=True))

        trace = Trace(chance, targets, memory.key, match.shift, trust, memory.age + 1, memory.colours, overlaps)
        if trace.age == self.RENEWAL:
            key, shift = keyframe_of(imagery, chance, targets), torch.zeros_like(imagery.flow)
            trace = trace._replace(key=key, shift=shift, trust=trust.clamp(min=0.5), age=0)
        return trace, Claims(chance, targets)
