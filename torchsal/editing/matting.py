"""Soft edges for a cutout."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import blur, resize
from ..runtime.chunks import Chunked, write_rows
from ..vision.frames import as_kernel_input, check_video
from ..vision.tensors import dilate_maps, ramp
from .smoothing import FrameMatching, RunningMean, running_mean


class Cutout(NamedTuple):
    """`colours`, `(T, 3, H, W)`, without the background's share, and straight `alpha`, `(T, H, W)`; both in [0, 1]."""

    colours: Tensor
    alpha: Tensor


class MattingState(NamedTuple):
    """What `Matting` keeps of a shot: its last `frame`, and the running means of `masks` and `alpha`."""

    frame: Tensor
    masks: list[RunningMean]
    alpha: list[RunningMean]


class _ColourModel(NamedTuple):
    """The object's or the background's colours near each cell: their `mean`, and `spread` as `_products` orders it."""

    mean: Tensor
    spread: Tensor


def _products(colours: Tensor) -> Tensor:
    """Return rr, rg, rb, gg, gb and bb."""
    return torch.cat([colours * colours[:, :1], colours[:, 1:] * colours[:, 1:2], colours[:, 2:].square()], 1)


def _solve_symmetric(spread: Tensor, ridge: Tensor, vectors: Tensor) -> Tensor:
    """Solve `(spread + ridge * identity) x = vectors` at each cell."""
    rr, rg, rb, gg, gb, bb = spread.unbind(1)
    rr, gg, bb = rr + ridge, gg + ridge, bb + ridge
    first = torch.stack([gg * bb - gb * gb, rb * gb - rg * bb, rg * gb - rb * gg], 1)
    second = torch.stack([first[:, 1], rr * bb - rb * rb, rg * rb - rr * gb], 1)
    third = torch.stack([first[:, 2], second[:, 2], rr * gg - rg * rg], 1)
    determinant = rr * first[:, 0] + rg * first[:, 1] + rb * first[:, 2]
    return (first * vectors[:, :1] + second * vectors[:, 1:2] + third * vectors[:, 2:]) / determinant[:, None]


