"""The part of a stored frame that is meant to be shown."""

import re
from typing import NamedTuple

import av
from av.container import InputContainer

from torchsal.io.ffmpeg_log import capture_log


class Margins(NamedTuple):
    """The stored pixels on each side that a player hides."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0


def declared_margins(container: InputContainer, stream: av.VideoStream) -> Margins:
    """Return what lies outside a MOV's or MP4's clean aperture, or a Matroska file's crop.

    PyAV gives these only in FFmpeg's description of the file, which it collects from the log.
    """
    if not container.format.name.startswith(("mov", "matroska")):
        return Margins()
    with capture_log(av.logging.INFO):
        description = container.dumps_format()  # type: ignore[attr-defined]
    section = next((text for text in description.split("  Stream #0:")[1:] if re.match(rf"{stream.index}\b", text)), "")
    crop = re.search(r"^ +Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)$", section, re.MULTILINE | re.IGNORECASE)
    margins, context = Margins(*map(int, crop.groups() if crop else ())), stream.codec_context
    fits = margins.left + margins.right < context.width and margins.top + margins.bottom < context.height
    return margins if fits else Margins()
