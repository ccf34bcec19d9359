"""Writes a PNG for each frame."""

import io
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from torchsal.results.record import Record

MOST_IN_PALETTE = 254  # DAVIS keeps 255 for pixels that are ignored.
MOST_IN_GREY = 2**16 - 1
# DAVIS's colours: an index's bits go to red, green and blue in turn, from their highest bit down.
PALETTE = [
    sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for index in range(256) for channel in range(3)
]


def png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def ids_png(record: Record) -> bytes:
    """Return each pixel's id as an index into a palette, or as 16-bit grey where a palette is too small."""
    assert record.ids is not None
    largest = max((one.id for one in record.objects), default=0)
    if largest > MOST_IN_GREY:
        raise ValueError(f"a PNG holds ids up to {MOST_IN_GREY}; use --save coco, or run parts with --start and --end")
    if largest > MOST_IN_PALETTE:
        return png(record.ids.astype(np.uint16))
    image, file = Image.fromarray(record.ids.astype(np.uint8)), io.BytesIO()
    image.putpalette(PALETTE)
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


class Pictures:
    """A `Writer` of what `encode` makes of each record."""

    def __init__(self, folder: Path, encode: Callable[[Record], bytes]) -> None:
        self.folder, self.encode = folder, encode
        folder.mkdir()

    def write(self, record: Record) -> None:
        (self.folder / f"{record.stamp.name}.png").write_bytes(self.encode(record))

    def finish(self) -> None:
        """Each file is complete once it is written."""

    close = finish
