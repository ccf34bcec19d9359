"""Correcting the finished maps by the features of a backbone for which no fusion was fitted."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.classifier import RidgeClassifier
from ..ops import blur, domain_transform, region_sums, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.blobs import label_components
from ..vision.colour import local_colour_odds
from ..vision.scene import Scene
from ..vision.superpixels import MapPooling, paint
from ..vision.tensors import dilate_maps, ramp


class Confirmation(Chunked):
    """Trim from each marked thing what looks like the ground, and add the parts beside it that look like the thing.

    A shadow, a reflection or a wake moves with its object, so motion and the background both mark it. A classifier
    that is strongly regularised cannot learn such a minority, whose features are the ground's. Nor does it know of
    motion, so it marks a part that holds still like any other.
    """

    RIDGE = 0.015  # The classifier's regularisation.
    KEPT = (0.4, 0.8)  # The range of fits over which a marked superpixel becomes a positive of the second classifier.
    MOST_BLOBS = 512  # The most connected parts of a frame's mask that are told apart.
    LEAST_FIT = 0.05  # The floor of a blob's mean fit, against which its pixels are judged so that it never goes whole.
    SIZEABLE = (3.0, 12.0)  # The range of blob sizes, in superpixels, over which features begin to show a blob's parts.
    TRIMMED_BELOW = 0.67  # A pixel loses log-odds if its relative fit is below this.
    TRIMMING = 12.0  # The log-odds that it loses for each unit of fit below `TRIMMED_BELOW`.
    ADDED_ABOVE = 0.45  # A pixel near the mask gains log-odds if its fit is above this.
    ADDING = 6.0  # The log-odds that it gains for each unit of fit above `ADDED_ABOVE`.
    REACH = (0.15, 1.0)  # The blur that says what is near: its width in short sides, and the colour step that stops it.
    REACHED = (0.1, 0.35)  # The range of the blurred map over which a pixel becomes near. A look-alike apart is not.
    COLOUR = 1.0  # The weight of the log-odds of a pixel's colour.
    SURE_COLOUR = 3.0  # The largest log-odds that a colour can give.
    DOUBT = 0.03  # The map is kept this far from 0 and 1.
    SMOOTHING = (0.01, 0.3)  # The last blur: its width in short sides, and the colour step that stops it.

    def __init__(self) -> None:
        super().__init__()
        self.pooling, self.classifier = MapPooling(), RidgeClassifier((self.RIDGE,))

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
        blobs = label_components(dilate_maps(small)[:, 0] > 0.5, self.MOST_BLOBS)
        sums = region_sums(torch.cat([small * fit, small], 1), blobs, self.MOST_BLOBS)
        blob_fit = (sums[..., 0] / (sums[..., 1] + 1e-6)).clamp(self.LEAST_FIT, 1)
        sizeable = ramp(sums[..., 1] * (regions / (height * width)), *self.SIZEABLE)
        slots = blobs + 1
        blob_fit = paint(F.pad(blob_fit, [1, 0], value=1.0), slots)[:, None]
        sizeable = paint(F.pad(sizeable, [1, 0], value=1.0), slots)[:, None]
        trimmed = self.TRIMMING * (self.TRIMMED_BELOW - fit / blob_fit).clamp(min=0)

        unlike = dilate_maps((1 - fit).clamp(min=0))  # Features blur past an outline.
        reached = ramp(domain_transform(small, chunk.rows["halves"], *self.REACH), *self.REACHED)
        added = self.ADDING * (1 - unlike - self.ADDED_ABOVE).clamp(min=0) * reached

        change, sizeable = resize(torch.cat([added - trimmed, sizeable], 1), maps.shape[2], maps.shape[3]).split(1, 1)
        odds = torch.logit(maps, self.DOUBT) + change
        colour = local_colour_odds(odds.sigmoid(), frames).log().clamp(-self.SURE_COLOUR, self.SURE_COLOUR)
        odds = domain_transform(odds + self.COLOUR * colour, frames, *self.SMOOTHING, passes=1)
        return {"maps": torch.lerp(maps, ramp(odds.sigmoid(), self.DOUBT, 1 - self.DOUBT), sizeable)}

    def forward(self, maps: Tensor, scene: Scene, features: Tensor) -> Tensor:
        """Take `(B, T, H, W)` maps and `(B, T, N, F)` features."""
        areas, maps = scene.regions.areas, maps[:, :, None]
        labels = self.pooling(maps, scene.half_labels, areas.shape[2])[..., 0]
        fit = self.fit(features, labels * ramp(self.fit(features, labels, areas), *self.KEPT), areas)
        rows = {"maps": maps, "fit": fit, "frames": scene.frames, "labels": scene.half_labels}
        rows["halves"] = scene.half_frames
        return self.over_clips(rows, {}, [], maps.shape[3] * maps.shape[4])["maps"][:, :, 0]
