"""The default model: cues measure, and a fitted network decides."""

from typing import Any

import torch
from torch import Tensor, nn

from ..cues.background import Background, Survey, change_planes
from ..cues.change import Change
from ..cues.classifier import RidgeClassifier
from ..cues.diffusion import Diffusion
from ..cues.evidence import broadcast_to_regions
from ..cues.features import ColourFeatures, LearnedFeatures, fold_channels
from ..cues.motion import MotionSaliency
from ..cues.paths import SteadyPaths
from ..cues.plates import Plates
from ..cues.propagation import MaskPropagation
from ..cues.residuals import ResidualMotion
from ..cues.trajectories import Trajectories
from ..cues.walks import Graph
from ..fusion.rounds import FirstGuess, Fusion
from ..fusion.weights import DINOV2_FEATURES, shipped_embedding, shipped_fusion, shipped_interpolation
from ..runtime.settings import SHORT_SIDE
from ..vision.dinov2 import DINOv2
from ..vision.frames import Footage, even_working_size, working_size
from ..vision.scene import FrontEnd, Scene, half_size_scene
from ..vision.tensors import median, soft_mask
from . import contracts
from .analysis import Analysis, Measurements, SuperpixelCues
from .appearance import AppearanceModel
from .base import ClipModel
from .coherency import LowRankCoherency
from .confirmation import Confirmation
from .learning import Learned, SelfLearning
from .migration import migrate_weights
from .overrides import Overrides
from .painting import Painting
from .paper.model import PaperSaliency
from .patterns import PatternSampler
from .resemblance import Resemblance
from .transfer import Transfer
from .window_state import UnchangedMarks, WindowState, context_frames


