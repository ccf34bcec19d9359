"""Sharper outlines from SAM 2, prompted on the anchor frames and checked against our own maps."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.grids import pixel_grid
from ..ops.resize import Resize
from ..result import mask_boxes
from ..vision.frames import readable
from ..vision.sam2 import BOTTOM_RIGHT, INSIDE, SAM2, TOP_LEFT, Answers, Embedding
from ..vision.stage import Stage


class View(NamedTuple):
    """The windows of some `frames`: SAM's `image` of them, and our `maps` at the size of its answers."""

    frames: list[int]
    image: Embedding
    maps: Tensor


class Memories(NamedTuple):
    """What SAM remembers of the anchors `frames`, and the `merits` of that in [0, 1]; 0 where it is not to be used."""

    frames: Tensor
    contents: Tensor
    merits: Tensor


class NoRefinement(Stage):
    """Stands in for `Refinement` to leave every map as it is."""

    def forward(self, maps: Tensor, video: Tensor, anchors: Tensor, chunk: int = 4) -> Tensor:
        return maps


def unit_boxes(maps: Tensor) -> Tensor:
    """Return `(B, 2, 2)`: the corners, x and y in [0, 1], around even the faint parts of `(B, h, w)` maps."""
    corners = mask_boxes(maps > 0.2 * maps.amax([1, 2], keepdim=True)).view(-1, 2, 2)
    return torch.stack([corners[..., 0] / maps.shape[2], corners[..., 1] / maps.shape[1]], 2)


def windows(maps: Tensor) -> list[list[float]]:
    """Return each frame's left, top, right and bottom in [0, 1], with room for parts that `maps` miss.

    They lie on the pixels of `maps`, so that a window of the input covers just the same part of the picture.
    """
    first, last = unit_boxes(maps).unbind(1)
    size = first.new_tensor([maps.shape[2], maps.shape[1]])
    sides = size / min(maps.shape[1:])
    margin = 0.2 * (last - first) + (0.1 * ((last - first) * sides).amax(1, keepdim=True) + 1 / 30) / sides
    return ((torch.stack([first - margin, last + margin], 1).clamp(0, 1) * size).round() / size).flatten(1).tolist()


def within(image: Tensor, window: list[float]) -> Tensor:
    """Return a view of the part of `(..., H, W)` that `window` covers."""
    (left, top, right, bottom), (height, width) = window, image.shape[-2:]
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return image[..., y : max(round(bottom * height), y + 1), x : max(round(right * width), x + 1)]


def spread_points(maps: Tensor, count: int) -> Tensor:
    """Return `(B, count, 2)` points in [0, 1], deep inside square `maps` and far apart, so that each part gets one."""
    depth = F.avg_pool2d(F.avg_pool2d(maps, 7, 1, 3), 7, 1, 3).flatten(1) ** 3
    places = (pixel_grid(maps)[0].flatten(1).T + 0.5) / maps.shape[1]
    room, points = torch.full_like(depth, 0.4), []
    for _ in range(count):
        points.append(places[(depth * room).argmax(1)])
        room = torch.minimum(room, (places - points[-1][:, None]).norm(dim=2))
    return torch.stack(points, 1)


def overlap(logits: Tensor, maps: Tensor) -> Tensor:
    """Return the intersection over union of masks with soft maps, over the last two dimensions."""
    mask = (logits > 0).to(maps.dtype)
    return (mask * maps).sum([-2, -1]) / (torch.maximum(mask, maps).sum([-2, -1]) + 1e-6)


def choose(answers: Answers, maps: Tensor, own: float) -> tuple[Tensor, Tensor]:
    """Blend the answers that best agree with `maps`, with SAM's own opinion to the power `own`.

    Returns `(B, h, w)` logits, and the `(B,)` quality that SAM expects of them.
    """
    merit = (overlap(answers.logits, maps[:, None]) + 1e-3).log() + own * (answers.quality + 1e-3).log()
    shares = (merit / 0.07).softmax(1)
    return (shares[..., None, None] * answers.logits).sum(1), (shares * answers.quality).sum(1)


