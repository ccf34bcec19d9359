"""A `torchsal run` command in pieces, which the report's script joins and quotes."""

from typing import NamedTuple


class Argument(NamedTuple):
    """An `option` and its value, which is `text` and then any `path` from the result folder. A flag has neither."""

    option: str
    text: str | None
    path: str | None = None


class Command(NamedTuple):
    """The `clip`, the output `folder` as a path from the result folder, and all other `options`."""

    clip: Argument
    options: list[Argument]
    folder: str = "."
