"""The fusion: a network that decides in two rounds, between which the cues learn from its labels."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.grids import labels_at
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage
from ..vision.scene import Scene, fusion_size
from ..vision.superpixels import paint
from .migration import add_newer_planes
from .network import Convolution, OutlineNetwork, UNet
from .planes import FINE_PIXELS, FIRST_PIXELS, FIRST_REGIONS, SECOND_PIXELS, SECOND_REGIONS, Plane, PlaneEncoder
from .steadying import Decision, TemporalSmoothing, soft_clip_logits

WIDTH = 32
"""The channels of both U-Nets at the coarse size."""
STATE = 16
"""The channels that the first round hands to the second."""


class FirstGuess(NamedTuple):
    """The first round's `labels`, `(B, T, 1, ., .)` in [0, 1] at the coarse size, and its last layer's `state`."""

    labels: Tensor
    state: Tensor


class FeatureHead(Stage):
    """Read a backbone's features, `(n, N, F)`, and the `(n, 2, N)` fits of the clip's own classifier of them."""

    def __init__(self, features: int, width: int = 24) -> None:
        super().__init__()
        self.embed, self.out = Convolution(features, width, 1), Convolution(width + 2, WIDTH, 1)

    def forward(self, features: Tensor, fits: Tensor, superpixels: Tensor) -> Tensor:
        embedded = self.embed((F.normalize(features, dim=2) * features.shape[2] ** 0.5).mT[..., None]).relu_()
        values = self.out(torch.cat([embedded, 2 * fits.clamp(-2, 2)[..., None].to(embedded.dtype)], 1))[..., 0].mT
        index = superpixels.flatten(1).long()[..., None].expand(-1, -1, values.shape[2])
        return values.gather(1, index).unflatten(1, superpixels.shape[1:]).permute(0, 3, 1, 2)


class Round(Chunked):
    """What both rounds share. Fitting keeps a round's `inputs`, and lets it `decide` on them many times.

    Args:
        regions: the planes that it reads on superpixels.
        pixels: the planes that it reads on pixels.
        fits: the name of the classifier's plane.
        features: the channels of a backbone that it reads too, or 0.
    """

    def __init__(self, regions: list[Plane], pixels: list[Plane], fits: str, features: int) -> None:
        super().__init__()
        self.regions, self.pixels, self.fits = PlaneEncoder(regions), PlaneEncoder(pixels), fits
        self.channels = self.regions.channels + self.pixels.channels
        self.names = [plane.name for plane in regions + pixels] + ["superpixels", "features", fits]
        self.head = FeatureHead(features) if features else None

    def coarse_inputs(self, rows: dict[str, Tensor], regions: int, size: list[int]) -> dict[str, Tensor]:
        superpixels = labels_at(rows["superpixels"], size[0], size[1])
        count = superpixels.shape[0]
        by_channel = superpixels[:, None].expand(-1, self.regions.channels, -1, -1)
        on_regions = paint(self.regions(rows, count, [regions]), by_channel)
        output = {"planes": torch.cat([on_regions, self.pixels(rows, count, size)], 1)}
        if "features" in rows:
            output["superpixels"], output["features"], output["fits"] = superpixels, rows["features"], rows[self.fits]
        return output

    def from_features(self, inputs: dict[str, Tensor]) -> Tensor | None:
        if self.head is not None and "features" in inputs:
            return self.head.forward(inputs["features"], inputs["fits"], inputs["superpixels"])
        return None

    def run(self, scene: Scene, planes: dict[str, Tensor]) -> dict[str, Tensor]:
        sizes = [scene.regions.areas.shape[2]] + fusion_size(scene)
        needed: dict[str, Tensor] = {}
        for name in self.names:
            if name in planes:
                needed[name] = planes[name]
        return self.over_clips(needed, {}, sizes, scene.labels.shape[2] * scene.labels.shape[3])


class FirstRound(Round):
    """Label each frame from its motion and its difference from a first plate."""

    def __init__(self, features: int) -> None:
        super().__init__(FIRST_REGIONS, FIRST_PIXELS, "first_fits", features)
        self.network, self.out = UNet(self.channels, [WIDTH, 48, 64, 64], STATE), Convolution(STATE, 1, 1)
        self.names.append("first_distance")

    def inputs(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows.copy()
        rows["first_peak"] = F.max_pool2d(rows["first_distance"], 2, ceil_mode=True)
        return self.coarse_inputs(rows, chunk.sizes[0], chunk.sizes[1:])

    def decide(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the `(n, 1, ., .)` log-odds, and the state."""
        state = self.network([inputs["planes"]], self.from_features(inputs))
        return self.out(state), state

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        logits, state = self.decide(self.inputs(chunk))
        return {"labels": soft_clip_logits(logits).sigmoid(), "state": state.permute(0, 2, 3, 1)}

    def forward(self, scene: Scene, planes: dict[str, Tensor]) -> FirstGuess:
        output = self.run(scene, planes)
        return FirstGuess(output["labels"], output["state"])


