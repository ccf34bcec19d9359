"""Propagating all the hints' targets together along the flow, with no pretrained model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, dilate, domain_transform, resize_flow, warp
from ..runtime.stage import Stage
from ..runtime.transfer import send
from ..vision.colour import colour_bins
from ..vision.tensors import ramp
from .frames import FloatFrames, TargetMaps
from .grabcut import segment_box, segment_point
from .hint import Hint
from .keyframes import Keyframe, matching_inputs, trace_to_keyframe
from .prompts import PromptedFrame


class FlowFrame(NamedTuple):
    """What `FlowPropagator` reads of one frame. `image`, `saliency` and `flow` are as in `FloatFrames`.

    Attributes:
        full_flow: `(1, 2, h, w)`, the flow at the image's size.
        features: what `trace_to_keyframe` matches, on the grid of the flow.
        stiffness: the smoothness weights of `trace_to_keyframe`, on the same grid.
        slots: `(1, 1, h, w)`, a number under `SLOTS` for each detected id, and 0 for none.
        salient_slots: the slots, with 0 outside the model's mask.
        bins: `(1, 1, h, w)`, the bin of each pixel's colour.
    """

    image: Tensor
    saliency: Tensor
    flow: Tensor
    full_flow: Tensor
    features: Tensor
    stiffness: Tensor
    slots: Tensor
    salient_slots: Tensor
    bins: Tensor


class FlowMemory(NamedTuple):
    """What `FlowPropagator` knows after a frame, of `K` targets in `L` layers.

    Attributes:
        maps: `(1, L, h, w)`, the targets in that frame.
        keyframe: the frame to which pixels are traced.
        trust: `(1, 1, h, w)` from 0 to 1, how far each pixel has looked alike all the way from the keyframe.
        age: the frames since the keyframe.
        colours: `(K + 1, bins)`, each colour's log-odds for each target, from its prompted frame.
        overlaps: `(K + 1, SLOTS, 2)`, the pixels of each detected object that have lain outside a target, and inside.
    """

    maps: TargetMaps
    keyframe: Keyframe
    trust: Tensor
    age: int
    colours: Tensor
    overlaps: Tensor


def _histogram(targets: Tensor, values: Tensor, inside: Tensor, shape: Sequence[int]) -> Tensor:
    """Count the pixels of each target and value in a `(targets, values, 2)` table: outside, then `inside`."""
    entries = torch.add(inside, torch.add(values, targets, alpha=shape[1]), alpha=2).flatten()
    counts = entries.new_zeros(shape[0] * shape[1] * 2).scatter_add_(0, entries, torch.ones_like(entries))
    return counts.view(*shape[:2], 2)


def _fill_labels(labels: Tensor) -> Tensor:
    """Fill the zeros of `(1, L, h, w)` labels, as floats, with a label that lies near."""
    if max(labels.shape[2:]) == 1:
        return labels
    labels = torch.where(labels > 0, labels, dilate(labels))
    coarse = _fill_labels(F.max_pool2d(labels, 2, ceil_mode=True))
    return torch.where(labels > 0, labels, F.interpolate(coarse, labels.shape[2:]))


def _new_keyframe(frame: FlowFrame, maps: TargetMaps) -> Keyframe:
    planes = torch.cat([frame.image, maps.probability], 1)
    return Keyframe(planes, maps.targets.float(), frame.features, torch.zeros_like(frame.flow))


class FlowPropagator(Stage):
    """A `Propagator` that sums log-odds for each pixel: from the keyframe, the last frame, colour and detections.

    A pixel keeps the label that it had on the prompted frame, as long as it still looks as it did. Detected objects
    count as far as they have agreed with the target. Targets share a few layers of maps, in which each pixel belongs to
    the nearest, so a frame costs about the same for any number of them.
    """

    KEYFRAME_ODDS = 6.0  # The log-odds between a keyframe's inside and outside. They double where detections fail.
    PREVIOUS_ODDS = 3.2  # The log-odds between the last frame's inside and outside.
    FAR_ODDS = 2.6  # The log-odds against a pixel that is not near the target.
    PRIOR_ODDS = 0.5  # The log-odds against any pixel, so that a target does not creep into what merely resembles it.
    MEMBER_ODDS = 3.5  # The log-odds for a pixel of a detected object that has always lain within the target.
    NEARBY_ODDS = 2.0  # The log-odds for a pixel of an overlapping object, if its pixels nearby were the target's.
    OTHER_ODDS = 2.0  # The log-odds against a pixel of a detected object that has never overlapped the target.
    UNDETECTED_ODDS = 2.5  # The log-odds against a pixel outside the objects that have always covered the target.

    MEMBER_SHARE = (0.5, 0.85)  # Over this range of its share within the target, an object becomes a member of it.
    OVERLAP_SHARE = (0.05, 0.2)  # Over this range of the share of either within the other, an object overlaps a target.
    DETECTED_SHARE = 0.6  # Where overlapping objects cover less than this share of a target, detections begin to fail.
    PROMPT_FRAMES = 20.0  # In the overlaps, the prompted frame counts as this many frames.
    DECAY = 0.995  # In the overlaps, each frame counts this many times as much as the next.
    SLOTS = 1024  # The overlaps are counted for this many ids. Further ids share those slots.

    COLOUR_WEIGHT = 0.8  # The factor on a colour's log-odds.
    MAX_COLOUR_ODDS = 2.5  # A colour's log-odds are clamped to this, before their weight.
    COLOUR_LEVELS = 16  # The bins along each of red, green and blue.
    COLOUR_PRIOR = 2.0  # Each bin starts with this many pixels inside the target, and as many outside.
    FAR_COLOUR_WEIGHT = 0.1  # A pixel that is not near the target counts as this share of a pixel in its bin.

    CELLS = 30  # Nearness is measured on a grid of this many cells along the short side.
    SMOOTHING = (0.02, 0.2)  # The log-odds are smoothed over this many short sides, up to this change in colour.
    KEYFRAME_INTERVAL = 64  # A new keyframe is taken after this many frames, since light and view change.
    MIN_PROBABILITY = 0.15  # A lower probability becomes 0, or a far object of the target's colour would slowly gain.
    LAYERS = 4  # The targets share at most this many layers.

    def segment(self, hint: Hint, frame: FloatFrames, region: Tensor, detected: Tensor | None) -> Tensor:
        if hint.box is not None:
            return segment_box(frame.images, region > 0.5).float()
        return segment_point(frame.images, region > 0.5, ((frame.saliency <= 0.5) | (frame.ids == 0))[0, 0]).float()

    def prepare(self, frames: FloatFrames) -> list[FlowFrame]:
        images, saliency, ids, flow = frames
        slots = (ids > 0) * (1 + ids.long() % (self.SLOTS - 1))
        full_flow, bins = resize_flow(flow, *images.shape[2:]), colour_bins(images, self.COLOUR_LEVELS)[:, None]
        fields = images, saliency, flow, full_flow, *matching_inputs(frames), slots, slots * (saliency > 0.5), bins
        return [FlowFrame(*row) for row in zip(*(field.split(1) for field in fields), strict=True)]

    def pool_cells(self, maps: Tensor) -> Tensor:
        return F.avg_pool2d(maps, max(min(maps.shape[2:]) // self.CELLS, 1), ceil_mode=True)

    def nearness(self, probability: Tensor) -> Tensor:
        """Return maps that are 1 within two cells of a cell that a target half fills, and less around emptier cells."""
        cells = dilate(dilate(self.pool_cells(probability))).mul_(2).clamp_(max=1)
        return F.interpolate(cells, probability.shape[2:], mode="bilinear")

    def colour_odds(self, bins: Tensor, maps: TargetMaps, count: int) -> Tensor:
        """Return the log-odds of each colour for each of `count` targets, mostly against what lies beside it."""
        shape, inside = [count, self.COLOUR_LEVELS**3], maps.probability > 0.5
        votes = _histogram(maps.targets, bins, inside, shape)
        near_votes = _histogram(maps.targets * (self.nearness(maps.probability) > 0.01), bins, inside, shape)
        outside = torch.lerp(near_votes[..., 0].float(), votes[..., 0].float(), self.FAR_COLOUR_WEIGHT)
        # Both sides get as many votes in all, or no colour would speak for a small target.
        outside *= (votes[..., 1].sum(1) / (outside.sum(1) + 1)).clamp(max=1)[:, None]
        odds = ((votes[..., 1] + self.COLOUR_PRIOR) / (outside + self.COLOUR_PRIOR)).log()
        return self.COLOUR_WEIGHT * odds.clamp(-self.MAX_COLOUR_ODDS, self.MAX_COLOUR_ODDS)

    def seed(
        self, memory: FlowMemory | None, frame: FlowFrame, prompt: PromptedFrame, all_targets: list[int]
    ) -> tuple[FlowMemory, TargetMaps]:
        count, layers = max(all_targets) + 1, min(len(all_targets), self.LAYERS)
        by_layer = np.zeros((layers, count), np.int64)
        by_layer[np.arange(len(all_targets)) % layers, all_targets] = all_targets
        probability = torch.zeros_like(frame.saliency).repeat(1, layers, 1, 1)
        targets = probability.long()
        is_prompted = send(np.isin(np.arange(count), [*prompt.hints]), probability.device)
        if memory is not None:
            probability, targets = memory.maps.probability * ~is_prompted[memory.maps.targets], memory.maps.targets
        if (seeds := prompt.seeds) is not None:
            seeded = send(by_layer, probability.device)[None, :, seeds.targets]
            probability = torch.where(seeded > 0, seeds.probability, probability * (1 - seeds.probability))
            targets = torch.where(seeded > 0, seeded, targets)
        inside = probability > 0.5
        maps = TargetMaps(probability, _fill_labels((targets * inside).float()).long())

        colours = self.colour_odds(frame.bins, maps, count)
        overlaps = self.PROMPT_FRAMES * _histogram(maps.targets, frame.salient_slots, inside, [count, self.SLOTS])
        if memory is not None:
            colours = torch.where(is_prompted[:, None], colours, memory.colours)
            overlaps = torch.where(is_prompted[:, None, None], overlaps, memory.overlaps)
        trust = torch.ones_like(frame.saliency)
        return FlowMemory(maps, _new_keyframe(frame, maps), trust, 0, colours, overlaps), maps

    def weigh_detections(
        self, overlaps: Tensor, latest: Tensor, frame: FlowFrame, targets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Weigh the detected objects by their `overlaps` with each target, of which `latest` are this frame's.

        Returns three `(1, L, h, w)` maps from 0 to 1: whether a pixel's object is a member of its target; its saliency,
        if its object overlaps that target; and whether such objects can be relied on to cover all of the target.
        """
        outside, inside = overlaps.unbind(2)
        counts = torch.stack([inside, latest[..., 1]])
        target_shares = counts / counts.sum(2, keepdim=True).add_(1)
        object_shares = inside / (outside + inside).add_(1)
        overlapping = ramp(torch.maximum(object_shares, target_shares[0]), *self.OVERLAP_SHARE)
        overlapping[:, 0].zero_()  # Slot 0 is no object.
        covered_so_far, covered_now = (target_shares * overlapping).sum(2)
        reliance = torch.minimum(covered_so_far, covered_now / self.DETECTED_SHARE).take(targets)
        entries = torch.add(frame.slots, targets, alpha=self.SLOTS)
        member = ramp(object_shares, *self.MEMBER_SHARE).take(entries)
        return member, overlapping.take(entries).mul_(frame.saliency), reliance

    def salient_share(self, previous: Tensor, saliency: Tensor) -> Tensor:
        """Return the share of the salient pixels around each pixel that were the target's in the `previous` frame."""
        sums = blur(blur(self.pool_cells(torch.cat([saliency * previous, saliency], 1))), 2)
        shared, total = sums.split([previous.shape[1], 1], 1)
        return F.interpolate(shared / (total + 1e-3), previous.shape[2:], mode="bilinear")

    def advance(self, memory: FlowMemory, frame: FlowFrame) -> tuple[FlowMemory, TargetMaps]:
        previous = warp(memory.maps.probability, frame.full_flow)
        keyframe, (traced, targets), similarity = trace_to_keyframe(
            memory.keyframe, frame.image, frame.flow, frame.features, frame.stiffness
        )
        trust = torch.minimum(warp(memory.trust, frame.full_flow), similarity)
        latest = _histogram(targets, frame.salient_slots, previous > 0.5, memory.overlaps.shape)
        overlaps = torch.add(latest, memory.overlaps, alpha=self.DECAY)
        member, overlapping, reliance = self.weigh_detections(overlaps, latest, frame, targets)
        keyframe_vote = (traced - 0.5).mul_(trust).mul_(2 - reliance)

        odds = memory.colours.take(torch.add(frame.bins, targets, alpha=self.COLOUR_LEVELS**3))
        odds.add_(keyframe_vote, alpha=self.KEYFRAME_ODDS / 2)
        odds.add_(previous, alpha=self.PREVIOUS_ODDS).add_(self.nearness(previous), alpha=self.FAR_ODDS)
        odds.sub_(self.PREVIOUS_ODDS / 2 + self.FAR_ODDS + self.PRIOR_ODDS)
        odds.addcmul_(reliance, overlapping - 1, value=self.UNDETECTED_ODDS)
        odds = domain_transform(odds, frame.image, *self.SMOOTHING, passes=1)
        # The model's outlines and a small target's labels are finer than the smoothing, so they come after it.
        odds.add_(keyframe_vote, alpha=self.KEYFRAME_ODDS / 2)
        odds.addcmul_(overlapping, member, value=self.MEMBER_ODDS)
        odds.addcmul_(overlapping, self.salient_share(previous, frame.saliency), value=self.NEARBY_ODDS)
        odds.add_(overlapping - frame.saliency, alpha=self.OTHER_ODDS)
        is_best_layer = odds == odds.amax(1, keepdim=True)
        probability = F.threshold(odds.sigmoid(), self.MIN_PROBABILITY, 0.0).mul_(is_best_layer)

        maps, age = TargetMaps(probability, targets), memory.age + 1
        if age == self.KEYFRAME_INTERVAL:
            keyframe, trust, age = _new_keyframe(frame, maps), trust.clamp(min=0.5), 0
        return FlowMemory(maps, keyframe, trust, age, memory.colours, overlaps), maps
