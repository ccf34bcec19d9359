"""Tells live sources from files, and names them without their secrets."""

import os
import re
import string
from pathlib import Path

from torchsal.io.errors import FileError

SCHEMES = "rtsp", "rtsps", "http", "https"
EXPECTED_ADDRESS = f"an address that starts with {'://, '.join(SCHEMES)}://"
# An address, with one slash after its scheme or two, since a `Path` keeps only one.
ADDRESS = re.compile(r"(?P<scheme>(?:rtsp|http)s?(?=:/)|[a-z][a-z0-9+.-]+(?=://))://?(?P<rest>.*)", re.I | re.DOTALL)
HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?(?=[/?#;]|$)", re.IGNORECASE)
# The spaces and quotes that are often pasted along with an address.
STRAY_CHARACTERS = string.whitespace + "\u00a0\u200b\ufeff\"'`<>\u2018\u2019\u201c\u201d"
LIKE_AN_ADDRESS = re.compile(
    r"""
    ^(rtsp|http)s?\W | ^\w+;?// | :// | :\\\\  # A scheme, however it is spelled.
    | :.*@ | ^[^/]*@[^/]*[:/]                  # A user or a password.
    | ^[\w.-]+:\d+[/?;]                        # A port.
    | [?&;]\w+=                                # A parameter.
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
HOST_AND_PATH = re.compile(r"(?P<host>[\w-]+(\.[\w-]+)+)/")


def _match_address(source: str | os.PathLike[str]) -> re.Match[str] | None:
    """Match an address, without the spaces and quotes that were pasted along with it."""
    text = os.fspath(source)
    is_wrapped = text[:1] in STRAY_CHARACTERS
    return ADDRESS.fullmatch(text.strip(STRAY_CHARACTERS) if is_wrapped else text.rstrip())


def address_scheme(source: str | os.PathLike[str]) -> str | None:
    """Return an address's scheme in lower case, or None for a path."""
    match = _match_address(source)
    return match["scheme"].lower() if match else None


def normalise_address(address: str) -> str:
    """Return an address as FFmpeg needs it: bare, with its scheme in lower case and two slashes."""
    match = _match_address(address)
    return f"{match['scheme'].lower()}://{match['rest']}" if match else address


def is_live(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is `-`, an address, a FIFO or a device."""
    return source == "-" or bool(address_scheme(source)) or Path(source).is_fifo() or Path(source).is_char_device()


def refuse_mistyped(source: str | os.PathLike[str]) -> None:
    """Raise if `source` is neither an address nor a file, and may hold the secrets of an address."""
    if address_scheme(source) or os.path.lexists(source):
        return
    text = os.fspath(source).strip(STRAY_CHARACTERS)
    start = HOST_AND_PATH.match(text)
    if LIKE_AN_ADDRESS.search(text) or (start and not os.path.lexists(start["host"])):
        reason = "it is not shown, since it may hold a password"
        raise FileError(f"the input is neither a file nor {EXPECTED_ADDRESS}; {reason}")


def has_unclear_host(address: str) -> bool:
    """Return whether an `@` could end a password that holds a raw `/`, or else lie in the path or a parameter."""
    match = _match_address(address)
    return bool(match and re.search("[/?#;].*@", match["rest"], re.DOTALL))


def redact_address(text: str) -> str:
    """Return only an address's scheme, host and port, since all else can grant access. Other text is unchanged."""
    if not (match := _match_address(text)):
        return text
    host = None if has_unclear_host(text) else HOST.match(match["rest"].rpartition("@")[2])
    return f"{match['scheme']}://{host[0] if host else '...'}"


class AddressPath(type(Path())):  # type: ignore[misc]
    """Stands for an address where a source's `path` is expected, and prints with both of its slashes."""

    def __str__(self) -> str:
        return re.sub(r"^(\w+):/", r"\1://", super().__str__())