class Refinement(Stage):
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

    def __init__(
        self,
        sam: SAM2 | None = None,
        memories: int = 3,
        fading: float = 0.002,
        remembered: float = 0.5,
        kept: float = 0.2,
    ) -> None:
        super().__init__()
        self.sam, self.resize = sam or SAM2(), Resize()
        self.memories, self.fading, self.remembered, self.kept = memories, fading, remembered, kept

    def crops(self, images: Tensor, places: list[list[float]], frames: list[int], size: int) -> Tensor:
        parts = (readable(within(images[frame, None], places[frame]), self.sam.mean) for frame in frames)
        return torch.cat([self.resize(part, size, size) for part in parts])

    def look(self, maps: Tensor, video: Tensor, places: list[list[float]], frames: list[int]) -> View:
        ours = self.crops(maps[:, None], places, frames, self.sam.size // 4)[:, 0].float()
        return View(frames, self.sam.embed(self.crops(video, places, frames, self.sam.size)), ours)

    def prompt(self, view: View) -> tuple[Tensor, Tensor]:
        """Ask by points, which hold several parts together, and by a box, which reaches parts that our map misses."""
        by_points = self.sam.prompt(view.image, spread_points(view.maps, 6), [INSIDE] * 6)
        by_box = self.sam.prompt(view.image, unit_boxes(view.maps), [TOP_LEFT, BOTTOM_RIGHT])
        return choose(Answers(*(torch.cat(pair, 1) for pair in zip(by_points, by_box, strict=True))), view.maps, 0.5)

    def recall(self, view: View, memories: Memories, own: bool = True) -> tuple[Tensor, Tensor]:
        """Ask by the best memories; unless `own`, by those of other frames only."""
        apart = (memories.frames - memories.frames.new_tensor(view.frames)[:, None]).abs()
        usable = (memories.merits > 0) & ((apart > 0) | own)
        count = min(self.memories, int(memories.merits.count_nonzero()) - (not own))
        best = torch.where(usable, memories.merits - self.fading * apart, -torch.inf).topk(count, 1)[1]
        return choose(self.sam.recall(view.image, memories.contents[best]), view.maps, 3.0)

    def memorise(self, views: list[View], ask: Callable[[View], tuple[Tensor, Tensor]]) -> Memories:
        parts = []
        for view in views:
            logits, quality = ask(view)
            agreement, frames = overlap(logits, view.maps), torch.tensor(view.frames, device=logits.device)
            merits = agreement * quality * (agreement >= self.remembered)
            parts.append([frames, self.sam.remember(view.image, logits), merits])
        return Memories(*map(torch.cat, zip(*parts, strict=True)))

    def learn(self, anchors: list[View]) -> Memories:
        first = self.memorise(anchors, self.prompt)
        if first.merits.count_nonzero() < 2:
            return first
        second = self.memorise(anchors, lambda view: self.recall(view, first, own=False))
        for old, new in zip(first, second, strict=True):
            old[second.merits > 0] = new[second.merits > 0]
        return first

    @torch.no_grad()
    def forward(self, maps: Tensor, video: Tensor, anchors: Tensor, chunk: int = 4) -> Tensor:
        """Refine the `(T, h, w)` maps of `video`, given the numbers of its trusted frames. No gradient passes."""
        places, lit = windows(maps), (maps.amax([1, 2]) > 0.5).tolist()
        prompted = [frame for frame in anchors.tolist() if lit[frame]]
        others = [frame for frame in range(len(maps)) if lit[frame] and frame not in prompted]

        def views(frames: list[int]) -> Iterator[View]:
            step = min(chunk, 16)
            return (self.look(maps, video, places, frames[at : at + step]) for at in range(0, len(frames), step))

        refined, seen = maps.clone(), list(views(prompted))
        if not seen or not (memories := self.learn(seen)).merits.any():
            return refined
        for view in chain(seen, views(others)):
            logits = self.recall(view, memories)[0]
            shares = ((overlap(logits, view.maps) - self.kept) / 0.1 + 0.5).clamp(0, 1).to(maps.dtype)
            for frame, answer, share in zip(view.frames, logits, shares, strict=True):
                window = within(refined[frame].mul_(1 - share), places[frame])
                window += share * self.resize(answer[None, None], *window.shape)[0, 0].sigmoid()
        return refined.clamp_(max=1)
