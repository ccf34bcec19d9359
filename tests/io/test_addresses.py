"""What is shown of an address, and what is said when it cannot be opened."""

import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.io.footage import NOISY, write_video
from tests.io.servers import free_port, web_server
from torchsal.io import FileError, iter_frames, open_source
from torchsal.io.live.addresses import redact_address


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://me:secret@cam:554/a?channel=1", "rtsp://cam:554"),
        ("RTSP://me:se@cr:et@cam/a", "RTSP://cam"),
        ("rtsp://me:se&cret@cam/a", "rtsp://cam"),
        ("rtsps://cam:7441/secret", "rtsps://cam:7441"),
        ("http://cam;jsessionid=secret", "http://cam"),
        ("http://[::1]:80/secret", "http://[::1]:80"),
        ("rtsp://me:se/c#ret@cam/a", "rtsp://..."),
        ("http://cam/v.cgi?user=me&pwd=se@cret", "http://..."),
        ("rtsp://me:secret", "rtsp://..."),
        (' "rtsp://me:secret@cam/a"', "rtsp://cam"),
        ("rtsp:/me:secret@cam/a", "rtsp://cam"),
        ("clips/me@home.mp4", "clips/me@home.mp4"),
    ],
)
def test_only_the_scheme_the_host_and_the_port_are_shown(address, shown):
    assert redact_address(address) == shown


@pytest.mark.parametrize(
    "typed", ["http//me:secret@cam/a", "me:secret@cam/a", "cam:554/secret", "10.0.0.7/secret", "rtsp;//cam/secret"]
)
def test_a_mistyped_address_is_not_shown(typed):
    with pytest.raises(FileError, match="neither a file nor an address") as caught:
        open_source(typed)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_server_that_closes_the_connection(scheme):
    def hang_up():
        with suppress(OSError), server.accept()[0] as connection:
            connection.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up, daemon=True).start()
        with pytest.raises(FileError, match="the server closed the connection"):
            open_source(f"{scheme}://127.0.0.1:{server.getsockname()[1]}/a")


def test_a_raw_slash_in_a_password():
    with pytest.raises(FileError, match=r"^http://\.\.\.: .*write / as %2F") as caught:
        open_source(f"http://127.0.0.1:{free_port()}/secret@127.0.0.1/a")
    assert "secret" not in str(caught.value)


def test_a_proxy_is_named_as_the_cause(monkeypatch):
    with web_server(lambda request: request.reply(200, b"<p>Blocked</p>")) as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(FileError, match=r"through the proxy .*no_proxy"):
            open_source(address := f"http://127.0.0.1:{free_port()}/a")
    assert asked == [address]


@pytest.fixture
def certificate(tmp_path):
    """Return a function that makes a certificate, self-signed or by an `issuer`, and gives the file with its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on PATH")

    def make(name, issuer=None):
        path = tmp_path / f"{name}.pem"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{path}.key"]
        signer = ["-CA", issuer, "-CAkey", f"{issuer}.key"] if issuer else []
        command = ["openssl", "req", "-x509", *key, *signer, "-subj", f"/CN={name}", "-out", path]
        subprocess.run(command, check=True, capture_output=True)
        return path

    return make


def frames_over_tls(tmp_path, monkeypatch, own, trusted):
    data, context = write_video(tmp_path / "a.mkv", NOISY[:3]).read_bytes(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, f"{own}.key")
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    with web_server(lambda request: request.reply(200, data, Content_Length=len(data)), context) as (address, _):
        return len(list(iter_frames(address)))


def test_a_cameras_own_certificate_serves_at_its_ip_once_it_is_trusted(tmp_path, monkeypatch, certificate):
    own = certificate("camera.local")
    assert frames_over_tls(tmp_path, monkeypatch, own, own) == 3
    with pytest.raises(FileError, match=r"its certificate is not trusted .*SSL_CERT_FILE"):
        frames_over_tls(tmp_path, monkeypatch, own, certificate("other"))


def test_an_authoritys_certificate_for_another_host_does_not(tmp_path, monkeypatch, certificate):
    authority = certificate("authority")
    with pytest.raises(FileError, match=r"certificate, which is for elsewhere\.local"):
        frames_over_tls(tmp_path, monkeypatch, certificate("elsewhere.local", authority), authority)
