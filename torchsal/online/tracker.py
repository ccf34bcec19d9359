"""The online method, end to end."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..objects.clips import finders_for, objects_of
from ..ops import gradient_norm, resize, resize_flow, upsample
from ..result import Result
from ..runtime.chunks import write_rows
from ..runtime.crossing import read_back
from ..runtime.replay import forget_graphs, replayed
from ..runtime.stage import Stage, weight
from ..vision.estimates import Estimate, of_result
from ..vision.frames import as_clips, as_kernel_input, check_frame, working_size
from ..vision.letterbox import Picture, crop, find_pictures, spills, whole_picture
from ..vision.output import by_name, from_rows, full_size, s_curve
from ..vision.pacing import ENOUGH, activity, quarter_size
from ..vision.shots import CutScore
from .belief import Belief
from .observer import Observation, Observer
from .particles import ParticleFilter, Particles
from .raw import stretch_map
from .state import Layer, Memory, Track, TrackerState, either, either_track
from .weights import compactness_weights


def _within(box: Tensor, like: Tensor) -> Tensor:
    xs = torch.arange(like.shape[1], device=box.device) + 0.5
    ys = torch.arange(like.shape[0], device=box.device)[:, None] + 0.5
    return ((xs > box[0]) & (xs < box[2])) & ((ys > box[1]) & (ys < box[3]))


class KeyObjectTracker(Stage):
    """Find, follow and outline the main moving object, one frame at a time, in constant memory.

    Motion takes two frames to see, so the first frame of a shot reports no object. `advance` takes and returns the
    state, so one tracker can serve many streams and threads. `step` keeps one state for you.

    Args:
        segment: whether masks come from the graph cut, on the host. If false, a mask is the saliency above one half
            within the box, all on the device. The module can then be scripted and compiled, and a GPU replays a graph.
        flow: a module from two `(1, 3, H, W)` frames to flow, in place of `DenseFlow`.
        observer: from a frame and an earlier one to an `Observation`, in place of `Observer`, and so of `flow`.
        particles: in place of `ParticleFilter`.
        static_share: a fixed weight for the static map, in place of the compactness weights.
        short_side: the size at which frames are analysed.
        seed: for the random draws of the default `particles`.

    Attributes:
        weights: `(2,)` the weights of the static and the dynamic map in the last step.
        shot: the number of cuts up to the last step.

    Example:
        >>> tracker = KeyObjectTracker()
        >>> tracker.step(torch.rand(3, 48, 64)).boxes
        tensor([0., 0., 0., 0.])
    """

    ENOUGH = ENOUGH
    EDGE = 0.08  # The gradient from which a pixel is an edge that a box's side may rest on.
    FRESH_SHARE = 0.3  # Of this frame's map in what the box is fitted to. Thin, fast parts do not last in the belief.
    WEAK = 0.3  # That map is not raised to 1 if its range is smaller.
    BOX_WIDTH = 0.02  # Of the contrast curve for the box: nearly a threshold, so that faint ground adds nothing.
    MAP_WIDTH = 0.1  # The same for the saliency that is returned.

    __constants__ = ("segment",)
    __jit_unused_properties__ = ("shot",)
    weights: Tensor
    cuts: Tensor
    state: TrackerState | None

    def __init__(
        self,
        *,
        segment: bool = True,
        flow: nn.Module | None = None,
        observer: nn.Module | None = None,
        particles: ParticleFilter | None = None,
        static_share: float | None = None,
        short_side: int = 240,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if flow is not None and observer is not None:
            raise ValueError("pass flow to the observer that you pass, not beside it")
        self.segment, self.short_side = segment, short_side
        self.static_share = None if static_share is None else float(static_share)
        self.observer, self.belief, self.cut_score = observer or Observer(flow), Belief(), CutScore()
        self.particles, self.level = particles or ParticleFilter(seed=seed), weight(0.35)
        if segment:
            from .segmentation import Segmenter  # It alone needs OpenCV, scipy and PythonCDT.

            self.segmenter = Segmenter()
        self.register_buffer("weights", torch.zeros(0), persistent=False)
        self.register_buffer("cuts", torch.zeros([], dtype=torch.long), persistent=False)
        self.state, vars(self)["shot"] = None, 0
        self.capturable = flow is None and observer is None  # Another flow may run on the host.

    @property
    def shot(self) -> int:
        """Read back only when asked for. A scripted tracker has a plain attribute of this name."""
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

    def _load_from_state_dict(self, *args: Any) -> None:
        forget_graphs(self)
        super()._load_from_state_dict(*args)

    def shrink(self, frames: Tensor, picture: Picture) -> Tensor:
        height, width = working_size(picture.bottom - picture.top, picture.right - picture.left, self.short_side)
        return resize(as_kernel_input(crop(frames, picture), self.level), height, width)

    def blank(self, frame: Tensor, cuts: Tensor, score: Tensor) -> Memory:
        """Return the memory at a shot's first `frame`."""
        height, width = quarter_size(frame)
        track = Track(
            frame.new_zeros(frame[:, 0].shape), frame.new_zeros(2, 2), frame.new_zeros([]), self.particles.none(frame)
        )
        return Memory(
            cuts, score, frame, frame.new_full([2], 1 / 2), self.belief.blank(frame[0, :, :height, :width]), track
        )

    def start(self, frames: Tensor, earlier: Memory | None) -> tuple[TrackerState, Tensor]:
        """Look for bars, and begin a shot at this frame. The count of cuts goes on from any `earlier` memory."""
        picture = find_pictures(frames[None])[0]
        frame = self.shrink(frames, picture)
        if earlier is None:
            memory = self.blank(frame, frame.new_zeros([], dtype=torch.long), frame.new_full([], self.cut_score.USUAL))
        else:
            memory = self.blank(frame, earlier.cuts, earlier.score)
        layers = torch.jit.annotate(list[Layer], [])
        return TrackerState(list(frames.shape[1:]), picture, memory, frame.new_zeros(frame[:, 0].shape), layers), frame

    def outlined(self, state: TrackerState, memory: Memory, frame: Tensor, flow: Tensor) -> TrackerState:
        """Add the frame to the graph cut, on the host."""
        track, scale = memory.track, np.array([frame.shape[3], frame.shape[2]], "f")
        image = (255 * frame[0]).round().to(torch.uint8).permute(1, 2, 0)
        field = resize_flow(flow[None], frame.shape[2], frame.shape[3])[0].permute(1, 2, 0).float()
        colours, saliency, motion, box = read_back(image, track.saliency[0], field, track.box)
        if not box.any():
            return TrackerState(state.size, state.picture, memory, torch.zeros_like(state.outline), [])
        layers, mask = self.segmenter(state.layers, colours, saliency, motion, (box * scale).flatten())
        return TrackerState(state.size, state.picture, memory, torch.from_numpy(mask).to(state.outline)[None], layers)

    def weigh(self, refined: Tensor) -> Tensor:
        """Return the weights of the static and the dynamic map."""
        if self.static_share is None:
            return compactness_weights(refined)
        else:
            return F.pad(refined.new_full([1], self.static_share), [0, 1], value=1 - self.static_share)

    def follow(
        self, particles: Particles, frame: Tensor, seen: Observation, fused: Tensor, belief: Tensor, flow: Tensor
    ) -> Track:
        """Fit a box to the `belief`."""
        edges = (gradient_norm(seen.image[None])[0, 0] > self.EDGE).to(belief.dtype)
        target = torch.lerp(belief, stretch_map(fused[None], self.WEAK)[0], self.FRESH_SHARE * seen.clarity)
        particles = self.particles(particles, s_curve(target, self.level, self.BOX_WIDTH), edges, flow)
        x, y = particles.boxes.mean(0).view(2, 2).unbind(1)
        box = torch.stack([x / belief.shape[1], y / belief.shape[0]], 1)
        saliency = upsample(s_curve(belief, self.level, self.MAP_WIDTH)[None], seen.image[None], frame)
        return Track(saliency, box, belief.square().sum() / belief.sum(), particles)

    def has_changed(self, memory: Memory, frame: Tensor) -> Tensor:
        """A frame that hardly differs from the last one used shows no motion yet, so the answer stands."""
        height, width = quarter_size(frame)
        return (
            activity(resize(frame, height, width), resize(memory.reference, height, width)[None])[0, 0] >= self.ENOUGH
        )

    def take_in(self, memory: Memory, frame: Tensor) -> tuple[Memory, Tensor]:
        """Return the memory after a `frame` that has changed, and its flow. Nothing here branches on a value."""
        seen, (height, width) = self.observer(frame, memory.reference), quarter_size(frame)
        score = self.cut_score.under(seen.image[None], seen.before[None], seen.flow[None])[0]
        blank = self.blank(frame, memory.cuts + 1, score)
        weights, flow = self.weigh(seen.refined), resize_flow(seen.flow[None], height, width)[0]
        fused = (seen.refined * weights[:, None, None]).sum(0)
        remembered, belief = self.belief(memory.belief, fused, seen, flow)
        track = self.follow(memory.track.particles, frame, seen, fused, belief, flow)
        track = either_track(belief.max() >= self.belief.FOUND, track, blank.track)
        same_shot = Memory(memory.cuts, score, frame, weights, remembered, track)
        return either(self.cut_score.is_cut(score, memory.score), blank, same_shot), seen.flow

    def update(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Tensor]:
        """Bring the state up to the one frame in `frames`. Also returns that frame at the working size."""
        if state is None:
            return self.start(frames, None)
        if spills(frames, state.picture):
            return self.start(frames, state.memory)
        frame = self.shrink(frames, state.picture)
        changed = self.has_changed(state.memory, frame)
        may_wait = self.segment or state.picture != whole_picture(frames)
        if may_wait and not bool(changed):
            return state, frame
        memory, flow = self.take_in(state.memory, frame)
        if may_wait and bool(memory.cuts > state.memory.cuts):
            return self.start(frames, memory)
        if self.segment:
            return self.outlined(state, memory, frame, flow), frame
        else:
            return TrackerState(
                state.size, state.picture, either(changed, memory, state.memory), state.outline, state.layers
            ), frame

    def result(self, state: TrackerState, guide: Tensor, frames: Tensor) -> Result:
        track, (top, bottom, left, right) = state.memory.track, state.picture
        x, y = track.box.unbind(1)
        box = torch.stack([left + x * (right - left), top + y * (bottom - top)], 1).flatten() * track.box.any()
        saliency = full_size(track.saliency, guide, frames, state.picture)[0]
        if self.segment:
            mask = full_size(state.outline, guide, frames, state.picture)[0] > 0.5
        else:
            mask = (saliency > 0.5) & _within(box, saliency)
        return Result(saliency, mask, box, track.confidence.clone())

    @torch.jit.unused
    def advance_eagerly(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Result]:
        with self.running(), torch.no_grad():
            if torch.compiler.is_compiling():
                state, guide = self.update(state, frames)
            elif state is not None and self.replays(state, frames):
                memory, result = replayed(self, partial(self.captured, state), state.memory, frames)
                return state._replace(memory=memory), result
            else:
                with torch.inference_mode():  # Autograd slows these many small operators.
                    state, guide = self.update(state, frames)
            return state, self.result(state, guide, frames)

    def replays(self, state: TrackerState, frames: Tensor) -> bool:
        """Whether a step is free of read-backs, on a GPU, and not a part of the caller's own graph."""
        fixed = not self.segment and self.capturable and state.picture == whole_picture(frames)
        return fixed and frames.is_cuda and not torch.cuda.is_current_stream_capturing()

    def captured(self, state: TrackerState, memory: Memory, frames: Tensor) -> tuple[Memory, Result]:
        after, guide = self.update(state._replace(memory=memory), frames)
        return after.memory, self.result(after, guide, frames)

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
        self.keep(state)
        return result

    def keep(self, state: TrackerState) -> None:
        self.state, self.weights, self.cuts = state, state.memory.weights, state.memory.cuts
        if torch.jit.is_scripting():
            self.shot = int(state.memory.cuts)  # type: ignore[misc]

    def estimate(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Estimate]:
        """`advance` by the one frame in `frames`, for a stream."""
        state, result = self.advance(state, frames[0])
        self.weights, self.cuts = state.memory.weights, state.memory.cuts
        return state, of_result(Result(*(field[None] for field in result)))._replace(shot=int(state.memory.cuts))

    @torch.no_grad()
    def objects(self, video: Tensor, hints: Iterable[Any] = (), *, min_size: float = 0, min_frames: int = 0) -> Any:
        """As `LongTermSaliency.objects`. Only hints, `min_size` and `min_frames` let a frame depend on later ones."""

        def estimates(clip: Tensor) -> Iterator[Estimate]:
            state = None
            for frames in clip.split(1):
                state, estimate = self.estimate(state, frames)
                yield estimate

        clips = as_clips(video)
        finders = finders_for(self, video, hints, min_size, min_frames, None if min_size or min_frames else 0)
        found = [objects_of(finder, estimates(clip), clip) for finder, clip in zip(finders, clips, strict=True)]
        return found if video.dim() == 5 else found[0]

    def forward(self, video: Tensor) -> Result:
        """Start anew and go through `video`, `(T, 3, H, W)`, or through each of `(B, T, 3, H, W)` clips in turn."""
        clips = as_clips(video)
        fields: dict[str, Tensor] = {}
        for number, clip in enumerate(clips.unbind(0)):
            state: TrackerState | None = None
            for index, frame in enumerate(clip.unbind(0)):
                state, result = self.advance(state, frame)
                self.keep(state)
                rows = {name: field[None] for name, field in by_name(result).items()}
                write_rows(fields, rows, number * len(clip) + index, len(clips) * len(clip))
        return from_rows(fields, list(video.shape[:-3]))
