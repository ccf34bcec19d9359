"""Live sources in Python: FIFOs, HTTP, and what must never be opened or shown."""

import io
import os
import threading
import time
import traceback
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.io.footage import NOISY, write_video
from tests.io.servers import PASSWORD, free_port, web_server
from torchsal import LongTermSaliency, stream
from torchsal.io import DamageWarning, FileError, Stamp, iter_frames, open_source, read_video
from torchsal.io.frames import StoredFrame
from torchsal.io.live import frame_queue, pacing
from torchsal.io.live.receiving import Receiver
from torchsal.io.live.source import LiveSource


def fifo_of(path):
    os.mkfifo(fifo := path.with_name("fifo"))
    threading.Thread(target=fifo.write_bytes, args=[path.read_bytes()], daemon=True).start()
    return fifo


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.nut", "a.h264", "a.y4m", "a.flv"])
def test_a_fifo_gives_the_frames_of_its_file(tmp_path, name):
    path = write_video(tmp_path / name, NOISY)
    source = open_source(fifo_of(path), 25)
    stamps, frames = zip(*source.frames(), strict=True)
    assert torch.equal(torch.stack(frames), read_video(path))
    assert [(stamp.name, stamp.time) for stamp in stamps] == [(f"{n:05d}", Fraction(n, 25)) for n in range(48)]
    assert (source.rate, source.damage, abs(stamps[0].clock.timestamp() - time.time()) < 600) == (25, [], True)


def test_a_live_stream_has_a_lag_of_two_seconds_unless_told(tmp_path):
    frames = iter_frames(fifo_of(write_video(tmp_path / "a.ts", np.tile(NOISY[:1], (144, 1, 1, 1)))))
    with closing(frames):
        next(stream(LongTermSaliency(), frames))
    assert 25 < frames.frames_read <= 51


def test_a_recording_waits_for_a_slow_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(LiveSource, "MAX_QUEUED_PIXELS", 24 * 48 * 64)
    source = LiveSource(str(fifo_of(write_video(tmp_path / "a.ts", NOISY))), Fraction(25), lag=0.01)
    assert (sum(time.sleep(0.01) or 1 for _ in source.stored_frames()), source.skipped) == (48, 0)


def test_a_file_on_a_server_is_read_once(tmp_path):
    data = (path := write_video(tmp_path / "a.mkv", NOISY)).read_bytes()
    with web_server(lambda request: request.reply(200, data, Content_Length=len(data))) as (address, asked):
        assert torch.equal(torch.stack(list(iter_frames(f"{address}/a.mkv"))), read_video(path))
    assert asked == ["/a.mkv"]


