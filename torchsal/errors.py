"""Errors and warnings that callers may want to tell apart, and checks that several parts share."""

import math
from importlib import import_module
from types import ModuleType
from typing import Any


class UnavailableError(RuntimeError):
    """An optional package or a pretrained model is missing. The message is one line that says what to do."""


class HintWarning(UserWarning):
    """A hint was applied, and may not do what was meant."""


def is_number(value: Any, least: float) -> bool:
    """Return whether `value` is one finite number of any type, and no less than `least`."""
    try:
        return not isinstance(value, bool) and math.isfinite(value) and bool(value >= least)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return False


def check_rate(fps: float) -> None:
    """Refuse what is no frame rate."""
    if not is_number(fps, 0.001):
        raise ValueError(f"expected fps as a positive number, got {fps!r}")


def import_optional(package: str, extra: str) -> ModuleType:
    """Import `package`, or say which extra brings it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise UnavailableError(
            f"{package.partition('.')[0]} is missing: run `pip install '.[{extra}]'` in torchsal's source folder"
        ) from error
