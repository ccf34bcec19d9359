"""What the default model and the paper's have in common: their interface, and their first and last steps."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..cues.evidence import Evidence
from ..cues.features import ColourFeatures
from ..cues.motion import motion_presence
from ..fusion.interpolation import FlowInterpolation
from ..objects.clips import build_finders, find_objects
from ..ops import resize
from ..result import Result
from ..runtime.chunks import set_chunk_size, write_rows
from ..runtime.replay import forget_graphs, run_with_graph
from ..runtime.settings import SHORT_SIDE
from ..runtime.stage import Stage
from ..vision.estimates import Estimate
from ..vision.frames import ExposureGain, Footage, ResizeClips, as_clips, check_video, working_size
from ..vision.letterbox import crop, find_crops, full_frame
from ..vision.scene import Scene
from ..vision.superpixels import MapPooling
from ..vision.upsampling import ResultUpsampler, map_confidence, result_from_dict
from . import contracts
from .analysis import Analysis, Measurements, replace_maps
from .filling import GapFilling, frame_motion
from .learning import Learned
from .overrides import Overrides, check_overrides, flow_both_ways, has_any
from .painting import keep_given_detail
from .planning import ClipPlan, most_stride, plan_clips
from .refinement import restore_sure_parts
from .trusted_diffusion import agreement
from .window_state import (
    ClipMaps,
    WindowMaps,
    WindowState,
    blend_previous_maps,
    next_window_state,
    thin_state,
    window_estimate,
    window_maps,
)


class ClipModel(Stage):
    """A model that sees all frames of a shot at once. A subclass defines `run_stages`.

    `B` is clips, `T` frames and `N` superpixels. `LongTermSaliency` describes the arguments.
    """

    FAINTEST_MAP = 0.1  # A caller's low-level maps are scaled to peak at 1, unless they stay under this.
    GRAPH_FRAMES = 256  # The most frames in a CUDA graph. More keep a GPU busy without one.

    __jit_unused_properties__ = ("chunk_size",)
    precision: Tensor
    stride: int | None

    def __init__(
        self,
        front_end: nn.Module,
        features: nn.Module,
        low_level: nn.Module,
        learning: nn.Module,
        painting: nn.Module,
        interpolation: FlowInterpolation,
        confirmation: nn.Module | None = None,
        refinement: nn.Module | None = None,
        short_side: int = SHORT_SIDE,
        stride: int | None = 1,
    ) -> None:
        super().__init__()
        self.front_end, self.features, self.low_level = front_end, features, low_level
        self.learning, self.painting = learning, painting
        self.confirmation, self.refinement = confirmation, refinement
        self.resize, self.brighten = ResizeClips(), ExposureGain()
        self.pooling, self.filling, self.upsampler = MapPooling(), GapFilling(interpolation), ResultUpsampler()
        self.short_side, self.stride, self.capturable = short_side, stride, False
        self.register_buffer("precision", torch.zeros(0), persistent=False)  # Follows .to() and .double().

    @property
    def chunk_size(self) -> int | None:
        return self.resize.chunk_size or None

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

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the size at which frames of this size are analysed."""
        return working_size(height, width, self.short_side)

    def pool(self, maps: Tensor, scene: Scene) -> Tensor:
        """Average `(B, S, C, h, w)` maps over the superpixels of the first `S` frames, as `(B, S, N, C)`."""
        areas = scene.regions.areas
        return self.pooling(maps.to(areas.dtype), scene.labels[:, : maps.shape[1]], areas.shape[2])

    def reads_full_size(self) -> bool:
        """Return whether a stage may look at the frames in more detail than the working size has."""
        return type(self.features) is not ColourFeatures or self.refinement is not None or self.confirmation is not None

    def prepare(self, clips: Tensor) -> Footage:
        height, width = self.working_size(clips.shape[3], clips.shape[4])
        guide = self.resize(clips, height, width, self.precision)
        return Footage(clips, guide, self.brighten.gains(guide))

    def measure(self, footage: Footage, overrides: Overrides, state: WindowState | None) -> Measurements:
        """Compute the scene at the working size, and each superpixel's features and low-level saliency."""
        (clips, frames, gains), (flow, low_level, feature_maps) = footage, overrides
        scene = self.front_end(self.brighten(frames, gains), None if flow is None else flow_both_ways(flow, frames))
        contracts.check_scene(scene, frames)

        features = self.features(scene, clips) if feature_maps is None else self.pool(feature_maps, scene)
        contracts.check_floats("features", "(B, T, N, F)", features, [scene.regions.areas.shape[2], -1], scene)

        if low_level is None:
            evidence = self.low_level(scene)
            contracts.check_evidence(evidence, scene)
        else:
            saliency = self.pool(low_level[:, :, None], scene)[..., 0].clamp(0, 1)
            evidence = Evidence(saliency, torch.ones_like(saliency))
        if state is not None:
            evidence = blend_previous_maps(evidence, scene, self.pool(state.maps[:, :, None], scene)[..., 0])
        return Measurements(scene, frames, gains, features, evidence)

    def learn(self, scene: Scene, features: Tensor, saliency: Tensor, state: WindowState | None) -> Learned:
        """Run the self-learning on `(B, T, N)` saliency."""
        learned = self.learning(scene, features, saliency, None if state is None else state.patterns)
        contracts.check_learned(learned, scene)
        return learned

    def paint(self, saliency: Tensor, scene: Scene) -> Tensor:
        """Turn `(B, T, N)` saliency into maps of the size of the scene's frames."""
        maps = self.painting(saliency, scene)
        contracts.check_floats("painting", "maps (B, T, H, W)", maps, list(scene.labels.shape[2:]), scene)
        return maps

    def decide_by_learning(
        self,
        measured: Measurements,
        features: Tensor,
        low_level: Tensor,
        given: Tensor | None,
        state: WindowState | None,
    ) -> Analysis:
        """Improve `(B, T, N)` `low_level` saliency by self-learning on `features`, and paint that as the result.

        `given` is the caller's `(B, T, ., .)` map that `low_level` was pooled from, if there is one. Otherwise a clip
        without motion is darkened, since self-learning always finds an object.
        """
        scene = measured.scene
        if given is None:
            learned = self.learn(scene, features, low_level, state)
            presence = motion_presence(scene, None if state is None else state.maps)
            maps = self.paint(learned.saliency * presence, scene)
        else:
            peak = low_level.amax([1, 2], keepdim=True).clamp(min=self.FAINTEST_MAP)
            learned = self.learn(scene, features, low_level / peak, state)
            maps = self.paint(learned.saliency, scene)
            agreed = agreement(low_level / peak, learned.saliency, scene.regions.areas)
            maps = keep_given_detail(maps, given.to(maps.dtype) / peak[..., None], agreed)
        no_planes = torch.jit.annotate(dict[str, Tensor], {})
        return Analysis(
            scene=scene,
            guide=measured.guide,
            features=measured.features,
            plates=None,
            change=None,
            evidence=measured.evidence,
            low_level=low_level,
            learned=learned,
            planes=no_planes,
            maps=maps,
            confidence=map_confidence(maps),
            finest=maps,
        )

    def run_stages(
        self, footage: Footage, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """Compute maps at the working size. `analyse_frames` describes the arguments."""
        raise NotImplementedError

    def analyse_frames(
        self,
        footage: Footage,
        overrides: Overrides,
        state: WindowState | None = None,
        ahead: Tensor | None = None,
        refine: bool = True,
        stride: int = 1,
    ) -> Analysis:
        """Run the stages, and any confirmation and refinement, on one frame in `stride`.

        Args:
            footage: checked clips.
            overrides: what the caller gives in place of a stage's output, for the frames that are analysed.
            state: what a stream's previous window passed on.
            ahead: `(B, E, 3, H, W)`, a few frames from after a stream's window.
            refine: whether the model's refinement runs, if it has one.
            stride: the distance between two frames that are analysed.
        """
        analysed = Footage(footage.clips[:, ::stride], footage.guide[:, ::stride], footage.gains)
        analysis = self.run_stages(analysed, overrides, thin_state(state, stride), ahead)
        if self.confirmation is not None:
            maps = self.confirmation(analysis.maps, analysis.scene, analysis.features)
            contracts.check_maps("confirmation", maps, analysis.scene)
            analysis = replace_maps(analysis, maps, analysis.confidence, maps)
        if self.refinement is not None and refine:
            maps, confidence = analysis.maps, analysis.confidence
            finest = self.refinement(maps, analysed.clips, analysis.learned.anchors)
            contracts.check_maps("refinement", finest, analysis.scene)
            if len(analysis.planes) > 0:  # Only the fusion's confidence says whether a mask is good.
                finest = restore_sure_parts(finest, maps, confidence)
            maps = resize(finest, maps.shape[2], maps.shape[3])
            confidence = map_confidence(maps) * confidence.clamp(min=0.5)  # It may have found what the fusion missed.
            return replace_maps(analysis, maps, confidence, finest)
        return analysis

    def analyse_clips(
        self, clips: Tensor, overrides: Overrides, ahead: Tensor | None = None, refine: bool = True
    ) -> Analysis:
        """Analyse every frame. `analyse_frames` describes the arguments."""
        return self.analyse_frames(self.prepare(clips), overrides, None, ahead, refine)

    def find_maps(self, clips: Tensor, overrides: Overrides, stride: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the maps, the confidence and the `Footage.guide` of all frames."""
        footage = self.prepare(clips)
        analysis = self.analyse_frames(footage, overrides, None, None, True, stride)
        maps, confidence = analysis.finest, analysis.confidence
        del analysis  # The next steps can then take the scene's memory.
        filled = self.filling(footage, maps, confidence, stride)
        return filled.maps, filled.confidence, footage.guide

    def find_maps_and_motion(
        self, clips: Tensor, state: WindowState | None, shared: int, ahead: Tensor | None, refine: bool, stride: int
    ) -> tuple[ClipMaps, WindowState]:
        """Return what streams and objects need of all frames, and the state for a window that has the last `shared`."""
        footage = self.prepare(clips)
        analysis = self.analyse_frames(footage, Overrides(None, None, None), state, ahead, refine, stride)
        maps, confidence, motion = self.filling(footage, analysis.finest, analysis.confidence, stride)
        flow, camera = frame_motion(analysis.scene, motion)
        next_state = next_window_state(analysis, maps[:, maps.shape[1] - shared :])
        return ClipMaps(maps, confidence, analysis.learned.anchors * stride, flow, camera), next_state

    def replay(self, step: Any, clips: Tensor, *others: Any) -> Any:
        """Return `step(clips, *others)`, by a CUDA graph where that pays. A replay copies only what it returns."""
        if not self.capturable or torch.compiler.is_compiling() or clips.shape[0] * clips.shape[1] > self.GRAPH_FRAMES:
            return step(clips, *others)
        return run_with_graph(self, step, clips, *others, cautious=True)

    def plan(self, clips: Tensor, overrides: Overrides) -> list[ClipPlan]:
        """Return each clip's plan. Overrides cover the whole of every frame, so with any of them all is analysed."""
        if has_any(overrides):
            return [ClipPlan(full_frame(clips), 1) for _ in range(clips.shape[0])]
        return plan_clips(clips, self.stride)

    def result_rows(self, clips: Tensor, overrides: Overrides, plan: ClipPlan) -> dict[str, Tensor]:
        """Return the fields of `Result`, with a row for each frame, for clips that have the same plan."""
        rect, stride = plan
        cropped = crop(clips, rect)
        if torch.jit.is_scripting():
            maps, confidence, guide = self.find_maps(cropped, overrides, stride)
        else:
            maps, confidence, guide = self.replay(self.find_maps, cropped, overrides, stride)
        return self.upsampler(maps, confidence, guide, clips, rect)

    def forward(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Result:
        """Find what moves in `video`, `(T, 3, H, W)` RGB, as uint8 or as float in [0, 1].

        The other arguments replace what a stage would compute. Each covers the whole frame, at any size `h x w`.
        For a batch of clips, every argument and every field of the result has a leading `B`.

        Args:
            video: the frames of one shot.
            flow: `(T - 1, 2, h, w)` x and y from each frame to the next, in pixels of that size.
            low_level: `(T, h, w)` saliency in [0, 1].
            features: `(T, F, h, w)` to compare patterns by, on about the scale of colours in [0, 1].
        """
        clips = as_clips(video)
        overrides, leading = check_overrides(video, flow, low_level, features), list(video.shape[:-3])
        plans = self.plan(clips, overrides)
        if all([plan.rect == plans[0].rect and plan.stride == plans[0].stride for plan in plans]):
            return result_from_dict(self.result_rows(clips, overrides, plans[0]), leading)
        fields: dict[str, Tensor] = {}
        for index, plan in enumerate(plans):  # The shapes of their analyses differ.
            rows = self.result_rows(clips[index : index + 1], overrides, plan)
            write_rows(fields, rows, index * clips.shape[1], clips.shape[0] * clips.shape[1])
        return result_from_dict(fields, leading)

    def logits(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Tensor:
        """Return the log-odds of `forward`'s saliency, for a loss such as `binary_cross_entropy_with_logits`."""
        return torch.logit(self(video, flow, low_level, features).saliency, 1e-6)

    def analyse(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Analysis:
        """Return every intermediate for one clip, without its black bars and for every frame, as with a stride of 1.

        It takes what `forward` takes.
        """
        check_video(video)
        clips, overrides = video[None], check_overrides(video, flow, low_level, features)
        rect = full_frame(clips) if has_any(overrides) else find_crops(clips)[0]
        with self.running():
            analysis = self.replay(self.analyse_clips, crop(clips, rect), overrides)
        return tree_map_only(Tensor, lambda field: field[0], analysis)

    def estimates(self, clips: Tensor, refine: bool) -> list[Estimate]:
        """Return an `Estimate` for each clip. If all have the same plan, they are analysed together."""
        plans, size, estimates = plan_clips(clips, self.stride), clips.shape[3:], list[Estimate]()
        for group in [clips] if len(set(plans)) == 1 else clips.split(1):
            rect, stride = plans[len(estimates)]
            maps, _ = self.replay(self.find_maps_and_motion, crop(group, rect), None, 0, None, refine, stride)
            estimates += [window_estimate(window_maps(maps, clip, rect), size, size) for clip in range(len(group))]
        return estimates

    @torch.no_grad()
    def objects(self, video: Tensor, hints: Iterable[Any] = (), *, min_size: float = 0, min_frames: int = 0) -> Any:
        """Divide the mask of one shot, `(T, 3, H, W)`, among its objects, and return `Objects`.

        Args:
            video: the frames. A batch, `(B, T, 3, H, W)`, gives a list.
            hints: `Hint`s that keep, add and drop objects. For a batch, a list of them for each clip.
            min_size: an object is dropped if its box never has a side of this many pixels.
            min_frames: an object is dropped if it lasts fewer frames than this.
        """
        clips = as_clips(video)
        finders = build_finders(self, video, hints, min_size, min_frames)
        with self.running():
            estimates = self.estimates(clips, any(finder.needs_refinement for finder in finders))
        objects = [find_objects(finder, [estimates.pop(0)], clip) for finder, clip in zip(finders, clips, strict=True)]
        return objects if video.dim() == 5 else objects[0]

    @torch.jit.export
    def analyse_window(
        self,
        video: Tensor,
        state: WindowState | None,
        shared: int,
        ahead: Tensor | None = None,
        refine: bool = True,
        stride: int | None = None,
        least_stride: int = 1,
    ) -> tuple[WindowMaps, WindowState]:
        """Analyse one window for `torchsal.stream`. Its last `shared` frames will be the next one's first.

        The stream's `stride` holds in place of the model's. `least_stride` raises it, or the chosen one.
        """
        rect, chosen = plan_clips(video[None], stride)[0]
        chosen = max(chosen, most_stride(video.shape[0], least_stride))
        clips, later = crop(video[None], rect), None if ahead is None else crop(ahead[None], rect)
        if torch.jit.is_scripting():
            maps, next_state = self.find_maps_and_motion(clips, state, shared, later, refine, chosen)
        else:
            maps, next_state = self.replay(self.find_maps_and_motion, clips, state, shared, later, refine, chosen)
        return window_maps(maps, 0, rect), next_state
