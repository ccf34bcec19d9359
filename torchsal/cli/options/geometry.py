"""The options `--aspect`, `--size`, `--line` and `--zone`."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from torchsal.cli.options.settings import DEFAULT_ASPECT
from torchsal.counting.shapes import Line, Zone, check_shapes
from torchsal.editing.framing import parse_aspect

FORMS = {"line": "NAME=X1,Y1,X2,Y2", "zone": "NAME=X1,Y1,X2,Y2,X3,Y3..."}
MAX_SIDE = 8192  # The most pixels on a side of the scaled video.
# The share by which a size's shape may differ from the aspect. Even sides seldom fit exactly: 608x1080 is 9:16.
ASPECT_TOLERANCE = 0.01


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[xX](\d+)", text.strip())):
        raise ValueError("expected a width and a height, such as 1080x1920")
    width, height = map(int, match.groups())
    if not all(2 <= side <= MAX_SIDE for side in (width, height)):
        raise ValueError(f"expected sides from 2 to {MAX_SIDE} pixels")
    if width % 2 or height % 2:
        raise ValueError(f"H.264 needs even sides, such as {width + width % 2}x{height + height % 2}")
    return width, height


def parse_reframing(aspect: str | None, size: str | None, save: Collection[str]) -> tuple[str, tuple[int, int] | None]:
    """Return the crop's shape, and the width and height to which it is scaled, if any. A size implies its shape."""
    aspect_ratio = None if aspect is None else parse_aspect(aspect)
    if size is None:
        return aspect or DEFAULT_ASPECT, None
    try:
        width, height = _parse_size(size)
        size_ratio = parse_aspect(f"{width}:{height}")
        if aspect_ratio is not None and abs(size_ratio / aspect_ratio - 1) > ASPECT_TOLERANCE:
            raise ValueError(f"its shape is not that of --aspect {aspect}; a size needs no --aspect")
        if "reframe" not in save:
            raise ValueError("only reframe.mp4 is scaled; add reframe to --save")
    except ValueError as error:
        raise ValueError(f"--size {size}: {error}") from error
    return f"{size_ratio.numerator}:{size_ratio.denominator}", (width, height)


def _parse_shape(option: str, text: str) -> Any:
    """Return the `Line` or the `Zone` in one use of that option."""
    name, _, numbers = text.rpartition("=")
    try:
        values = [float(number) for number in numbers.split(",")]
    except ValueError:
        values = []
    try:
        if not name.strip() or len(values) % 2 or (len(values) != 4 if option == "line" else len(values) < 6):
            raise ValueError(f"expected {FORMS[option]}")
        points = list(zip(values[::2], values[1::2], strict=True))
        return Line(name, *points) if option == "line" else Zone(name, points)
    except ValueError as error:
        raise ValueError(f"--{option} {text}: {error}") from error


def parse_shapes(lines: Sequence[str], zones: Sequence[str]) -> tuple[tuple[Line, ...], tuple[Zone, ...]]:
    """Return the lines and the zones in the options."""
    shapes = tuple(_parse_shape("line", text) for text in lines), tuple(_parse_shape("zone", text) for text in zones)
    check_shapes(*shapes)
    return shapes
