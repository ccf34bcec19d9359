"""Self-supervised DINOv2 features."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import import_optional
from ..ops import resize
from ..runtime.precision import has_fast_bfloat16
from .pretrained import weights_folder

DEFAULT_MODEL = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
DEFAULT_CHECKSUM = 721.48
"""The sum of the weights of the default model's last layer norm."""


class DINOv2(nn.Module):
    """Turn `(B, 3, H, W)` RGB in [0, 1] into a `(B, C, h, w)` map of patch features, in half precision where fast.

    Args:
        source: a timm DINOv2 model with registers, as a name on the Hugging Face hub or a folder.
        patches: about how many patches a frame is resized to.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, source: str | Path = DEFAULT_MODEL, patches: int = 1032) -> None:
        super().__init__()
        timm = import_optional("timm", "semantic")
        with weights_folder(source, "--features-from") as folder:
            model = timm.create_model(f"local-dir:{folder}", pretrained=True)
            prefix = torch.cat([model.cls_token, model.reg_token], 1)
        self.embed, self.blocks, self.norm = model.patch_embed.proj, model.blocks, model.norm
        self.prefix = nn.Parameter(prefix)
        self.positions = nn.Parameter(model.pos_embed.mT.unflatten(2, model.patch_embed.grid_size).contiguous())
        self.register_buffer("mean", torch.tensor(model.pretrained_cfg["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(model.pretrained_cfg["std"]).view(3, 1, 1))
        self.patches, self.patch_size = patches, self.embed.kernel_size[0]
        self.requires_grad_(False).eval()

    def is_default(self) -> bool:
        """Whether these are the weights of `DEFAULT_MODEL`, wherever they were loaded from."""
        return abs(float(self.norm.weight.sum()) - DEFAULT_CHECKSUM) < 0.05

    def encode(self, image: Tensor) -> Tensor:
        """Run the transformer on a normalised image whose sides are multiples of the patch size."""
        grid = self.embed(image)
        grid = grid + F.interpolate(self.positions, grid.shape[2:], mode="bicubic", antialias=True)
        tokens = torch.cat([self.prefix.expand(grid.shape[0], -1, -1), grid.flatten(2).mT], 1)
        return self.norm(self.blocks(tokens))[:, self.prefix.shape[1] :].mT.reshape(grid.shape)

    @torch.jit.unused
    def encode_on_cpu(self, image: Tensor) -> Tensor:
        """Gradients, float64 and traced graphs, which may run on another processor, keep the full precision."""
        has_gradient = torch.is_grad_enabled() and (image.requires_grad or self.prefix.requires_grad)
        is_plain = image.dtype == torch.float32 and not has_gradient and not torch.compiler.is_compiling()
        with torch.autocast("cpu", torch.bfloat16, is_plain and has_fast_bfloat16("cpu")):
            return self.encode(image)

    def forward(self, frames: Tensor) -> Tensor:
        rows = max(int(math.sqrt(self.patches * frames.shape[2] / frames.shape[3]) + 0.5), 1)
        image = resize(frames, rows * self.patch_size, max(self.patches // rows, 1) * self.patch_size)
        image = ((image - self.mean) / self.deviation).to(self.prefix.dtype)
        if image.is_cuda:
            with torch.autocast("cuda", torch.float16):
                features = self.encode(image)
        elif torch.jit.is_scripting():
            features = self.encode(image)
        else:
            features = self.encode_on_cpu(image)
        return features.to(frames.dtype)
