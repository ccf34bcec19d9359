"""Segmenting objects in crops of frames with SAM 2, from prompts or from the memory of other frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...runtime.transfer import read_back
from ...vision.sam2 import SAM2, Embedding, MaskCandidates
from .crops import UnitBox, pad_window, resized_crop, unit_boxes
from .prompting import ChosenMasks, MapPrompter


class ObjectCrop(NamedTuple):
    """The `window` of a `(3, H, W)` `image` in which SAM looks for one object.

    The other fields are for the caller's own use: the numbers of the `frame` and the `target`, and a `rough_map` of it.
    """

    image: Tensor
    window: UnitBox
    frame: int = 0
    target: int = 0
    rough_map: Tensor | None = None


class CropMask(NamedTuple):
    """SAM's mask in one `crop`. `logits`, `quality`, `coverage` and `is_whole` are one row of `ChosenMasks`.

    Attributes:
        embedding: the fields of the crop's `Embedding`, for `decode_again` and `encode_memories`.
        box: the mask's box in the frame, or None if the mask is empty.
        wider: a larger window, or None if the crop's own does not cut the mask off.
    """

    crop: ObjectCrop
    embedding: Sequence[Tensor]
    logits: Tensor
    quality: float
    coverage: float
    is_whole: bool
    box: UnitBox | None
    wider: UnitBox | None


MaskDecoder = Callable[[list[ObjectCrop], Embedding], ChosenMasks]
"""Prompts or recalls in a batch of crops, and chooses one mask for each."""


def _batch_embedding(masks: list[CropMask]) -> Embedding:
    return Embedding(*map(torch.cat, zip(*(mask.embedding for mask in masks), strict=True)))


@dataclass
class SAM2Tracker:
    """Runs `sam` on `batch_size` crops at a time, of any objects and frames. Windows lie on a pixel grid of `size`.

    The caller decides where to look, which of SAM's candidates to take, and which masks to remember.
    """

    sam: SAM2
    prompter: MapPrompter
    size: torch.Size
    batch_size: int = 1

    WIDENINGS = 2  # A window that cuts off its mask is widened up to this many times.
    CUT_OFF = 0.015  # A mask is cut off where it covers more than this share of a side of its window.
    GROWTH = 0.7  # A side that cuts a mask off moves outwards by this share of the window.
    ABSENT = -20.0  # The logit of every pixel where SAM finds the object absent.

    def batches(self, items: list) -> list[list]:
        return [items[start : start + self.batch_size] for start in range(0, len(items), self.batch_size)]

    def embed(self, crops: list[ObjectCrop]) -> Embedding:
        return self.sam.embed(torch.cat([resized_crop(crop.image, crop.window, self.sam.size) for crop in crops]))

    def crop_maps(self, crops: list[ObjectCrop], maps: Iterable[Tensor]) -> Tensor:
        """Cut each crop's window out of an `(h, w)` map of its frame, and stack them at the size of SAM's masks."""
        pairs = zip(crops, maps, strict=True)
        return torch.cat([resized_crop(rough[None], crop.window, self.sam.size // 4)[0] for crop, rough in pairs])

    def prompt(
        self, crops: list[ObjectCrop], embedding: Embedding, maps: Iterable[Tensor], allow_wholes: bool
    ) -> ChosenMasks:
        """Return the objects that rough `(h, w)` maps of the crops' frames mark."""
        return self.prompter(self.sam, embedding, self.crop_maps(crops, maps), allow_wholes)

    def recall(
        self, embedding: Embedding, memories: Tensor, may_be_absent: list[bool], ages: list[int] | None = None
    ) -> MaskCandidates:
        """As `SAM2.recall`, but the masks are empty where the object `may_be_absent` and SAM finds that it is."""
        candidates = self.sam.recall(embedding, memories, ages)
        absent = candidates.presence < 0
        if not all(may_be_absent):
            absent &= absent.new_tensor(may_be_absent)[:, None]
        return candidates._replace(logits=candidates.logits.masked_fill(absent[..., None, None], self.ABSENT))

    def decode(self, crops: list[ObjectCrop], embedding: Embedding, decoder: MaskDecoder) -> Iterator[CropMask]:
        """Yield the `decoder`'s mask in each crop of one batch."""
        logits, *scores = decoder(crops, embedding)
        masks = logits > 0
        sides = [side.float().mean(1) for side in (masks[:, :, 0], masks[:, 0], masks[:, :, -1], masks[:, -1])]
        tables = read_back(unit_boxes(masks.float()), torch.stack(sides, 1) > self.CUT_OFF, *scores)
        for row, crop in enumerate(crops):
            inner, is_cut, quality, coverage, is_whole = (table[row].tolist() for table in tables)
            window = crop.window
            lengths = [window[2] - window[0], window[3] - window[1]] * 2
            box = [window[side % 2] + inner[side] * lengths[side] for side in range(4)] if inner[2] else None
            padded = pad_window(window, [self.GROWTH * lengths[side] * is_cut[side] for side in range(4)], self.size)
            wider, fields = None if padded == window else padded, [field[row : row + 1] for field in embedding]
            yield CropMask(crop, fields, logits[row], quality, coverage, is_whole, box, wider)

    def segment(self, crops: list[ObjectCrop], decoder: MaskDecoder) -> Iterator[CropMask]:
        """Yield the mask in each crop, in any order. A window that cuts off its mask is widened and segmented again."""
        for attempt in range(self.WIDENINGS + 1):
            widened = []
            for batch in self.batches(crops):
                for mask in self.decode(batch, self.embed(batch), decoder):
                    if mask.wider is None or attempt == self.WIDENINGS:
                        yield mask
                    else:
                        widened.append(mask.crop._replace(window=mask.wider))
            crops = widened

    def decode_again(self, masks: list[CropMask], decoder: MaskDecoder) -> Iterator[CropMask]:
        """Yield another `decoder`'s masks in the same crops, without embedding those again."""
        for batch in self.batches(masks):
            yield from self.decode([mask.crop for mask in batch], _batch_embedding(batch), decoder)

    def encode_memories(self, masks: list[CropMask], hard: bool = True) -> Iterator[Tensor]:
        """Yield SAM's memory of each mask. See `SAM2.encode_memory`."""
        for batch in self.batches(masks):
            yield from self.sam.encode_memory(_batch_embedding(batch), torch.stack([m.logits for m in batch]), hard)
