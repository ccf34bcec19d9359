"""Sharper outlines from SAM 2, prompted on the anchor frames and checked against our own maps."""

from collections.abc import Callable, Iterator
from itertools import chain, product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize
from ..ops.grids import pixel_grid
from ..result import mask_boxes
from ..vision.batched import ramp
from ..vision.chunks import Chunked
from ..vision.frames import as_kernel_input
from ..vision.sam2 import BOTTOM_RIGHT, INSIDE, SAM2, TOP_LEFT, Answers, Embedding


class View(NamedTuple):
    """The windows of some `frames`: SAM's `image` of them, and our `maps` at the size of its answers."""

    frames: list[int]
    image: Embedding
    maps: Tensor


class SamMemory(NamedTuple):
    """What SAM remembers of the anchors `frames`, and the `merits` of that in [0, 1]; 0 where it is not to be used."""

    frames: Tensor
    contents: Tensor
    merits: Tensor


def unit_boxes(maps: Tensor, faint: float = 0.2) -> Tensor:
    """Return `(B, 2, 2)`: the corners, x and y in [0, 1], around `(B, h, w)` maps above `faint` of their peak."""
    corners = mask_boxes(maps > faint * maps.amax([1, 2], keepdim=True)).view(-1, 2, 2)
    return torch.stack([corners[..., 0] / maps.shape[2], corners[..., 1] / maps.shape[1]], 2)


def windows(maps: Tensor, own_side: float = 0.2, long_side: float = 0.1, fixed: float = 1 / 30) -> list[list[float]]:
    """Return each frame's left, top, right and bottom in [0, 1], with room for parts that `maps` miss.

    The room is a share of the object's `own_side` along that axis, a share of its `long_side`, and a `fixed` share
    of the frame. Windows lie on the pixels of `maps`, so that one of the input covers just the same part.
    """
    first, last = unit_boxes(maps).unbind(1)
    size = first.new_tensor([maps.shape[2], maps.shape[1]])
    sides = size / min(maps.shape[1:])
    margin = own_side * (last - first) + (long_side * ((last - first) * sides).amax(1, keepdim=True) + fixed) / sides
    return ((torch.stack([first - margin, last + margin], 1).clamp(0, 1) * size).round() / size).flatten(1).tolist()


def within(image: Tensor, window: list[float]) -> Tensor:
    """Return a view of the part of `(..., H, W)` that `window` covers."""
    (left, top, right, bottom), (height, width) = window, image.shape[-2:]
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return image[..., y : max(round(bottom * height), y + 1), x : max(round(right * width), x + 1)]


def spread_points(maps: Tensor, count: int, far: float = 0.4) -> Tensor:
    """Return `(B, count, 2)` points in [0, 1], deep inside square `maps` and up to `far` apart, one on each part."""
    depth = F.avg_pool2d(F.avg_pool2d(maps, 7, 1, 3), 7, 1, 3).flatten(1) ** 3
    places = (pixel_grid(maps)[0].flatten(1).T + 0.5) / maps.shape[1]
    room, points = torch.full_like(depth, far), []
    for _ in range(count):
        points.append(places[(depth * room).argmax(1)])
        room = torch.minimum(room, (places - points[-1][:, None]).norm(dim=2))
    return torch.stack(points, 1)


def overlap(logits: Tensor, maps: Tensor) -> Tensor:
    """Return the intersection over union of masks with soft maps, over the last two dimensions."""
    mask = (logits > 0).to(maps.dtype)
    return (mask * maps).sum([-2, -1]) / (torch.maximum(mask, maps).sum([-2, -1]) + 1e-6)


def choose(answers: Answers, maps: Tensor, own: float, softness: float = 0.07) -> tuple[Tensor, Tensor]:
    """Blend the answers that best agree with `maps`, with SAM's own opinion to the power `own`.

    Answers within about the share `softness` of the best one count too. Returns `(B, h, w)` logits, and the `(B,)`
    quality that SAM expects of them.
    """
    merit = (overlap(answers.logits, maps[:, None]) + 1e-3).log() + own * (answers.quality + 1e-3).log()
    shares = (merit / softness).softmax(1)
    return (shares[..., None, None] * answers.logits).sum(1), (shares * answers.quality).sum(1)


