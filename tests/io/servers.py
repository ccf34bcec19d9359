"""Servers on the loopback address, which the tests start and stop."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD = "analyst", "hunter2secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Camera:
    """mediamtx, with FFmpeg publishing `clip` to it in a loop. Reading needs the password."""

    def __init__(self, folder, clip):
        self.clip, self.port, self.processes = clip, free_port(), []
        self.address = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{self.port}/cam"
        user = {"user": USER, "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [user],
            "paths": {"cam": {}},
        }
        self.settings, self.log = folder / "mediamtx.yml", folder / "mediamtx.log"
        self.settings.write_text(json.dumps(settings))

    def wait_for(self, words):
        deadline = time.monotonic() + 60
        while words not in self.log.read_text():
            assert time.monotonic() < deadline and self.processes[-1].poll() is None, self.log.read_text()
            time.sleep(0.02)

    def start(self):
        with self.log.open("w") as log:
            self.processes.append(
                subprocess.Popen(["mediamtx", self.settings], stdout=log, stderr=log, cwd=self.log.parent)
            )
        self.wait_for(f":{self.port}")
        source = ["-re", "-stream_loop", "-1", "-i", self.clip, "-c", "copy"]
        command = ["ffmpeg", "-nostdin", "-v", "quiet", *source, "-f", "rtsp", "-rtsp_transport", "tcp", self.address]
        self.processes.append(subprocess.Popen(command))
        self.wait_for("is publishing")

    def stop(self):
        while self.processes:
            with self.processes.pop(0) as process:
                process.kill()


@contextmanager
def web_server(answer, tls=None):
    """Yield an address and the list of the paths asked for. `answer(request)` replies to each."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            with suppress(OSError):
                answer(self)

        def reply(self, code, body=b"", **headers):
            self.send_response(code)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