class LongTermSaliency(ClipModel):
    """Find what moves in one shot, using all of its frames.

    Cues measure, and a small fitted network decides, in two rounds: `run_stages` has the five steps. `B` is clips,
    `T` frames and `N` superpixels. docs/stages.md has each slot's contract. Set the attribute `capturable`, and a GPU
    replays a CUDA graph for clips of a shape that recurs.

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow, in place of `DenseFlow`.
        features: from the scene and the full-size clips to `(B, T, N, F)` features, in place of `ColourFeatures`.
        low_level: from the scene to `Evidence`, in place of `MotionSaliency`.
        diffusion: in place of `Diffusion()`.
        learning: from the scene, the features, `(B, T, N)` saliency and any earlier `Patterns` to `Learned`, in place
            of `SelfLearning`.
        resemblance: from the scene, the features and `(B, T, N)` labels to likeness, in place of `Resemblance`.
        background: in place of `Background()`, which gives each pixel's `Change`.
        painting: from the learning's saliency and a scene to maps of that scene's size, in place of `Painting`.
        fusion: in place of the shipped `Fusion`.
        confirmation: from the `(B, T, H, W)` maps, the scene and the features to better maps, such as `Confirmation`.
        refinement: from the maps, the full-size clips and the anchors to better maps of any size, as `Refinement`.
        front_end: from the clips at the working size and any given flow to a `Scene`, in place of `FrontEnd`.
        short_side: the size at which frames are analysed.
        stride: one frame in this many is analysed. The maps of the others are interpolated along the flow. By
            default each clip gets from 1 to 4: the slower its motion, the more.
        chunk_size: frames of each clip that a stage takes at once. By default their size and the device decide. It
            trades memory for speed and does not change the result.
        seed: for the random draws of the default `learning`.

    Example:
        >>> out = LongTermSaliency()(torch.zeros(3, 3, 48, 64, dtype=torch.uint8))
        >>> out.saliency.shape, out.mask.any()
        (torch.Size([3, 48, 64]), tensor(False))
    """

    PATTERN_WIDTH = 128  # The most channels of a fitted backbone by which patterns are compared.

    def __init__(
        self,
        *,
        flow: nn.Module | None = None,
        features: nn.Module | None = None,
        low_level: nn.Module | None = None,
        diffusion: Diffusion | None = None,
        learning: nn.Module | None = None,
        resemblance: nn.Module | None = None,
        background: Background | None = None,
        painting: nn.Module | None = None,
        fusion: Fusion | None = None,
        confirmation: nn.Module | None = None,
        refinement: nn.Module | None = None,
        front_end: nn.Module | None = None,
        short_side: int = SHORT_SIDE,
        stride: int | None = None,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> None:
        if flow is not None and front_end is not None:
            raise ValueError("pass flow to the front end that you pass, not beside it")
        super().__init__(
            front_end or FrontEnd(flow),
            features or ColourFeatures(),
            low_level or MotionSaliency(),
            learning or SelfLearning(patterns=PatternSampler(seed=seed), appearance=AppearanceModel(seed=seed)),
            painting or Painting(),
            shipped_interpolation(),
            confirmation,
            refinement,
            short_side,
            stride,
        )
        self.diffusion, self.resemblance = diffusion or Diffusion(), resemblance or Resemblance()
        self.background, self.fusion = background or Background(), fusion or shipped_fusion()
        self.classifier = RidgeClassifier() if self.fusion.features else None
        self.embedding = shipped_embedding() if features is None and not self.fusion.features else None
        self.residuals, self.trajectories, self.propagation = ResidualMotion(), Trajectories(), MaskPropagation()
        self.unchanged, self.paths = UnchangedMarks(), SteadyPaths()
        self.chunk_size = chunk_size

    @staticmethod
    def paper(*, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> PaperSaliency:
        """Return the first paper's method, in which nothing is fitted."""
        return PaperSaliency(flow=flow, chunk_size=chunk_size, seed=seed)

    @staticmethod
    def semantic(
        backbone: nn.Module | None = None,
        *,
        flow: nn.Module | None = None,
        refinement: nn.Module | None = None,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> "LongTermSaliency":
        """Return a model on the features of `backbone`: any module from frames to a feature map, or else `DINOv2`.

        A fusion was fitted to the features of the default `DINOv2`. Those of any other go to a `Confirmation`.
        """
        backbone = DINOv2() if backbone is None else backbone
        is_fitted = isinstance(backbone, DINOv2) and backbone.is_default()
        learning = SelfLearning(
            patterns=PatternSampler(seed=seed),
            coherency=LowRankCoherency(learned=True),
            transfer=Transfer(appearance=12.0, topology=3.0),
            appearance=AppearanceModel(seed=seed),
        )
        return LongTermSaliency(
            flow=flow,
            features=LearnedFeatures(backbone, width=DINOV2_FEATURES) if is_fitted else LearnedFeatures(backbone),
            diffusion=Diffusion(features=3.0),
            learning=learning,
            resemblance=Resemblance(Transfer(appearance=12.0, topology=3.0, spatial=None)),
            fusion=shipped_fusion(DINOV2_FEATURES if is_fitted else 0),
            confirmation=None if is_fitted else Confirmation(),
            refinement=refinement,
            chunk_size=chunk_size,
        )

    def run_stages(
        self, footage: Footage, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        # 1. Measure flow, superpixels, the camera and low-level saliency.
        measured = self.measure(footage, overrides, state)
        if self.fusion is None or overrides.low_level is not None:
            return self.run_learning_alone(measured, overrides, state, ahead)

        # 2. Gather the cues that motion alone gives.
        scene, superpixels = measured.scene, self.diffuse(measured)
        planes, survey = self.first_pass_cues(measured, superpixels, state, ahead)

        # 3. The network labels each frame, and describes each superpixel for the learning.
        guess, features = self.first_round(scene, planes, superpixels.features, overrides)

        # 4. Learn the object's appearance and the background from the labels of all frames.
        planes, learned, plates, change = self.second_pass_cues(
            measured, superpixels, features, planes, survey, guess.labels, state
        )

        # 5. The network decides each pixel.
        decision = self.fusion.second(scene, planes, guess)
        contracts.check_decision(decision, scene)
        return Analysis(
            scene=scene,
            guide=measured.guide,
            features=measured.features,
            plates=plates,
            change=change,
            evidence=measured.evidence,
            low_level=superpixels.saliency,
            learned=learned,
            planes=planes,
            maps=decision.maps,
            confidence=decision.confidence,
            finest=decision.maps,
        )

    def run_learning_alone(
        self, measured: Measurements, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """Let the learning decide, as in the paper. The network's first round only describes the superpixels."""
        superpixels = self.diffuse(measured)
        features, has_colours = superpixels.features, overrides.features is None
        if self.fusion is not None and self.embedding is not None and self.background is not None and has_colours:
            planes = self.first_pass_cues(measured, superpixels, state, ahead)[0]
            features = self.first_round(measured.scene, planes, features, overrides)[1]
        low_level = superpixels.saliency if overrides.low_level is None else measured.evidence.saliency
        return self.decide_by_learning(measured, features, low_level, overrides.low_level, state)

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        if self.fusion is None:
            return working_size(height, width, self.short_side)
        return even_working_size(height, width, self.short_side)  # The network halves it.

    def diffuse(self, measured: Measurements) -> SuperpixelCues:
        """Link alike superpixels, and spread the low-level saliency along the links."""
        scene, features, evidence = measured.scene, measured.features, measured.evidence
        if self.classifier is not None:
            features = fold_channels(features, self.PATTERN_WIDTH)
        if self.diffusion is None:
            return SuperpixelCues(features, torch.jit.annotate(Graph | None, None), evidence.saliency)
        graph = self.diffusion.weaken(self.diffusion.graph(scene), features)
        contracts.check_graph(graph, scene)
        saliency = self.diffusion(evidence, graph)
        contracts.check_scores("diffusion", "(B, T, N)", saliency, scene)
        return SuperpixelCues(features, graph, saliency)

    def likeness(self, scene: Scene, features: Tensor, labels: Tensor) -> Tensor:
        """Return `(B, T, N)`: how much each superpixel looks like what `(B, T, N)` `labels` mark."""
        if self.resemblance is None:
            return torch.zeros_like(labels)
        likeness = self.resemblance(scene, features, labels)
        contracts.check_scores("resemblance", "(B, T, N)", likeness, scene)
        return likeness

    def first_pass_cues(
        self, measured: Measurements, superpixels: SuperpixelCues, state: WindowState | None, ahead: Tensor | None
    ) -> tuple[dict[str, Tensor], Survey]:
        """Return the planes of motion, and of the appearance and the background that the low-level saliency gives."""
        if self.background is None:
            raise ValueError("the fusion finds nothing without the background: keep it, or set fusion to None as well")
        scene, evidence, low_level = measured.scene, measured.evidence, superpixels.saliency
        labels = soft_mask(low_level)
        likeness = self.likeness(scene, superpixels.features, labels)
        planes = {"frames": scene.frames, "superpixels": scene.half_labels, "first_likeness": likeness[:, :, None]}
        planes["low_level"] = torch.stack([evidence.saliency, evidence.weight / 2, low_level], 2)
        planes.update(self.residuals(scene))
        planes.update(self.trajectories(scene))
        if self.classifier is not None:
            planes["first_fits"] = self.classifier(measured.features, labels, scene.regions.areas)
        if measured.features.shape[3] == self.fusion.features:
            planes["features"] = measured.features

        if ahead is not None:
            height, width = scene.labels.shape[2], scene.labels.shape[3]
            ahead = self.brighten(self.resize(ahead, height, width, measured.guide), measured.gains)
        surveyed = self.background.survey(scene, low_level, likeness, context_frames(scene, state, ahead))
        contracts.check_survey(surveyed, scene)
        survey, change = surveyed
        planes.update(change_planes(change, "first_"))
        planes["drift"] = change.carried
        if state is not None:
            planes["unchanged"] = self.unchanged(scene, state)
        return planes, survey

    def first_round(
        self, scene: Scene, planes: dict[str, Tensor], features: Tensor, overrides: Overrides
    ) -> tuple[FirstGuess, Tensor]:
        """Return the network's first labels, and the `features` with any embedding. A caller's own stay as they are."""
        if self.fusion is None:
            raise ValueError("expected a model that has a fusion")
        guess = self.fusion.first(scene, planes)
        contracts.check_guess(guess, scene)
        if self.embedding is not None and overrides.features is None:
            features = self.embedding(scene, guess.state, features)
        return guess, features

    def second_pass_cues(
        self,
        measured: Measurements,
        superpixels: SuperpixelCues,
        features: Tensor,
        first_planes: dict[str, Tensor],
        survey: Survey,
        labels: Tensor,
        state: WindowState | None,
    ) -> tuple[dict[str, Tensor], Learned, Plates, Change]:
        """Add the planes that are learned by `features` from the network's `(B, T, 1, H / 4, W / 4)` `labels`."""
        scene, planes = measured.scene, first_planes.copy()
        superpixel_labels, propagated = self.propagation(scene, labels, superpixels.graph)
        planes.update(propagated)
        planes["path"] = self.paths(labels)
        likeness = self.likeness(scene, superpixels.features, superpixel_labels)
        planes["likeness"] = likeness[:, :, None]
        if self.classifier is not None:
            planes["fits"] = self.classifier(measured.features, superpixel_labels, scene.regions.areas)

        learned = self.learn(scene, features, superpixel_labels, state)
        planes["learned"] = torch.stack([learned.transferred, learned.saliency], 2)
        distrust = ((learned.sparse + 1e-2) / (median(learned.sparse) + 1e-2)).log()
        planes["sparse"] = broadcast_to_regions([distrust[..., None]], superpixel_labels.shape[2])
        planes["painted"] = self.paint(learned.saliency, half_size_scene(scene))[:, :, None]

        compared = self.background(scene, survey, labels, likeness)
        contracts.check_background(compared, scene)
        plates, change = compared
        planes.update(change_planes(change, ""))
        return planes, learned, plates, change

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        migrate_weights(state_dict, prefix, self)
        super()._load_from_state_dict(state_dict, prefix, *others)
