"""Pictures of a result. They use OpenCV, so that writing does not compete for torch's threads."""

import colorsys

import cv2
import numpy as np

from torchsal.results.record import Record, Sighting

TINT, BOX = (255, 40, 130), (255, 225, 60)
GOLDEN_TURN = 0.381966  # From one id's hue to the next, so that ids near in number are far in colour.


def colour_of(number: int) -> tuple[int, ...]:
    """Return an id's RGB. The first is `TINT`."""
    hue, saturation, value = colorsys.rgb_to_hsv(*TINT)
    return tuple(map(round, colorsys.hsv_to_rgb((hue + (number - 1) * GOLDEN_TURN) % 1, saturation, value)))


def overlay(record: Record) -> np.ndarray:
    """Return the frame with each object tinted, outlined and boxed in its colour, under its id."""
    image, line = record.image, max(1, round(min(record.mask.shape) / 300))
    for one in record.objects:
        mask, colour = np.asarray(record.ids == one.id).view(np.uint8), colour_of(one.id)
        x, y, width, height = cv2.boundingRect(mask)
        window = np.s_[y : y + height, x : x + width]
        tinted = cv2.transform(image[window], np.column_stack([0.65 * np.eye(3), 0.35 * np.array(colour)]))
        image[window] = cv2.copyTo(tinted, mask[window], image[window].copy())
        outline(image, mask, line, colour)
    for one in record.objects:
        _label(image, one, line)
    return image


def _label(image: np.ndarray, one: Sighting, line: int) -> None:
    left, top, right, bottom = map(round, one.box)
    cv2.rectangle(image, (left, top), (right - 1, bottom - 1), colour_of(one.id), line)
    font = cv2.FONT_HERSHEY_SIMPLEX, max(0.3, min(image.shape[:2]) / 900)
    width, height = cv2.getTextSize(str(one.id), *font, line)[0]
    left, base = max(0, min(left, image.shape[1] - width - 2 * line)), max(top - 1, height + 2 * line)
    cv2.rectangle(image, (left, base - height - 2 * line), (left + width + line, base), colour_of(one.id), cv2.FILLED)
    cv2.putText(image, str(one.id), (left + line, base - line), *font, (0, 0, 0), line, cv2.LINE_AA)


def outline(image: np.ndarray, mask: np.ndarray, line: int, colour: tuple[int, ...] = TINT) -> None:
    """Draw the edge of a uint8 mask on `image`."""
    cv2.drawContours(image, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, colour, line)


def cutout(record: Record) -> np.ndarray:
    """Return RGBA with straight alpha.

    The background is blanked, or a player that ignores alpha would show it. A thin rim in the object's own colours
    stays, against dark fringes.
    """
    assert record.cutout is not None
    return cv2.copyTo(cv2.merge(list(record.cutout)), cv2.dilate(record.cutout[3], np.ones((5, 5), np.uint8)))


def fitted(size: tuple[int, ...], longest: int) -> tuple[int, int]:
    """Return a height and width, scaled down if need be so that neither passes `longest`."""
    scale = min(1, longest / max(size[:2]))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Return `image` at its `fitted` size."""
    return cv2.resize(image, fitted(image.shape, longest)[::-1], interpolation=cv2.INTER_AREA)


def strip(records: list[Record]) -> np.ndarray:
    """Return one picture with a column for each record: its frame, its map and its overlay."""
    columns = [(one.image, cv2.cvtColor(one.saliency, cv2.COLOR_GRAY2RGB), overlay(one)) for one in records]
    border = ((2, 2), (2, 2), (0, 0))
    return np.hstack(
        [np.vstack([np.pad(shrink(cell, 320), border, constant_values=255) for cell in column]) for column in columns]
    )
