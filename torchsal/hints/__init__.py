"""Corrections from the user: keeping, adding, dropping and ignoring."""

from .frames import SegmentedFrames
from .hint import Hint, checked_hints, unignored
from .steering import HintProcessor, HintProcessorState

__all__ = ["Hint", "HintProcessor", "HintProcessorState", "SegmentedFrames", "checked_hints", "unignored"]
