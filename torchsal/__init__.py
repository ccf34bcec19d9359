"""Find the main moving object in a video, with no prompt and no training."""

from .io import iter_frames, read_video
from .longterm.pipeline import LongTermSaliency
from .result import FrameResult, Result

__all__ = ["FrameResult", "LongTermSaliency", "Result", "iter_frames", "read_video"]
