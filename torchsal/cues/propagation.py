"""What the labels of the other frames say of each frame."""

import torch
from torch import Tensor

from ..ops import region_means, resize, resize_flow, warp
from ..ops.grids import labels_at
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage
from ..vision.batched import as_rows, median
from ..vision.colour import colour_bins, local_counts, object_odds
from ..vision.scene import Scene
from .evidence import Evidence, by_frame
from .walks import Graph, walk


class LabelStatistics(Chunked):
    """Average labels over each superpixel, and count the colours on and beside them."""

    LEVELS = 16  # Bins along each of red, green and blue.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        labels, superpixels = chunk.rows["labels"], chunk.rows["superpixels"]
        bins = colour_bins(chunk.rows["halves"], self.LEVELS)
        pooled = region_means(resize(labels, bins.shape[1], bins.shape[2]), superpixels, chunk.sizes[0])[..., 0]
        counts = local_counts(labels, labels_at(bins, labels.shape[2], labels.shape[3]), self.LEVELS)
        return {"pooled": pooled, "counts": counts, "bins": bins.short()}

    def forward(self, scene: Scene, labels: Tensor) -> dict[str, Tensor]:
        given = {"labels": labels, "superpixels": scene.coarse, "halves": scene.halves}
        return self.over_clips(given, {}, [scene.regions.areas.shape[2]], scene.coarse.shape[2] * scene.coarse.shape[3])


class ColourOdds(Chunked):
    """The log-odds of each pixel's colour, by the counts of its own frame and, with less weight, of the whole clip."""

    CLIP_WEIGHT = 8.0  # In frames.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"odds": object_odds(chunk.rows["counts"], chunk.rows["bins"].long(), 1.0).log()[:, None]}

    def forward(self, counts: Tensor, bins: Tensor) -> Tensor:
        given = {"counts": counts + self.CLIP_WEIGHT * counts.mean(1, keepdim=True), "bins": bins}
        return self.over_clips(given, {}, [], bins.shape[2] * bins.shape[3])["odds"]


class FromPartners(Chunked):
    """Read `(B, T, 1, h, w)` labels where each pixel lands in its two partner frames, and return their `mean`.

    Given the scene's flow, it also returns `both`, and the `flow` at the labels' size, for the next steps.
    """

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        others = chunk.whole["labels"][chunk.rows["partners"].flatten()]
        flow = resize_flow(chunk.rows["flow"].flatten(0, 1), others.shape[2], others.shape[3])
        both = warp(others, flow).view(-1, 2, others.shape[2], others.shape[3])
        found = {"mean": both.mean(1, keepdim=True)}
        if flow.shape[2] != chunk.rows["flow"].shape[3]:
            found["both"], found["flow"] = both, flow.unflatten(0, [-1, 2])
        return found

    def forward(self, labels: Tensor, partners: Tensor, flow: Tensor) -> dict[str, Tensor]:
        given = {"partners": as_rows(partners, labels.shape[1]), "flow": flow}
        return self.over_clips(given, {"labels": labels.flatten(0, 1)}, [], labels.shape[3] * labels.shape[4])


class Propagation(Stage):
    """Carry `(B, T, 1, h, w)` labels to the other frames: along the flow, over alike superpixels, and by colour."""

    LEAST_WEIGHT = 0.03  # Of a label in a frame where nothing moves, against 1 where something clearly does.

    def __init__(self) -> None:
        super().__init__()
        self.statistics, self.colour_odds, self.from_partners = LabelStatistics(), ColourOdds(), FromPartners()

    def forward(self, scene: Scene, labels: Tensor, graph: Graph | None) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the `(B, T, N)` label of each superpixel, and the planes."""
        found, near = self.statistics(scene, labels), self.from_partners(labels, scene.partners, scene.flow)
        second = self.from_partners(near["mean"], scene.partners, near["flow"])["mean"]
        third = self.from_partners(second, scene.partners, near["flow"])["mean"]
        planes = {"partners": near["both"], "two_away": second, "three_away": third}
        planes["colour_odds"] = self.colour_odds(found["counts"], found["bins"])

        pooled = found["pooled"]
        area = (pooled * scene.regions.areas).sum(2) + 1e-4
        usual = median(area).expand_as(area)
        planes["area"] = by_frame([(area / usual).log()[..., None], usual.log()[..., None] / 4 + 1], pooled.shape[2])
        if graph is not None:
            weight = (scene.motion.clarity[..., None] + self.LEAST_WEIGHT) * (0.2 + (2 * pooled - 1).square())
            planes["spread_labels"] = torch.stack([pooled, walk(Evidence(pooled, weight), graph, graph.steps)], 2)
        return pooled, planes
