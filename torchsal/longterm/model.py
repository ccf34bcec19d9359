"""The long-term method, end to end."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..cues.background import Background, Survey, change_planes
from ..cues.classifier import Classifier
from ..cues.diffusion import Diffusion
from ..cues.evidence import Evidence, by_frame
from ..cues.features import ColourFeatures, fold
from ..cues.motion import MotionSaliency
from ..cues.propagation import Propagation
from ..cues.residuals import ResidualMotion
from ..cues.trajectories import Trajectories
from ..cues.walks import Graph
from ..fusion.rounds import Fusion
from ..fusion.steadying import Decision
from ..fusion.weights import shipped_fusion
from ..objects.clips import finders_for, objects_of
from ..ops import resize
from ..result import Result
from ..runtime.chunks import set_chunk_size, write_rows
from ..runtime.replay import forget_graphs, replayed
from ..runtime.stage import Stage
from ..vision.batched import median, min_max_scale, ramp
from ..vision.estimates import Estimate
from ..vision.frames import Brighten, ResizeClips, as_clips, check_video, even_working_size, working_size
from ..vision.letterbox import CropRect, crop, find_crops, full_frame
from ..vision.output import ResultUpsampler, from_rows, map_confidence
from ..vision.scene import FrontEnd, Scene, at_half_size
from ..vision.superpixels import MapPooling
from . import contracts
from .analysis import Analysis, FirstPassCues, Measurements, SecondPassCues, first_clip, with_maps
from .appearance import AppearanceModel
from .learning import Learned, SelfLearning
from .migration import migrate_weights
from .overrides import Overrides, both_ways, check_overrides
from .painting import Painting
from .paper import paper_stages, presence
from .patterns import PatternSampler
from .refinement import with_sure_parts
from .resemblance import Resemblance
from .semantic import semantic_stages
from .window_state import (
    StillObjectMemory,
    WindowMaps,
    WindowState,
    carried_patterns,
    context_frames,
    estimate_of,
    hand_over,
    recall,
    window_maps,
)


class LongTermSaliency(Stage):
    """Find what moves in one shot, using all of its frames.

    Cues measure, and a small fitted network decides, in two rounds. The five steps are `measure`, `observe`,
    `fusion.first`, `relearn` and `fusion.second`. `B` is clips, `T` frames and `N` superpixels. Set the attribute
    `diffusion`, `resemblance` or `background` to `None` to leave it out, or `fusion` to let the learning decide.
    Without `background` the fusion must be fitted anew.
    docs/stages.md has each slot's contract. Set the attribute `capturable`, and a GPU replays a CUDA graph for clips
    of a shape that recurs.

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow, in place of `DenseFlow`.
        features: from the scene and the full-size clips to `(B, T, N, F)` features, in place of `ColourFeatures`.
        low_level: from the scene to `Evidence`, in place of `MotionSaliency`.
        diffusion: in place of `Diffusion()`.
        learning: from the scene, the features, `(B, T, N)` saliency and any earlier `Patterns` to `Learned`, in place
            of `SelfLearning`.
        resemblance: from the scene, the features and `(B, T, N)` labels to likeness, in place of `Resemblance`.
        background: in place of `Background()`, which gives each pixel's `Change`.
        painting: from the learning's saliency and a scene to maps of that one's size, in place of `Painting`.
        fusion: in place of the shipped `Fusion`.
        confirmation: from the `(B, T, H, W)` maps, the scene and the features to better maps, such as `Confirmation`.
        refinement: from those maps, the full-size clips and the anchors to better maps of any size, as `Refinement`.
        front_end: from the clips at the working size and any given flow to a `Scene`, in place of `FrontEnd`.
        short_side: the size at which frames are analysed.
        chunk_size: frames of each clip that a stage takes at once. By default their size and the device decide. It
            trades memory for speed and does not change the result.
        seed: for the random draws of the default `learning`.

    Example:
        >>> out = LongTermSaliency()(torch.zeros(3, 3, 48, 64, dtype=torch.uint8))
        >>> out.saliency.shape, out.mask.any()
        (torch.Size([3, 48, 64]), tensor(False))
    """

    PATTERN_WIDTH = 128  # The most channels of a fitted backbone by which patterns are compared.
    GRAPH_FRAMES = 256  # More frames keep a GPU busy without a CUDA graph, which would only hold memory.

    __jit_unused_properties__ = ("chunk_size",)
    precision: Tensor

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
        short_side: int = 240,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if flow is not None and front_end is not None:
            raise ValueError("pass flow to the front end that you pass, not beside it")
        self.shrink, self.brightening, self.short_side = ResizeClips(), Brighten(), short_side
        self.front_end = front_end or FrontEnd(flow)
        self.features = features or ColourFeatures()
        self.low_level = low_level or MotionSaliency()
        self.residuals, self.trajectories, self.propagation = ResidualMotion(), Trajectories(), Propagation()
        self.diffusion: Diffusion | None = diffusion or Diffusion()
        self.learning = learning or SelfLearning(
            patterns=PatternSampler(seed=seed), appearance=AppearanceModel(seed=seed)
        )
        self.background: Background | None = background or Background()
        self.resemblance: nn.Module | None = resemblance or Resemblance()
        self.painting = painting or Painting()
        self.fusion: Fusion | None = fusion or shipped_fusion()
        self.classifier = Classifier() if self.fusion.features else None
        self.confirmation, self.refinement = confirmation, refinement
        self.waiting, self.pooling, self.full_size = StillObjectMemory(), MapPooling(), ResultUpsampler()
        self.chunk_size, self.capturable = chunk_size, False
        self.register_buffer("precision", torch.zeros(0), persistent=False)  # Follows .to() and .double().

    @staticmethod
    def paper(*, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> "LongTermSaliency":
        """Return a model of the paper's stages alone, with its weights. Nothing in it is fitted."""
        model = LongTermSaliency(**paper_stages(flow, seed), fusion=Fusion(), chunk_size=chunk_size)
        model.diffusion = model.background = model.resemblance = model.fusion = None
        return model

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

        A fusion was fitted to the features of the default `DINOv2`. Any other's go to a `Confirmation`.
        """
        stages = semantic_stages(backbone, seed)
        return LongTermSaliency(**stages, flow=flow, refinement=refinement, chunk_size=chunk_size)

    @property
    def chunk_size(self) -> int | None:
        return self.shrink.chunk_size or None

    @chunk_size.setter
    def chunk_size(self, frames: int | None) -> None:
        set_chunk_size(self, frames)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        except torch.OutOfMemoryError as error:
            raise torch.OutOfMemoryError(
                "out of memory on the GPU: lower the model's chunk_size, or pass fewer frames at once, as "
                "torchsal.stream does"
            ) from error

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        device = self.precision.device
        super()._apply(*args, **kwargs)
        if self.precision.device != device:  # The graphs would hold on to that device's memory.
            forget_graphs(self)
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        migrate_weights(state_dict, prefix, self)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def pooled(self, maps: Tensor, scene: Scene) -> Tensor:
        """Average `(B, S, C, h, w)` maps over the superpixels of the first `S` frames, as `(B, S, N, C)`."""
        areas = scene.regions.areas
        return self.pooling(maps.to(areas.dtype), scene.labels[:, : maps.shape[1]], areas.shape[2])

    def measure(
        self, clips: Tensor, given: Overrides, window_state: WindowState | None, ahead: Tensor | None
    ) -> Measurements:
        """Step 1: the scene at the working size, and each superpixel's features."""
        if self.fusion is not None:
            height, width = even_working_size(clips.shape[3], clips.shape[4], self.short_side)
        else:
            height, width = working_size(clips.shape[3], clips.shape[4], self.short_side)
        guide, own_flow, own_features = self.shrink(clips, height, width, self.precision), given.flow, given.features
        gains = self.brightening.gains(guide)
        scene = self.front_end(self.brightening(guide, gains), None if own_flow is None else both_ways(own_flow, guide))
        contracts.check_scene(scene, guide)
        features = self.features(scene, clips) if own_features is None else self.pooled(own_features, scene)
        contracts.check_features(features, scene)
        compared = features if self.classifier is None else fold(features, self.PATTERN_WIDTH)
        graph: Graph | None = None
        if self.diffusion is not None:
            graph = contracts.checked_graph(self.diffusion.weaken(self.diffusion.graph(scene), compared), scene)
        later: Tensor | None = None
        if ahead is not None:
            later = self.brightening(self.shrink(ahead, height, width, guide), gains)
        return Measurements(scene, guide, features, compared, graph, context_frames(scene, window_state, later))

    def weigh(
        self, measured: Measurements, given: Tensor | None, window_state: WindowState | None
    ) -> tuple[Evidence, Tensor]:
        """Return the low-level evidence, or else the caller's `(B, T, h, w)` map, and the same diffused."""
        scene, graph = measured.scene, measured.graph
        if given is None:
            evidence = self.low_level(scene)
            contracts.check_evidence(evidence, scene)
        else:
            saliency = self.pooled(given[:, :, None], scene)[..., 0].clamp(0, 1)
            evidence = Evidence(saliency, torch.ones_like(saliency))
        if window_state is not None:
            evidence = recall(evidence, scene, self.pooled(window_state.maps[:, :, None], scene)[..., 0])
        if self.diffusion is not None and graph is not None:
            diffused = self.diffusion(evidence, graph)
            contracts.check_scores("diffusion", diffused, scene)
            return evidence, diffused
        return evidence, evidence.saliency

    def recognise(self, measured: Measurements, labels: Tensor, prefix: str) -> tuple[Tensor, dict[str, Tensor]]:
        """Return how much each superpixel looks like what `(B, T, N)` `labels` mark, and the planes that say so."""
        likeness = torch.zeros_like(labels)
        if self.resemblance is not None:
            likeness = self.resemblance(measured.scene, measured.compared, labels)
            contracts.check_scores("resemblance", likeness, measured.scene)
        planes = {prefix + "likeness": likeness[:, :, None]}
        if self.classifier is not None:
            planes[prefix + "fits"] = self.classifier(measured.features, labels, measured.scene.regions.areas)
        return likeness, planes

    def observe(self, measured: Measurements, evidence: Evidence, low_level: Tensor) -> FirstPassCues:
        """Step 2: the planes of motion, and of the look and the background that motion alone gives."""
        scene, survey = measured.scene, torch.jit.annotate(Survey | None, None)
        likeness, planes = self.recognise(measured, ramp(low_level, 0.3, 0.7), "first_")
        planes.update(self.residuals(scene))
        planes.update(self.trajectories(scene))
        planes["low_level"] = torch.stack([evidence.saliency, evidence.weight / 2, low_level], 2)
        planes["frames"], planes["superpixels"] = scene.frames, scene.coarse
        if self.fusion is not None and measured.features.shape[3] == self.fusion.features:
            planes["features"] = measured.features
        if self.background is not None:
            surveyed = self.background.survey(scene, low_level, likeness, measured.context)
            contracts.check_survey(surveyed, scene)
            found, change = surveyed
            planes.update(change_planes(change, "first_"))
            del planes["first_distance"]  # At this size it is the contrast's first channel.
            planes["drift"], survey = change.carried, found
        return FirstPassCues(planes, survey)

    def learn(self, measured: Measurements, saliency: Tensor, window_state: WindowState | None) -> Learned:
        learned = self.learning(measured.scene, measured.compared, saliency, carried_patterns(window_state))
        contracts.check_learned(learned, measured.scene)
        return learned

    def paint(self, saliency: Tensor, scene: Scene) -> Tensor:
        maps = self.painting(saliency, scene)
        contracts.check_painting(maps, scene)
        return maps

    def relearn(
        self, measured: Measurements, cues: FirstPassCues, labels: Tensor, window_state: WindowState | None
    ) -> SecondPassCues:
        """Step 4: learn the object's look and the background again, from the fusion's `labels`."""
        scene, survey, planes = measured.scene, cues.survey, cues.planes.copy()
        if window_state is not None:
            labels = self.waiting(scene, labels, window_state)
        pooled, propagated = self.propagation(scene, labels, measured.graph)
        likeness, recognised = self.recognise(measured, pooled, "")
        learned = self.learn(measured, pooled, window_state)
        planes.update(propagated)
        planes.update(recognised)
        planes["learned"] = torch.stack([learned.transferred, learned.saliency], 2)
        distrust = ((learned.sparse + 1e-2) / (median(learned.sparse) + 1e-2)).log()
        planes["sparse"] = by_frame([distrust[..., None]], pooled.shape[2])
        planes["painted"] = self.paint(learned.saliency, at_half_size(scene))[:, :, None]
        if self.background is not None and survey is not None:
            compared = self.background(scene, survey, labels, likeness)
            contracts.check_background(compared, scene)
            plates, change = compared
            planes.update(change_planes(change, ""))
            return SecondPassCues(planes, learned, plates, change)
        return SecondPassCues(planes, learned, None, None)

    def decide(
        self, measured: Measurements, cues: FirstPassCues, window_state: WindowState | None
    ) -> tuple[SecondPassCues, Decision]:
        """Steps 3 to 5: label the frames, learn from those labels, and decide."""
        assert self.fusion is not None
        guess = self.fusion.first(measured.scene, cues.planes)
        contracts.check_guess(guess, measured.scene)
        lessons = self.relearn(measured, cues, guess.labels, window_state)
        decision = self.fusion.second(measured.scene, lessons.planes, guess)
        contracts.check_decision(decision, measured.scene)
        maps, confidence = decision
        if window_state is not None:
            maps = self.waiting(measured.scene, maps[:, :, None], window_state)[:, :, 0]
        return lessons, Decision(maps, confidence)

    def follow(
        self, measured: Measurements, low_level: Tensor, window_state: WindowState | None, is_given: bool
    ) -> tuple[SecondPassCues, Decision]:
        """The paper's way, in place of steps 2 to 5: the learning improves `low_level`, and has the last word."""
        learned = self.learn(measured, low_level, window_state)
        saliency = min_max_scale(learned.saliency, 0.5)
        if not is_given:
            saliency = saliency * presence(measured.scene, None if window_state is None else window_state.maps)
        maps, no_planes = self.paint(saliency, measured.scene), torch.jit.annotate(dict[str, Tensor], {})
        return SecondPassCues(no_planes, learned, None, None), Decision(maps, map_confidence(maps))

    def run_stages(
        self, clips: Tensor, given: Overrides, window_state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """Run the five steps and any confirmation. Nothing here uploads or reads back, so a CUDA graph can hold it."""
        measured = self.measure(clips, given, window_state, ahead)
        evidence, low_level = self.weigh(measured, given.low_level, window_state)
        if self.fusion is not None and given.low_level is None:
            lessons, decision = self.decide(measured, self.observe(measured, evidence, low_level), window_state)
        else:
            lessons, decision = self.follow(measured, low_level, window_state, given.low_level is not None)

        scene, guide, features = measured.scene, measured.guide, measured.features
        (planes, learned, plates, change), (maps, confidence) = lessons, decision
        if self.confirmation is not None:
            maps = self.confirmation(maps, scene, features)
            contracts.check_maps("confirmation", maps, scene)
        return Analysis(
            scene, guide, features, plates, change, evidence, low_level, learned, planes, maps, confidence, maps
        )

    @torch.jit.unused
    def replay_stages(
        self, clips: Tensor, given: Overrides, window_state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """`run_stages`, by a CUDA graph where that pays."""
        if not self.capturable or torch.compiler.is_compiling() or clips.shape[0] * clips.shape[1] > self.GRAPH_FRAMES:
            return self.run_stages(clips, given, window_state, ahead)
        return replayed(self, self.run_stages, clips, given, window_state, ahead, cautious=True)

    def analyse_clips(
        self,
        clips: Tensor,
        given: Overrides,
        window_state: WindowState | None = None,
        ahead: Tensor | None = None,
        refined: bool = True,
    ) -> Analysis:
        """Run everything but the last upsampling on checked `(B, T, 3, H, W)` clips without bars.

        `window_state` comes from the last window, and `ahead` holds some of the shot's later frames. Unless
        `refined`, the refinement is left out.
        """
        if torch.jit.is_scripting():
            found = self.run_stages(clips, given, window_state, ahead)
        else:
            found = self.replay_stages(clips, given, window_state, ahead)
        if self.refinement is not None and refined:
            maps, confidence = found.maps, found.confidence
            finest = self.refinement(maps, clips, found.learned.anchors)
            contracts.check_maps("refinement", finest, found.scene)
            if len(found.planes) > 0:  # Only the fusion's confidence says whether a mask is good.
                finest = with_sure_parts(finest, maps, confidence)
            maps = resize(finest, maps.shape[2], maps.shape[3])
            confidence = map_confidence(maps) * confidence.clamp(min=0.5)  # It may have found what the fusion did not.
            return with_maps(found, maps, confidence, finest)
        return found

    def pictures(self, clips: Tensor, given: Overrides) -> list[CropRect]:
        """Find each clip's bars. What a caller gives covers the whole frame, so then none are cropped."""
        if given.flow is None and given.low_level is None and given.features is None:
            return find_crops(clips)
        return [full_frame(clips) for _ in range(clips.shape[0])]

    def results(self, clips: Tensor, given: Overrides, rect: CropRect) -> dict[str, Tensor]:
        """Return the fields of `Result`, with a row for each frame, for clips that have the same bars."""
        found = self.analyse_clips(crop(clips, rect), given)
        maps, confidence, guide = found.finest, found.confidence, found.guide
        del found  # The results can then take the scene's memory.
        return self.full_size(maps, confidence, guide, clips, rect)

    def forward(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Result:
        """Find the object in `video`, `(T, 3, H, W)` RGB, as uint8 or as float in [0, 1].

        The other arguments replace what a stage would compute. Each covers the whole frame, at any size `h x w`.
        For a batch of clips, every argument and every field of the result has a leading `B`.

        Args:
            video: the frames of one shot.
            flow: `(T - 1, 2, h, w)` x and y from each frame to the next, in pixels of that size.
            low_level: `(T, h, w)` saliency in [0, 1].
            features: `(T, F, h, w)` to compare patterns by, on about the scale of colours in [0, 1].
        """
        clips = as_clips(video)
        given, leading = check_overrides(video, flow, low_level, features), list(video.shape[:-3])
        pictures = self.pictures(clips, given)
        if all([rect == pictures[0] for rect in pictures]):
            return from_rows(self.results(clips, given, pictures[0]), leading)
        fields: dict[str, Tensor] = {}
        for index, rect in enumerate(pictures):  # Their working sizes differ.
            part = self.results(clips[index : index + 1], given, rect)
            write_rows(fields, part, index * clips.shape[1], clips.shape[0] * clips.shape[1])
        return from_rows(fields, leading)

    def logits(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Tensor:
        """Return the log-odds of `forward`'s saliency, for a loss such as `binary_cross_entropy_with_logits`."""
        return torch.logit(self(video, flow, low_level, features).saliency, 1e-6)

    def analyse(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Analysis:
        """Return every intermediate for one clip, without its black bars. It takes what `forward` takes."""
        check_video(video)
        clips, given = video[None], check_overrides(video, flow, low_level, features)
        with self.running():
            return first_clip(self.analyse_clips(crop(clips, self.pictures(clips, given)[0]), given))

    def estimates(self, clips: Tensor, refined: bool) -> list[Estimate]:
        """Return what `objects` needs of each clip. Clips that have the same bars are analysed together."""
        pictures, size, found = find_crops(clips), clips.shape[3:], list[Estimate]()
        for some in [clips] if len(set(pictures)) == 1 else clips.split(1):
            rect = pictures[len(found)]
            analysis = self.analyse_clips(crop(some, rect), Overrides(None, None, None), None, None, refined)
            found += [estimate_of(window_maps(analysis, clip, rect), size, size) for clip in range(len(some))]
        return found

    @torch.no_grad()
    def objects(self, video: Tensor, hints: Iterable[Any] = (), *, min_size: float = 0, min_frames: int = 0) -> Any:
        """Divide the mask of one shot, `(T, 3, H, W)`, among its objects, and return `Objects`.

        Args:
            video: the frames. A batch, `(B, T, 3, H, W)`, gives a list.
            hints: `Hint`s that keep, add and drop some. For a batch, a list of them for each clip.
            min_size: objects whose box never has a side of this many pixels are dropped,
            min_frames: and so are those that last fewer frames.
        """
        clips = as_clips(video)
        finders = finders_for(self, video, hints, min_size, min_frames)
        with self.running():
            estimates = self.estimates(clips, any(finder.refined for finder in finders))
        found = [objects_of(finder, [estimates.pop(0)], clip) for finder, clip in zip(finders, clips, strict=True)]
        return found if video.dim() == 5 else found[0]

    @torch.jit.export
    def analyse_window(
        self,
        video: Tensor,
        window_state: WindowState | None,
        shared: int,
        ahead: Tensor | None = None,
        refined: bool = True,
    ) -> tuple[WindowMaps, WindowState]:
        """Analyse one window for `torchsal.stream`. Its last `shared` frames will be the next one's first."""
        rect = find_crops(video[None])[0]
        later = None if ahead is None else crop(ahead[None], rect)
        found = self.analyse_clips(crop(video[None], rect), Overrides(None, None, None), window_state, later, refined)
        return window_maps(found, 0, rect), hand_over(found, shared)
