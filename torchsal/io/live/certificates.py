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
        is_pinned: whether it is itself among the trusted ones, as a camera's own is.
    """

    refusal: str | None
    name: str | None = None
    is_pinned: bool = False


def fetch_certificate(host: str, port: int, ca_file: str | None, timeout: float) -> Certificate | None:
    """Return a server's certificate, checked against those in `ca_file`, or None if no handshake gets that far."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
        context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
        with (
            socket.create_connection((host, port), timeout) as plain,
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
    is_pinned = ca_file is not None and b"".join(text.encode().split()) in b"".join(Path(ca_file).read_bytes().split())
    return Certificate(None, names[0] if names else None, is_pinned)
