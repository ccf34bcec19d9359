"""Our maps, while SAM 2's outlines take their place, one object after another."""

import torch
from torch import Tensor

from ...ops import resize
from ...vision.batched import grow
from .crops import placed, snapped
from .outlining import Answer


class Canvas:
    """Holds the `rest` of the `(T, h, w)` `maps` of a `video`, and what has been `outlined`, in frames of `size`.

    `firm` has the ids on the objects, and `around` the same as far as our map gives way.
    """

    TAKEN = 0.7  # An object is a part of a larger one where that one's outline covers this share of it.

    def __init__(self, maps: Tensor, video: Tensor, firm: Tensor, around: Tensor, size: tuple[int, ...]) -> None:
        self.maps, self.video, self.firm, self.around = maps, video, firm, around
        self.rest, self.outlined = maps.clone(), maps.new_zeros(len(maps), *size)
        self.covered = torch.zeros_like(maps)  # `outlined`, at the size of the maps.

    def own(self, number: int) -> Tensor:
        return self.maps * (self.firm == number)

    def drop(self, number: int, frames: list[int]) -> list[bool]:
        """Wipe an object from `frames`, and from those where the outlines so far take it in. Returns which were."""
        own = self.own(number)
        dropped = (own * self.covered).sum([1, 2]) > self.TAKEN * own.sum([1, 2])
        if frames:
            dropped[frames] = True
        self.rest.masked_fill_((self.around == number) & dropped[:, None, None], 0)
        return dropped.tolist()

    def attached(self, number: int) -> list[int]:
        """Return the frames in which an object touches one that has given way to its outline."""
        touches = (grow(self.own(number)) > 0.5) & (self.maps - self.rest > 0.5)
        return touches.flatten(1).any(1).nonzero().flatten().tolist()

    def paste(self, number: int, answers: list[Answer], shares: Tensor) -> None:
        """Let an object's `answers`, each for another frame, take over from our map by their `shares`."""
        frames = torch.tensor([answer.place.frame for answer in answers], device=self.maps.device)
        chances = torch.stack([placed(one.logits, one.place.window, self.outlined.shape[1:]) for one in answers])
        shares = shares[:, None, None]
        outlined = torch.maximum(self.outlined[frames], shares * snapped(chances, self.video[frames]))
        self.outlined[frames] = outlined
        self.covered[frames] = resize(outlined[:, None], *self.maps.shape[1:])[:, 0]
        self.rest[frames] *= 1 - shares * (self.around[frames] == number)

    def finished(self) -> Tensor:
        rest = resize(self.rest[:, None], *self.outlined.shape[1:])[:, 0]
        return torch.maximum(self.outlined, rest, out=self.outlined)
