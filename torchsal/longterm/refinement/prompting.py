"""Asking SAM 2 what the thing is that a rough map marks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...vision.sam2 import BOTTOM_RIGHT, INSIDE, SAM2, TOP_LEFT, Answers, Embedding
from .crops import spread_points, unit_boxes


class Agreement(NamedTuple):
    """For each of `(B, K)` answers: the share of our map that it `covers`, the share of it that is `ours`, and the
    two's `overlap`."""

    covers: Tensor
    ours: Tensor
    overlap: Tensor


class Verdict(NamedTuple):
    """One answer for each of `B` images: its `(B, h, w)` `logits`, the `quality` that SAM expects of it, the share of
    our map that it `covers`, and whether it is a `whole` of which our map marks only a part."""

    logits: Tensor
    quality: Tensor
    covers: Tensor
    whole: Tensor


def agreement(logits: Tensor, maps: Tensor) -> Agreement:
    """Compare `(B, K, h, w)` answers with `(B, h, w)` maps."""
    masks = (logits > 0).to(maps.dtype)
    shared, theirs, ours = (masks * maps[:, None]).sum([2, 3]), masks.sum([2, 3]), maps.sum([1, 2])[:, None]
    return Agreement(shared / (ours + 1e-6), shared / (theirs + 1e-6), shared / (ours + theirs - shared + 1e-6))


def firmness(logits: Tensor) -> Tensor:
    """Return for `(B, K, h, w)` answers the share of what each may mean that it surely means."""
    return (logits > 1).sum([2, 3]) / (logits > -1).sum([2, 3]).clamp_min(1)


def blended(answers: Answers, merits: Tensor, maps: Tensor, softness: float) -> Verdict:
    """Blend the answers whose `merits`, from 0 up, lie within about the share `softness` of the best."""
    shares = ((merits + 1e-6).log() / softness).softmax(1)
    logits, quality = (shares[..., None, None] * answers.logits).sum(1), (shares * answers.quality).sum(1)
    return Verdict(logits, quality, agreement(logits[:, None], maps).covers[:, 0], quality < 0)


class Prompting(nn.Module):
    """Ask in several ways, and join the answers that are things within our map, or a whole thing around it.

    Smoke, spray and shadows are no things, so few answers hold them. A rider and a bicycle are two, and both stay.
    """

    POINTS = 6  # Enough for a rider and each part of a bicycle.
    SINGLES = 3  # The first of them are also asked alone, which gives the whole thing at each.
    OPINION = 0.5  # The power of SAM's own rating against an answer's overlap with our map.
    SOFTNESS = 0.03
    PART = (0.5, 0.85)  # The rating of an answer that joins the best one, and the share of it that must be ours.
    FIRM = 0.6  # A less firm answer would bring a haze of specks with it, whatever its rating.
    WHOLE = (0.88, 0.85)  # The rating of a whole, and the share of our map that it must cover.
    FAR_LARGER = 0.65  # Our map is a part of a whole if it marks less of it than this.
    GROUND = 0.7  # An answer that fills more of its window is the ground, and no whole.

    def answers(self, sam: SAM2, image: Embedding, maps: Tensor) -> Answers:
        points, box, singles = spread_points(maps, self.POINTS), unit_boxes(maps, 0.5), self.SINGLES
        prompts = [
            (points, [INSIDE] * self.POINTS),
            (box, [TOP_LEFT, BOTTOM_RIGHT]),
            (torch.cat([box, points[:, :singles]], 1), [TOP_LEFT, BOTTOM_RIGHT] + [INSIDE] * singles),
        ]
        found = [sam.prompt(image, *one) for one in prompts]
        # Only prompts of one length can share a batch, since SAM would read any padding.
        repeated = Embedding(*(field.repeat_interleave(singles, 0) for field in image))
        alone = sam.prompt(repeated, points[:, :singles].reshape(-1, 1, 2), [INSIDE])
        found.append(Answers(*(field.unflatten(0, [-1, singles]).flatten(1, 2) for field in alone)))
        return Answers(*(torch.cat(field, 1) for field in zip(*found, strict=True)))

    def forward(self, sam: SAM2, image: Embedding, maps: Tensor, wholes: bool = True) -> Verdict:
        """Take `(B, h, w)` maps at the size of SAM's answers. Without `wholes`, no far larger answer counts."""
        answers = self.answers(sam, image, maps)
        covers, ours, overlap = agreement(answers.logits, maps)
        best = blended(answers, overlap * answers.quality**self.OPINION, maps, self.SOFTNESS)
        parts = (answers.quality > self.PART[0]) & (ours > self.PART[1]) & (firmness(answers.logits) > self.FIRM)
        marked = agreement(answers.logits, (maps > 0.5).to(maps.dtype)).ours  # A faint map of it all is no part.
        whole = (answers.quality > self.WHOLE[0]) & (covers > self.WHOLE[1]) & (marked < self.FAR_LARGER)
        whole &= ((answers.logits > 0).float().mean([2, 3]) < self.GROUND) & wholes
        joined = answers.logits.masked_fill(~(parts | whole)[..., None, None], -torch.inf).amax(1)
        logits = torch.maximum(best.logits, joined)
        return Verdict(logits, best.quality, agreement(logits[:, None], maps).covers[:, 0], whole.any(1))
