"""Real clips whose objects are told apart, by masks with ids or by MOTChallenge's boxes, whose masks are SAM 2's."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ...io.labels.masks import read_ids
from ...vision.sam2 import SAM2
from ..arguments import best_device
from ..labelled import COVERED, LabelledClip, downscale, read_frames
from ..model_labels import masks_from_boxes, read_boxes
from ..scenes.assets import ObjectSprite, add_pose

SHORT_SIDE = 400  # Larger frames are shrunk to this many pixels on their short side.
SPRITE_POSES = 16  # A cutout that has this many poses takes no more.


class InstanceClip(NamedTuple):
    """A real clip with its objects.

    Attributes:
        clip: the frames, and the masks of all objects together.
        ids: for each labelled frame, the `(H, W)` uint8 id of each pixel.
        boxes: `(T, K, 4)` around each whole object, if the set has boxes. An absent object has zeros.
    """

    clip: LabelledClip
    ids: dict[int, np.ndarray]
    boxes: np.ndarray | None


def _write_masks(frames: list[np.ndarray], boxes: np.ndarray, folder: Path) -> None:
    """Write the masks of the frames that have none in `folder` yet."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [number for number in range(len(frames)) if not (folder / f"{number:05}.png").exists()]
    if missing:
        sam = SAM2().to(best_device())
        for number in missing:
            cv2.imwrite(str(folder / "partial.png"), masks_from_boxes(sam, frames[number], boxes[number]))
            (folder / "partial.png").replace(folder / f"{number:05}.png")


def read_instance_clip(video: Path, mask_cache: Path) -> InstanceClip:
    """Read `SET/videos/NAME.*`, with `SET/masks/NAME/*.png` or else `SET/tracks/NAME.txt`.

    The masks that SAM 2 makes from the boxes of such tracks are kept in `mask_cache`.
    """
    folder, name, frames = video.parents[1], video.stem, read_frames(video, SHORT_SIDE)
    boxes, labels = None, folder / "masks" / name
    if not labels.exists():
        boxes = read_boxes(video, frames)
        labels = mask_cache / folder.name / name
        _write_masks(frames, boxes, labels)
    ids = {
        int(path.stem): downscale(read_ids(path).clip(0).astype(np.uint8), SHORT_SIDE, cv2.INTER_NEAREST_EXACT)
        for path in sorted(labels.glob("[0-9]*.png"))
    }
    masks = {number: np.uint8(COVERED) * (frame_ids > 0) for number, frame_ids in ids.items()}
    return InstanceClip(LabelledClip(name, frames, masks), ids, boxes)


def _isolated_masks(ids: np.ndarray, boxes: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield the mask of each object that is a whole blob, clear of the edges, and looks like one person or car.

    If the frame's true `boxes` are known, the mask must be nearly as high as its box.
    """
    closed = cv2.morphologyEx((ids > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    count, blobs, table, _ = cv2.connectedComponentsWithStats(closed)
    for blob, (left, top, width, height, area) in enumerate(table[1:count], 1):
        is_inside = min(left, top) > 0 and left + width < ids.shape[1] and top + height < ids.shape[0]
        is_single = area > width * height * (0.33 if height > 1.8 * width else 0.72)
        if is_inside and is_single and area > 350 and len(owners := np.unique(ids[(blobs == blob) & (ids > 0)])) == 1:
            true_height = height if boxes is None else np.ptp(boxes[owners[0] - 1, 1::2])
            if height > 0.85 * true_height:
                yield (blobs == blob).view(np.uint8)


def extract_sprites(labelled: InstanceClip) -> list[ObjectSprite]:
    """Return cutouts from a clip of several objects: runs of frames in which one object touches no other."""
    hold = min(int(np.median(np.diff([-1, *labelled.ids]))), 3)  # A pose is held until the next labelled frame.
    sprites: list[ObjectSprite] = []
    active: list[tuple[ObjectSprite, np.ndarray]] = []
    for number, ids in labelled.ids.items():
        previous, active = active, []
        for mask in _isolated_masks(ids, None if labelled.boxes is None else labelled.boxes[number]):
            matches = (sprite for sprite, last in previous if (last & mask).sum() > 0.4 * max(last.sum(), mask.sum()))
            if (sprite := next(matches, None)) is None or len(sprite.poses) >= SPRITE_POSES:
                sprites.append(sprite := ObjectSprite([], []))
            for _ in range(hold):
                add_pose(sprite, labelled.clip.frames[number], mask)
            active.append((sprite, mask))
    return [sprite for sprite in sprites if len(sprite.poses) >= 3]
