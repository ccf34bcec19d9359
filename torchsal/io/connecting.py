"""Opens a live source, and nothing that it refers to."""

import errno
import ssl
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from torchsal.io.addresses import for_ffmpeg, scheme_of
from torchsal.io.packets import LENIENT_TAGS, SELF_CONTAINED

# What each kind of address needs of FFmpeg's protocols. RTSP's pictures come over its own connection.
PROTOCOLS = {
    "rtsp": "tcp",
    "rtsps": "tcp,tls",
    "http": "http,tcp",
    "https": "https,tls,tcp,httpproxy",
}
RESUMING = {"reconnect": "1", "reconnect_delay_max": "8"}  # A file of a known length goes on where it broke off.
CAMERA_FORMAT = "v4l2"
OPENING_SECONDS = 10
PROBED_SECONDS = 0.2  # FFmpeg holds frames back for this long, to see which streams there are.


def connect(source: str, rate: Fraction, patience: float) -> InputContainer:
    """Open `-`, a FIFO, a camera or an address. A server that is silent for `patience` seconds raises an error.

    `rate` is for a stream that says nothing of its own. FFmpeg's errors quote the address, with any password.
    """
    options = {"analyzeduration": str(round(PROBED_SECONDS * av.time_base)), "fpsprobesize": "0"}
    if scheme := scheme_of(source):
        options |= {"protocol_whitelist": PROTOCOLS[scheme], "tls_verify": "1", "max_redirects": "0"}
        if authorities := ssl.get_default_verify_paths().cafile:  # PyAV's own FFmpeg does not know where they are.
            options["ca_file"] = authorities
        kind = "rtsp" if scheme.startswith("rtsp") else None
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video"} if kind else SELF_CONTAINED | RESUMING
        address, timeout = for_ffmpeg(source), (OPENING_SECONDS, patience)
        return av.open(address, "r", kind, container_options=options, timeout=timeout, **LENIENT_TAGS)
    if source != "-" and Path(source).is_char_device():
        return av.open(str(Path(source).absolute()), "r", CAMERA_FORMAT, container_options=options, **LENIENT_TAGS)
    protocol, place = ("pipe", "0") if source == "-" else ("file", str(Path(source).absolute()))
    options |= SELF_CONTAINED | {"protocol_whitelist": protocol, "framerate": str(rate)}
    return av.open(f"{protocol}:{place}", "r", container_options=options, **LENIENT_TAGS)


def explain(error: Exception, source: str) -> str:
    """Return why `source` cannot be read, in words that hold no part of it."""
    cause = getattr(error, "strerror", None) or type(error).__name__
    if isinstance(error, av.error.ExitError):
        return "the server is silent"
    if isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return f"{cause}; give the user and password as USER:PASSWORD@ before the host, with signs such as / encoded"
    if not scheme_of(source) and source != "-" and Path(source).is_char_device():
        return cause if isinstance(error, PermissionError) else f"not a camera that can be read ({cause})"
    is_unclear = scheme_of(source) and getattr(error, "errno", None) == errno.EIO
    if is_unclear or isinstance(error, av.error.InvalidDataError | av.error.ArgumentError | av.error.EOFError):
        untrusted = ", or its certificate is not trusted" if scheme_of(source) in ("https", "rtsps") else ""
        limits = "an MP4 needs its index first, and playlists and redirects are not followed"
        return f"not a video stream, or it broke off{untrusted}; {limits} ({cause})"
    return cause
