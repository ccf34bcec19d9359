"""Telling a cut from fast motion."""

import torch
from torch import Tensor

from ..ops import blur, gradient_norm, resize, resize_flow, stays_inside, warp
from ..ops.colour import opponent
from ..ops.flow import exposure_ratio
from ..runtime.stage import Stage
from .flow import DenseFlow


class CutScore(Stage):
    """How unrelated two frames are: near 0 if flow and a change of exposure align them, near 0.7 if nothing does."""

    SIZE = (32, 48)  # The height and width at which frames are compared, so that fast motion is a few pixels.
    SMOOTHNESS = 10.0  # The flow's smoothness. Stiff flow cannot bend one scene into another.
    BURNT_OUT = 0.95  # Above this brightness a pixel has lost its detail, as in a flash.
    BURNT_WEIGHT = 0.05  # The weight of a pixel that is burnt out.
    LEAST_DETAIL = 2e-3  # Two frames with less detail than this are alike.
    USUAL = 0.2  # The score of an ordinary pair, which stands for the one before the first.
    JUMP = 0.25  # Motion blur raises the score by degrees and a cut at once, so a cut is a rise by this much.
    CUT = (0.45, 0.62)  # No score below the first is a cut, and any score above the second is one.
    GREY = 0.008  # A frame whose colours vary by less than this is grey, though it may have a tint.
    LEAST_EDGE = 0.01  # An edge with a smaller gradient than this is noise.
    SAME_EDGES = 0.3  # The correlation between the edges of two frames from which they show one place.

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow(smoothness=self.SMOOTHNESS, warps=2, steps=8, full_size=False)

    def is_cut(self, score: Tensor, last: Tensor) -> Tensor:
        """Return whether a pair's `score` shows a cut, after the `last` pair's."""
        return score > (last + self.JUMP).clamp(*self.CUT)

    def thumbnail(self, frames: Tensor) -> Tensor:
        return resize(frames.detach(), 2 * self.SIZE[0], 2 * self.SIZE[1])

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Compare two batches of thumbnails. Returns `(B,)`."""
        score = self.under(first, second, self.flow(first, second))
        # In one place, a moderate score is a leap of its objects, as after frames that froze or were skipped.
        is_leap = (score > self.CUT[0]) & (score < self.CUT[1])
        changes_grey, edges_agree = self.compare_appearance(first, second)
        return torch.where(edges_agree & (changes_grey | is_leap), self.USUAL, score)

    def under(self, first: Tensor, second: Tensor, flow: Tensor) -> Tensor:
        """Compare two batches of frames, given the flow between them at any size."""
        height, width = self.SIZE
        flow = resize_flow(flow, height, width)
        image, other = resize(first, height, width), warp(resize(second, height, width), flow)
        burnt = blur((torch.maximum(image, other).amax(1, keepdim=True) > self.BURNT_OUT).to(image.dtype), 2) > 0
        shared = stays_inside(flow) * (1 - (1 - self.BURNT_WEIGHT) * burnt.to(image.dtype))
        both = opponent(torch.cat([image, other]))
        image, other = (both - blur(blur(both), 2)).chunk(2)
        other = other * exposure_ratio(image.abs(), other.abs(), shared)
        detail = ((image.abs() + other.abs()) * shared).mean([1, 2, 3])
        return ((image - other).abs() * shared).mean([1, 2, 3]) / (detail + self.LEAST_DETAIL)

    def compare_appearance(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Return whether just one of two frames is grey, as when infrared goes on, and if their edges lie alike."""
        grey, colour = opponent(resize(torch.cat([first, second]), self.SIZE[0], self.SIZE[1])).split([1, 2], 1)
        is_grey = (colour.std([2, 3]).sum(1) < self.GREY).chunk(2)
        edges = gradient_norm(grey)
        usual = blur(edges, 2)
        edges = (edges - usual) / (usual + self.LEAST_EDGE)
        image, other = edges.flatten(1).chunk(2)
        return is_grey[0] != is_grey[1], torch.cosine_similarity(image, other) > self.SAME_EDGES
