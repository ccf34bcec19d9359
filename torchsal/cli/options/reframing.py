"""The options `--aspect` and `--size`."""

import re
from collections.abc import Collection

from torchsal.cli.options.settings import DEFAULT_ASPECT
from torchsal.editing.framing import parse_aspect

LONGEST_SIDE = 8192
SAME_SHAPE = 0.01  # Even sides can seldom have a shape exactly: 608x1080 is 9:16.


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[xX](\d+)", text.strip())):
        raise ValueError("expected a width and a height, such as 1080x1920")
    width, height = map(int, match.groups())
    if not all(2 <= side <= LONGEST_SIDE for side in (width, height)):
        raise ValueError(f"expected sides from 2 to {LONGEST_SIDE} pixels")
    if width % 2 or height % 2:
        raise ValueError(f"H.264 needs even sides, such as {width + width % 2}x{height + height % 2}")
    return width, height


def parse_reframing(aspect: str | None, size: str | None, save: Collection[str]) -> tuple[str, tuple[int, int] | None]:
    """Return the crop's shape, and the width and height to which it is scaled, if any. A size implies its shape."""
    asked = None if aspect is None else parse_aspect(aspect)
    if size is None:
        return aspect or DEFAULT_ASPECT, None
    try:
        width, height = _parse_size(size)
        shape = parse_aspect(f"{width}:{height}")
        if asked is not None and abs(shape / asked - 1) > SAME_SHAPE:
            raise ValueError(f"its shape is not that of --aspect {aspect}; a size needs no --aspect")
        if "reframe" not in save:
            raise ValueError("only reframe.mp4 is scaled; add reframe to --save")
    except ValueError as error:
        raise ValueError(f"--size {size}: {error}") from error
    return f"{shape.numerator}:{shape.denominator}", (width, height)
