"""The online method, end to end."""

from collections.abc import Container, Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..objects.finding import checked_hints, objects_of
from ..objects.hints import Hint
from ..ops import gradient_norm, resize, resize_flow, upsample
from ..result import Objects, Result
from ..vision.chunks import write_rows
from ..vision.drafts import Draft, finished, small_copy
from ..vision.frames import as_clips, as_kernel_input, check_frame, check_video, working_size
from ..vision.letterbox import Picture, crop, find_pictures, spills
from ..vision.output import by_name, from_rows, full_size, s_curve
from ..vision.pacing import ENOUGH, activity, quarter_size
from ..vision.shots import CutScore, Shots, after_pair, first_shot
from ..vision.stage import Stage, weight
from .belief import Belief
from .observer import Observation, Observer
from .particles import ParticleFilter, Particles
from .raw import stretch_map
from .state import Layer, Track, TrackerState
from .weights import compactness_weights


def _no_track(frame: Tensor) -> Track:
    nothing, layers = torch.zeros_like(frame[:, 0]), torch.jit.annotate(list[Layer], [])
    return Track(nothing, nothing, frame.new_zeros(4), frame.new_zeros([]), Particles(frame.new_zeros(0, 4), 0), layers)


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
            within the box, all on the device, and the module can be scripted.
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
    weights: Tensor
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
        self.reset()

    @torch.jit.export
    def reset(self) -> None:
        """Make `step` forget everything, to start on other footage."""
        self.state, self.shot = None, 0

    def shrink(self, frames: Tensor, picture: Picture) -> Tensor:
        height, width = working_size(picture.bottom - picture.top, picture.right - picture.left, self.short_side)
        return resize(as_kernel_input(crop(frames, picture), self.level), height, width)

    def start(self, frames: Tensor, shots: Shots) -> tuple[TrackerState, Tensor]:
        """Begin a shot at this frame."""
        picture = find_pictures(frames[None])[0]
        frame = self.shrink(frames, picture)
        even = frame.new_full([2], 1 / 2)
        return TrackerState(list(frames.shape[1:]), picture, shots, frame, even, None, _no_track(frame)), frame

    def outline(
        self, layers: list[Layer], frame: Tensor, saliency: Tensor, flow: Tensor, box: Tensor
    ) -> tuple[list[Layer], Tensor]:
        """Add the frame to the graph cut, and return its mask at the working size, as floats."""
        image = (255 * frame[0]).round().to(torch.uint8).permute(1, 2, 0)
        field = resize_flow(flow[None], frame.shape[2], frame.shape[3])[0].permute(1, 2, 0).float()
        layers, mask = self.segmenter(layers, *[part.numpy(force=True) for part in (image, saliency[0], field, box)])
        return layers, torch.from_numpy(mask).to(saliency)[None]

    def weigh(self, refined: Tensor) -> Tensor:
        """Return the weights of the static and the dynamic map."""
        if self.static_share is None:
            return compactness_weights(refined)
        else:
            return F.pad(refined.new_full([1], self.static_share), [0, 1], value=1 - self.static_share)

    def follow(
        self, state: TrackerState, frame: Tensor, seen: Observation, fused: Tensor, belief: Tensor, flow: Tensor
    ) -> Track:
        """Fit a box and an outline to the `belief`."""
        edges = (gradient_norm(seen.image[None])[0, 0] > self.EDGE).to(belief.dtype)
        target = torch.lerp(belief, stretch_map(fused[None], self.WEAK)[0], self.FRESH_SHARE * seen.clarity)
        particles = self.particles(state.track.particles, s_curve(target, self.level, self.BOX_WIDTH), edges, flow)
        corners = particles.boxes.mean(0).view(2, 2)
        x, y = corners[:, 0] / belief.shape[1], corners[:, 1] / belief.shape[0]
        saliency = upsample(s_curve(belief, self.level, self.MAP_WIDTH)[None], seen.image[None], frame)
        layers, outline = state.track.layers, state.track.outline
        if self.segment:
            small_box = torch.stack([x * frame.shape[3], y * frame.shape[2]], 1).flatten()
            layers, outline = self.outline(layers, frame, saliency, seen.flow, small_box)
        top, bottom, left, right = state.picture
        box = torch.stack([left + x * (right - left), top + y * (bottom - top)], 1).flatten()
        return Track(saliency, outline, box, belief.square().sum() / belief.sum(), particles, layers)

    def update(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Tensor]:
        """Bring the state up to the one frame in `frames`. Also returns that frame at the working size."""
        if state is None:
            return self.start(frames, first_shot())
        if spills(frames, state.picture):
            return self.start(frames, state.shots)
        frame = self.shrink(frames, state.picture)
        height, width = quarter_size(frame)
        # A frame that hardly differs from the last one used shows no motion yet, so the answer stands.
        if float(activity(resize(frame, height, width), resize(state.reference, height, width)[None])) < self.ENOUGH:
            return state, frame
        seen = self.observer(frame, state.reference)
        shots = after_pair(
            state.shots, float(self.cut_score.under(seen.image[None], seen.before[None], seen.flow[None]))
        )
        if shots.cuts > state.shots.cuts:
            return self.start(frames, shots)

        weights, flow = self.weigh(seen.refined), resize_flow(seen.flow[None], height, width)[0]
        fused = (seen.refined * weights[:, None, None]).sum(0)
        remembered, belief = self.belief(state.belief, fused, seen, flow)
        found = float(belief.max()) >= self.belief.FOUND
        track = self.follow(state, frame, seen, fused, belief, flow) if found else _no_track(frame)
        return TrackerState(state.size, state.picture, shots, frame, weights, remembered, track), frame

    def result(self, state: TrackerState, guide: Tensor, frames: Tensor) -> Result:
        track = state.track
        saliency, box = full_size(track.saliency, guide, frames, state.picture)[0], track.box.clone()
        if self.segment:
            mask = full_size(track.outline, guide, frames, state.picture)[0] > 0.5
        else:
            mask = (saliency > 0.5) & _within(box, saliency)
        return Result(saliency, mask, box, track.confidence.clone())

    @torch.jit.unused
    def advance_eagerly(self, state: TrackerState | None, frames: Tensor) -> tuple[TrackerState, Result]:
        with self.running():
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

    def report(self, state: TrackerState) -> None:
        """Show `state` in the attributes `weights` and `shot`. No result depends on them."""
        self.weights, self.shot = state.weights, state.shots.cuts

    @torch.jit.export
    def step(self, frame: Tensor) -> Result:
        """`advance` the state that the tracker keeps."""
        state, result = self.advance(self.state, frame)
        self.state = state
        self.report(state)
        return result

    def drafts(self, frames: Iterable[Tensor], copies: bool = False, seams: Container[int] = ()) -> Iterator[Draft]:
        """Start anew, and yield each frame's result before the next is read.

        With `copies`, each has its `small` one. `seams` is as in `torchsal.stream`.
        """
        state: TrackerState | None = None
        earlier = shot = 0
        for index, frame in enumerate(frames):
            if index in seams:
                state, earlier = None, shot
            state, result = self.advance(state, frame)
            shot = earlier + state.shots.cuts
            self.report(state)
            draft = finished(Result(*(field[None] for field in result)), shot)
            yield draft._replace(small=small_copy(frame[None], self) if copies else None)

    @torch.no_grad()
    def objects(self, video: Tensor, hints: Iterable[Hint] = ()) -> Objects:
        """Divide the masks of `(T, 3, H, W)` frames among objects. Only `hints` let a frame depend on later ones."""
        check_video(video)
        return objects_of(self, self.drafts(video), video, checked_hints(hints, video.shape[2:], len(video)), 0)

    def forward(self, video: Tensor) -> Result:
        """Start anew and go through `video`, `(T, 3, H, W)`, or through each of `(B, T, 3, H, W)` clips in turn."""
        clips = as_clips(video)
        fields: dict[str, Tensor] = {}
        for number, clip in enumerate(clips.unbind(0)):
            state: TrackerState | None = None
            for index, frame in enumerate(clip.unbind(0)):
                state, result = self.advance(state, frame)
                self.report(state)
                rows = {name: field[None] for name, field in by_name(result).items()}
                write_rows(fields, rows, number * len(clip) + index, len(clips) * len(clip))
            self.state = state
        return from_rows(fields, list(video.shape[:-3]))
