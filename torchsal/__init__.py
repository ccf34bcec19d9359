"""Find the main moving object in a video, with no prompt and no training."""

from .io import iter_frames, read_video
from .longterm.pipeline import LongTermSaliency
from .online.spectral import SpectralRefinement
from .online.tracker import KeyObjectTracker
from .result import FrameResult, Result
from .streaming import stream

__all__ = [
    "FrameResult",
    "KeyObjectTracker",
    "LongTermSaliency",
    "Result",
    "SpectralRefinement",
    "iter_frames",
    "read_video",
    "stream",
]
