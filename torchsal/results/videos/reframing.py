"""Writes `reframe.mp4` and `reframe.csv`."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torchsal.editing.framing import Reframer
from torchsal.io.errors import FileError
from torchsal.io.frame_size import describe_size
from torchsal.io.frames import Stamp
from torchsal.io.source import Source
from torchsal.io.threads import BoundedThreadPool, prefetch_batches
from torchsal.io.uploading import FrameUploader
from torchsal.results.record import FrameRecord
from torchsal.results.tables.csv_files import Table, frame_cells, pixel_cells
from torchsal.results.videos.encoder import H264, VideoWriter
from torchsal.results.videos.interlacing import PROGRESSIVE
from torchsal.results.videos.timing import Timing
from torchsal.results.videos.yuv_planes import RGBToYUV, round_to_uint8
from torchsal.runtime.transfer import read_back, send

REFRAME_ENCODING = H264._replace(options=H264.options | {"preset": "veryfast", "crf": "17"})
CUBIC_A = -0.75  # The parameter of the bicubic kernel, as in OpenCV.


def _cubic(distance: np.ndarray) -> np.ndarray:
    near = ((CUBIC_A + 2) * distance - (CUBIC_A + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, CUBIC_A * (((distance - 5) * distance + 8) * distance - 4))


def _crop_axis(frames: Tensor, starts: np.ndarray, axis: int, length: int) -> Tensor:
    """Return `length` pixels along an `axis` of `(n, 3, H, W)` frames, from `starts`, which may be fractions."""
    whole, taps = np.floor(starts).astype(np.int64), np.arange(-1, 3) if (starts % 1).any() else np.arange(1)
    if len(taps) == 1 and not whole.any():
        return frames.narrow(axis, 0, length)
    indices = (whole[:, None] + np.arange(taps[0], length + taps[-1])).clip(0, frames.shape[axis] - 1)
    shape = list(frames.shape)
    shape[axis] = indices.shape[1]
    strip = frames.gather(axis, send(indices, frames.device)[:, None].unsqueeze(5 - axis).expand(shape)).float()
    weights = send(_cubic(np.abs(taps[:, None] - starts % 1)).astype(np.float32), frames.device)[..., None, None, None]
    shifted = strip.narrow(axis, 0, length) * weights[0]
    for tap in range(1, len(taps)):
        shifted.addcmul_(strip.narrow(axis, tap, length), weights[tap])
    return shifted


def crop_frames(frames: Tensor, corners: np.ndarray, size: Sequence[int]) -> Tensor:
    """Return the crops of `size` whose top left `corners` are `(n, 2)` x and y, as uint8."""
    crops = _crop_axis(_crop_axis(frames, corners[:, 0], 3, size[1]), corners[:, 1], 2, size[0])
    return round_to_uint8(crops.clamp_(0, 255)) if crops.is_floating_point() else crops


def resize_fields(pictures: Tensor, size: tuple[int, int], fields: int) -> Tensor:
    """Resize `(n, 3, H, W)` uint8 pictures, each of their 1 or 2 `fields` by itself."""
    if pictures.shape[2:] == size:
        return pictures
    separated = pictures.unflatten(2, [-1, fields]).transpose(2, 3).flatten(1, 2).float()
    separated = F.interpolate(separated, [size[0] // fields, size[1]], mode="bicubic", antialias=True)
    return round_to_uint8(separated.clamp_(0, 255)).unflatten(1, [3, fields]).transpose(2, 3).flatten(2, 3)


class ReframeWriter(Table):
    """Plans the crops once it has seen every frame. It then reads the frames again, and crops on `device`.

    With a `size`, a height and a width, the video is scaled to that. The table stays in the source's pixels.
    """

    header = ("frame", "time", "x1", "y1", "x2", "y2")

    def __init__(
        self,
        path: Path,
        source: Source,
        timing: Timing,
        aspect: str,
        size: tuple[int, int] | None,
        device: torch.device,
    ) -> None:
        self.video_path, self.source, self.timing, self.reframer = path, source, timing, Reframer(source.size, aspect)
        self.device, self.size = device, size or self.reframer.size
        self.fields = 1 if timing.field_order == PROGRESSIVE else 2
        if size and size[0] % (2 * self.fields):
            need = f"--size {describe_size(size)} needs a height that divides by 4"
            raise FileError(f"{source.path}: is interlaced, so {need}")
        super().__init__(path.with_suffix(".csv"))

    def write(self, record: FrameRecord) -> None:
        self.reframer.add(record.ids, record.shot)

    def finish(self) -> None:
        source, planned = self.source, self.reframer.crops(float(self.source.rate))
        if self.fields == 2:  # Any other shift than by pairs of rows mixes the two fields.
            planned[:, 1::2] = (planned[:, 1::2] - planned[:, 1:2] % 2).round()
        with (
            closing(VideoWriter(self.video_path, self.size, self.timing, REFRAME_ENCODING, source)) as video,
            closing(FrameUploader(source.size, self.device)) as upload,
            closing(source.stored_frames()) as stored,
            BoundedThreadPool(2) as worker,
        ):

            def encode(stamps: list[Stamp], crops: np.ndarray, planes: list[np.ndarray]) -> None:
                for stamp, crop, *frame_planes in zip(stamps, crops, *planes, strict=True):
                    self.add_row(stamp, *frame_cells(stamp), *pixel_cells(crop))
                    video.write_planes(stamp, frame_planes)

            to_planes, remaining = RGBToYUV(video.layout), iter(planned)
            pixels = max(height * width for height, width in (source.size, self.size))
            length = to_planes.frames_at_once(torch.empty(0, device=self.device), 1, pixels)
            with closing(prefetch_batches(stored, length)) as batches:
                for batch in batches:
                    crops, frames = np.stack(list(islice(remaining, len(batch)))), [frame.pixels for frame in batch]
                    pictures = crop_frames(upload(frames), crops[:, :2], self.reframer.size)
                    pictures = resize_fields(pictures, self.size, self.fields)
                    worker.put(encode, [frame.stamp for frame in batch], crops, read_back(*to_planes(pictures)))
            worker.drain()
            video.finish()
        super().finish()
