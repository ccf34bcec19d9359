"""Reading footage and labels. PyAV loads with the first video file."""

from torchsal.io.damage import DamageWarning
from torchsal.io.errors import FileError
from torchsal.io.frames import Stamp
from torchsal.io.read import iter_frames, open_source, read_video
from torchsal.io.source import Source

__all__ = ["DamageWarning", "FileError", "Source", "Stamp", "iter_frames", "open_source", "read_video"]
