"""Keeps the secrets of an address out of the command's messages, and off its command line."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

VARIABLE_PREFIX = "env:"  # Starts an input that names the environment variable with the address.
FILE_PREFIX = "@"  # Starts an input that names the file with the address.


class RunInput(NamedTuple):
    """What `run` reads.

    Attributes:
        source: a path, `-`, or an address with its secrets.
        variable: the environment variable that held the address, if any did.
        file: the file that held the address, if any did.
    """

    source: str
    variable: str | None = None
    file: Path | None = None


def resolve_input(typed: str) -> RunInput:
    """Look up the address that `env:NAME` or `@FILE` stands for. An existing path of that name takes precedence."""
    from torchsal.io.live.addresses import EXPECTED_ADDRESS, address_scheme

    if os.path.lexists(typed) or not typed.startswith((VARIABLE_PREFIX, FILE_PREFIX)):
        return RunInput(typed)
    if typed.startswith(FILE_PREFIX):
        file = Path(typed.removeprefix(FILE_PREFIX)).expanduser()
        resolved = RunInput(file.read_text("utf-8-sig", "replace").strip(), file=file)
    else:
        name = typed.removeprefix(VARIABLE_PREFIX)
        resolved = RunInput(os.environ.get(name, "").strip(), variable=name)
    if not address_scheme(resolved.source) or "\n" in resolved.source:
        holder = "file to hold, as one line of UTF-8," if resolved.file else "environment variable to be set to"
        raise ValueError(f"{typed}: expected this {holder} {EXPECTED_ADDRESS}")
    return resolved


def hide_addresses(words: Sequence[str], flags: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """Return a command's `words` without secrets, and the address that each changed word stands for.

    Only the returned words are parsed, so no message can leak a secret. `flags` are the options that take no value.
    """
    safe_words, addresses = list(words), dict[str, str]()
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        is_value = previous.startswith("-") and previous not in ("-", "--", *flags) and "=" not in previous
        if word.startswith(("-", "ray://")) or os.path.lexists(word):
            continue
        if addresses and not is_value:  # The shell has split an address at a space.
            safe_words[index] = "..."
        elif set(word) & set(":/@=") and (":/" in word or not is_value):
            from torchsal.io.live.addresses import (  # The help needs no torch.
                address_scheme,
                redact_address,
                refuse_mistyped,
            )

            if address_scheme(word):
                safe_words[index] = redact_address(word)
                addresses[safe_words[index]] = word
            elif not word.startswith(FILE_PREFIX) or ":" in word:
                refuse_mistyped(word)
    return safe_words, addresses