class Refinement(Chunked):
    """Prompt SAM 2 on the anchors, remember the answers that agree with our maps, and recall them in every frame.

    Each anchor is also recalled from the others, and remembered so where that agrees: it outvotes a stray answer.
    SAM sees a window around the object, which gives it more detail than the whole frame would at five times the cost.

    Args:
        sam: in place of `SAM2()`.
        memories: how many anchors each frame recalls.
        fading: what an anchor's merit, up to 1, loses for each frame of distance.
        remembered: the least overlap with our map at which an anchor's answer is remembered.
        kept: the overlap with our map at which a recalled answer takes over from it.
    """

    MOST_FRAMES = 16  # SAM keeps far more for a frame than our stages do.
    POINTS = 6  # Enough for a rider and each part of a bicycle.
    PROMPTED_OPINION = 0.5  # The power of SAM's own rating of a prompted answer, where our map knows better.
    RECALLED_OPINION = 3.0  # The same for a recalled answer, where SAM does.
    TAKEOVER = 0.05  # The answer fades in from this far below `kept` to this far above.

    def __init__(
        self,
        sam: SAM2 | None = None,
        memories: int = 3,
        fading: float = 0.002,
        remembered: float = 0.5,
        kept: float = 0.2,
    ) -> None:
        super().__init__()
        self.sam = sam or SAM2()
        self.memories, self.fading, self.remembered, self.kept = memories, fading, remembered, kept

    def crops(self, images: Tensor, places: list[list[float]], frames: list[int], size: int) -> Tensor:
        parts = (as_kernel_input(within(images[frame, None], places[frame]), self.sam.mean) for frame in frames)
        return torch.cat([resize(part, size, size) for part in parts])

    def look(self, maps: Tensor, video: Tensor, places: list[list[float]], frames: list[int]) -> View:
        ours = self.crops(maps[:, None], places, frames, self.sam.size // 4)[:, 0].float()
        return View(frames, self.sam.embed(self.crops(video, places, frames, self.sam.size)), ours)

    def prompt(self, view: View) -> tuple[Tensor, Tensor]:
        """Ask by points, which hold several parts together, and by a box, which reaches parts that our map misses."""
        by_points = self.sam.prompt(view.image, spread_points(view.maps, self.POINTS), [INSIDE] * self.POINTS)
        by_box = self.sam.prompt(view.image, unit_boxes(view.maps), [TOP_LEFT, BOTTOM_RIGHT])
        answers = Answers(*(torch.cat(pair, 1) for pair in zip(by_points, by_box, strict=True)))
        return choose(answers, view.maps, self.PROMPTED_OPINION)

    def recall(self, view: View, memories: SamMemory, own: bool = True) -> tuple[Tensor, Tensor]:
        """Ask by the best memories; unless `own`, by those of other frames only."""
        apart = (memories.frames - memories.frames.new_tensor(view.frames)[:, None]).abs()
        usable = (memories.merits > 0) & ((apart > 0) | own)
        count = min(self.memories, int(memories.merits.count_nonzero()) - (not own))
        best = torch.where(usable, memories.merits - self.fading * apart, -torch.inf).topk(count, 1)[1]
        return choose(self.sam.recall(view.image, memories.contents[best]), view.maps, self.RECALLED_OPINION)

    def memorise(self, views: list[View], ask: Callable[[View], tuple[Tensor, Tensor]]) -> SamMemory:
        parts = []
        for view in views:
            logits, quality = ask(view)
            agreement, frames = overlap(logits, view.maps), torch.tensor(view.frames, device=logits.device)
            merits = agreement * quality * (agreement >= self.remembered)
            parts.append([frames, self.sam.remember(view.image, logits), merits])
        return SamMemory(*map(torch.cat, zip(*parts, strict=True)))

    def learn(self, anchors: list[View]) -> SamMemory:
        first = self.memorise(anchors, self.prompt)
        if first.merits.count_nonzero() < 2:
            return first
        second = self.memorise(anchors, lambda view: self.recall(view, first, own=False))
        for old, new in zip(first, second, strict=True):
            old[second.merits > 0] = new[second.merits > 0]
        return first

    def refine(self, maps: Tensor, video: Tensor, anchors: Tensor) -> Tensor:
        """Refine the `(T, h, w)` maps of one object in `video`, given the numbers of its trusted frames."""
        places, lit = windows(maps), (maps.amax([1, 2]) > 0.5).tolist()
        prompted = [frame for frame in anchors.tolist() if lit[frame]]
        others = [frame for frame in range(len(maps)) if lit[frame] and frame not in prompted]

        def views(frames: list[int]) -> Iterator[View]:
            return (self.look(maps, video, places, some) for some in self.split(frames, maps))

        refined, seen = maps.clone(), list(views(prompted))
        if not seen or not (memories := self.learn(seen)).merits.any():
            return refined
        for view in chain(seen, views(others)):
            logits = self.recall(view, memories)[0]
            shares = ramp(overlap(logits, view.maps) - self.kept, -self.TAKEOVER, self.TAKEOVER).to(maps.dtype)
            for frame, answer, share in zip(view.frames, logits, shares, strict=True):
                window = within(refined[frame].mul_(1 - share), places[frame])
                window += share * resize(answer[None, None], *window.shape)[0, 0].sigmoid()
        return refined.clamp_(max=1)

    @torch.no_grad()
    def forward(self, maps: Tensor, clips: Tensor, anchors: Tensor) -> Tensor:
        """Refine `(B, K, T, h, w)` maps, given the `(B, K, R)` trusted frames. No gradient passes."""
        pairs = product(range(maps.shape[0]), range(maps.shape[1]))
        return torch.stack([self.refine(maps[b, k], clips[b], anchors[b, k]) for b, k in pairs]).view(maps.shape)
