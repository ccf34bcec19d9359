"""The model's maps, while SAM 2's masks replace one object after another."""

import torch
from torch import Tensor

from ...ops import resize
from ...vision.tensors import dilate_maps
from .crops import paste_logits, snap_to_edges
from .tracker import CropMask


class RefinementCanvas:
    """Holds what `remains` of the `(T, h, w)` `maps` of a `video`, and SAM's `masks` so far, in frames of `size`.

    `ids` are those of the objects in the maps. `halo_ids` reach as far around each object as its map gives way to SAM.
    """

    PART_COVERAGE = 0.7  # An object is a part of a larger one where SAM's mask of that covers this share of it.

    def __init__(self, maps: Tensor, video: Tensor, ids: Tensor, halo_ids: Tensor, size: tuple[int, ...]) -> None:
        self.maps, self.video, self.ids, self.halo_ids = maps, video, ids, halo_ids
        self.remains, self.masks = maps.clone(), maps.new_zeros(len(maps), *size)
        self.small_masks = torch.zeros_like(maps)

    def object_maps(self, target: int) -> Tensor:
        return self.maps * (self.ids == target)

    def drop(self, target: int, frames: list[int]) -> list[bool]:
        """Erase an object from `frames`, and from those where it is a part. Returns for each frame whether it was."""
        maps = self.object_maps(target)
        dropped = (maps * self.small_masks).sum([1, 2]) > self.PART_COVERAGE * maps.sum([1, 2])
        if frames:
            dropped[frames] = True
        self.remains.masked_fill_((self.halo_ids == target) & dropped[:, None, None], 0)
        return dropped.tolist()

    def drop_parts(self, target: int, masks: list[CropMask], nearest: dict[int, int]) -> list[CropMask]:
        """Erase an object where it is a part, and return its other `masks`. `nearest` is `RoughObject.frames`."""
        touching = []
        if not masks:  # It is no object to SAM. Where it touches one that is, it is the smoke or the shadow of that.
            touches = (dilate_maps(self.object_maps(target)) > 0.5) & (self.maps - self.remains > 0.5)
            touching = touches.flatten(1).any(1).nonzero().flatten().tolist()
        dropped = self.drop(target, touching)
        return [mask for mask in masks if not dropped[mask.crop.frame] and not dropped[nearest[mask.crop.frame]]]

    def paste(self, target: int, masks: list[CropMask], weights: Tensor) -> None:
        """Replace an object's maps by its `masks`, each of another frame, as far as their `weights` from 0 to 1 say."""
        frames = torch.tensor([mask.crop.frame for mask in masks], device=self.maps.device)
        pasted = torch.stack([paste_logits(mask.logits, mask.crop.window, self.masks.shape[1:]) for mask in masks])
        weights = weights[:, None, None]
        union = torch.maximum(self.masks[frames], weights * snap_to_edges(pasted, self.video[frames]))
        self.masks[frames] = union
        self.small_masks[frames] = resize(union[:, None], *self.maps.shape[1:])[:, 0]
        self.remains[frames] *= 1 - weights * (self.halo_ids[frames] == target)

    def finish(self) -> Tensor:
        """Return the refined maps: SAM's masks, and what remains of the model's."""
        remains = resize(self.remains[:, None], *self.masks.shape[1:])[:, 0]
        return torch.maximum(self.masks, remains, out=self.masks)
