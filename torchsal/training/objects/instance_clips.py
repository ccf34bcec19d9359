"""Real clips whose objects are told apart, by masks with ids or by MOTChallenge's boxes, whose masks are SAM 2's."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ...io import open_source
from ...io.labels.masks import read_ids
from ...vision.sam2 import BOTTOM_RIGHT, SAM2, TOP_LEFT, Embedding
from ..labelled import COVERED, LabelledClip, downscale
from ..scenes.assets import ObjectSprite, add_pose

SHORT_SIDE = 400  # Larger frames are shrunk to this many pixels on their short side.
SPRITE_POSES = 16  # A cutout that has this many poses takes no more.
MARGIN = 0.08  # A mask may reach beyond its box by this share of the box's size.
HIDDEN_SHARE = 0.6  # An object is hidden if nearer ones have this share of its mask: SAM has outlined those.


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


def _read_boxes(path: Path, frames: int, scale: float) -> np.ndarray:
    """Return the `(frames, K, 4)` boxes in a MOTChallenge file, multiplied by `scale`."""
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    numbers, columns = np.unique(rows[:, 1], return_inverse=True)
    boxes, low = np.zeros((frames, len(numbers), 4), np.float32), rows[:, 2:4] - 1
    boxes[rows[:, 0].astype(int) - 1, columns] = scale * np.hstack([low, low + rows[:, 4:6]])
    return boxes


@torch.no_grad()
def masks_from_boxes(sam: SAM2, frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return `(H, W)` uint8 ids for an `(H, W, 3)` frame: the number of each pixel's box, from 1, or 0 for none.

    `boxes` is `(K, 4)`, with zeros for none. The one whose bottom is lowest is taken to be nearest.
    """
    ids, size = np.zeros(frame.shape[:2], np.uint8), np.array(frame.shape[1::-1])
    corners = boxes.reshape(-1, 2, 2).clip(0, size)
    numbers = [number for number in np.argsort(-boxes[:, 3]) if (np.diff(corners[number], axis=0) >= 2).all()]
    if not numbers:
        return ids
    low = (corners[numbers, 0].min(0) - 24).clip(0).astype(int)
    high = np.minimum(corners[numbers, 1].max(0) + 24, size).astype(int)
    window, corners = np.s_[low[1] : high[1], low[0] : high[0]], corners[numbers] - low
    square = torch.from_numpy(cv2.resize(frame[window], (sam.size, sam.size))).permute(2, 0, 1)[None] / 255
    image = Embedding(*(field.expand(len(numbers), -1, -1, -1) for field in sam.embed(square)))
    answers = sam.prompt(image, torch.from_numpy(corners / (high - low)).to(sam.mean), [TOP_LEFT, BOTTOM_RIGHT])
    for number, logits, (start, end) in zip(numbers, answers.logits[:, 0].numpy(force=True), corners, strict=True):
        mask = cv2.resize(logits, (high - low).tolist(), interpolation=cv2.INTER_CUBIC) > 0
        margin = MARGIN * (end - start)
        (left, top), (right, bottom) = (start - margin).clip(0).astype(int), (end + margin + 1).astype(int)
        clipped = np.zeros_like(mask)
        clipped[top:bottom, left:right] = mask[top:bottom, left:right]
        if (ids[window][clipped] > 0).sum() < HIDDEN_SHARE * clipped.sum():
            ids[window][clipped & (ids[window] == 0)] = number + 1
    return ids


def _write_masks(frames: list[np.ndarray], boxes: np.ndarray, folder: Path) -> None:
    """Write the masks of the frames that have none in `folder` yet."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [number for number in range(len(frames)) if not (folder / f"{number:05}.png").exists()]
    if missing:
        sam = SAM2().to("cuda" if torch.cuda.is_available() else "cpu")
        for number in missing:
            cv2.imwrite(str(folder / "partial.png"), masks_from_boxes(sam, frames[number], boxes[number]))
            (folder / "partial.png").replace(folder / f"{number:05}.png")


def read_instance_clip(video: Path, mask_cache: Path) -> InstanceClip:
    """Read `SET/videos/NAME.*`, with `SET/masks/NAME/*.png` or else `SET/tracks/NAME.txt`.

    The masks that SAM 2 makes from the boxes of such tracks are kept in `mask_cache`.
    """
    source, folder, name = open_source(video), video.parents[1], video.stem
    images = (frame.permute(1, 2, 0).contiguous().numpy() for _, frame in source.frames())
    frames = [downscale(image, SHORT_SIDE, cv2.INTER_AREA) for image in images]
    boxes, labels = None, folder / "masks" / name
    if not labels.exists():
        boxes = _read_boxes(folder / "tracks" / f"{name}.txt", len(frames), len(frames[0]) / source.size[0])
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
