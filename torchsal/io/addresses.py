"""Tells live sources from files, and names them without their passwords."""

import os
import re
from pathlib import Path

SCHEMES = "rtsp", "rtsps", "http", "https"
# A `Path` keeps only one of an address's slashes.
ADDRESS = re.compile(r"(?P<scheme>(?:rtsp|http)s?(?=:/)|[a-z][a-z0-9+.-]+(?=://))://?(?P<rest>.*)", re.I | re.DOTALL)
SECRET_IN_PATH = re.compile(r"((?:pass|pw|token|key|secret|auth)\w*=)[^/&]*", re.IGNORECASE)


def scheme_of(source: str | os.PathLike[str]) -> str | None:
    """Return an address's scheme in lower case, or None for a path."""
    found = ADDRESS.fullmatch(os.fspath(source))
    return found["scheme"].lower() if found else None


def for_ffmpeg(address: str) -> str:
    return ADDRESS.sub(lambda found: f"{found['scheme'].lower()}://{found['rest']}", address)


def is_live(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is `-`, an address, a FIFO or a device."""
    return source == "-" or bool(scheme_of(source)) or Path(source).is_fifo() or Path(source).is_char_device()


def without_secrets(text: str) -> str:
    """Return an address without its user, password and query, any of which can grant access. Other text is unchanged.

    A password may hold any sign, so all up to the last `@` goes.
    """
    if not (found := ADDRESS.fullmatch(text)):
        return text
    before, _, place = found["rest"].rpartition("@")
    if re.search("[/?#]", before):  # That `@` may as well lie in a parameter, so either side could be secret.
        place = "..."
    return f"{found['scheme']}://" + SECRET_IN_PATH.sub(r"\1...", re.split("[?#]", place)[0])


class AddressPath(type(Path())):  # type: ignore[misc]
    """Stands for an address where a source's `path` is expected, and prints with both of its slashes."""

    def __str__(self) -> str:
        return re.sub(r"^(\w+):/", r"\1://", super().__str__())
