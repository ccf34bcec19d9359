"""Messages and progress, on stderr."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torchsal.errors import UnavailableError

if TYPE_CHECKING:
    from rich.progress import Progress

STDERR = 2


def _is_out_of_gpu_memory(error: BaseException) -> bool:
    return "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError)


def is_expected(error: BaseException) -> bool:
    """Whether a user can mend `error`, which then gets one line and no traceback."""
    mendable = ValueError, OSError, UnavailableError, ModuleNotFoundError, MemoryError
    return isinstance(error, mendable) or _is_out_of_gpu_memory(error)


def printable(text: object) -> str:
    """Escape what would break a line or command the terminal: a file's name can hold anything."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def describe(error: BaseException) -> str:
    """Return one line that says what went wrong."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    if _is_out_of_gpu_memory(error):
        return "out of memory on the GPU: lower --chunk-size, such as to 16, or use --device cpu"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, ModuleNotFoundError):
        return f"this needs the module {error.name}: run `pip install .` in torchsal's source folder"
    return printable(error if is_expected(error) else f"{type(error).__name__}: {error}")


def mute() -> None:
    """Drop all further messages, since nothing reads them any more."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def say(text: str) -> None:
    """Print one line. A terminal that was closed is no reason to give up a run."""
    try:
        print(printable(text), file=sys.stderr)
    except OSError:
        mute()


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each of torchsal's own warnings as one line while the block runs."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if category.__module__.startswith("torchsal."):
            say(f"warning: {message}")
        else:
            usual(message, category, *rest)

    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = usual


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """Show bars in a terminal while the block runs. A log or a pipe gets none."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
    ) as bars:
        yield bars
