"""A `torchsal run` command in pieces, which the report's script joins and quotes."""

from typing import NamedTuple


class Argument(NamedTuple):
    """An `option` and its value, which is `text` and then any `path` from the result folder. A flag has neither."""

    option: str
    text: str | None
    path: str | None = None


class Command(NamedTuple):
    """The `clip`, and all `options` but those for the output folder."""

    clip: Argument
    options: list[Argument]