def test_a_camera_that_stalls_and_fails_is_retried_with_growing_pauses(monkeypatch):
    Image.fromarray(NOISY[0]).save(picture := io.BytesIO(), "JPEG")
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (
        picture.tell(),
        picture.getvalue(),
    )
    pauses, done = [], threading.Event()

    def answer(request):
        if len(asked) in (2, 3, 4):
            return request.reply(503)
        request.reply(200, Content_Type="multipart/x-mixed-replace; boundary=frame")
        for _ in range(12):
            request.wfile.write(part)
            time.sleep(0.05)
        done.wait()

    monkeypatch.setattr(Receiver, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(Receiver, "_sleep", lambda _, seconds: pauses.append(seconds))
    with web_server(answer) as (address, asked), pytest.warns(DamageWarning) as told:
        source = open_source(address)
        resumed = next(frame for frame in source.stored_frames() if frame.glitch)
        done.set()
    assert (pauses[:4], resumed.glitch) == ([0.25, 0.5, 1, 2], "resumed")
    gap = source.damage[0]
    assert (gap.kind, gap.end, gap.end - gap.start > 0.3) == ("lost", resumed.stamp.time, True)
    assert any("the server is silent" in str(one.message) for one in told)


class Simulation:
    """A camera of `rate` on a clock that moves only as the reader waits or works."""

    def __init__(self, monkeypatch, rate, lag=2.0):
        self.now, self.rate, self.sent = 0.0, rate, 0
        self.queue = frame_queue.FrameQueue(500, may_be_recording=True)
        self.pacer = pacing.Pacer(self.queue, lag)
        for module in (frame_queue, pacing):
            monkeypatch.setattr(module, "time", self)
        monkeypatch.setattr(self.queue._changed, "wait", lambda seconds: self.spend(max(seconds, 1e-6)))

    def monotonic(self):
        return self.now

    def spend(self, seconds):
        end = self.now + seconds
        while self.sent / self.rate <= end:
            self.now, glitch = self.sent / self.rate, "resumed" if self.sent % 100 == 50 else None
            self.queue.put(StoredFrame(Stamp(str(self.sent), Fraction(self.sent, self.rate), 0), None, glitch))
            self.sent += 1
        self.now = end

    def run(self, window, context, cost):
        """Read for a minute in windows, of which a third waits for the next. Return each frame and its delay."""
        waiting, finished, fresh = [], [], 0
        while self.now < 60:
            frames = self.pacer.next_frames(1)
            waiting, fresh = waiting + frames, fresh + len(frames)
            if len(waiting) == window or not frames:
                self.spend(cost() * (context + len(waiting)) * bool(fresh))
                count = len(waiting) - len(waiting) // 3 * bool(fresh)
                finished += [(frame, self.now - frame.stamp.time) for frame in waiting[:count]]
                self.pacer.mark_done(count)
                waiting, fresh = waiting[count:], 0
        return finished


@pytest.mark.parametrize(
    ("rate", "window", "context", "cost", "least_share", "most_delay"),
    [
        (10, 20, 8, 0.001, 1, 2),
        (10, 20, 8, 0.03, 1, 2),
        (25, 50, 8, 0.03, 0.5, 2),
        (30, 60, 8, 0.06, 0.12, 2.1),
        (10, 1, 0, 0.05, 1, 0.1),
        (30, 1, 0, 0.1, 0.3, 0.7),
    ],
)
def test_a_reader_stays_within_the_lag_and_skips_only_if_it_must(
    monkeypatch, rate, window, context, cost, least_share, most_delay
):
    simulation = Simulation(monkeypatch, rate)
    frames, delays = zip(*simulation.run(window, context, lambda: cost), strict=True)
    last = int(frames[-1].stamp.name)
    assert len(frames) >= least_share * (last + 1)
    assert max(delays[len(delays) // 3 :]) <= most_delay
    assert sum(frame.glitch == "resumed" for frame in frames) == (last + 50) // 100


@pytest.mark.parametrize(
    ("cost", "stride", "skips"), [(0.01, 1, False), (0.065, 2, False), (0.11, 3, False), (0.3, 2, True)]
)
def test_a_slow_reader_gets_a_longer_stride_before_frames_are_skipped(cost, stride, skips, monkeypatch):
    simulation = Simulation(monkeypatch, 15)
    frames = [frame for frame, _ in simulation.run(30, 4, lambda: cost / simulation.pacer.least_stride)]
    numbers = [int(frame.stamp.name) for frame in frames[len(frames) // 2 :]]
    assert (simulation.pacer.least_stride, numbers[-1] - numbers[0] >= len(numbers)) == (stride, skips)


def test_the_stride_falls_again_when_the_load_has_passed(monkeypatch):
    simulation, strides = Simulation(monkeypatch, 15), []
    simulation.run(
        30, 4, lambda: strides.append(simulation.pacer.least_stride) or (0.05 if simulation.now < 20 else 0.005)
    )
    assert (max(strides), strides[-1]) == (3, 1)


def test_a_queue_that_nobody_reads_stays_bounded(monkeypatch):
    simulation = Simulation(monkeypatch, 30)
    simulation.spend(600)
    assert len(simulation.queue.peek(10**6, 0)) == simulation.sent - simulation.queue.skipped <= 500


PLAYLISTS = {
    "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{}/other.ts\n#EXT-X-ENDLIST\n",
    "a.ffconcat": "ffconcat version 1.0\nfile {}/other.ts\n",
    "a.mpd": '<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" '
    'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" mediaPresentationDuration="PT1S"><Period>'
    '<AdaptationSet mimeType="video/mp4"><Representation id="1" bandwidth="1"><BaseURL>{}/other.mp4</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
}


@pytest.mark.parametrize("name", PLAYLISTS)
@pytest.mark.parametrize("way", ["file", "fifo", "http"])
def test_a_playlist_fetches_nothing(tmp_path, name, way):
    path = tmp_path / name
    with web_server(lambda request: request.reply(200, path.read_bytes())) as (address, asked):
        path.write_text(PLAYLISTS[name].format(address))
        with pytest.raises(FileError, match="not a video"):
            open_source(f"{address}/{name}" if way == "http" else fifo_of(path) if way == "fifo" else path)
    assert asked == [f"/{name}"] * (way == "http")


def test_a_redirect_is_not_followed():
    with web_server(lambda request: request.reply(302, Location=f"{address}/other")) as (address, asked):  # noqa: SIM117
        with pytest.raises(FileError, match="redirects"):
            open_source(f"{address}/typed")
    assert asked == ["/typed"]


@pytest.mark.parametrize(
    ("scheme", "read"),
    [
        *((scheme, iter_frames) for scheme in ("rtsp", "http", "https", "ftp")),
        ("rtsp", read_video),
        ("rtsp", lambda address: open_source(Path(address))),
    ],
)
def test_no_error_holds_the_password(scheme, read):
    port = free_port()
    with pytest.raises(
        FileError, match=f"^{scheme}://127.0.0.1:{port}: (Connection refused|expected|a pipe)"
    ) as caught:
        read(f"{scheme}://me:{PASSWORD}@127.0.0.1:{port}/a?key={PASSWORD}")
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_device_that_is_no_camera():
    with pytest.raises(FileError, match="/dev/null: not a camera"):
        open_source("/dev/null")
