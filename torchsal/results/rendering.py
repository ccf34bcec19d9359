"""Makes the outputs' finished pictures on the device, a batch at a time, and brings them to the host."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchsal.counting.motion import MotionMeter
from torchsal.editing.matting import Matting, MattingState
from torchsal.io.frames import Stamp
from torchsal.io.source import Source
from torchsal.result import Batch, ObjectTable
from torchsal.results.overlay import OverlayBoxes, draw_overlay
from torchsal.results.record import Detection, FrameRecord
from torchsal.results.report.thumbnails import PREVIEW_SIDE, fit_size
from torchsal.results.videos.yuv_planes import PlaneLayout, RGBToYUV, round_to_uint8
from torchsal.runtime.chunks import Chunked, map_chunks
from torchsal.runtime.transfer import read_back
from torchsal.vision.frames import ResizeToBytes
from torchsal.vision.tensors import dilate_maps

DRAWN = {"overlay", "report"}  # The pictures that show the overlay.
CUT_OUT = {"rgba", "cutout", "prores"}  # The pictures that show the cutout.


class _CutoutRenderer(Chunked):
    """Returns `(n, 4, H, W)` uint8 RGB and straight alpha, which is 0 outside the `(H, W)` pixels that are `kept`.

    The background is blanked, or a player that ignores alpha would show it. A thin rim in the object's own colours
    stays, against dark fringes. Frames must come in order, since each is smoothed with those before it.
    """

    def __init__(self, kept: Tensor | None) -> None:
        super().__init__()
        self.matting, self.kept = Matting(), kept
        self.state: MattingState | None = None
        self.shot = 0

    def render(self, frames: Tensor, masks: Tensor, flow: Tensor | None = None) -> Tensor:
        self.state, (colours, alpha) = self.matting.advance(self.state, frames, masks, flow)
        alpha = (alpha if self.kept is None else alpha * self.kept.to(alpha.device))[:, None].mul(255).round_()
        with_rim = dilate_maps(dilate_maps(alpha)).clamp_(max=1).mul_(255)
        return round_to_uint8(torch.cat([colours.mul_(with_rim), alpha], 1))

    def forward(self, batch: Batch) -> Tensor:
        """Return a row for each frame, or one for all those of a blank `batch`."""
        frames = batch.frames
        if batch.blank or batch.shot != self.shot:
            self.state, self.shot = None, batch.shot
        if batch.blank:
            return frames.new_zeros(1, 4, *frames.shape[2:])
        flows = [] if batch.motion is None else [batch.motion.flow]
        size = self.frames_at_once(frames, 1, frames.shape[2] * frames.shape[3])
        return map_chunks(self.render, frames, batch.result.mask, *flows, size=size)


def _detections(tables: dict[str, np.ndarray]) -> list[list[Detection]]:
    """Return each frame's objects, from the fields of `ObjectTable` and any `motion`."""
    objects: list[list[Detection]] = [[] for _ in tables["areas"]]
    shown, names = tables["areas"].nonzero(), ("ids", "boxes", "areas", "confidence", "motion")
    columns = [tables[name][shown].tolist() for name in names if name in tables]
    for row, detection in zip(shown[0].tolist(), map(Detection, *columns), strict=True):
        objects[row].append(detection)
    return objects


def _detections_beyond(seen: ObjectTable | None) -> list[list[Detection]]:
    """Return the objects of each frame beyond one end of a part."""
    return [] if seen is None else _detections(dict(zip(seen._fields, read_back(*seen), strict=True)))


