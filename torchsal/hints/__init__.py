"""Corrections from the user: keeping, adding, dropping and ignoring."""

from .frames import Segmented
from .hint import Hint, checked_hints, unignored
from .steering import Steering, SteeringState

__all__ = ["Hint", "Segmented", "Steering", "SteeringState", "checked_hints", "unignored"]
