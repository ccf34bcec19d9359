"""Writes `coco.json`, without holding it in memory."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from torchsal.errors import optional
from torchsal.io.source import Source
from torchsal.results.record import FrameRecord

OPENING = '{"info": {"description": "torchsal"}, "categories": [{"id": 1, "name": "object"}], "annotations": ['


class CocoWriter:
    """An image for each frame, and an annotation with a run-length mask and a `track_id` for each object in it.

    The images of a folder keep their files' names. A video's frames are named as its masks are.
    """

    def __init__(self, path: Path, source: Source) -> None:
        self.names = {file.stem: file.name for file in source.files} if source.path.is_dir() else {}
        self.masks = optional("pycocotools.mask", "coco")
        self.file, self.images = path.open("w"), tempfile.TemporaryFile("w+", dir=path.parent)  # noqa: SIM115
        self.file.write(OPENING)
        self.annotations = 0

    def write(self, record: FrameRecord) -> None:
        height, width = record.ids.shape
        name = self.names.get(record.stamp.name, f"{record.stamp.name}.png")
        image = {"id": record.number + 1, "file_name": name, "height": height, "width": width}
        self.images.write((",\n" if self.images.tell() else "\n") + json.dumps(image))
        for one in record.objects:
            runs = self.masks.encode(np.asfortranarray(record.ids == one.id, np.uint8))
            x1, y1, x2, y2 = one.box
            self.annotations += 1
            annotation = {
                "id": self.annotations,
                "image_id": image["id"],
                "category_id": 1,
                "track_id": one.id,
                "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": one.area,
                "score": round(one.confidence, 4),
                "iscrowd": 0,
                # Where CVAT looks. With `keyframe` it would make tracks of masks, which it cannot open.
                "attributes": {"track_id": one.id},
            }
            self.file.write((",\n" if self.annotations > 1 else "\n") + json.dumps(annotation))

    def finish(self) -> None:
        self.file.write('], "images": [')
        self.images.seek(0)
        shutil.copyfileobj(self.images, self.file)
        self.file.write("]}\n")
        self.close()

    def close(self) -> None:
        self.images.close()
        self.file.close()
