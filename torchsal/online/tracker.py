"""The online method, end to end."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..objects.clips import build_finders, find_objects
from ..ops import resize, resize_flow, upsample
from ..result import Result
from ..runtime.chunks import write_rows
from ..runtime.replay import forget_graphs, run_with_graph
from ..runtime.settings import SHORT_SIDE
from ..runtime.stage import Stage, weight
from ..runtime.transfer import read_back
from ..vision.estimates import Estimate, estimate_from_result
from ..vision.frame_pairs import MIN_DISPLACEMENT, max_displacement
from ..vision.frames import as_clips, as_kernel_input, check_frame, working_size
from ..vision.letterbox import CropRect, crop, find_crops, full_frame, is_lit_outside
from ..vision.shots import CutScore
from ..vision.upsampling import map_confidence, result_from_dict, result_to_dict, upsample_to_frames
from .belief import BeliefFilter
from .boxes import box_mask, box_to_frame, tighten_box
from .map_weights import compactness_weights, weighted_sum
from .observer import Observation, Observer, to_flow_grid
from .particles import ParticleFilter
from .state import DeviceState, GraphLayer, TrackerState, select_state

if TYPE_CHECKING:
    from .segmentation import Segmenter  # It alone needs OpenCV and scipy.


class KeyObjectTracker(Stage):
    """Outline what moves, and follow the main moving object with a box, one frame at a time, in constant memory.

    Motion takes two frames to see, so the first frame of a shot reports no object. `advance` takes and returns the
    state, so one tracker can serve many streams and threads. `step` keeps one state for you. Without a `segmenter` a
    step stays on the device: the module can be scripted and compiled, and with `capturable` set, replayed as a
    CUDA graph.

    Args:
        segment: whether a mask holds all that moves. If false, it holds only what lies within the box.
        segmenter: a `Segmenter`, to have the paper's graph cut outline the key object, on the host.
        flow: a module from two `(1, 3, H, W)` frames to flow, in place of `DenseFlow`.
        observer: a module from a frame and an earlier one to an `Observation`. It replaces `Observer` and its `flow`.
        particles: a `ParticleFilter` with settings of your own.
        static_share: a fixed weight for the static map, in place of the compactness weights.
        short_side: the size at which frames are analysed.
        seed: the seed for the random draws of the default `particles`.

    Attributes:
        weights: `(2,)` the weights of the static and the dynamic map in the last step.
        shot: the number of cuts up to the last step.

    Example:
        >>> tracker = KeyObjectTracker()
        >>> tracker.step(torch.rand(3, 48, 64)).boxes
        tensor([0., 0., 0., 0.])
    """

    MIN_ACTIVITY = MIN_DISPLACEMENT  # A frame shows no change if it has moved less since the last one used.
    SETTLING_FRAMES = 2  # This many still frames are used after a change, to tell what has stopped from what has gone.

    __constants__ = ("segment", "has_segmenter")
    __jit_unused_properties__ = ("shot",)
    weights: Tensor
    cuts: Tensor
    state: TrackerState | None

    def __init__(
        self,
        *,
        segment: bool = True,
        segmenter: "Segmenter | None" = None,
        flow: nn.Module | None = None,
        observer: nn.Module | None = None,
        particles: ParticleFilter | None = None,
        static_share: float | None = None,
        short_side: int = SHORT_SIDE,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if flow is not None and observer is not None:
            raise ValueError("pass flow to the observer that you pass, not beside it")
        if segmenter is not None and not segment:
            raise ValueError("a segmenter needs segment=True")
        self.segment, self.segmenter, self.has_segmenter = segment, segmenter, segmenter is not None
        self.short_side, self.static_share = short_side, None if static_share is None else float(static_share)
        self.observer, self.belief, self.cut_score = observer or Observer(flow), BeliefFilter(), CutScore()
        self.particles, self.level = particles or ParticleFilter(seed=seed), weight(0.35)
        self.register_buffer("weights", torch.zeros(0), persistent=False)
        self.register_buffer("cuts", torch.zeros([], dtype=torch.long), persistent=False)
        self.state, vars(self)["shot"] = None, 0
        self.capturable = False

    @property
    def shot(self) -> int:
        """The cuts so far, read back only when asked for. A scripted tracker has a plain attribute of this name."""
        return int(self.cuts)

    @torch.jit.export
    def reset(self) -> None:
        """Make `step` forget everything, to start on other footage."""
        self.state, self.cuts = None, torch.zeros_like(self.cuts)
        if torch.jit.is_scripting():
            self.shot = 0  # type: ignore[misc]
        else:
            forget_graphs(self)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        forget_graphs(self)  # They hold the addresses of the weights.
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """A state dict that was saved before there was a network leaves the network as it is."""
        forget_graphs(self)
        network = self.belief.state_dict(prefix=prefix + "belief.")
        if not network.keys() & state.keys():
            state.update(network)
        super()._load_from_state_dict(state, prefix, *args)

    def to_working_size(self, frames: Tensor, rect: CropRect) -> Tensor:
        height, width = working_size(rect.bottom - rect.top, rect.right - rect.left, self.short_side)
        return resize(as_kernel_input(crop(frames, rect), self.level), height, width)

    def start_shot(self, frames: Tensor, earlier: DeviceState | None) -> tuple[TrackerState, Tensor]:
        """Look for bars, and begin a shot at this frame. Returns as `update`. Cuts are counted on from `earlier`."""
        rect = find_crops(frames[None])[0]
        frame = self.to_working_size(frames, rect)
        if earlier is None:
            cuts, score = frame.new_zeros([], dtype=torch.long), frame.new_full([], self.cut_score.USUAL)
        else:
            cuts, score = earlier.cuts, earlier.cut_score
        image, weights, box = to_flow_grid(frame), frame.new_full([2], 1 / 2), frame.new_zeros(4)
        belief, particles = self.belief.start(image), self.particles.start(frame)
        memory = DeviceState(cuts, torch.zeros_like(cuts), score, frame, weights, box, belief, particles)
        return TrackerState(list(frames.shape[1:]), rect, memory, None, torch.jit.annotate(list[GraphLayer], [])), image

    def map_weights(self, refined: Tensor) -> Tensor:
        """Return the `(2,)` weights of the static and the dynamic map, which are `(2, h, w)`."""
        if self.static_share is None:
            return compactness_weights(refined)
        else:
            return F.pad(refined.new_full([1], self.static_share), [0, 1], value=1 - self.static_share)

    def track(self, memory: DeviceState, frame: Tensor, observation: Observation, countdown: Tensor) -> DeviceState:
        """Return the state on the device after `frame`. Nothing here branches on a value."""
        image, thumbnails, flow = observation.image, observation.thumbnails, observation.flow
        score = self.cut_score.under(thumbnails[:, 0], thumbnails[:, 1], flow)[0]
        is_cut, weights = self.cut_score.is_cut(score, memory.cut_score), self.map_weights(observation.refined[0])
        belief, _ = self.belief(memory.belief, observation, weighted_sum(observation.refined, weights[None]))
        belief = self.belief.restart_at_cut(belief, image, is_cut)

        # The filter picks out the key object, and its pixels bound its box.
        foreground = belief.maps[0, 0]
        particles, box = self.particles(memory.particles, memory.box, foreground, flow[0], image[0])
        box = tighten_box(box, foreground > self.level)
        return DeviceState(memory.cuts + is_cut, countdown, score, frame, weights, box, belief, particles)

    @torch.jit.unused
    def run_segmenter(self, state: TrackerState, memory: DeviceState, observation: Observation) -> TrackerState:
        """Add the frame to the graph cut, on the host."""
        assert self.segmenter is not None
        frame = memory.reference
        image = (255 * frame[0]).round().to(torch.uint8).permute(1, 2, 0)
        flow = resize_flow(observation.flow, frame.shape[2], frame.shape[3])[0].permute(1, 2, 0).float()
        saliency = upsample(self.saliency(memory), observation.image, frame)[0]
        arrays = read_back(image, saliency, flow, box_to_frame(memory.box, observation.image, full_frame(frame)))
        if not arrays[3].any():
            return TrackerState(state.size, state.rect, memory, None, [])
        layers, mask = self.segmenter(state.layers, *arrays)
        return TrackerState(state.size, state.rect, memory, torch.from_numpy(mask).to(frame)[None], layers)

    def update(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Tensor]:
        """Return the state after the one frame in `frames`, and that frame on the flow's grid."""
        if state is None:
            return self.start_shot(frames, None)
        if is_lit_outside(frames, state.rect):
            return self.start_shot(frames, state.memory)
        frame = self.to_working_size(frames, state.rect)
        observation = self.observer(frame, state.memory.reference)
        # A frame that hardly differs from the last one used shows no motion yet, so the answer stands.
        displacement = max_displacement(observation.thumbnails[:, 0], observation.thumbnails[:, 1:])[0, 0]
        has_changed = displacement >= self.MIN_ACTIVITY
        countdown = (state.memory.countdown - 1).masked_fill(has_changed, self.SETTLING_FRAMES + 1)
        is_used = countdown > 0
        memory = select_state(is_used, self.track(state.memory, frame, observation, countdown), state.memory)
        may_read_back = self.has_segmenter or state.rect != full_frame(frames)
        if may_read_back and bool(memory.cuts > state.memory.cuts):
            return self.start_shot(frames, memory)
        if self.segment and self.has_segmenter and bool(is_used):
            return self.run_segmenter(state, memory, observation), observation.image
        return TrackerState(state.size, state.rect, memory, state.outline, state.layers), observation.image

    def saliency(self, memory: DeviceState) -> Tensor:
        """Return the `(1, h, w)` belief, with `level` moved to one half. It is dark if there is no box."""
        return (memory.belief.maps[:, 0].logit() - self.level.logit()).sigmoid() * memory.box.any()

    def result(self, state: TrackerState, guide: Tensor, frames: Tensor) -> Result:
        """Return the full-size result for the one frame in `frames`. `guide` is that frame on the flow's grid."""
        small, outline = self.saliency(state.memory), state.outline
        box = box_to_frame(state.memory.box, guide, state.rect)
        saliency = upsample_to_frames(small, guide, frames, state.rect)[0]
        if outline is not None:
            mask = upsample_to_frames(outline, state.memory.reference, frames, state.rect)[0] > 0.5
        elif self.segment:
            mask = saliency > 0.5
        else:
            mask = (saliency > 0.5) & box_mask(box, saliency)
        return Result(saliency, mask, box, map_confidence(small[0]))

    def uses_graph(self, state: TrackerState, frames: Tensor) -> bool:
        """Return whether a step is replayed as a CUDA graph, for which it must be free of read-backs."""
        return self.capturable and not self.has_segmenter and state.rect == full_frame(frames) and frames.is_cuda

    def graph_step(self, state: TrackerState, memory: DeviceState, frames: Tensor) -> tuple[DeviceState, Result]:
        """The step that a graph records. `memory` and `frames` are its inputs, and the rest of `state` is constant."""
        state, guide = self.update(state._replace(memory=memory), frames)
        return state.memory, self.result(state, guide, frames)

    @torch.jit.unused
    def advance_eagerly(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Result]:
        """`advance` outside TorchScript."""
        with self.running(), torch.no_grad():
            if torch.compiler.is_compiling():
                state, guide = self.update(state, frames)
            elif state is not None and self.uses_graph(state, frames):
                memory, result = run_with_graph(self, partial(self.graph_step, state), state.memory, frames)
                return state._replace(memory=memory), result
            else:
                with torch.inference_mode():  # Autograd slows these many small operators.
                    state, guide = self.update(state, frames)
            return state, self.result(state, guide, frames)

    @torch.jit.export
    def advance(self, state: TrackerState | None, frame: Tensor) -> tuple[TrackerState, Result]:
        """Return the state after `frame`, and its result. `state` is the last one returned, or `None` at the start.

        `frame` is `(3, H, W)` RGB, uint8 or float in [0, 1]. The result has no `T`. The tracker does not change.
        """
        check_frame(frame)
        if state is not None and state.size != list(frame.shape):
            raise ValueError(f"expected a frame of shape {state.size}, got {list(frame.shape)}; call reset() first")
        frames = frame.detach()[None]
        if not torch.jit.is_scripting():
            return self.advance_eagerly(state, frames)
        with torch.no_grad():
            after, guide = self.update(state, frames)
        return after, self.result(after, guide, frames)

    @torch.jit.export
    def step(self, frame: Tensor) -> Result:
        """`advance` the state that the tracker keeps."""
        state, result = self.advance(self.state, frame)
        self.store(state)
        return result

    def store(self, state: TrackerState) -> None:
        """Keep `state` for the next `step`, and show its `weights` and `shot`."""
        self.state, self.weights, self.cuts = state, state.memory.weights, state.memory.cuts
        if torch.jit.is_scripting():
            self.shot = int(state.memory.cuts)  # type: ignore[misc]

    def estimate(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Estimate]:
        """`advance` by the one frame in `frames`, for a stream."""
        state, result = self.advance(state, frames[0])
        self.weights, self.cuts = state.memory.weights, state.memory.cuts
        estimate = estimate_from_result(Result(*(field[None] for field in result)))
        return state, estimate._replace(shot=int(state.memory.cuts))

    @torch.no_grad()
    def objects(self, video: Tensor, hints: Iterable[Any] = (), *, min_size: float = 0, min_frames: int = 0) -> Any:
        """As `LongTermSaliency.objects`. Only hints, `min_size` and `min_frames` let a frame depend on later ones."""

        def estimates(clip: Tensor) -> Iterator[Estimate]:
            state = None
            for frames in clip.split(1):
                state, estimate = self.estimate(state, frames)
                yield estimate

        clips = as_clips(video)
        finders = build_finders(self, video, hints, min_size, min_frames, None if min_size or min_frames else 0)
        results = [find_objects(finder, estimates(clip), clip) for finder, clip in zip(finders, clips, strict=True)]
        return results if video.dim() == 5 else results[0]

    def forward(self, video: Tensor) -> Result:
        """Start anew and go through `video`, `(T, 3, H, W)`, or through each of `(B, T, 3, H, W)` clips in turn."""
        clips = as_clips(video)
        fields: dict[str, Tensor] = {}
        for number, clip in enumerate(clips.unbind(0)):
            state: TrackerState | None = None
            for index, frame in enumerate(clip.unbind(0)):
                state, result = self.advance(state, frame)
                self.store(state)
                rows = {name: field[None] for name, field in result_to_dict(result).items()}
                write_rows(fields, rows, number * len(clip) + index, len(clips) * len(clip))
        return result_from_dict(fields, list(video.shape[:-3]))
