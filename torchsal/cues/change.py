"""How each pixel differs from the background, against what noise and misalignment explain."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import gradient_norm, project, region_means, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows, grow, median, quantile, ramp
from ..vision.homography import identity
from ..vision.scene import Scene
from ..vision.views import Views
from .decomposition import Plates
from .lighting import Lighting


class Change(NamedTuple):
    """The background's opinion on `T` frames of `B` clips. Each field is 0 for no opinion.

    Attributes:
        votes: `(B, T, 1, H, W)`, from -1 where a pixel is surely the background to 1 where it surely is not.
        strong: `(B, T, 1, h, w)` in [0, 1], where it differs beyond doubt.
        changed: `(B, T, N)`, the share of each superpixel that differs.
        unchanged: likewise, the share that matches.
        still: likewise, the share that is a texture which never moved.
        alone: `(B, T, N)` in [0, 1], how far a difference makes an object with no motion to back it.
        restless: `(B, 1)` in [0, 1], how far the ground itself keeps changing, as water does.
    """

    votes: Tensor
    strong: Tensor
    changed: Tensor
    unchanged: Tensor
    still: Tensor
    alone: Tensor
    restless: Tensor


class Comparison(Chunked):
    """Compare each frame with its key's plate. A pixel's *surprise* is its difference over the usual one there."""

    SPREADS = 1.2  # The usual difference is this many times the plate's spread,
    NOISE = 0.012  # with this much of compression and noise,
    MISPLACED = 0.17  # and this many pixels of misalignment,
    UNSHIFTED = 0.3  # of which this share is left where the plate need not be resampled.
    LEAST_SAY = 0.02  # In the fit of a frame's light, for what is marked,
    UNKNOWN_SAY = 0.05  # and for what is unknown.
    USUAL_SURPRISE = 0.16  # Where the ground's is higher on average, a frame's are all scaled down.
    UPHEAVAL = (6.0, 12.0)  # The square of such a scale from which the plate does not fit at all, as in a flash.
    SAME = (1.0, 2.2)  # The surprise at which a pixel stops matching,
    DIFFERENT = (2.0, 4.0)  # at which it differs,
    STRONG = (3.0, 8.0)  # and at which it differs beyond doubt, even against the strongest edge beside it.
    QUIET = 0.05  # Where the usual difference is larger, an object could match too, and a match says little.
    OUTLINE = (0.33, 0.7)  # An outline lies where the difference is about half of the largest beside it.
    HALO = 0.5  # The vote against what lies just outside it.

    DARKEST_SHADOW = (0.45, 0.6)  # A soft shadow leaves this share of the light,
    SHADOW_TINT = 0.1  # changes the colour by at most this share of the difference,
    TINTED = (1.0, 3.0)  # give or take this, in squares of that,
    SHADOW_EDGE = (0.05, 0.1)  # and has no edge of its own.
    SHADOW = 0.3  # The vote against it. A grey object on grey ground looks the same, so it is mild.

    EXACT_MISPLACED = 0.3  # Texture holds exactly if it is within this many pixels of its place.
    HALF_TEXTURED = 0.02
    EXACT = (0.5, 0.75)  # The share of the ground's texture that must hold so for differences to stand alone.
    UNSEEN_ALONE = 0.6  # There they count for this much.
    BEST_FRAMES = 0.8  # But not in a frame, as of a dissolve, whose share is far below this quantile of the clip's,
    AS_EXACT = (0.45, 0.65)  # by this factor.
    TURNING = (0.08, 0.14)  # Nor where this much of the background is turning into another.
    FLOW_SEES = (0.05, 0.3)  # They do so too in a clip of less mean clarity, where flow finds nothing at all.

    def __init__(self) -> None:
        super().__init__()
        self.lighting = Lighting()

    def shadow(self, frames: Tensor, plate: Tensor, squares: Tensor) -> Tensor:
        """Return where `frames` are `plate` in a soft shadow. `squares` are their mean squared differences."""
        frames, plate = frames + self.lighting.BLACK, plate + self.lighting.BLACK
        light = (frames * plate).sum(1, keepdim=True) / (plate.square().sum(1, keepdim=True) + 1e-6)
        tint = (frames - light * plate).square().mean(1, keepdim=True)
        tint = tint / (self.SHADOW_TINT**2 * squares + self.NOISE**2 / 2)
        edged = ramp(grow(gradient_norm(light)), *self.SHADOW_EDGE)
        return ramp(light, *self.DARKEST_SHADOW) * (light < 1) * (1 - ramp(tint, *self.TINTED)) * (1 - edged)

    def upheaval(self, surprises: Tensor, ground: Tensor) -> Tensor:
        """Return the `(n, 1, 1, 1)` factor by which the ground's squared `surprises` exceed the usual ones."""
        mean = (surprises / (surprises + 4) * ground).sum([2, 3], keepdim=True) / (ground.sum([2, 3], keepdim=True) + 1)
        return (mean / (1 - mean) / self.USUAL_SURPRISE).clamp(min=1)

    def exactness(self, squares: Tensor, edges: Tensor, ground: Tensor) -> Tensor:
        textured = ground * edges / (edges + self.HALF_TEXTURED)
        apart = squares / (self.NOISE / 2 + self.EXACT_MISPLACED * edges).square()
        return (textured / (1 + apart.square())).sum([1, 2, 3]) / (textured.sum([1, 2, 3]) + 1)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, whole = chunk.rows, chunk.whole
        frames, ground = rows["frames"], rows["ground"]
        height, width = ground.shape[2], ground.shape[3]
        fields, inside = project(whole["fields"], rows["keys"], rows["homographies"])
        spread, known, steady, still, stamped = fields.split(1, 1)
        inside = (2 * inside - 1).clamp(min=0)
        known, reliable = known * inside, torch.maximum(known, steady) * inside * (1 - stamped)

        plate, small = project(whole["colours"], rows["keys"], rows["homographies"])[0], rows["halves"]
        small_plate = resize(plate, height, width)
        gains = self.lighting(small_plate, small, inside * (ground + self.LEAST_SAY) * (known + self.UNKNOWN_SAY))
        plate, small_plate = self.lighting.relit(plate, gains), self.lighting.relit(small_plate, gains)
        fine = torch.cat([(frames - plate).square_().mean(1, keepdim=True), gradient_norm(plate)], 1)
        squares, edges = resize(fine, height, width).split(1, 1)

        shifted = ramp((rows["homographies"] - identity(frames)).abs().amax([1, 2]) * width, 0.0, 0.5).view(-1, 1, 1, 1)
        misplaced = self.MISPLACED * (self.UNSHIFTED + (1 - self.UNSHIFTED) * shifted)
        noise = (self.SPREADS * spread).square() + self.NOISE**2
        surprise = squares / (noise + (misplaced * edges).square())
        upheaval = self.upheaval(surprise, ground * reliable)
        surprise, shadow = (surprise / upheaval + 1e-9).sqrt(), self.shadow(small, small_plate, squares)
        same, different = 1 - ramp(surprise, *self.SAME), ramp(surprise, *self.DIFFERENT)
        quiet = known / (1 + (noise * upheaval / self.QUIET**2).square())
        telling = reliable * (1 - shadow) * (1 - ramp(upheaval, *self.UPHEAVAL))
        changed, unchanged = (
            different * telling,
            torch.maximum(quiet * (same + (1 - same) * self.SHADOW * shadow), stamped),
        )

        strict = noise + ((self.MISPLACED + misplaced) * grow(edges)).square()
        strong = changed * ramp((squares / (strict * upheaval) + 1e-9).sqrt(), *self.STRONG)

        # Each pixel of the working size takes the vote for or the vote against, by its own difference.
        largest = grow(squares) + 1e-9
        halo = self.HALO * quiet * grow(different) * (1 - squares / largest)
        choices = torch.cat([-torch.maximum(unchanged, halo), telling - stamped, noise, largest], 1)
        against, in_favour, noise, largest = resize(choices, frames.shape[2], frames.shape[3]).split(1, 1)
        own, edges_there = fine[:, :1] + 1e-9, misplaced * fine[:, 1:]
        differs = ramp((own / (noise.addcmul(edges_there, edges_there) * upheaval)).sqrt(), *self.DIFFERENT)
        differs = torch.minimum(differs, ramp((own / largest).sqrt(), *self.OUTLINE))
        return {
            "votes": torch.lerp(against, in_favour, differs),
            "strong": F.pad(strong[:, :, 1:-1, 1:-1], [1, 1, 1, 1]),  # The outermost pixels are often faulty.
            "pooled": region_means(
                torch.cat([changed, unchanged, still * inside * same], 1), rows["labels"], chunk.sizes[0]
            ),
            "exactness": self.exactness(squares, edges, ground * (1 - stamped)),
        }

    def forward(
        self, scene: Scene, views: Views, plates: Plates, stamped: Tensor, ground: Tensor, clarity: Tensor
    ) -> Change:
        """`ground`, `(B, T, 1, h, w)`, is what motion left unmarked, and `clarity` the flow's own, as `(B, T)`."""
        clips, count, regions = scene.regions.areas.shape
        rows = {
            "frames": scene.frames.flatten(0, 1),
            "halves": scene.halves.flatten(0, 1),
            "labels": scene.coarse.flatten(0, 1),
            "ground": ground.flatten(0, 1),
            "keys": as_rows(views.blocks.expand(clips, -1), views.samples.shape[0]).flatten(),
            "homographies": views.to_keys.flatten(0, 1),
        }
        fields = torch.cat([plates.spread, plates.known, plates.steady, plates.still, stamped], 2)
        whole = {"colours": plates.colours.flatten(0, 1), "fields": fields.flatten(0, 1)}
        found = self.in_chunks(Chunk(rows, whole, [regions]), clips, scene.labels.shape[2] * scene.labels.shape[3])
        found = {name: values.unflatten(0, [clips, count]) for name, values in found.items()}
        unseen = 1 - ramp(clarity.mean(1, keepdim=True), *self.FLOW_SEES)
        exactness = found["exactness"]
        exact = ramp(median(exactness), *self.EXACT)
        alone = torch.maximum(exact, self.UNSEEN_ALONE * unseen)
        alone = alone * ramp(exactness / (quantile(exactness, self.BEST_FRAMES) + 1e-3), *self.AS_EXACT)
        alone = alone * (1 - ramp(plates.turning[:, views.blocks], *self.TURNING))
        changed, unchanged, still = found["pooled"].unbind(3)
        return Change(
            found["votes"], found["strong"], changed, unchanged, still, alone[..., None].expand_as(still), 1 - exact
        )
