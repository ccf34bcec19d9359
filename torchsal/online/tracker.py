"""The online method, end to end."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.resize import Resize
from ..ops.stencils import GradientNorm
from ..ops.upsample import Upsample
from ..result import Result
from ..vision.batched import fill
from ..vision.cuts import CutScore, is_cut
from ..vision.flow import resize_flow
from ..vision.frames import check_video, readable, working_size
from ..vision.letterbox import picture_box, spills
from ..vision.output import FullSize, s_curve
from ..vision.pacing import ENOUGH, Activity
from ..vision.stage import Stage, weight
from .belief import Belief
from .cues import Cues, Observer
from .particles import ParticleFilter
from .raw import stretch_map
from .segmentation import Segmenter
from .weights import compactness_weights


class KeyObjectTracker(Stage):
    """Find, follow and outline the main moving object, one frame at a time, in constant memory.

    Motion takes two frames to see, so the first frame of a shot reports no object.

    Args:
        segment: whether masks come from the graph cut, on the host. If false, a mask is the saliency above one half
            within the box, all on the device, and the module can be scripted.
        flow: a module from two `(1, 3, H, W)` frames to flow, in place of `DenseFlow`.
        observer: in place of `Observer`, and so of `flow`.
        particles: in place of `ParticleFilter`.
        static_share: a fixed weight for the static map, in place of the compactness weights.
        short_side: the size at which frames are analysed.
        seed: for the random draws of the default `particles`.

    Attributes:
        weights: `(2,)` the weights of the static and the dynamic map in the last step.
        shot: the number of cuts so far.

    Example:
        >>> tracker = KeyObjectTracker()
        >>> tracker.step(torch.rand(3, 48, 64)).boxes
        tensor([0., 0., 0., 0.])
    """

    __constants__ = ("segment",)
    weights: Tensor
    reference: Tensor
    maps: Tensor
    found: Tensor
    picture: list[int]
    size: list[int]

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
        self.segment, self.short_side, self.enough = segment, short_side, ENOUGH
        self.static_share = -1.0 if static_share is None else float(static_share)
        self.observer, self.belief = observer or Observer(flow), Belief()
        self.particles, self.segmenter = particles or ParticleFilter(seed=seed), Segmenter()
        self.level = weight(0.35)
        self.resize, self.activity, self.cut_score = Resize(), Activity(), CutScore()
        self.gradient_norm, self.upsample, self.full_size = GradientNorm(), Upsample(), FullSize()
        for name in ("weights", "reference", "maps", "found"):
            self.register_buffer(name, torch.zeros(0), persistent=False)
        self.reset()

    @torch.jit.export
    def reset(self) -> None:
        """Forget everything, to start on other footage."""
        self.shot, self.last_score = 0, 0.2
        self.size, self.picture = torch.jit.annotate(list[int], []), torch.jit.annotate(list[int], [])

    def shrink(self, frames: Tensor) -> Tensor:
        top, bottom, left, right = self.picture
        height, width = working_size(bottom - top, right - left, self.short_side)
        return self.resize(readable(frames[:, :, top:bottom, left:right], self.level), height, width)

    def start(self, frames: Tensor) -> Tensor:
        """Begin a shot at this frame, and return it at the working size."""
        self.picture = picture_box(frames)
        self.reference = self.shrink(frames)
        self.weights = self.reference.new_full([2], 0.5)
        self.belief.reset()
        self.lose()
        return self.reference

    def lose(self) -> None:
        self.maps, self.found = torch.zeros_like(self.reference[0, :2]), self.reference.new_zeros(5)
        self.particles.reset()
        if self.segment:
            self.segmenter.reset()

    def outline(self, frame: Tensor, saliency: Tensor, flow: Tensor, box: Tensor) -> Tensor:
        """Return the graph cut's mask at the working size, as floats."""
        image = (255 * frame[0]).round().to(torch.uint8).permute(1, 2, 0)
        field = resize_flow(flow[None], frame.shape[2], frame.shape[3])[0].permute(1, 2, 0).float()
        mask = self.segmenter(*[part.detach().cpu().numpy() for part in (image, saliency, field, box)])
        return torch.from_numpy(mask).to(saliency)

    def update(self, frame: Tensor, cues: Cues) -> None:
        height, width = cues.image.shape[1], cues.image.shape[2]
        if self.static_share < 0:
            self.weights = compactness_weights(cues.refined)
        else:
            self.weights = F.pad(cues.clarity.new_full([1], self.static_share), [0, 1], value=1 - self.static_share)
        flow = resize_flow(cues.flow[None], height, width)[0]
        fused = (cues.refined * self.weights[:, None, None]).sum(0)
        belief = self.belief(fused, cues, flow)
        if float(belief.max()) < 0.6:
            self.lose()
            return
        edges = (self.gradient_norm(cues.image[None])[0, 0] > 0.08).to(belief.dtype)
        # Thin, fast parts do not last in the belief, but they belong in the box.
        target = torch.lerp(belief, stretch_map(fused[None], 0.3)[0], 0.3 * cues.clarity)
        corners = self.particles(s_curve(target, self.level, 0.02), edges, flow).view(2, 2)
        x, y = corners[:, 0] / width, corners[:, 1] / height
        self.maps = self.upsample(s_curve(belief, self.level, 0.1)[None], cues.image[None], frame)
        if self.segment:
            box = torch.stack([x * frame.shape[3], y * frame.shape[2]], 1).flatten()
            self.maps = torch.stack([self.maps[0], self.outline(frame, self.maps[0], cues.flow, box)])
        top, bottom, left, right = self.picture
        box = torch.stack([left + x * (right - left), top + y * (bottom - top)], 1).flatten()
        self.found = torch.cat([box, belief.square().sum()[None] / belief.sum()])

    def advance(self, frames: Tensor) -> Tensor:
        """Bring the state up to this frame, and return the frame at the working size."""
        if len(self.picture) == 0 or spills(frames, self.picture):
            return self.start(frames)
        frame = self.shrink(frames)
        small, before = self.activity.thumbnails(frame), self.activity.thumbnails(self.reference)
        # A frame that hardly differs from the last one used shows no motion yet, so the answer stands.
        if float(self.activity(small, before, self.activity.texture(small))) < self.enough:
            return frame
        cues = self.observer(frame, self.reference)
        score = float(self.cut_score.under(cues.image[None], cues.before[None], cues.flow[None]))
        cut, self.last_score = is_cut(score, self.last_score), score
        if cut:
            self.shot += 1
            return self.start(frames)
        self.reference = frame
        self.update(frame, cues)
        return frame

    @torch.jit.unused
    def advance_eagerly(self, frames: Tensor) -> Tensor:
        """Skip autograd: it slows these many small operators, and its graph would grow with every frame."""
        with torch.inference_mode():
            return self.advance(frames)

    @torch.jit.export
    def step(self, frame: Tensor) -> Result:
        """Take the next `(3, H, W)` RGB frame, uint8 or float in [0, 1], and return its result, without the `T`."""
        if frame.dim() != 3 or frame.shape[0] != 3:
            raise ValueError(f"expected an RGB frame of shape (3, H, W), got {list(frame.shape)}")
        frames = frame.detach()[None]
        check_video(frames)
        if len(self.size) > 0 and self.size != list(frame.shape):
            raise ValueError(f"expected a frame of shape {self.size}, got {list(frame.shape)}; call reset() first")
        self.size = list(frame.shape)
        if torch.jit.is_scripting():
            with torch.no_grad():
                guide = self.advance(frames)
        else:
            guide = self.advance_eagerly(frames)
        saliency, box = self.full_size(self.maps[:1], guide, frames, self.picture)[0], self.found[:4].clone()
        if self.segment:
            mask = self.full_size(self.maps[1:], guide, frames, self.picture)[0] > 0.5
        else:
            xs = torch.arange(saliency.shape[1], device=box.device) + 0.5
            ys = torch.arange(saliency.shape[0], device=box.device)[:, None] + 0.5
            mask = (saliency > 0.5) & ((xs > box[0]) & (xs < box[2])) & ((ys > box[1]) & (ys < box[3]))
        return Result(saliency, mask, box, self.found[4].clone())

    def forward(self, video: Tensor) -> Result:
        """Start anew and `step` through `video`, `(T, 3, H, W)`."""
        check_video(video)
        self.reset()
        fields: list[Tensor] = []
        for index, frame in enumerate(video.unbind(0)):
            fields = fill(fields, [part[None] for part in list(self.step(frame))], index, video.shape[0])
        return Result(fields[0], fields[1], fields[2], fields[3])
