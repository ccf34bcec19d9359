"""SAM 2.1: masks from prompts, and from the memory of other frames. It was trained on labelled masks."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import import_optional
from ..runtime.precision import half_precision
from .pretrained import weights_folder

DEFAULT = "facebook/sam2.1-hiera-tiny"
NO_POINT, INSIDE, TOP_LEFT, BOTTOM_RIGHT = -1, 1, 2, 3  # SAM's labels for the points of a prompt.


class Embedding(NamedTuple):
    """The features of `B` images at 1/4, 1/8 and 1/16 of SAM's size, and the positional encoding of the last."""

    fine: Tensor
    middle: Tensor
    coarse: Tensor
    positions: Tensor


class MaskCandidates(NamedTuple):
    """`K` candidate masks in each of `B` images.

    Attributes:
        logits: `(B, K, size / 4, size / 4)`.
        quality: `(B, K)`, the IoU with the truth that SAM predicts for each.
        presence: `(B, K)`, SAM's log-odds that the object is in the image at all.
    """

    logits: Tensor
    quality: Tensor
    presence: Tensor


@contextmanager
def _quiet(logging: ModuleType) -> Iterator[None]:
    """Keep transformers from printing a bar, and notes on the published config that no user can act on."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _all_masks(decoder: Any, logits: Tensor, quality: Tensor) -> tuple[Tensor, Tensor]:
    """Replaces the decoder's choice of one mask, and adds the three alternatives that it has computed anyway."""
    chosen, chosen_quality = type(decoder)._dynamic_multimask_via_stability(decoder, logits, quality)
    return torch.cat([chosen, logits[:, :, 1:]], 2), torch.cat([chosen_quality, quality[:, :, 1:]], 2)


class SAM2(nn.Module):
    """SAM 2's `embed`, `prompt`, `encode_memory` and `recall` on batches of square images, in `half_precision`.

    Args:
        source: a SAM 2 video model for transformers, as a name on the Hugging Face hub or a folder.
        size: the images' side, a multiple of 32. Multiples of 224 fill the encoder's windows without padding.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, source: str | Path = DEFAULT, size: int = 512) -> None:
        super().__init__()
        if size < 32 or size % 32:
            raise ValueError(f"expected a size that is a multiple of 32, got {size}")
        transformers = import_optional("transformers", "sam")
        with weights_folder(source, "--refine-from") as folder, _quiet(transformers.utils.logging):
            config = transformers.Sam2VideoConfig.from_pretrained(folder)
            config.image_size = config.prompt_encoder_config.image_size = size
            config.vision_config.backbone_feature_sizes = [[size // step] * 2 for step in (4, 8, 16)]
            config.memory_attention_rope_feat_sizes = [size // 16] * 2
            self.model, report = transformers.Sam2VideoModel.from_pretrained(
                folder, config=config, dtype=torch.float32, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError("it is no SAM 2 video model")
        decoder = self.model.mask_decoder
        decoder.dynamic_multimask_via_stability = True
        decoder._dynamic_multimask_via_stability = partial(_all_masks, decoder)
        self.size = size
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "SAM2":
        return super().train(False)  # Its dropout would make results random.

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        vars(self).pop("half_model", None)
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any) -> None:
        vars(self).pop("half_model", None)
        super()._load_from_state_dict(*args)

    @cached_property
    def half_model(self) -> Any:
        """A copy of the model with its weights in half precision, or autocast would convert them in every call."""
        model = copy.deepcopy(self.model)
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                layer.to(self.half_type())
        return model

    def half_type(self) -> torch.dtype | None:
        return None if self.mean.dtype == torch.float64 else half_precision(self.mean.device)

    @contextmanager
    def running(self) -> Iterator[Any]:
        """Yield the model to run, in the precision that suits its device."""
        half = self.half_type()
        with torch.autocast(self.mean.device.type, half, enabled=half is not None):
            yield self.model if half is None else self.half_model

    def embed(self, images: Tensor) -> Embedding:
        """Take `(B, 3, size, size)` RGB in [0, 1]."""
        with self.running() as model:
            out = model.vision_encoder((images.to(self.mean) - self.mean) / self.deviation, return_dict=True)
            (fine, middle, coarse), decoder = out.fpn_hidden_states, model.mask_decoder
            return Embedding(decoder.conv_s0(fine), decoder.conv_s1(middle), coarse, out.fpn_position_encoding[-1])

    def decode(
        self, image: Embedding, coarse: Tensor, points: Tensor, labels: Tensor, multimask: bool
    ) -> MaskCandidates:
        points, details = (points * self.size - 0.5).to(self.mean), [image.fine, image.middle]
        with self.running() as model:
            sparse, dense = model.prompt_encoder(points[:, None], labels[:, None], None, None)
            positions = model.get_image_wide_positional_embeddings().expand(len(coarse), -1, -1, -1)
            logits, quality, _, presence = model.mask_decoder(coarse, positions, sparse, dense, multimask, details)
        return MaskCandidates(logits[:, 0].float(), quality[:, 0].float(), presence.expand_as(quality)[:, 0].float())

    def prompt(self, image: Embedding, points: Tensor, labels: list[int]) -> MaskCandidates:
        """Return SAM's choice and three other masks for `(B, P, 2)` points, x and y in [0, 1], with `P` labels."""
        coarse = image.coarse + self.model.no_memory_embedding.view(-1, 1, 1)
        all_labels = torch.tensor(labels, device=points.device).expand(len(points), -1)
        return self.decode(image, coarse, points, all_labels, False)

    def encode_memory(self, image: Embedding, logits: Tensor, hard: bool = True) -> Tensor:
        """Return `(B, 2, tokens, C)`: the memory of one `(B, h, w)` mask in each image, and its positional encoding.

        SAM was trained on `hard` masks for the frames that were prompted, and on soft ones for its own predictions.
        """
        config, logits = self.model.config, F.interpolate(logits[:, None], [self.size] * 2, mode="bilinear")
        mask = logits > 0 if hard else logits.sigmoid()
        mask = mask.to(self.mean) * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        with self.running() as model:
            memory, positions = model.memory_encoder(image.coarse, mask)
        return torch.stack([memory.flatten(2).mT, positions.flatten(2).mT], 1)

    def recall(self, image: Embedding, memories: Tensor, ages: list[int] | None = None) -> MaskCandidates:
        """Find in each image the object of its `K` memories, `(B, K, 2, tokens, C)`.

        `ages` says how many frames before the image each was, up to 6. The default, 0, is a prompted frame.
        """
        ages = ages or [0] * memories.shape[1]
        age_encodings = self.model.memory_temporal_positional_encoding[[age - 1 for age in ages], 0]
        queries, positions = (grid.flatten(2).permute(2, 0, 1) for grid in (image.coarse, image.positions))
        memory = memories[:, :, 0].flatten(1, 2).transpose(0, 1)
        memory_positions = (memories[:, :, 1] + age_encodings).flatten(1, 2).transpose(0, 1)
        labels = torch.full([len(memories), 1], NO_POINT, device=queries.device)
        with self.running() as model:
            tokens = model.memory_attention(queries, memory, positions, memory_positions)[0]
        coarse = tokens.mT.reshape(image.coarse.shape)
        return self.decode(image, coarse, queries.new_zeros(len(memories), 1, 2), labels, True)