def _coverage(masks: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `(T, 1, H, W)` masks in [0, 1]. Bytes and floats that pass 127 are grey levels; other numbers are ids."""
    levels = masks.to(dtype)
    if masks.dtype != torch.uint8 and not masks.is_floating_point():
        return levels.clamp(0, 1)
    top = levels.detach().amax([1, 2, 3], keepdim=True)
    return torch.where(top > 1.5, (levels / torch.where(top > 127, top, 1.0)).clamp(0, 1), levels)


def _near_cells(share: Tensor, cells: int) -> Tensor:
    """Return `(n, 2, h, w)`: the cells within some `cells` of the object, and of the background, by its `share`."""
    reached = torch.cat([share > 0.05, share < 0.95], 1).to(share.dtype)
    for _ in range(cells):
        reached = dilate_maps(reached)
    return reached


class Matting(Chunked):
    """Turn hard masks into soft alpha at the frames' own size, and take the background's colour out of the edge.

    On a coarse grid, the colours inside and outside the mask are carried into the band along its edge. A pixel there
    lies some way from the one to the other, judged by how each varies nearby. Where the two are alike, the mask stands.

    Against flicker, the mask's edge is first averaged with the last few frames' along the optical flow. That blurs no
    moving edge, since each frame's own colours then give its alpha. Where the picture is still, alpha is averaged too.

    Example:
        >>> Matting()(torch.rand(2, 3, 48, 64), torch.ones(2, 48, 64)).alpha.shape
        torch.Size([2, 48, 64])
    """

    CELLS = 120  # The cells of the grid along the short side.
    LEAST_CELL = 2  # A cell's least side in pixels. Motion blur is a few wide in a small frame too.
    BAND = 3  # Cells on either side of the edge that are in doubt.
    LEVELS = 3  # Colours are carried over this many halvings of the grid.
    FARTHER = 0.05  # The weight of each halving, as a share of the finer one's.
    THIN = 1e-3  # The weight of a marked cell in the band, which is all that a thin part has.
    NOISE = 1e-4  # The variance of a colour that nothing explains.
    UNFORESEEN = 0.01  # The share of a colour's nearby variance that may lie in any direction.
    MASK = 40.0  # The precision of the mask as a guess at alpha, on its edge.
    AWAY = 6.0  # Away from the edge that precision is larger by this factor, or stray colours would be specks.
    SURE = 0.85  # In a second round, a cell with this much of one side's colour is a sample of that side.
    SNAP = 0.06  # Alpha within this of 0 or 1 is noise.
    SMOOTHED_BAND = 4  # Cells on either side of the edge in which earlier frames count.
    ROUNDS = 3  # The rounds of `running_mean`, which then spans 8 frames.
    MASK_MEMORY = 0.8  # The weight of a mask, as a share of the next one's. Errors of the flow add up.

    def __init__(self) -> None:
        super().__init__()
        self.matching = FrameMatching()

    def cell(self, frames: Tensor) -> int:
        """Return the side of a cell in pixels."""
        return max(min(frames.shape[2], frames.shape[3]) // self.CELLS, self.LEAST_CELL)

    def colour_model(self, terms: Tensor, weight: Tensor) -> _ColourModel:
        """Carry the colours and their products in `terms` from the cells that have a `weight` to all."""
        levels = [blur(terms * weight)]
        for _ in range(self.LEVELS):
            levels.append(blur(resize(levels[-1], (levels[-1].shape[2] + 1) // 2, (levels[-1].shape[3] + 1) // 2)))
        sums = levels.pop()
        while len(levels) > 0:
            finer = levels.pop()
            sums = finer.add(resize(sums, finer.shape[2], finer.shape[3]), alpha=self.FARTHER)
        means = sums[:, 1:] / (sums[:, :1] + 1e-12)
        return _ColourModel(means[:, :3], means[:, 3:] - _products(means[:, :3]))

    def fit_coefficients(
        self, front: _ColourModel, back: _ColourModel, alpha: Tensor, mask_precision: Tensor
    ) -> Tensor:
        """Return five weights that give a pixel's alpha: of its red, green and blue, of the mask, and a constant."""
        spread = front.spread * alpha.square() + back.spread * (1 - alpha).square()
        ridge = self.NOISE + self.UNFORESEEN * (spread[:, 0] + spread[:, 3] + spread[:, 5]).abs()
        direction = _solve_symmetric(spread, ridge, front.mean - back.mean)
        precision = (direction * (front.mean - back.mean)).sum(1, keepdim=True).clamp(min=0) + mask_precision
        constant = -(direction * back.mean).sum(1, keepdim=True)
        return torch.cat([direction, mask_precision, constant], 1) / precision

    def apply_coefficients(self, coefficients: Tensor, frames: Tensor, guess: Tensor) -> Tensor:
        alpha = torch.addcmul(coefficients[:, 4:], coefficients[:, 3:4], guess)
        for channel in range(3):
            alpha = alpha.addcmul(coefficients[:, channel, None], frames[:, channel, None])
        return ramp(alpha, self.SNAP, 1 - self.SNAP)

    def estimate_alpha(self, frames: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Return each frame's own `(n, 1, H, W)` alpha, and the object's and the background's colours on the grid."""
        step = self.cell(frames)
        samples = frames[:, :, step // 2 :: step, step // 2 :: step]
        alpha = masks[:, :, step // 2 :: step, step // 2 :: step]
        share = resize(masks, alpha.shape[2], alpha.shape[3])
        outside, inside = (1 - _near_cells(share, self.BAND - 1)).split(1, 1)
        band, guess = 1 - inside - outside, blur(alpha)

        mask_precision = self.MASK * (1 + self.AWAY * (2 * blur(blur(share), 2) - 1) ** 8)
        terms = torch.cat([torch.ones_like(alpha), samples, _products(samples)], 1)
        weights = [inside + self.THIN * (alpha + self.THIN * share), outside + self.THIN * (1 - alpha * share)]
        front, back = self.colour_model(terms, weights[0]), self.colour_model(terms, weights[1])
        coefficients = self.fit_coefficients(front, back, guess, mask_precision)
        alpha = self.apply_coefficients(coefficients, samples, guess)
        front = self.colour_model(terms, weights[0] + band * ramp(alpha, self.SURE, 1.0))
        back = self.colour_model(terms, weights[1] + band * ramp(1 - alpha, self.SURE, 1.0))
        coefficients = self.fit_coefficients(front, back, alpha, mask_precision) * band
        coefficients = torch.cat([coefficients[:, :3], coefficients[:, 3:4] + 1 - band, coefficients[:, 4:]], 1)

        alpha = self.apply_coefficients(resize(coefficients, frames.shape[2], frames.shape[3]), frames, blur(masks))
        return alpha, torch.cat([front.mean, back.mean], 1)

    def near_edge(self, masks: Tensor, like: Tensor) -> Tensor:
        """Return 1 near the edge of `masks`, and 0 far from it, at the size of `like`."""
        step = self.cell(masks)
        reached = _near_cells(resize(masks, masks.shape[2] // step, masks.shape[3] // step), self.SMOOTHED_BAND)
        return resize(blur(reached[:, :1] * reached[:, 1:]), like.shape[2], like.shape[3])

    def advance(
        self, state: MattingState | None, frames: Tensor, masks: Tensor, flow: Tensor | None = None
    ) -> tuple[MattingState, Cutout]:
        """Do `step` for one chunk, without checks. `flow` is as in `FrameMatching`."""
        frames = as_kernel_input(frames, frames)
        frames = frames / 255 if frames.dtype == torch.uint8 else frames
        masks = _coverage(masks[:, None], frames.dtype)
        last, motion = self.matching(None if state is None else state.frame, frames, flow)
        near, no_history = self.near_edge(masks, motion.flow), torch.jit.annotate(list[RunningMean], [])

        aligned = RunningMean(masks, self.MASK_MEMORY * near * motion.aligned, motion.flow)
        mask_history, masks = running_mean(no_history if state is None else state.masks, aligned, self.ROUNDS)
        alpha, sides = self.estimate_alpha(frames, masks)
        still = RunningMean(alpha, near * motion.still, None)
        alpha_history, alpha = running_mean(no_history if state is None else state.alpha, still, self.ROUNDS)

        # The two sides' colours, with what they leave unexplained of the pixel given to the object as far as it covers.
        front, back = resize(sides, frames.shape[2], frames.shape[3]).chunk(2, 1)
        colours = front.addcmul(alpha, torch.lerp(back, front, alpha).sub_(frames), value=-1)
        return MattingState(last, mask_history, alpha_history), Cutout(colours.clamp_(0, 1), alpha[:, 0])

    def run_chunks(
        self, state: MattingState | None, frames: Tensor, masks: Tensor
    ) -> tuple[MattingState | None, Cutout]:
        """Check the arguments of `step`, and take them a chunk at a time."""
        check_video(frames)
        shape = list(frames.shape)
        if list(masks.shape) != shape[:1] + shape[2:]:
            raise ValueError(f"expected masks of shape (T, H, W) for frames of {shape}, got {list(masks.shape)}")
        if state is not None and state.frame.shape[2:] != frames.shape[2:]:
            raise ValueError(f"expected frames of one size, got {shape[2:]} after {list(state.frame.shape[2:])}")
        count, chunk_length = frames.shape[0], self.frames_at_once(frames, 1, frames.shape[2] * frames.shape[3])
        fields: dict[str, Tensor] = {}
        for start in range(0, count, chunk_length):
            state, part = self.advance(state, frames[start : start + chunk_length], masks[start : start + chunk_length])
            if count <= chunk_length:
                return state, part
            write_rows(fields, {"colours": part.colours, "alpha": part.alpha}, start, count)
        return state, Cutout(fields["colours"], fields["alpha"])

    def step(self, state: MattingState | None, frames: Tensor, masks: Tensor) -> tuple[MattingState | None, Cutout]:
        """Do `forward` for a shot's next frames. Pass None with its first, and then the state that was returned."""
        with self.running():
            return self.run_chunks(state, frames, masks)

    def forward(self, frames: Tensor, masks: Tensor) -> Cutout:
        """Take `(T, 3, H, W)` frames, uint8 or float, and their `(T, H, W)` masks: bool, ids, 0 to 255 or 0 to 1."""
        return self.run_chunks(None, frames, masks)[1]
