"""Propagating each frame's rough mask to the other frames of its clip."""

import torch
from torch import Tensor

from ..ops import region_means, resize, resize_flow, warp
from ..ops.grids import labels_at
from ..runtime.chunks import Chunk, Chunked
from ..vision.colour import colour_bins, local_histograms, object_odds
from ..vision.scene import Scene
from ..vision.tensors import flat_index, median
from .evidence import Evidence, broadcast_to_regions
from .walks import Graph, random_walk


class PartnerWarp(Chunked):
    """Warp the `(B, T, 1, ., .)` masks of each frame's two `Scene.partners` onto it along the flow.

    Returns a dict with their `mean`. If the flow had to be resized, it also has `both` warped masks and that `flow`.
    """

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        masks = chunk.whole["masks"][chunk.rows["partners"].flatten()]
        flow = resize_flow(chunk.rows["flow"].flatten(0, 1), masks.shape[2], masks.shape[3])
        both = warp(masks, flow).view(-1, 2, masks.shape[2], masks.shape[3])
        warped = {"mean": both.mean(1, keepdim=True)}
        if flow.shape[2] != chunk.rows["flow"].shape[3]:
            warped["both"], warped["flow"] = both, flow.unflatten(0, [-1, 2])
        return warped

    def forward(self, masks: Tensor, partners: Tensor, flow: Tensor) -> dict[str, Tensor]:
        rows = {"partners": flat_index(partners, masks.shape[1]), "flow": flow}
        return self.over_clips(rows, {"masks": masks.flatten(0, 1)}, [], masks.shape[3] * masks.shape[4])


class ColourOdds(Chunked):
    """Return the `(B, T, 1, h, w)` log-odds that a pixel is the object, from its colour bin and each frame's counts."""

    CLIP_WEIGHT = 8.0  # The weight of the clip's mean histograms, against 1 for the frame's own.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"odds": object_odds(chunk.rows["histograms"], chunk.rows["bins"].long(), 1.0).log()[:, None]}

    def forward(self, histograms: Tensor, bins: Tensor) -> Tensor:
        rows = {"histograms": histograms + self.CLIP_WEIGHT * histograms.mean(1, keepdim=True), "bins": bins}
        return self.over_clips(rows, {}, [], bins.shape[2] * bins.shape[3])["odds"]


class MaskPropagation(Chunked):
    """Propagate soft masks to the other frames: along the flow, by colour histograms, and over similar superpixels."""

    COLOUR_LEVELS = 16  # The histograms' bins along each of red, green and blue.
    STILL_WEIGHT = 0.03  # The weight of a mask in a frame where nothing moves, against 1 where something clearly does.

    def __init__(self) -> None:
        super().__init__()
        self.partner_warp, self.colour_odds = PartnerWarp(), ColourOdds()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        """Average the masks over each superpixel, and count the colours in and near them."""
        masks, bins = chunk.rows["masks"], colour_bins(chunk.rows["half_frames"], self.COLOUR_LEVELS)
        pooled = region_means(resize(masks, bins.shape[1], bins.shape[2]), chunk.rows["labels"], chunk.sizes[0])[..., 0]
        histograms = local_histograms(masks, labels_at(bins, masks.shape[2], masks.shape[3]), self.COLOUR_LEVELS)
        return {"pooled": pooled, "histograms": histograms, "bins": bins.short()}

    def forward(self, scene: Scene, masks: Tensor, graph: Graph | None) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the `(B, T, N)` superpixel means of `(B, T, 1, ., .)` masks in [0, 1], and planes for the fusion."""
        regions = scene.regions.areas.shape[2]
        height, width = scene.half_labels.shape[2:]
        rows = {"masks": masks, "labels": scene.half_labels, "half_frames": scene.half_frames}
        statistics = self.over_clips(rows, {}, [regions], height * width)
        one_away = self.partner_warp(masks, scene.partners, scene.flow)
        planes = {"partners": one_away["both"]}
        planes["two_away"] = self.partner_warp(one_away["mean"], scene.partners, one_away["flow"])["mean"]
        planes["three_away"] = self.partner_warp(planes["two_away"], scene.partners, one_away["flow"])["mean"]
        planes["colour_odds"] = self.colour_odds(statistics["histograms"], statistics["bins"])

        pooled = statistics["pooled"]
        area = (pooled * scene.regions.areas).sum(2) + 1e-4
        usual_area = median(area).expand_as(area)
        log_areas = [(area / usual_area).log(), usual_area.log() / 4 + 1]
        planes["area"] = broadcast_to_regions([values[..., None] for values in log_areas], regions)
        if graph is not None:
            weight = (scene.motion.certainty[..., None] + self.STILL_WEIGHT) * (0.2 + (2 * pooled - 1).square())
            planes["spread_labels"] = torch.stack([pooled, random_walk(Evidence(pooled, weight), graph)], 2)
        return pooled, planes
