"""How each pixel differs from the background."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import gradient_norm, project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.alignment import AlignedFrames
from ..vision.tensors import flat_index
from .lighting import LightingFit
from .plates import Plates


class Change(NamedTuple):
    """The difference between each of `T` frames of `B` clips and its background image, the plate.

    Fields have a quarter of the working size, unless they say otherwise.

    Attributes:
        distance: `(B, T, 1, ., .)`, the RMS difference in colour. It has half size, and in the second pass full size.
        ratio: `(B, T, 3, ., .)`, each colour's difference over its sum. In the second pass it has half size.
        contrast: `(B, T, 4, ., .)`: the distance; the plate's gradient; the ratio's gradient, which is small under a
            change of lighting; and the logarithm of the lighting's gain, over 4.
        noise: `(B, T, 2, ., .)`, the plate's `spread` and `scatter`.
        trust: `(B, T, 3, ., .)`: the plate's confidence, which is 0 where the plate does not cover the frame; its
            `object_share`; and how far the distance exceeds the spread, from 0 to 1.
        carried: `(B, T, 2, ., .)`, the key frame's `Drift`, warped onto each frame. In the second pass it is empty.
    """

    distance: Tensor
    ratio: Tensor
    contrast: Tensor
    noise: Tensor
    trust: Tensor
    carried: Tensor

    @property
    def votes(self) -> Tensor:
        """A score in the shape of `distance`: -1 for surely background, 1 for surely not, and 0 for unknown."""
        fields = torch.stack([self.noise.select(-3, 0), self.trust.select(-3, 0)], -3).flatten(0, -4)
        spread, confidence = resize(fields, self.distance.shape[-2], self.distance.shape[-1]).unbind(1)
        return (confidence * (2 * change_score(self.distance.flatten(0, -3), spread) - 1)).view(self.distance.shape)


def change_score(distance: Tensor, spread: Tensor, noise: float = 0.01) -> Tensor:
    """Score a distance in colour from 0 to 1 against the usual one, `spread + noise`. Three times that scores 0.5."""
    squares, usual = distance.square(), spread + noise
    return squares / squares.addcmul(usual, usual, value=3 * 3)


class PlateComparison(Chunked):
    """Warp each key frame's plate onto the frames of its block, match its lighting to theirs, and compare them."""

    MIN_WEIGHT = 0.03  # The least weight of a pixel in the fit of the lighting: on an object, or on an unknown plate.

    def __init__(self) -> None:
        super().__init__()
        self.lighting = LightingFit()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, half_frames = chunk.rows, chunk.rows["half_frames"]
        fields, inside = project(chunk.whole["fields"], rows["keys"], rows["homographies"])
        noise, confidence, object_share, drift = fields.split([2, 1, 1, fields.shape[1] - 4], 1)
        confidence, (height, width) = confidence * inside, fields.shape[2:]
        plate = project(chunk.whole["colours"], rows["keys"], rows["homographies"])[0]
        is_sharp = plate.shape[2] != half_frames.shape[2]
        half_plate = resize(plate, half_frames.shape[2], half_frames.shape[3]) if is_sharp else plate

        background = resize(rows["background"], height, width)
        weights = inside * (background + self.MIN_WEIGHT) * (confidence + self.MIN_WEIGHT)
        gains = self.lighting(half_plate, half_frames, weights)
        half_plate = self.lighting.apply_gains(half_plate, gains)
        difference = half_frames - half_plate
        ratio = difference / half_plate.clamp(min=0).add_(half_frames).add_(2 * self.lighting.BLACK_OFFSET)
        if is_sharp:
            difference = self.lighting.apply_gains(plate, gains).sub_(rows["frames"])
        distance = (difference * difference).mean(1, keepdim=True).add_(1e-9).sqrt_()
        log_gain = gains.log().mean(1, keepdim=True) / 4
        contrast = [distance, gradient_norm(half_plate), gradient_norm(ratio), log_gain]
        contrast = [resize(plane, height, width) for plane in contrast]
        return {
            "distance": distance,
            "ratio": ratio if is_sharp else resize(ratio, height, width),
            "contrast": torch.cat(contrast, 1),
            "noise": noise,
            "trust": torch.cat([confidence, object_share, change_score(contrast[0], noise[:, :1])], 1),
            "drift": drift,
        }

    def forward(self, aligned: AlignedFrames, plates: Plates, background: Tensor, drift: Tensor | None) -> Change:
        """`background` is the `(B, T, 1, h, w)` background mask, and `drift` the `(B, R, 2, ., .)` `Drift`."""
        clips, count = background.shape[:2]
        rows = {
            "frames": aligned.frames[:, :count],
            "half_frames": aligned.half_frames[:, :count],
            "background": background,
            "keys": flat_index(aligned.blocks.expand(clips, -1), aligned.samples.shape[0]),
            "homographies": aligned.to_keys,
        }
        fields = [plates.spread, plates.scatter, plates.known, plates.object_share]
        if drift is not None:
            fields.append(drift)
        whole = {"fields": torch.cat(fields, 2).flatten(0, 1), "colours": plates.colours.flatten(0, 1)}
        maps = self.over_clips(rows, whole, [], aligned.frames.shape[3] * aligned.frames.shape[4])
        return Change(maps["distance"], maps["ratio"], maps["contrast"], maps["noise"], maps["trust"], maps["drift"])
