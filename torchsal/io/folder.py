"""Reads a folder of frames."""

from collections.abc import Generator
from fractions import Fraction
from pathlib import Path

import torch
from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.io.images import images_by_stem, read_image
from torchsal.io.source import Stamp, describe_size


class FolderSource:
    """The images in a folder, in natural order, shown at `rate` frames a second. See `Source`."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self.path, self.rate = path, rate
        self.files = list(images_by_stem(path).values())
        if not self.files:
            raise FileError(f"{path}: the folder holds no frames; for a folder of videos, use `torchsal batch`")
        self.first, self.count = 0, len(self.files)
        _, height, width = read_image(self.files[0]).shape
        self.size = height, width

    def frames(self) -> Generator[tuple[Stamp, Tensor], None, None]:
        for index, path in enumerate(self.files):
            image = read_image(path)
            if image.shape[1:] != self.size:
                raise FileError(
                    f"{path}: frames of mixed sizes; this one is {describe_size(image.shape[1:])} "
                    f"but {self.files[0].name} is {describe_size(self.size)}"
                )
            yield Stamp(path.stem, index / self.rate, 1 / self.rate), torch.from_numpy(image)
