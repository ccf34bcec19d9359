"""The signals that end a command."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from torchsal.cli.terminal import STDERR, mute_stderr

HANG_UP = getattr(signal, "SIGHUP", None)  # The signal of a closed terminal. Windows has no such signal.


@contextmanager
def handle_signals(on_signal: Callable[[int], object], *others: signal.Signals) -> Iterator[None]:
    """Call `on_signal` with the number of each SIGTERM, SIGHUP or one of the `others` while the block runs.

    SIGHUP stays ignored under `nohup`.
    """

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            os.write(STDERR, b"")  # This fails once the terminal is closed.
        except OSError:
            mute_stderr()
        on_signal(number)

    hang_up = [HANG_UP] if HANG_UP and signal.getsignal(HANG_UP) != signal.SIG_IGN else []
    previous = {number: signal.signal(number, handle) for number in (signal.SIGTERM, *hang_up, *others)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
