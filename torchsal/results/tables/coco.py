"""Writes `coco.json`, without holding it in memory."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from torchsal.errors import import_optional
from torchsal.io.source import Source
from torchsal.results.record import FrameRecord, Writer

OPENING = '{"info": {"description": "torchsal"}, "categories": [{"id": 1, "name": "object"}], "annotations": ['


class CocoWriter(Writer):
    """An image for each frame, and an annotation with a run-length mask and a `track_id` for each object in it.

    The images of a folder keep their files' names. A video's frames are named as its masks are.
    """

    def __init__(self, path: Path, source: Source) -> None:
        self.names = {file.stem: file.name for file in source.files} if source.path.is_dir() else {}
        self.mask_api = import_optional("pycocotools.mask", "coco")
        self.file, self.images = path.open("w"), tempfile.TemporaryFile("w+", dir=path.parent)  # noqa: SIM115
        self.file.write(OPENING)
        self.annotation_count = 0

    def write(self, record: FrameRecord) -> None:
        height, width = record.ids.shape
        name = self.names.get(record.stamp.name, f"{record.stamp.name}.png")
        image = {"id": record.number + 1, "file_name": name, "height": height, "width": width}
        self.images.write((",\n" if self.images.tell() else "\n") + json.dumps(image))
        for detection in record.objects:
            rle = self.mask_api.encode(np.asfortranarray(record.ids == detection.id, np.uint8))
            x1, y1, x2, y2 = detection.box
            self.annotation_count += 1
            annotation = {
                "id": self.annotation_count,
                "image_id": image["id"],
                "category_id": 1,
                "track_id": detection.id,
                "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": detection.area,
                "score": round(detection.confidence, 4),
                "iscrowd": 0,
                # Where CVAT looks. With `keyframe` it would make tracks of masks, which it cannot open.
                "attributes": {"track_id": detection.id},
            }
            self.file.write((",\n" if self.annotation_count > 1 else "\n") + json.dumps(annotation))

    def finish(self) -> None:
        self.file.write('], "images": [')
        self.images.seek(0)
        shutil.copyfileobj(self.images, self.file)
        self.file.write("]}\n")
        self.close()

    def close(self) -> None:
        self.images.close()
        self.file.close()
