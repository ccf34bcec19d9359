"""What the default model and the paper's have in common: their interface, and their first and last steps."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..cues.evidence import Evidence
from ..cues.motion import motion_presence
from ..objects.clips import build_finders, find_objects
from ..ops import resize
from ..result import Result
from ..runtime.chunks import set_chunk_size, write_rows
from ..runtime.replay import forget_graphs, run_with_graph
from ..runtime.stage import Stage
from ..vision.estimates import Estimate
from ..vision.frames import ExposureGain, ResizeClips, as_clips, check_video, working_size
from ..vision.letterbox import CropRect, crop, find_crops, full_frame
from ..vision.scene import Scene
from ..vision.superpixels import MapPooling
from ..vision.tensors import min_max_scale
from ..vision.upsampling import ResultUpsampler, map_confidence, result_from_dict
from . import contracts
from .analysis import Analysis, Measurements, replace_maps
from .learning import Learned
from .overrides import Overrides, check_overrides, flow_both_ways
from .refinement import restore_sure_parts
from .window_state import WindowMaps, WindowState, blend_previous_maps, next_window_state, window_estimate, window_maps


class ClipModel(Stage):
    """A model that sees all frames of a shot at once. A subclass defines `run_stages`.

    `B` is clips, `T` frames and `N` superpixels. `LongTermSaliency` describes the arguments.
    """

    GRAPH_FRAMES = 256  # The most frames in a CUDA graph. More keep a GPU busy without one.

    __jit_unused_properties__ = ("chunk_size",)
    precision: Tensor

    def __init__(
        self,
        front_end: nn.Module,
        features: nn.Module,
        low_level: nn.Module,
        learning: nn.Module,
        painting: nn.Module,
        confirmation: nn.Module | None = None,
        refinement: nn.Module | None = None,
        short_side: int = 240,
    ) -> None:
        super().__init__()
        self.front_end, self.features, self.low_level = front_end, features, low_level
        self.learning, self.painting = learning, painting
        self.confirmation, self.refinement = confirmation, refinement
        self.resize, self.brighten = ResizeClips(), ExposureGain()
        self.pooling, self.upsampler = MapPooling(), ResultUpsampler()
        self.short_side, self.capturable = short_side, False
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

    def measure(self, clips: Tensor, overrides: Overrides, state: WindowState | None) -> Measurements:
        """Compute the scene at the working size, and each superpixel's features and low-level saliency."""
        flow, low_level, feature_maps = overrides
        height, width = self.working_size(clips.shape[3], clips.shape[4])
        frames = self.resize(clips, height, width, self.precision)
        gains = self.brighten.gains(frames)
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
        self, measured: Measurements, features: Tensor, low_level: Tensor, is_given: bool, state: WindowState | None
    ) -> Analysis:
        """Improve `(B, T, N)` `low_level` saliency by self-learning on `features`, and paint that as the result.

        Self-learning always finds an object, so a clip without motion is darkened, unless its `low_level` `is_given`.
        """
        scene = measured.scene
        learned = self.learn(scene, features, low_level, state)
        saliency = min_max_scale(learned.saliency, 0.5)
        if not is_given:
            saliency = saliency * motion_presence(scene, None if state is None else state.maps)
        maps, no_planes = self.paint(saliency, scene), torch.jit.annotate(dict[str, Tensor], {})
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
        self, clips: Tensor, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """Compute maps at the working size. `analyse_clips` describes the arguments."""
        raise NotImplementedError

    def run_and_confirm(
        self, clips: Tensor, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """Run the stages and any confirmation. Nothing here uploads or reads back, so a CUDA graph can hold it."""
        analysis = self.run_stages(clips, overrides, state, ahead)
        if self.confirmation is not None:
            maps = self.confirmation(analysis.maps, analysis.scene, analysis.features)
            contracts.check_maps("confirmation", maps, analysis.scene)
            return replace_maps(analysis, maps, analysis.confidence, maps)
        return analysis

    @torch.jit.unused
    def run_as_graph(
        self, clips: Tensor, overrides: Overrides, state: WindowState | None, ahead: Tensor | None
    ) -> Analysis:
        """Do `run_and_confirm`, by a CUDA graph where that pays."""
        if not self.capturable or torch.compiler.is_compiling() or clips.shape[0] * clips.shape[1] > self.GRAPH_FRAMES:
            return self.run_and_confirm(clips, overrides, state, ahead)
        return run_with_graph(self, self.run_and_confirm, clips, overrides, state, ahead, cautious=True)

    def analyse_clips(
        self,
        clips: Tensor,
        overrides: Overrides,
        state: WindowState | None = None,
        ahead: Tensor | None = None,
        refine: bool = True,
    ) -> Analysis:
        """Run everything but the last upsampling.

        Args:
            clips: `(B, T, 3, H, W)`, checked and without black bars.
            overrides: what the caller gives in place of a stage's output.
            state: what a stream's previous window passed on.
            ahead: `(B, E, 3, H, W)`, a few frames from after a stream's window.
            refine: whether the model's refinement runs, if it has one.
        """
        if torch.jit.is_scripting():
            analysis = self.run_and_confirm(clips, overrides, state, ahead)
        else:
            analysis = self.run_as_graph(clips, overrides, state, ahead)
        if self.refinement is not None and refine:
            maps, confidence = analysis.maps, analysis.confidence
            finest = self.refinement(maps, clips, analysis.learned.anchors)
            contracts.check_maps("refinement", finest, analysis.scene)
            if len(analysis.planes) > 0:  # Only the fusion's confidence says whether a mask is good.
                finest = restore_sure_parts(finest, maps, confidence)
            maps = resize(finest, maps.shape[2], maps.shape[3])
            confidence = map_confidence(maps) * confidence.clamp(min=0.5)  # It may have found what the fusion missed.
            return replace_maps(analysis, maps, confidence, finest)
        return analysis

    def crop_rects(self, clips: Tensor, overrides: Overrides) -> list[CropRect]:
        """Return each clip's area without black bars. Overrides cover the whole frame, so with any none is cropped."""
        if overrides.flow is None and overrides.low_level is None and overrides.features is None:
            return find_crops(clips)
        return [full_frame(clips) for _ in range(clips.shape[0])]

    def result_rows(self, clips: Tensor, overrides: Overrides, rect: CropRect) -> dict[str, Tensor]:
        """Return the fields of `Result`, with a row for each frame, for clips that have the same black bars."""
        analysis = self.analyse_clips(crop(clips, rect), overrides)
        maps, confidence, guide = analysis.finest, analysis.confidence, analysis.guide
        del analysis  # The results can then take the scene's memory.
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
        rects = self.crop_rects(clips, overrides)
        if all([rect == rects[0] for rect in rects]):
            return result_from_dict(self.result_rows(clips, overrides, rects[0]), leading)
        fields: dict[str, Tensor] = {}
        for index, rect in enumerate(rects):  # Their working sizes differ.
            rows = self.result_rows(clips[index : index + 1], overrides, rect)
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
        """Return every intermediate for one clip, without its black bars. It takes what `forward` takes."""
        check_video(video)
        clips, overrides = video[None], check_overrides(video, flow, low_level, features)
        with self.running():
            analysis = self.analyse_clips(crop(clips, self.crop_rects(clips, overrides)[0]), overrides)
        return tree_map_only(Tensor, lambda field: field[0], analysis)

    def estimates(self, clips: Tensor, refine: bool) -> list[Estimate]:
        """Return an `Estimate` for each clip. Clips that have the same black bars are analysed together."""
        rects, size, estimates = find_crops(clips), clips.shape[3:], list[Estimate]()
        for group in [clips] if len(set(rects)) == 1 else clips.split(1):
            rect = rects[len(estimates)]
            analysis = self.analyse_clips(crop(group, rect), Overrides(None, None, None), None, None, refine)
            estimates += [window_estimate(window_maps(analysis, clip, rect), size, size) for clip in range(len(group))]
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
        self, video: Tensor, state: WindowState | None, shared: int, ahead: Tensor | None = None, refine: bool = True
    ) -> tuple[WindowMaps, WindowState]:
        """Analyse one window for `torchsal.stream`. Its last `shared` frames will be the next one's first."""
        rect = find_crops(video[None])[0]
        later = None if ahead is None else crop(ahead[None], rect)
        analysis = self.analyse_clips(crop(video[None], rect), Overrides(None, None, None), state, later, refine)
        return window_maps(analysis, 0, rect), next_window_state(analysis, shared)
