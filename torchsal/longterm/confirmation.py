"""A second look at the finished maps, by the features of a backbone for which no fusion was fitted."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.classifier import Classifier
from ..ops import blur, domain_transform, region_sums, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import grow, ramp
from ..vision.blobs import numbered_blobs
from ..vision.colour import local_odds
from ..vision.scene import Scene
from ..vision.superpixels import MapPooling, paint


class Confirmation(Chunked):
    """Trim from each marked thing what looks like the ground, and add the parts beside it that look like the thing.

    A shadow, a reflection or a wake moves with its object, so motion and the background both mark it. A classifier
    that is held back hard cannot learn such a minority, whose features are mostly the ground's. Nor does it know of
    motion, so it marks a part that holds still like any other.
    """

    RIDGE = 0.015
    KEPT = (0.4, 0.8)  # The fit from which a marked superpixel teaches the second classifier as object.
    MOST_BLOBS = 512
    LEAST_FIT = 0.05  # A blob is judged against its own mean fit, so that it is never trimmed away whole.
    SIZEABLE = (3.0, 12.0)  # One of fewer superpixels is too small for the features to show its parts.
    TRIMMED_BELOW = 0.67  # A pixel loses log-odds from this fit down,
    TRIMMING = 12.0  # by this much for each unit.
    ADDED_ABOVE = 0.45  # It gains them from this fit up,
    ADDING = 6.0  # by this much,
    REACH = (0.15, 1.0)  # if a blur of this width, which such a change in colour stops,
    REACHED = (0.1, 0.35)  # brings it this much of the map. A look-alike apart gets none.
    COLOUR = 1.0  # The weight of its colour's log-odds,
    SURE_COLOUR = 3.0  # which count up to this.
    DOUBT = 0.03  # The map is never surer than this.
    SMOOTHING = (0.01, 0.3)  # Of the log-odds: the width in short sides, and the change in colour that stops it.

    def __init__(self) -> None:
        super().__init__()
        self.pooling, self.classifier = MapPooling(), Classifier((self.RIDGE,))

    def fit(self, features: Tensor, labels: Tensor, areas: Tensor) -> Tensor:
        """Return the classifier's `(B, T, N)` fit, scaled to a mean of 1 on the object and 0 on the rest."""
        fit = self.classifier(features, labels, areas)[:, :, 0]
        inside, outside = [
            (fit * weights).sum([1, 2], keepdim=True) / (weights.sum([1, 2], keepdim=True) + 1e-6)
            for weights in [labels * areas, (1 - labels) * areas]
        ]
        return (fit - outside) / (inside - outside).clamp(min=1e-3)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        maps, frames, labels = chunk.rows["maps"], chunk.rows["frames"], chunk.rows["labels"]
        height, width, regions = labels.shape[1], labels.shape[2], chunk.rows["fit"].shape[1]
        small, fit = resize(maps, height, width), blur(paint(chunk.rows["fit"], labels)[:, None])
        blobs = numbered_blobs(grow(small)[:, 0] > 0.5, self.MOST_BLOBS)
        sums = region_sums(torch.cat([small * fit, small], 1), blobs, self.MOST_BLOBS)
        usual = (sums[..., 0] / (sums[..., 1] + 1e-6)).clamp(self.LEAST_FIT, 1)
        sizeable = ramp(sums[..., 1] * (regions / (height * width)), *self.SIZEABLE)
        slots = blobs + 1
        usual, sizeable = [paint(F.pad(one, [1, 0], value=1.0), slots)[:, None] for one in [usual, sizeable]]
        trimmed = self.TRIMMING * (self.TRIMMED_BELOW - fit / usual).clamp(min=0)

        unlike = grow((1 - fit).clamp(min=0))  # Features blur past an outline.
        reached = ramp(domain_transform(small, chunk.rows["halves"], *self.REACH), *self.REACHED)
        added = self.ADDING * (1 - unlike - self.ADDED_ABOVE).clamp(min=0) * reached

        change, sizeable = resize(torch.cat([added - trimmed, sizeable], 1), maps.shape[2], maps.shape[3]).split(1, 1)
        odds = torch.logit(maps, self.DOUBT) + change
        colour = local_odds(odds.sigmoid(), frames).log().clamp(-self.SURE_COLOUR, self.SURE_COLOUR)
        odds = domain_transform(odds + self.COLOUR * colour, frames, *self.SMOOTHING, passes=1)
        return {"maps": torch.lerp(maps, ramp(odds.sigmoid(), self.DOUBT, 1 - self.DOUBT), sizeable)}

    def forward(self, maps: Tensor, scene: Scene, features: Tensor) -> Tensor:
        """Take `(B, T, H, W)` maps and `(B, T, N, F)` features."""
        areas, maps = scene.regions.areas, maps[:, :, None]
        labels = self.pooling(maps, scene.coarse, areas.shape[2])[..., 0]
        fit = self.fit(features, labels * ramp(self.fit(features, labels, areas), *self.KEPT), areas)
        given = {"maps": maps, "frames": scene.frames, "halves": scene.halves, "labels": scene.coarse, "fit": fit}
        return self.over_clips(given, {}, [], maps.shape[3] * maps.shape[4])["maps"][:, :, 0]
