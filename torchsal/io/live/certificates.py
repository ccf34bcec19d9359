"""Asks a server for its TLS certificate, when FFmpeg has refused it without saying why."""

import socket
import ssl
from pathlib import Path
from typing import Any, NamedTuple


class Certificate(NamedTuple):
    """A server's certificate.

    Attributes:
        refusal: why the trusted certificates do not vouch for it, if they do not.
        name: the first host that it was made for.
        is_own: whether it is itself among the trusted ones, as a camera's own is.
    """

    refusal: str | None
    name: str | None = None
    is_own: bool = False


def certificate_of(host: str, port: int, trusted: str | None, patience: float) -> Certificate | None:
    """Return that of a server, judged by the file of `trusted` ones, or None if no handshake gets that far."""
    try:
        context = ssl.create_default_context(cafile=trusted)
        context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
        with (
            socket.create_connection((host, port), patience) as plain,
            context.wrap_socket(plain, server_hostname=host) as secure,
        ):
            fields: Any = secure.getpeercert()
            text = ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True) or b"")
    except ssl.SSLCertVerificationError as error:
        return Certificate(error.verify_message)
    except (OSError, ValueError):
        return None
    names = [value for kind, value in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [value for part in fields["subject"] for kind, value in part if kind == "commonName"]
    is_own = trusted is not None and b"".join(text.encode().split()) in b"".join(Path(trusted).read_bytes().split())
    return Certificate(None, names[0] if names else None, is_own)
