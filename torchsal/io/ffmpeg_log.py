"""Collects FFmpeg's log, which is the only place where it tells some facts about a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import av

_LOG_SETTINGS = Lock()  # All threads share FFmpeg's log settings.


@contextmanager
def capture_log(level: int) -> Iterator[list[tuple[int, str, str]]]:
    """Collect the level, source and text of what FFmpeg logs on this thread, at `level` or more severe.

    Keep the block short: meanwhile, what other threads log goes to Python's `logging`.
    """
    with _LOG_SETTINGS, av.logging.Capture() as entries:
        earlier_level, skipped_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(level)
        av.logging.set_skip_repeated(False)  # The last message may have been the same one, about another file.
        try:
            yield entries
        finally:
            av.logging.set_level(earlier_level)
            av.logging.set_skip_repeated(skipped_repeats)
