"""Corrections from the user: keeping, adding, dropping and ignoring.

A hint names a target. It either selects detected objects, whose ids then say where the target goes, or gives a seed: a
map of the target on the hint's frame, which a propagator carries forwards and backwards through the shot.
"""

from .frames import SegmentedFrames
from .hint import Hint, check_hints, unignored_mask
from .processor import HintProcessor, HintProcessorState

__all__ = ["Hint", "HintProcessor", "HintProcessorState", "SegmentedFrames", "check_hints", "unignored_mask"]
