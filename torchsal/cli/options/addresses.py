"""Keeps the secrets of an address out of the command's messages, and off its command line."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

VARIABLE, FILE = "env:", "@"


class Input(NamedTuple):
    """What `run` reads.

    Attributes:
        source: a path, `-`, or an address with its secrets.
        variable: the environment variable that held the address, if any did.
        file: the file that held it, if any did.
    """

    source: str
    variable: str | None = None
    file: Path | None = None


def resolve_input(typed: str) -> Input:
    """Look up the address that `env:NAME` or `@FILE` stands for. A clip of that very name goes first."""
    from torchsal.io.live.addresses import EXPECTED, scheme_of

    if os.path.lexists(typed) or not typed.startswith((VARIABLE, FILE)):
        return Input(typed)
    if typed.startswith(FILE):
        file = Path(typed.removeprefix(FILE)).expanduser()
        found = Input(file.read_text("utf-8-sig", "replace").strip(), file=file)
    else:
        name = typed.removeprefix(VARIABLE)
        found = Input(os.environ.get(name, "").strip(), variable=name)
    if not scheme_of(found.source) or "\n" in found.source:
        holder = "file to hold, as one line of UTF-8," if found.file else "environment variable to be set to"
        raise ValueError(f"{typed}: expected this {holder} {EXPECTED}")
    return found


def hide_addresses(words: Sequence[str], flags: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """Return a command's `words` without secrets, and the address that each changed word stands for.

    Only those are parsed, so no message can leak more. `flags` are the options that take no value.
    """
    shown, addresses = list(words), dict[str, str]()
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        is_value = before.startswith("-") and before not in ("-", "--", *flags) and "=" not in before
        if word.startswith(("-", "ray://")) or os.path.lexists(word):
            continue
        if addresses and not is_value:  # The shell has split an address at a space.
            shown[place] = "..."
        elif set(word) & set(":/@=") and (":/" in word or not is_value):
            from torchsal.io.live.addresses import (  # The help needs no torch.
                refuse_mistyped,
                scheme_of,
                without_secrets,
            )

            if scheme_of(word):
                shown[place] = without_secrets(word)
                addresses[shown[place]] = word
            elif not word.startswith(FILE) or ":" in word:
                refuse_mistyped(word)
    return shown, addresses
