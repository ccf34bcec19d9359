"""Whether each thing that was marked is there."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.change import Change
from ..ops import gradient_norm, region_sums, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import grow, object_rows, ramp
from ..vision.blobs import numbered_blobs
from ..vision.scene import Scene
from ..vision.superpixels import paint


class Verification(Chunked):
    """Keep each connected part of a map only as far as absolute evidence in its own frame bears it out.

    Any one of three will do: it differs from the background; it moves; or, as a thing does that pauses on ground
    which was never seen, it has an outline and motion has led to it. Areas are in pixels of the flow's grid.
    """

    MARKED = 0.25  # A blob is where a quarter of the working pixels are marked.
    MOST_BLOBS = 512
    LEAST_CHANGE = 0.8  # The area that must differ beyond doubt,
    BESIDE_OTHERS = 0.002  # plus this share of all that is marked in the frame, beside which a speck is nothing.
    ON_RESTLESS = 0.008  # On restless ground that share is larger by this.
    CHANGED_SHARE = 0.06  # And the share of a blob that must.
    LEAST_PROOF = 0.15  # The proof of motion that it needs, summed over superpixels,
    LEAST_MOVING = 0.001  # and the share of the frame below which flow is not to be trusted.
    LEAST_WAITING = 0.004  # The same for a thing that neither differs nor moves,
    LEAST_OUTLINE = 0.03  # the mean gradient along its edge,
    LEAST_LED = 0.3  # and its mean saliency by motion.
    AT_THE_EDGE = (0.75, 0.9)  # It cannot be this far from the middle, where an object has more likely just left.
    SURE = (0.5, 1.5)  # The best of the three, where 1 is just enough.
    FAINT = 0.08  # What is left of all that is not borne out.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows
        maps, labels = rows["maps"], rows["labels"]
        height, width = labels.shape[1], labels.shape[2]
        small = resize(maps, height, width)
        blobs = numbered_blobs(small[:, 0] > self.MARKED, self.MOST_BLOBS)
        proof, led, alone = paint(rows["scores"], labels[:, None].expand(-1, 3, -1, -1)).split(1, 1)
        edge = gradient_norm(small)
        outlined = edge * gradient_norm(rows["halves"])
        terms = torch.cat([small, rows["strong"] * alone, proof, led * small, edge, outlined], 1)
        sums = region_sums(terms, blobs, self.MOST_BLOBS) + 1e-6
        area, changed, proved, led, edge, outlined, xs, ys, pixels = sums.unbind(2)
        off_middle = torch.maximum((2 * xs / (pixels * width) - 1).abs(), (2 * ys / (pixels * height) - 1).abs())

        beside = self.BESIDE_OTHERS + self.ON_RESTLESS * rows["restless"]
        share, least = area / (height * width), self.LEAST_CHANGE + beside * area.sum(1, keepdim=True)
        differs = torch.minimum(changed / least, changed / area / self.CHANGED_SHARE)
        moves = proved * (rows["scores"].shape[2] / (height * width) / self.LEAST_PROOF)
        moves = moves * (share / self.LEAST_MOVING).clamp(max=1)
        waits = torch.minimum(share / self.LEAST_WAITING, outlined / edge / self.LEAST_OUTLINE)
        waits = torch.minimum(waits, led / area / self.LEAST_LED) * (1 - ramp(off_middle, *self.AT_THE_EDGE))
        kept = F.pad(ramp(torch.maximum(torch.maximum(differs, moves), waits), *self.SURE), [1, 0])
        # The faint rim of a blob goes with it, and what is faint elsewhere stays too faint for a mask.
        near = grow(grow(paint(kept, blobs + 1)[:, None]))
        return {"maps": maps * (self.FAINT + (1 - self.FAINT) * resize(near, maps.shape[2], maps.shape[3]))}

    def forward(self, maps: Tensor, scene: Scene, moving: Tensor, change: Change) -> Tensor:
        """Take `(B, K, T, H, W)` maps and the `(B, K, T, N)` saliency that motion gave."""
        objects, count = maps.shape[1], maps.shape[2]
        scores = [object_rows(scene.motion.proof, objects), moving.flatten(0, 2), object_rows(change.alone, objects)]
        rows = {
            "maps": maps.flatten(0, 2)[:, None],
            "labels": object_rows(scene.coarse, objects),
            "halves": object_rows(scene.halves, objects),
            "strong": object_rows(change.strong, objects),
            "scores": torch.stack(scores, 1),
            "restless": object_rows(change.restless.expand(-1, count), objects)[:, None],
        }
        return self.in_chunks(Chunk(rows, {}, []), maps.shape[0], maps.shape[3] * maps.shape[4])["maps"].view(
            maps.shape
        )
