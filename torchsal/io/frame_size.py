"""The limit on a frame's size, and how messages write a size."""

from pathlib import Path

from torchsal.io.errors import FileError

MAX_PIXELS = 8192 * 8192  # The largest area of a frame, in pixels.
MAX_SIDE = 16384  # The longest side of a frame, in pixels.
SIZE_LIMIT = f"the limit is {MAX_PIXELS:,} pixels (8192x8192) and {MAX_SIDE} on a side"


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame past the size limit."""
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise FileError(f"{path}: a frame of {width}x{height} is too large; {SIZE_LIMIT}")


def describe_size(size: tuple[int, ...]) -> str:
    """Return a height and width the way that people write them: `WxH`."""
    return f"{size[1]}x{size[0]}"
