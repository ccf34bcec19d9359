"""Recognising an object by learned features: motion says which it is, and the features say where."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.evidence import Evidence
from ..cues.walks import Graph
from ..ops import distances
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage, weight
from ..vision.batched import median, object_rows, saturate, take
from ..vision.scene import Scene
from .diffusion import settle, spread


class Novelty(Chunked):
    """How unlike the clip's background each superpixel is, in [0, 1]."""

    SAMPLES = 384  # Superpixels of the background, spread evenly over the clip.
    NEAREST = 64  # The distance to them is the mean over this many, so that a few wrong samples do no harm.
    FILLED = 1.1  # A frame whose median is higher than this many times the usual one is mostly object.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        apart = distances(chunk.rows["features"], chunk.whole["samples"][chunk.rows["owners"]])
        return {"unlike": apart.topk(self.NEAREST, 2, largest=False)[0].mean(2)}

    def forward(self, features: Tensor, background: Tensor) -> Tensor:
        """Take `(B, T, N, F)` features and the `(B, K, T, N)` bool `background` to sample. Returns that shape."""
        clips, objects, count, _ = background.shape
        marked = background.flatten(2)
        total = (marked | ~marked.any(2, keepdim=True)).cumsum(2)
        marks = (2 * torch.arange(self.SAMPLES, device=total.device) + 1) * total[:, :, -1:] // (2 * self.SAMPLES)
        samples = take(features.flatten(1, 2), torch.searchsorted(total, marks, right=True)).flatten(0, 1)
        owners = torch.arange(clips * objects * count, device=total.device) // count
        rows = {"features": object_rows(features, objects), "owners": owners}
        unlike = self.in_chunks(Chunk(rows, {"samples": samples}, []), clips)["unlike"]
        unlike = unlike.view(background.shape)
        ground = median(unlike)
        ground = torch.minimum(ground, self.FILLED * median(ground[..., 0])[..., None])
        return saturate((unlike - ground).clamp(min=0))


class Classifier(Stage):
    """Fit labels by weighted ridge regression on the features of a whole clip, and return the fit."""

    HALF_SHOWN = 0.005  # A frame's labelled area counts towards the usual one from about this share of the frame.
    USUAL_SHARE = 0.6  # The usual area is at least this share of the geometric mean of those.
    BALANCE = 0.3  # How far the two classes are weighed up to equal: 0 not at all, 1 fully.
    LARGEST = 0.9  # The most of a clip that is taken for the object in that balance.

    def __init__(self, ridge: float = 1e-3) -> None:
        super().__init__()
        self.ridge = ridge

    def weights(self, labels: Tensor, areas: Tensor) -> Tensor:
        # A passer-by that fills a few frames must not outweigh the object, which may itself be absent from most.
        mass = (areas * labels).sum(3) + 1e-4
        shown = (mass / (mass + self.HALF_SHOWN)) ** 4
        typical = torch.exp((shown * mass.log()).sum(2, keepdim=True) / shown.sum(2, keepdim=True))
        usual = torch.maximum(median(mass), self.USUAL_SHARE * typical)
        weights = (areas * (1 - labels + labels * (usual / mass).clamp(max=1)[..., None])).flatten(2)
        labels = labels.flatten(2)
        share = (weights * labels).sum(2, keepdim=True) / (weights.sum(2, keepdim=True) + 1e-9)
        share = share.clamp(1e-4, self.LARGEST)
        weights = weights * (labels / share**self.BALANCE + (1 - labels) / (1 - share) ** self.BALANCE)
        return weights / (weights.sum(2, keepdim=True) + 1e-9)

    def forward(self, features: Tensor, labels: Tensor, areas: Tensor) -> Tensor:
        """Take `(B, T, N, F)` features, `(B, K, T, N)` labels and `(B, T, N)` areas."""
        terms = F.pad(features.flatten(1, 2), [0, 1], value=1.0)[:, None]
        weighted = terms.mT * self.weights(labels, areas[:, None])[:, :, None]
        normal = weighted @ terms + self.ridge * torch.eye(terms.shape[3], dtype=terms.dtype, device=terms.device)
        return (terms @ (torch.linalg.inv_ex(normal)[0] @ (weighted @ labels.flatten(2)[..., None]))).view(labels.shape)


class Recognition(Stage):
    """Label what both has evidence and is unlike the clip's background, and let a classifier of the features mark it.

    A second classifier learns from the first one's result, and so needs less of the two cues that tempered that.

    Args:
        novelty: the exponent of the unlikeness to the background in the first result.
        motion: the exponent of the first labelling in it.
        second: the share of both exponents that is left in the second result.
    """

    GAIN = 1.5  # Puts the edge of diffused motion near one half.
    BACKGROUND = 0.4  # A superpixel on the frame's edge is background below this diffused evidence.
    REACHED = 0.02  # The diffused evidence that lets half of a fit through. None reaches a look-alike apart.
    LEVEL = 0.45  # The saliency from which a superpixel teaches the first classifier as object.
    SECOND_LEVEL = 0.4  # The same for the second.
    SOFTNESS = 0.07  # The width of those thresholds.
    LEAST_FIT = 0.2  # A fit below this is the background's scatter.
    USUAL_TOP = 0.75  # A frame whose best fit is below this share of the median frame's goes dark.
    LEAST_TOP = 0.3  # So does one whose best fit is below this.
    WEIGHT = 4.0  # The result is surer than average motion, and so is diffused less.

    def __init__(self, novelty: float = 0.7, motion: float = 0.3, second: float = 0.4) -> None:
        super().__init__()
        self.novelty, self.motion, self.second = weight(novelty), weight(motion), weight(second)
        self.unlikeness, self.classifier = Novelty(), Classifier()

    def mark(self, scene: Scene, features: Tensor, margin: Tensor, prior: Tensor) -> Tensor:
        """Learn the object where `margin` is positive, and return the fit times `prior`."""
        fit = self.classifier(features, torch.sigmoid(margin / self.SOFTNESS), scene.regions.areas)
        score = (fit.clamp(self.LEAST_FIT, 1) - self.LEAST_FIT) * prior
        top = score.amax(3)
        shown = (top / (self.USUAL_TOP * median(top)).clamp(min=self.LEAST_TOP)).clamp(max=1)
        return saturate(score) * shown[..., None] ** 3

    def forward(self, evidence: Evidence, scene: Scene, features: Tensor, graph: Graph) -> Evidence:
        moved = spread(evidence, graph, self.GAIN)
        novel = self.unlikeness(features, scene.regions.border[:, None] & (moved < self.BACKGROUND))
        both = spread(Evidence(saturate((evidence.saliency + 1e-4).sqrt() * novel), evidence.weight), graph, self.GAIN)
        cues = self.motion * torch.log(both + 1e-4) + self.novelty * torch.log(novel + 1e-4)
        reached = moved / (moved + self.REACHED)
        first = self.mark(scene, features, both - self.LEVEL, cues.exp() * reached)
        final = self.mark(
            scene, features, settle(first, graph) - self.SECOND_LEVEL, (self.second * cues).exp() * reached
        )
        return Evidence(final, torch.full_like(final, self.WEIGHT))
