"""The layers. They hold no statistics and draw nothing, so they act alike in training and in use."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _is_autocasting() -> bool:
    """Return whether a fit has asked for half precision, which only the public convolution takes part in."""
    if torch.jit.is_scripting():
        return False
    return torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")


class Convolution(nn.Module):
    """A convolution that starts at zero and frozen, so that building it draws no random numbers."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, inputs, size, size), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)
        self.stride, self.padding = stride, size // 2

    def forward(self, maps: Tensor) -> Tensor:
        if torch.compiler.is_compiling() or _is_autocasting():
            return F.conv2d(maps, self.weight, self.bias, self.stride, self.padding)
        # Only this form forbids TF32 for one call. The public setting is that of every thread in the process.
        return torch._convolution(
            maps,
            self.weight,
            self.bias,
            stride=[self.stride, self.stride],
            padding=[self.padding, self.padding],
            dilation=[1, 1],
            transposed=False,
            output_padding=[0, 0],
            groups=1,
            benchmark=False,
            deterministic=False,
            cudnn_enabled=torch.backends.cudnn.enabled,
            allow_tf32=False,
        )


class Stem(Convolution):
    """A 1 x 1 convolution of several maps side by side. Its result has channels last, which is fastest."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, parts: list[Tensor]) -> Tensor:  # type: ignore[override]
        maps: Tensor = self.bias
        matrices = self.weight.flatten(1).mT.expand(parts[0].shape[0], -1, -1)
        weights = matrices.split([part.shape[1] for part in parts], 1)
        for index, part in enumerate(parts):  # A matrix product changes the layout for nothing.
            maps = torch.baddbmm(maps, part.flatten(2).mT, weights[index])
        return maps.unflatten(1, parts[0].shape[2:]).permute(0, 3, 1, 2)


class GlobalContext(nn.Module):
    """The bottom of a `UNet`: it tells each place of the whole frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.summary = Convolution(2 * width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return self.summary(torch.cat([maps.mean([2, 3], keepdim=True), maps.amax([2, 3], keepdim=True)], 1))


class UNetLevel(nn.Module):
    """Halve the size, look at that and at all smaller `widths`, and return what to add to the maps.

    `mode` is that of `interpolate`, on the way back.
    """

    def __init__(self, inputs: int, widths: list[int], mode: str) -> None:
        super().__init__()
        width, self.mode = widths[0], mode
        self.down, self.look = Convolution(inputs, width, stride=2), Convolution(width, width)
        self.below = UNetLevel(width, widths[1:], mode) if len(widths) > 1 else GlobalContext(width)
        self.merge, self.up = Convolution(width, width, 3 if len(widths) > 1 else 1), Convolution(width, inputs, 1)

    def forward(self, maps: Tensor) -> Tensor:
        smaller = self.look(self.down(maps).relu_()).relu_()
        smaller = self.merge((smaller + self.below(smaller)).relu_()).relu_()
        return F.interpolate(self.up(smaller), maps.shape[2:], mode=self.mode)


class UNet(nn.Module):
    """A U-Net whose `widths` are those of the given size and of each halving."""

    def __init__(self, inputs: int, widths: list[int], outputs: int, mode: str = "nearest") -> None:
        super().__init__()
        self.stem, self.below = Stem(inputs, widths[0]), UNetLevel(widths[0], widths[1:], mode)
        self.merge = Convolution(widths[0], outputs)

    def forward(self, planes: list[Tensor], extra: Tensor | None) -> Tensor:
        """`extra` is added to the first layer's output."""
        maps = self.stem(planes)
        maps = (maps if extra is None else maps + extra).relu_()
        return self.merge(self.below(maps).add_(maps).relu_()).relu_()


class OutlineNetwork(nn.Module):
    """From coarse maps, and planes of twice their size, to log-odds of four times their size."""

    def __init__(self, coarse: int, planes: int, width: int) -> None:
        super().__init__()
        self.up, self.stem = Convolution(coarse, width, 1), Stem(planes, width)
        self.look, self.merge, self.out = Convolution(width, width), Convolution(width, width), Convolution(width, 4, 1)

    def forward(self, coarse: Tensor, planes: Tensor) -> Tensor:
        context = F.interpolate(self.up(coarse), planes.shape[2:])
        maps = self.look(self.stem([planes]).add_(context).relu_()).relu_()
        return F.pixel_shuffle(self.out(self.merge(maps).add_(context).relu_()), 2)[:, 0]
