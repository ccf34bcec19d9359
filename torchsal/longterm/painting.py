"""From superpixels back to pixels."""

import torch
from torch import Tensor

from ..cues.change import Change
from ..ops import blur, domain_transform, resize, warp
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import weight
from ..vision.batched import as_rows, object_shares
from ..vision.colour import local_odds
from ..vision.output import s_curve
from ..vision.scene import Scene
from ..vision.superpixels import paint


class Painting(Chunked):
    """Paint superpixel saliency, smooth it over time and along edges, and raise its contrast.

    Superpixels cut each frame differently, so averaging with the partner frames recovers finer outlines. Where the
    background is known, each pixel's own difference from it has the last word.

    Args:
        level: the saliency that becomes one half, and so the mask's edge.
        width: of the contrast curve.
        colour: the exponent of each pixel's `local_odds`, which finds parts thinner than a superpixel. `None`
            leaves them out.
    """

    PARTNERS_SHARE = 0.6  # Of the two partner frames together, a little less than the frame's own each.
    SHARPNESS = 15.0  # Of the threshold at `level` that says which side a pixel votes for.
    SMOOTHING = 0.03  # The blur's width on flat ground, in short sides: about one superpixel.
    SMOOTHING_EDGE = 0.6  # The change in colour that stops it. Only strong edges should.
    UNCHANGED = 5.5  # Log-odds against a pixel that matches the background: enough to undo any saliency.
    CHANGED = 4.0  # For one that differs from it, which needs a little saliency too,
    CHANGED_ALONE = 10.0  # and where the difference may stand alone.
    SURROUNDED = 0.3  # A pixel with a larger share of changed ones around it matches only by chance.
    FILLING = 3.5  # Its vote for each unit of that share.
    VOTE_SMOOTHING = 0.015  # Those votes are smoothed less, which keeps an object of a few pixels.
    VOTE_SMOOTHING_EDGE = 0.3
    UNSMOOTHED = 0.7  # And a changed pixel gets back this share of what that took from it.

    def __init__(self, level: float = 0.4, width: float = 0.1, colour: float | None = 0.5) -> None:
        super().__init__()
        self.level, self.width = weight(level), width
        self.colour = None if colour is None else weight(colour)

    def change_odds(self, rows: dict[str, Tensor]) -> Tensor:
        """Return what `Change.votes` add to the log-odds of each object at each pixel."""
        votes, frames, objects = rows["votes"], rows["frames"], rows["saliency"].shape[1]
        trust = (self.CHANGED + (self.CHANGED_ALONE - self.CHANGED) * rows["alone"][:, None]) * object_shares(
            rows["saliency"]
        )
        in_favour = votes.clamp(min=0)
        surrounded = (blur(blur(blur(in_favour), 2), 3) - self.SURROUNDED).clamp(min=0)
        support = in_favour.addcmul(surrounded, 1 - in_favour, value=self.FILLING)
        odds = paint(trust, rows["labels"][:, None].expand(-1, objects, -1, -1)) * support
        odds = odds.add(votes - in_favour, alpha=self.UNCHANGED)
        smooth = domain_transform(odds, frames, self.VOTE_SMOOTHING, self.VOTE_SMOOTHING_EDGE, passes=1)
        return smooth.add((odds - smooth).clamp(min=0) * in_favour, alpha=self.UNSMOOTHED)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, whole = chunk.rows, chunk.whole
        frames, pairs, objects = rows["frames"], rows["partner_rows"].flatten(), rows["saliency"].shape[1]
        own = paint(rows["saliency"], rows["labels"][:, None].expand(-1, objects, -1, -1))
        others = paint(whole["saliency"][pairs], whole["coarse"][pairs, None].expand(-1, objects, -1, -1))
        others = warp(others, rows["flow"].flatten(0, 1)).unflatten(0, [-1, 2]).mean(1)
        maps = torch.lerp(own, resize(others, own.shape[2], own.shape[3]), self.PARTNERS_SHARE)
        if self.colour is not None:
            odds = local_odds(torch.sigmoid((maps - self.level) * self.SHARPNESS), frames)
            raised = maps * torch.exp(self.colour * odds.log())
            maps = raised / (raised + 1 - maps)
        maps = domain_transform(maps, frames, self.SMOOTHING, self.SMOOTHING_EDGE)
        if "votes" in rows:
            maps = maps.add(self.change_odds(rows), alpha=self.width).clamp(0, 1)
        return {"maps": s_curve(maps, self.level, self.width)}

    def forward(self, saliency: Tensor, scene: Scene, change: Change | None = None) -> Tensor:
        """Return `(B, K, T, H, W)` maps at the working size, for `(B, K, T, N)` saliency."""
        clips, objects, count, _ = saliency.shape
        rows = {
            "saliency": saliency.transpose(1, 2).flatten(0, 1),
            "frames": scene.frames.flatten(0, 1),
            "labels": scene.labels.flatten(0, 1),
            "flow": scene.flow.flatten(0, 1),
            "partner_rows": as_rows(scene.partners, count).flatten(0, 1),
        }
        if change is not None:
            rows["votes"], rows["alone"] = change.votes.flatten(0, 1), change.alone.flatten(0, 1)
        whole = {"saliency": rows["saliency"], "coarse": scene.coarse.flatten(0, 1)}
        found = self.in_chunks(Chunk(rows, whole, []), clips, objects * scene.labels.shape[2] * scene.labels.shape[3])
        return found["maps"].unflatten(0, [clips, count]).transpose(1, 2)
