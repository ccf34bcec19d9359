"""The long-term method, end to end."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops.resize import Resize
from ..result import Result
from ..vision.batched import fill, stretch
from ..vision.dinov2 import DINOv2
from ..vision.frames import check_video, readable, working_size
from ..vision.letterbox import picture_box
from ..vision.output import FullSize, result_of
from ..vision.pacing import Partners
from ..vision.stage import Stage
from .appearance import AppearanceModel
from .coherency import LowRankCoherency
from .contrast import ContrastSaliency
from .diffusion import Diffusion, NoDiffusion
from .evidence import Evidence, MotionSaliency
from .features import ColourFeatures, LearnedFeatures
from .fusion import Fusion
from .inputs import MapPooling, both_ways, check_given, check_saliency
from .labelling import AdaptiveLabelling
from .learning import Learned, SelfLearning
from .painting import Painting
from .patterns import Patterns, PatternSampler, SectorConstraints
from .refinement import NoRefinement
from .rings import RangeRings
from .scene import FrontEnd, Scene
from .semantic import SemanticSaliency
from .shape import ShapePrior
from .transfer import Transfer


class Analysis(NamedTuple):
    """Every intermediate of `LongTermSaliency`, for `T` frames of `N` superpixels at the working size `H x W`.

    Attributes:
        box: the top, bottom, left and right of the picture within the input's black bars.
        frames: `(T, 3, H, W)` that picture.
        scene: superpixels, flow, the gradient map and more.
        features: `(T, N, F)` what patterns are compared by.
        evidence: each frame's own low-level saliency.
        low_level: `(T, N)` that saliency after diffusion.
        learned: labels, sparse norms, anchors, their patterns, and the transferred and fused maps.
        maps: `(T, H, W)` the final saliency.
        confidence: `(T,)`.
    """

    box: list[int]
    frames: Tensor
    scene: Scene
    features: Tensor
    evidence: Evidence
    low_level: Tensor
    learned: Learned
    maps: Tensor
    confidence: Tensor


class Memory(NamedTuple):
    """What one window of a long shot hands to the next: anchors' `patterns`, and the `(K, h, w)` `maps` of the
    frames that the two share."""

    patterns: Patterns
    maps: Tensor


class LongTermSaliency(Stage):
    """Find the main moving object in one shot, using all of its frames.

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow, in place of `DenseFlow`.
        features: a stage from the scene to `(T, N, F)` features, in place of `ColourFeatures`.
        low_level: in place of `MotionSaliency`.
        diffusion: in place of `Diffusion`.
        learning: in place of `SelfLearning`.
        painting: in place of `Painting`.
        refinement: a last stage on the maps, such as `Refinement` for SAM 2.
        front_end: in place of `FrontEnd`, and so of `flow`.
        short_side: the size at which frames are analysed.
        chunk_size: frames that the per-frame stages take at once; by default 4 on the CPU and 160 elsewhere. It
            trades memory for speed and does not change the result.
        seed: for the random draws of the default `learning`.

    Example:
        >>> out = LongTermSaliency()(torch.zeros(3, 3, 48, 64, dtype=torch.uint8))
        >>> out.saliency.shape, out.mask.any()
        (torch.Size([3, 48, 64]), tensor(False))
    """

    precision: Tensor

    def __init__(
        self,
        *,
        flow: nn.Module | None = None,
        features: nn.Module | None = None,
        low_level: nn.Module | None = None,
        diffusion: Diffusion | NoDiffusion | None = None,
        learning: nn.Module | None = None,
        painting: nn.Module | None = None,
        refinement: nn.Module | None = None,
        front_end: nn.Module | None = None,
        short_side: int = 240,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if chunk_size is not None and chunk_size < 1:
            raise ValueError(f"expected a chunk_size of at least 1, got {chunk_size}")
        if flow is not None and front_end is not None:
            raise ValueError("pass flow to the front end that you pass, not beside it")
        self.front_end = front_end or FrontEnd(flow)
        self.features = features or ColourFeatures()
        self.low_level = low_level or MotionSaliency()
        self.diffusion = diffusion or Diffusion()
        self.learning = learning or SelfLearning(
            patterns=PatternSampler(seed=seed), appearance=AppearanceModel(seed=seed)
        )
        self.painting = painting or Painting()
        self.refinement = refinement or NoRefinement()
        self.resize, self.pooling, self.full_size = Resize(), MapPooling(), FullSize()
        self.short_side, self.chunk_size = short_side, chunk_size or 0
        self.register_buffer("precision", torch.zeros(0), persistent=False)  # Follows .to() and .double().

    @staticmethod
    def paper(*, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> "LongTermSaliency":
        """Return a model of the paper's stages alone, with its weights."""
        learning = SelfLearning(
            shape=ShapePrior(),
            labelling=AdaptiveLabelling(),
            rings=RangeRings(),
            patterns=PatternSampler(SectorConstraints(), vote_labels=False, seed=seed),
            transfer=Transfer(appearance=10.0, topology=20.0),
            fusion=Fusion(),
            appearance=AppearanceModel(seed=seed),
        )
        return LongTermSaliency(
            front_end=FrontEnd(flow, partners=Partners(gaps=(1,))),
            features=ColourFeatures(chroma=1.0),
            low_level=ContrastSaliency(),
            diffusion=NoDiffusion(),
            learning=learning,
            painting=Painting(level=0.25, colour=None),
            chunk_size=chunk_size,
        )

    @staticmethod
    def semantic(
        backbone: nn.Module | None = None,
        *,
        flow: nn.Module | None = None,
        refinement: nn.Module | None = None,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> "LongTermSaliency":
        """Return a model on the features of `backbone`: any module from frames to a feature map, or else `DINOv2`."""
        learning = SelfLearning(
            patterns=PatternSampler(seed=seed),
            coherency=LowRankCoherency(learned=True),
            transfer=Transfer(appearance=12.0, topology=3.0, spatial=2.0),
            appearance=AppearanceModel(seed=seed),
        )
        return LongTermSaliency(
            flow=flow,
            features=LearnedFeatures(DINOv2() if backbone is None else backbone),
            low_level=SemanticSaliency(),
            diffusion=Diffusion(features=3.0, gain=1.15),
            learning=learning,
            refinement=refinement,
            chunk_size=chunk_size,
        )

    def chunk(self, video: Tensor) -> int:
        return self.chunk_size if self.chunk_size > 0 else 4 if video.is_cpu else 160

    def shrink(self, video: Tensor) -> Tensor:
        height, width = working_size(video.shape[2], video.shape[3], self.short_side)
        count, chunk = video.shape[0], self.chunk(video)
        frames: list[Tensor] = []
        for start in range(0, count, chunk):
            part = readable(video[start : start + chunk], self.precision)
            frames = fill(frames, [self.resize(part, height, width)], start, count)
        return frames[0]

    def recall(self, evidence: Evidence, scene: Scene, maps: Tensor) -> Evidence:
        """Let `maps` of the first frames stand in for evidence, as far as nothing moves in those frames."""
        count, remembered = maps.shape[0], self.pooling(maps[:, None], scene)[..., 0]
        clarity = scene.clarity[:count, None]
        saliency = torch.cat([torch.lerp(remembered, evidence.saliency[:count], clarity), evidence.saliency[count:]])
        return Evidence(saliency, torch.cat([evidence.weight[:count] + 1 - clarity, evidence.weight[count:]]))

    def analyse(
        self,
        video: Tensor,
        flow: Tensor | None = None,
        low_level: Tensor | None = None,
        features: Tensor | None = None,
        memory: Memory | None = None,
    ) -> Analysis:
        """Run everything but the last upsampling, and return every intermediate. It takes what `forward` takes."""
        check_video(video)
        count, chunk = video.shape[0], self.chunk(video)
        box = [0, video.shape[2], 0, video.shape[3]]
        if flow is None and low_level is None and features is None:
            box = picture_box(video)
        picture = video[:, :, box[0] : box[1], box[2] : box[3]]
        frames = self.shrink(picture)
        scene = self.front_end(frames, chunk, None if flow is None else both_ways(flow, frames))
        # One or two frames that seem to move are more often a fault of compression than an object.
        presence = ((scene.clarity.topk(min(count, 4))[0].mean() - 0.2) / 0.3).clamp(0, 1)

        if features is None:
            described = self.features(scene, picture, chunk)
        else:
            check_given("features", features, [count, -1], f"({count}, F, h, w)")
            described = self.pooling(features, scene)
        if low_level is None:
            evidence = self.low_level(scene, described, chunk)
        else:
            check_saliency(low_level, count)
            given = self.pooling(low_level[:, None], scene)[..., 0].clamp(0, 1)
            evidence, presence = Evidence(given, torch.ones_like(given)), torch.ones_like(presence)
        if memory is not None:
            evidence = self.recall(evidence, scene, memory.maps)
            presence = torch.maximum(presence, (2 * memory.maps.max()).clamp(max=1))

        graph = self.diffusion.graph(scene, described)
        spread = self.diffusion(evidence, graph)
        learned = self.learning(scene, described, spread, chunk, None if memory is None else memory.patterns)
        saliency = stretch(self.diffusion.settle(learned.saliency, graph), 0.5) * presence
        confidence = (saliency.square() * scene.areas).sum(1) / ((saliency * scene.areas).sum(1) + 1e-6)
        maps = self.refinement(self.painting(saliency, scene, frames, chunk), picture, learned.anchors, chunk)
        return Analysis(box, frames, scene, described, evidence, spread, learned, maps, confidence)

    def forward(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Result:
        """Find the object in `video`, `(T, 3, H, W)` RGB, as uint8 or as float in [0, 1].

        The other arguments replace what a stage would compute. Each covers the whole frame, at any size `h x w`.

        Args:
            video: the frames of one shot.
            flow: `(T - 1, 2, h, w)` x and y from each frame to the next, in pixels of that size.
            low_level: `(T, h, w)` saliency in [0, 1].
            features: `(T, F, h, w)` to compare patterns by, on about the scale of colours in [0, 1].
        """
        found, chunk = self.analyse(video, flow, low_level, features), self.chunk(video)
        maps, frames, confidence, box = found.maps, found.frames, found.confidence, found.box
        del found  # The results can then take the scene's memory.
        # Large frames go fewer at a time, so that their temporaries stay the size of a usual chunk's.
        chunk = min(chunk, max(8 * chunk * maps[0].numel() // (video.shape[2] * video.shape[3]), 1))
        whole: list[Tensor] = []
        for start in range(0, video.shape[0], chunk):
            end = start + chunk
            saliency = self.full_size(maps[start:end], frames[start:end], video[start:end], box)
            whole = fill(whole, list(result_of(saliency, confidence[start:end])), start, video.shape[0])
        return Result(whole[0], whole[1], whole[2], whole[3])
