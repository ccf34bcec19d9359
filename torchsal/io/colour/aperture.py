"""The part of a stored frame that is meant to be shown."""

from typing import NamedTuple


class Margins(NamedTuple):
    """The stored pixels on each side that a player hides."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0