class Renderer(torch.nn.Module):
    """Turns each `Batch` of a stream into `FrameRecord`s. It waits for the device once, and once more for pictures.

    Args:
        source: what is streamed.
        pictures: the names of those to make. `maps`, `masks` and `ids` are one plane each, and `rgba` is one of BGRA
            pixels. `frame` is red, green and blue.
        videos: what each encoder takes, by its output: `overlay`, `report`, `cutout`, `prores` or `clips`.
        motion: whether to measure each object's.
        kept: `(H, W)` bool, the pixels that a cutout may show, if not all.
    """

    def __init__(
        self, source: Source, pictures: list[str], videos: dict[str, PlaneLayout], motion: bool, kept: Tensor | None
    ) -> None:
        super().__init__()
        self.source, self.names = source, [*pictures, *videos]
        self.meter = MotionMeter(float(source.rate)) if motion else None
        self.resize, self.cutout_renderer = ResizeToBytes(), _CutoutRenderer(kept)
        self.to_planes = torch.nn.ModuleDict({name: RGBToYUV(layout) for name, layout in videos.items()})

    def tables(self, batch: Batch) -> dict[str, np.ndarray]:
        fields = {"box": batch.result.boxes, "frame_confidence": batch.result.confidence}
        if batch.seen is not None and batch.ids is not None:
            fields |= batch.seen._asdict()
            if self.meter is not None and batch.blank:
                self.meter.restart(batch.shot)
                fields["motion"] = torch.zeros_like(batch.seen.confidence)
            elif self.meter is not None:
                numbers = batch.seen.ids * (batch.seen.areas > 0)
                fields["motion"] = self.meter.measure(batch.frames, batch.ids, numbers, batch.shot, batch.motion)
            if not batch.blank and not DRAWN.isdisjoint(self.names):
                fields["marked"] = batch.ids.count_nonzero()
        return dict(zip(fields, read_back(*fields.values()), strict=True))

    def picture(self, name: str, batch: Batch, images: Tensor) -> Sequence[Tensor]:
        """Return a picture's planes, each with a row for each frame, or one row if it is the same in all.

        `images` are the overlays or the cutouts if the picture shows those, and otherwise the frames.
        """
        rows = slice(1 if batch.blank else None)
        match name:
            case "maps":
                maps = batch.result.saliency[rows]
                length = self.resize.frames_at_once(maps, 1, maps[0].numel())
                return [map_chunks(lambda chunk: round_to_uint8(chunk.float() * 255), maps, size=length)]
            case "masks":
                return [batch.result.mask[rows].to(torch.uint8).mul_(255)]
            case "ids":
                assert batch.ids is not None
                return [batch.ids[rows]]
            case "frame":
                return images.unbind(1)
            case "rgba":
                red, green, blue, alpha = images.unbind(1)
                return [torch.stack([blue, green, red, alpha], 3)]
            case "report":
                size = fit_size(self.source.size, PREVIEW_SIDE)
                images = images if size == self.source.size else self.resize(images, *size)
        return self.to_planes[name](images)

    def pictures(self, batch: Batch, tables: dict[str, np.ndarray]) -> list[dict[str, list[np.ndarray]]]:
        """Return each frame's pictures. Frames whose picture is the same share its list."""
        images, count = dict.fromkeys(self.names, batch.frames), len(batch.anchors)
        if "marked" in tables and batch.ids is not None:
            shown = tables["areas"].nonzero()
            marks = OverlayBoxes(shown[0], tables["ids"][shown], tables["boxes"][shown])
            images |= dict.fromkeys(DRAWN, draw_overlay(batch.frames, batch.ids, marks, int(tables["marked"])))
        if not CUT_OUT.isdisjoint(self.names):
            images |= dict.fromkeys(CUT_OUT, self.cutout_renderer(batch))
        planes_by_name = {name: self.picture(name, batch, images[name]) for name in self.names}
        all_planes = [plane for planes in planes_by_name.values() for plane in planes]
        on_host = iter(read_back(*all_planes) if all_planes else ())
        by_frame: list[dict[str, list[np.ndarray]]] = [{} for _ in range(count)]
        for name, planes in planes_by_name.items():
            rows = list(map(list, zip(*[next(on_host) for _ in planes], strict=True)))
            for frame_pictures, row in zip(by_frame, rows * (count // len(rows)), strict=True):
                frame_pictures[name] = row
        return by_frame

    @torch.no_grad()
    def forward(self, batch: Batch, stamps: Sequence[Stamp]) -> list[FrameRecord]:
        tables = self.tables(batch)
        objects = _detections(tables) if "areas" in tables else [[] for _ in stamps]
        boxes = [box if any(box) else None for box in tables["box"].tolist()]
        numbers, shots = map(self.source.frame_index, stamps), [batch.shot] * len(stamps)
        confidence, pictures = tables["frame_confidence"].tolist(), self.pictures(batch, tables)
        records = list(map(FrameRecord, numbers, stamps, boxes, confidence, shots, batch.anchors, objects, pictures))
        records[0] = records[0]._replace(before=_detections_beyond(batch.before))
        records[-1] = records[-1]._replace(after=_detections_beyond(batch.after))
        return records
