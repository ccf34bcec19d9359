"""The error for a file that cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av


class FileError(ValueError):
    """A file or folder cannot be read or written as asked. The message is `PATH: cause`."""


@contextmanager
def blaming(path: Path, cause: str) -> Iterator[None]:
    """Turn an error from FFmpeg or the system, which often names no file, into a `FileError` about `path`."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise FileError(f"{path}: {cause} ({error.strerror or error})") from error
