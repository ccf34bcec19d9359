"""Messages and progress on stderr, and the signals that end a command."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torchsal.errors import UnavailableError

if TYPE_CHECKING:
    from rich.progress import Progress

STDERR = 2  # The standard error's file descriptor.
HANG_UP = getattr(signal, "SIGHUP", None)  # The signal of a closed terminal. Windows has no such signal.


def _is_out_of_gpu_memory(error: BaseException) -> bool:
    return "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError)


def is_user_error(error: BaseException) -> bool:
    """Return whether a user can fix the cause of `error`. Such an error gets one line and no traceback."""
    kinds = ValueError, OSError, UnavailableError, ModuleNotFoundError, MemoryError
    return isinstance(error, kinds) or _is_out_of_gpu_memory(error)


def printable(text: object) -> str:
    """Escape what would break a line or command the terminal: a file's name can hold anything."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def describe_error(error: BaseException) -> str:
    """Return one line that says what went wrong."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    if _is_out_of_gpu_memory(error):
        return "out of memory on the GPU: lower --chunk-size, such as to 16, or use --device cpu"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, ModuleNotFoundError):
        return f"this needs the module {error.name}: run `pip install .` in torchsal's source folder"
    return printable(error if is_user_error(error) else f"{type(error).__name__}: {error}")


def _mute_stderr() -> None:
    """Drop all further messages, since nothing reads them any more."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def print_message(text: str) -> None:
    """Print one line. A terminal that was closed is no reason to give up a run."""
    try:
        print(printable(text), file=sys.stderr)
    except OSError:
        _mute_stderr()


@contextmanager
def intercept_warnings(handle: Callable[[Warning | str], bool]) -> Iterator[None]:
    """Pass each warning to `handle` while the block runs. If that returns False, the warning is shown as before."""
    show_as_before = warnings.showwarning

    def show(message: Warning | str, *details: Any) -> None:
        if not handle(message):
            show_as_before(message, *details)

    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show_as_before


@contextmanager
def one_line_messages() -> Iterator[None]:
    """Print each of torchsal's own warnings as one line. Print a user's error so too, and then exit with 1."""

    def print_warning(message: Warning | str) -> bool:
        if is_ours := type(message).__module__.startswith("torchsal."):
            print_message(f"warning: {message}")
        return is_ours

    try:
        with intercept_warnings(print_warning):
            yield
    except Exception as error:
        if not is_user_error(error):
            raise
        print_message(f"error: {describe_error(error)}")
        sys.exit(1)


def progress_bars() -> "Progress":
    """Return bars that show in a terminal during their `with` block. A log or a pipe gets none."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4)


@contextmanager
def handle_signals(on_signal: Callable[[int], object], *others: signal.Signals) -> Iterator[None]:
    """Call `on_signal` with the number of each SIGTERM, SIGHUP or one of the `others` while the block runs.

    SIGHUP stays ignored under `nohup`.
    """

    def handle(number: int, frame: object) -> None:
        try:
            os.write(STDERR, b"")  # This fails once the terminal is closed.
        except OSError:
            _mute_stderr()
        on_signal(number)

    hang_up = [HANG_UP] if HANG_UP and signal.getsignal(HANG_UP) != signal.SIG_IGN else []
    previous = {number: signal.signal(number, handle) for number in (signal.SIGTERM, *hang_up, *others)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
