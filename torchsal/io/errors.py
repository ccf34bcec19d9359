"""The error for a file that cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FileError(ValueError):
    """A file or folder cannot be read or written as asked. The message is `PATH: cause`."""


@contextmanager
def as_file_error(path: Path, cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn an `OSError` or one of these `kinds`, which often names no file, into a `FileError` about `path`."""
    caught: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except caught as error:
        raise FileError(f"{path}: {cause} ({getattr(error, 'strerror', None) or error})") from error
