"""The signals that end a command."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from torchsal.cli.terminal import STDERR, mute

HANG_UP = getattr(signal, "SIGHUP", None)  # The terminal was closed. Windows has no such signal.


@contextmanager
def ending_by(end: Callable[[int], object], *others: signal.Signals) -> Iterator[None]:
    """Call `end` with the number of each SIGTERM, SIGHUP or one of the `others` while the block runs.

    SIGHUP stays ignored under `nohup`.
    """

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            os.write(STDERR, b"")
        except OSError:
            mute()
        end(number)

    hang_up = [HANG_UP] if HANG_UP and signal.getsignal(HANG_UP) != signal.SIG_IGN else []
    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, *hang_up, *others)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
