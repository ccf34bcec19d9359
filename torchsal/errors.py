"""Errors that callers may want to tell apart from bad input."""

from importlib import import_module
from types import ModuleType


class UnavailableError(RuntimeError):
    """An optional package or a pretrained model is missing. The message is one line that says what to do."""


def optional(package: str, extra: str) -> ModuleType:
    """Import `package`, or say which extra brings it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise UnavailableError(
            f"{package.partition('.')[0]} is missing: run `pip install '.[{extra}]'` in torchsal's source folder"
        ) from error
