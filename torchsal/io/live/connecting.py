"""Opens a live source, and nothing that it refers to."""

import errno
import os
import socket
import ssl
import warnings
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import av
from av.container import InputContainer

from torchsal.io.files.containers import LENIENT_TAGS, SELF_CONTAINED
from torchsal.io.live.addresses import address_scheme, has_unclear_host, normalise_address, redact_address

# What each kind of address needs of FFmpeg's protocols. RTSP's frames come over its own connection.
PROTOCOLS = {"rtsp": "tcp", "rtsps": "tcp,tls,httpproxy", "http": "http,tcp", "https": "https,tls,tcp,httpproxy"}
# FFmpeg's options for HTTP: a download of a known length resumes where it broke off, and redirects are not followed.
HTTP = {"reconnect": "1", "reconnect_delay_max": "8", "max_redirects": "0"}
TLS_PORTS = {"https": 443, "rtsps": 322}
CAMERA_FORMAT = "v4l2"
OPEN_TIMEOUT = 10  # The seconds that opening a server's stream may take.
PROBED_SECONDS = 0.2  # FFmpeg holds frames back for this many seconds, to see which streams there are.


def connect(source: str, rate: Fraction, read_timeout: float) -> InputContainer:
    """Open `-`, a FIFO, a camera or an address. A server that is silent for `read_timeout` seconds raises an error.

    `rate` is for a stream that says nothing of its own. FFmpeg's errors quote the address, with any password.
    """
    options = {"analyzeduration": str(round(PROBED_SECONDS * av.time_base)), "fpsprobesize": "0"}
    if address_scheme(source):
        return _connect_to_server(source, options, read_timeout)
    if source != "-" and Path(source).is_char_device():
        return av.open(str(Path(source).absolute()), "r", CAMERA_FORMAT, container_options=options, **LENIENT_TAGS)
    protocol, location = ("pipe", "0") if source == "-" else ("file", str(Path(source).absolute()))
    warnings.filterwarnings("ignore", "The demuxer did not use .*framerate", module=__name__)  # Only raw streams do.
    options |= SELF_CONTAINED | {"protocol_whitelist": protocol, "framerate": str(rate)}
    return av.open(f"{protocol}:{location}", "r", container_options=options, **LENIENT_TAGS)


class _Certificate(NamedTuple):
    """A server's certificate.

    Attributes:
        refusal: why the trusted certificates do not vouch for it, if they do not.
        name: the first host that it was made for.
        is_pinned: whether it is itself among the trusted ones, as a camera's own is.
    """

    refusal: str | None
    name: str | None = None
    is_pinned: bool = False


def _fetch_certificate(host: str, port: int, ca_file: str | None, timeout: float) -> _Certificate | None:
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
        return _Certificate(error.verify_message)
    except (OSError, ValueError):
        return None
    names = [value for kind, value in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [value for part in fields["subject"] for kind, value in part if kind == "commonName"]
    is_pinned = ca_file is not None and b"".join(text.encode().split()) in b"".join(Path(ca_file).read_bytes().split())
    return _Certificate(None, names[0] if names else None, is_pinned)


def _connect_to_server(address: str, options: dict[str, str], read_timeout: float) -> InputContainer:
    """Open an address. A camera's own certificate seldom names that, so one that is pinned holds for any address."""
    scheme, ca_file = address_scheme(address) or "", ssl.get_default_verify_paths().cafile
    kind = "rtsp" if scheme.startswith("rtsp") else None
    options = options | {"protocol_whitelist": PROTOCOLS[scheme]}
    options |= {"rtsp_transport": "tcp", "allowed_media_types": "video"} if kind else SELF_CONTAINED | HTTP
    if scheme in TLS_PORTS:  # PyAV's own FFmpeg does not know where the trusted certificates are.
        options |= {"tls_verify": "1"} | ({"ca_file": ca_file} if ca_file else {})

    def attempt(**extra_options: str) -> InputContainer:
        url, timeout = normalise_address(address), (OPEN_TIMEOUT, read_timeout)
        return av.open(url, "r", kind, container_options=options | extra_options, timeout=timeout, **LENIENT_TAGS)

    try:
        return attempt()
    except av.FFmpegError as error:
        if error.errno != errno.EIO or scheme not in TLS_PORTS or has_unclear_host(address) or _uses_proxy(address):
            raise
        server = urlsplit(redact_address(address))  # FFmpeg does not say why it refuses a certificate.
        certificate = _fetch_certificate(server.hostname or "", server.port or TLS_PORTS[scheme], ca_file, read_timeout)
        if certificate is None:
            raise
    if certificate.refusal:
        advice = "to trust a camera's own, put its path in SSL_CERT_FILE"
        raise OSError(0, f"its certificate is not trusted ({certificate.refusal}); {advice}")
    try:
        return attempt(verifyhost=certificate.name) if certificate.is_pinned and certificate.name else attempt()
    except av.FFmpegError as error:
        if error.errno != errno.EIO:
            raise
    wanted = "this address as a subject alternative name"
    raise OSError(0, f"it sends no video, or its certificate, which is for {certificate.name}, does not have {wanted}")


def _uses_proxy(address: str) -> bool:
    """Return whether FFmpeg goes through `http_proxy`, which it does for all but plain RTSP."""
    host = urlsplit(redact_address(address)).hostname or ""
    is_set = os.environ.get("http_proxy", "").startswith("http://")
    return is_set and address_scheme(address) != "rtsp" and not proxy_bypass(host)


def _describe_cause(error: Exception, source: str) -> str:
    cause, scheme = getattr(error, "strerror", None) or type(error).__name__, address_scheme(source)
    if isinstance(error, av.error.ExitError):
        return "the server is silent"
    if isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return f"{cause}; give the user and password as USER:PASSWORD@ before the host, with signs such as / encoded"
    if not scheme and source != "-" and Path(source).is_char_device():
        return cause if isinstance(error, PermissionError) else f"not a camera that can be read ({cause})"
    is_unreadable = isinstance(error, av.error.InvalidDataError | av.error.ArgumentError | av.error.EOFError)
    is_unreadable |= bool(scheme) and getattr(error, "errno", None) == errno.EIO
    if scheme and isinstance(error, av.error.EOFError):
        return "the server closed the connection"
    if is_unreadable and scheme in ("rtsp", "rtsps"):
        return f"the server closed the connection, or does not speak {scheme.upper()}"
    if is_unreadable:
        limits = "an MP4 needs its index first, and playlists and redirects are not followed"
        return f"not a video stream; {limits} ({cause})"
    return cause


def explain_open_error(error: Exception, source: str) -> str:
    """Return why `source` cannot be opened, in words that hold no part of it."""
    if has_unclear_host(source):
        advice = "in a user or a password, write / as %2F, ? as %3F, # as %23 and ; as %3B"
        return f"cannot be opened ({getattr(error, 'strerror', None) or type(error).__name__}); {advice}"
    if address_scheme(source) and _uses_proxy(source):
        advice = "to go without it, list the host in no_proxy"
        return f"cannot be read through the proxy that http_proxy names ({_describe_cause(error, source)}); {advice}"
    return _describe_cause(error, source)


def explain_read_error(error: av.FFmpegError) -> str:
    """Return why a source that was open gave no more."""
    if isinstance(error, av.error.ExitError):
        return "the server is silent"
    return "the connection was closed" if error.errno == errno.EIO else str(error.strerror)
