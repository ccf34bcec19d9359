"""How each pixel differs from the background."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import gradient_norm, project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows
from ..vision.camera.alignment import Views
from .lighting import Lighting
from .plates import Plates


class Change(NamedTuple):
    """`T` frames of `B` clips, against their plates. Fields have the fusion's coarse size.

    Attributes:
        distance: `(B, T, 1, ., .)` in colour. Against a sharp plate it has the working size,
        ratio: and this the flow's grid: `(B, T, 3, ., .)`, each colour's difference over its sum.
        contrast: `(B, T, 4, ., .)`: the mean distance; the plate's edges; those of the ratio, which a change of light
            hardly has; and the change of light that was taken out.
        noise: `(B, T, 2, ., .)`, the plate's `spread` and `scatter`.
        trust: `(B, T, 3, ., .)`: the plate's `known`, which is 0 for no opinion; its `marked`; and how far the
            distance exceeds the spread, from 0 to 1.
        carried: `(B, T, C, ., .)`, any other planes of the key frames, as each frame sees them.
    """

    distance: Tensor
    ratio: Tensor
    contrast: Tensor
    noise: Tensor
    trust: Tensor
    carried: Tensor

    @property
    def votes(self) -> Tensor:
        """`distance` as an opinion: from -1 where a pixel is surely the background to 1 where it surely is not."""
        fields = torch.stack([self.noise.select(-3, 0), self.trust.select(-3, 0)], -3).flatten(0, -4)
        spread, known = resize(fields, self.distance.shape[-2], self.distance.shape[-1]).unbind(1)
        return (known * (2 * excess(self.distance.flatten(0, -3), spread) - 1)).view(self.distance.shape)


def excess(distance: Tensor, spread: Tensor, noise: float = 0.01) -> Tensor:
    """Return from 0 to 1 how far a distance exceeds what is usual there. Three times that gives one half."""
    squares = distance.square()
    return squares / (squares + (3 * (spread + noise)).square())


class PlateComparison(Chunked):
    """Compare each frame with its key's plate, as seen from that frame and under its light."""

    LEAST_SAY = 0.03  # In the fit of a frame's light, for what is marked or unknown.

    def __init__(self) -> None:
        super().__init__()
        self.lighting = Lighting()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, whole = chunk.rows, chunk.whole
        fields, inside = project(whole["fields"], rows["keys"], rows["homographies"])
        noise, known, marked, carried = fields.split([2, 1, 1, fields.shape[1] - 4], 1)
        known, halves, height, width = known * inside, rows["halves"], fields.shape[2], fields.shape[3]
        plate = project(whole["colours"], rows["keys"], rows["homographies"])[0]
        is_sharp = plate.shape[2] != halves.shape[2]
        small = resize(plate, halves.shape[2], halves.shape[3]) if is_sharp else plate

        say = inside * (resize(rows["free"], height, width) + self.LEAST_SAY) * (known + self.LEAST_SAY)
        gains = self.lighting(small, halves, say)
        small = self.lighting.relit(small, gains)
        apart = halves - small
        ratio = apart / small.clamp(min=0).add_(halves).add_(2 * self.lighting.BLACK)
        if is_sharp:
            apart = self.lighting.relit(plate, gains).sub_(rows["frames"])
        distance = (apart * apart).mean(1, keepdim=True).add_(1e-9).sqrt_()
        light = gains.log().mean(1, keepdim=True) / 4
        contrast = [resize(one, height, width) for one in [distance, gradient_norm(small), gradient_norm(ratio), light]]
        return {
            "distance": distance if is_sharp else contrast[0],
            "ratio": ratio if is_sharp else resize(ratio, height, width),
            "contrast": torch.cat(contrast, 1),
            "noise": noise,
            "trust": torch.cat([known, marked, excess(contrast[0], noise[:, :1])], 1),
            "carried": carried,
        }

    def forward(self, views: Views, plates: Plates, free: Tensor, carried: list[Tensor]) -> Change:
        """`free`, `(B, T, 1, h, w)`, is what is unmarked. `carried` are more planes of the keys, as in `Plates`."""
        clips, count = free.shape[0], free.shape[1]
        given = {"frames": views.frames[:, :count], "halves": views.halves[:, :count], "free": free}
        given["keys"] = as_rows(views.blocks.expand(clips, -1), views.samples.shape[0])
        given["homographies"] = views.to_keys
        fields = torch.cat([plates.spread, plates.scatter, plates.known, plates.marked] + carried, 2)
        whole = {"colours": plates.colours.flatten(0, 1), "fields": fields.flatten(0, 1)}
        found = self.over_clips(given, whole, [], views.frames.shape[3] * views.frames.shape[4])
        return Change(
            found["distance"], found["ratio"], found["contrast"], found["noise"], found["trust"], found["carried"]
        )
