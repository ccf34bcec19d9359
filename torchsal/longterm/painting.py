"""From superpixels back to pixels."""

import torch
from torch import Tensor

from ..ops import domain_transform, resize, warp
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import weight
from ..vision.colour import local_colour_odds
from ..vision.scene import Scene
from ..vision.superpixels import paint
from ..vision.tensors import flat_index, ramp


class Painting(Chunked):
    """Paint superpixel saliency, smooth it over time and along edges, and raise its contrast.

    Superpixels cut each frame differently, so averaging with the partner frames recovers finer outlines.

    Args:
        level: the saliency that becomes one half, and so the mask's edge.
        width: of the contrast curve, a sigmoid that is scaled to take 0 to 0 and 1 to 1.
        colour: the exponent of each pixel's `local_colour_odds`, which finds parts thinner than a superpixel. `None`
            leaves them out.
    """

    PARTNER_SHARE = 0.3  # The weight of each partner frame. It is under `level`, so that none marks a pixel by itself.
    SHARPNESS = 15.0  # The slope of the sigmoid at `level` that divides object from background colours.
    SMOOTHING = 0.03  # The blur's width on flat ground, in short sides: about one superpixel.
    SMOOTHING_EDGE = 0.6  # The change in colour that stops the blur. Only strong edges should.

    def __init__(self, level: float = 0.4, width: float = 0.1, colour: float | None = 0.5) -> None:
        super().__init__()
        self.level, self.width = weight(level), width
        self.colour = None if colour is None else weight(colour)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, whole = chunk.rows, chunk.whole
        frames, pairs = rows["frames"], rows["partner_rows"].flatten()
        painted = paint(rows["saliency"], rows["labels"])[:, None]
        others = paint(whole["saliency"][pairs], whole["coarse"][pairs])[:, None]
        others = warp(others, rows["flow"].flatten(0, 1)).unflatten(0, [-1, 2]).mean(1)
        maps = torch.lerp(painted, resize(others, painted.shape[2], painted.shape[3]), rows["partners_share"])
        if self.colour is not None:
            odds = local_colour_odds(torch.sigmoid((maps - self.level) * self.SHARPNESS), frames)
            raised = maps * torch.exp(self.colour * odds.log())
            maps = raised / (raised + 1 - maps)
        maps = domain_transform(maps, frames, self.SMOOTHING, self.SMOOTHING_EDGE)
        low, high = torch.sigmoid(-self.level / self.width), torch.sigmoid((1 - self.level) / self.width)
        return {"maps": (torch.sigmoid((maps[:, 0] - self.level) / self.width) - low) / (high - low)}

    def forward(self, saliency: Tensor, scene: Scene) -> Tensor:
        """Return `(B, T, H, W)` maps of the size of the scene's frames, for `(B, T, N)` saliency."""
        rows = {"saliency": saliency, "frames": scene.frames, "labels": scene.labels, "flow": scene.flow}
        rows["partner_rows"] = flat_index(scene.partners, saliency.shape[1])
        ahead, behind = scene.partners.reshape(saliency.shape[0], -1, 2, 1, 1, 1).unbind(2)
        rows["partners_share"] = self.PARTNER_SHARE * (2 - (ahead == behind).to(saliency.dtype))  # A frame counts once.
        whole = {"saliency": saliency.flatten(0, 1), "coarse": scene.half_labels.flatten(0, 1)}
        return self.over_clips(rows, whole, [], scene.labels.shape[2] * scene.labels.shape[3])["maps"]


def keep_given_detail(painted: Tensor, given: Tensor, agreed: Tensor, share: float = 0.7) -> Tensor:
    """Mix this `share` of a caller's `(B, T, ., .)` maps into the `painted` ones, in frames that learning left alone.

    Superpixels would coarsen a good map. `agreed`, `(B, T)`, is the IoU of the maps before and after the learning.
    """
    given = resize(given, painted.shape[2], painted.shape[3]).clamp(0, 1)
    return torch.lerp(painted, given, share * ramp(agreed, 0.75, 0.9)[..., None, None])
