"""Keeps the secrets of an address out of the command's messages, and off its command line."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

VARIABLE_PREFIX = "env:"  # Starts an input that names the environment variable with the address.
FILE_PREFIX = "@"  # Starts an input that names the file with the address.


def resolve_input(typed: str) -> tuple[str, str | None, Path | None]:
    """Return what `run` reads, with its secrets, and the variable or the file that held it, if any did.

    `env:NAME` and `@FILE` stand for an address, unless a path of that name exists.
    """
    from torchsal.io.live.addresses import EXPECTED_ADDRESS, address_scheme

    if os.path.lexists(typed) or not typed.startswith((VARIABLE_PREFIX, FILE_PREFIX)):
        return typed, None, None
    variable = file = None
    if typed.startswith(FILE_PREFIX):
        file = Path(typed.removeprefix(FILE_PREFIX)).expanduser()
        address = file.read_text("utf-8-sig", "replace").strip()
    else:
        variable = typed.removeprefix(VARIABLE_PREFIX)
        address = os.environ.get(variable, "").strip()
    if not address_scheme(address) or "\n" in address:
        holder = "file to hold, as one line of UTF-8," if file else "environment variable to be set to"
        raise ValueError(f"{typed}: expected this {holder} {EXPECTED_ADDRESS}")
    return address, variable, file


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
            # Imported only here, so that the help needs no torch.
            from torchsal.io.live.addresses import address_scheme, redact_address, refuse_mistyped

            if address_scheme(word):
                safe_words[index] = redact_address(word)
                addresses[safe_words[index]] = word
            elif not word.startswith(FILE_PREFIX) or ":" in word:
                refuse_mistyped(word)
    return safe_words, addresses
