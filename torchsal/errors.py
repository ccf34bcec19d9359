"""Errors that callers may want to tell apart from bad input."""


class UnavailableError(RuntimeError):
    """An optional package or a pretrained model is missing. The message is one line that says what to do."""