class SecondRound(Round):
    """Decide each pixel, now also from what was learned from all frames' first labels."""

    def __init__(self, features: int) -> None:
        super().__init__(SECOND_REGIONS, SECOND_PIXELS, "fits", features)
        self.fine = PlaneEncoder(FINE_PIXELS)
        self.names += [*self.fine.names, "frames", "state"]
        self.network = UNet(self.channels + STATE, [WIDTH, 48, 48, 48], WIDTH)
        self.outline, self.rating = OutlineNetwork(WIDTH, self.fine.channels, 16), Convolution(WIDTH + 2, 1, 1)
        self.smoothing = TemporalSmoothing()

    def inputs(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows.copy()
        rows["peak"] = F.max_pool2d(rows["distance"], 4, ceil_mode=True)
        output, superpixels = self.coarse_inputs(rows, chunk.sizes[0], chunk.sizes[1:]), rows["superpixels"]
        brightness = F.pixel_unshuffle(rows["frames"].mean(1, keepdim=True), 2)
        rows["detail"] = brightness - brightness.mean(1, keepdim=True)
        output["fine"] = self.fine(rows, superpixels.shape[0], list(superpixels.shape[1:]))
        return output

    def decide(self, inputs: dict[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(n, H, W)` log-odds, and the maps from which they were drawn."""
        maps = self.network([inputs["planes"], state], self.from_features(inputs))
        return self.outline(maps, inputs["fine"]), maps

    def rate(self, probabilities: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(n,)` log-odds of the mask's overlap with the truth, and the area that is marked, in pixels."""
        mass = probabilities.sum([1, 2], keepdim=True)[:, None] + 1e-3
        area = torch.linalg.vector_norm(probabilities, dim=[1, 2], keepdim=True)[:, None].square()
        weights = F.avg_pool2d(probabilities[:, None], 4, ceil_mode=True)
        pooled = (maps * weights).sum([2, 3], keepdim=True) * (16 / mass)
        summary = torch.cat([pooled, torch.logit(area / mass, 1e-3), mass.log() / 4], 1)
        return self.rating(summary).flatten(), area.flatten()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        logits, maps = self.decide(self.inputs(chunk), chunk.rows["state"].permute(0, 3, 1, 2))
        return {"logits": logits, "rating": self.rate(logits.sigmoid(), maps)[0]}

    def forward(self, scene: Scene, planes: dict[str, Tensor], guess: FirstGuess) -> Decision:
        with_state = planes.copy()
        with_state["state"] = guess.state
        output = self.run(scene, with_state)
        return self.smoothing(scene, output["logits"], output["rating"])


class Fusion(Stage):
    """The two rounds, with weights of zero. `shipped_fusion` gives a fitted one.

    Args:
        features: the channels of a backbone whose features it reads too, or 0.
    """

    def __init__(self, features: int = 0) -> None:
        super().__init__()
        self.first, self.second, self.features = FirstRound(features), SecondRound(features), features

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        add_newer_planes(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others)
