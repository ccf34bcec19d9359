"""Writes a PNG for each frame."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from torchsal.results.record import FrameRecord, Writer

MAX_PALETTE_ID = 254  # The largest id in a palette PNG. DAVIS keeps 255 for pixels that are ignored.
MAX_GREY_ID = 2**16 - 1  # The largest id in a 16-bit PNG.
# DAVIS's colours: an index's bits go to red, green and blue in turn, from their highest bit down.
PALETTE = [
    sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for index in range(256) for channel in range(3)
]


def encode_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def encode_ids(ids: np.ndarray) -> bytes:
    """Return each pixel's id as an index into a palette, or as 16-bit grey where a palette is too small."""
    if (largest := ids.max()) > MAX_GREY_ID:
        raise ValueError(f"a PNG holds ids up to {MAX_GREY_ID}; use --save coco, or run parts with --start and --end")
    if largest > MAX_PALETTE_ID:
        return encode_png(ids.astype(np.uint16))
    image, file = Image.fromarray(ids.astype(np.uint8)), io.BytesIO()
    image.putpalette(PALETTE)
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


class PngWriter(Writer):
    """Writes each record's picture of this `name`. Several threads may write at once."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name, self.encode = os.fspath(folder), name, encode_ids if name == "ids" else encode_png
        self.last: tuple[np.ndarray | None, bytes] = None, b""
        folder.mkdir(exist_ok=True)

    def write(self, record: FrameRecord) -> None:
        (picture,), (last, data) = record.pictures[self.name], self.last
        if picture is not last:  # Frames in which nothing happens share one picture.
            self.last = _, data = picture, self.encode(picture)
        # Another program never sees half a picture. The paths are text, since a `Path` costs 20 calls.
        with open(hidden := f"{self.folder}/.{record.number}", "wb") as file:  # noqa: PTH123
            file.write(data)
        os.replace(hidden, f"{self.folder}/{record.stamp.name}.png")  # noqa: PTH105
