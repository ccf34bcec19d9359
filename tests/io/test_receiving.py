"""Which live sources end, which are opened again, and what time passes meanwhile."""

import io
import os
import threading
import time
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.io.servers import web_server
from torchsal.io import FileError
from torchsal.io.live.receiving import Receiver
from torchsal.io.live.source import LiveSource
from torchsal.io.live.timestamps import Timestamper
from torchsal.io.part import Part

FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}
KINDS = {
    "ts": ("mpegts", {}),
    "mkv": ("matroska", {}),
    "mkv of no stated length": ("matroska", {"live": "1"}),
    "flv": ("flv", {}),
    "mp4": ("mp4", {"movflags": "faststart"}),
    "fragmented mp4": ("mp4", FRAGMENTED),
    "mp4 with a first fragment": ("mp4", {"movflags": "frag_keyframe"}),
    "h264": ("h264", {}),
}


@pytest.fixture
def encoded(tmp_path):
    """Return a function that gives the bytes of noise in one of `KINDS`, with frames at these tenths of a second."""

    def encode(kind, ticks=range(30), seed=0):
        path, (name, options), noise = tmp_path / "encoded", KINDS[kind], np.random.default_rng(seed)
        with av.open(str(path), "w", name, container_options=options) as container:
            stream = container.add_stream("libx264", 10, {"g": "5", "bf": "0"}, width=64, height=48)
            for tick in ticks:
                frame = av.VideoFrame.from_ndarray(noise.integers(0, 256, (48, 64, 3), np.uint8), "rgb24")
                frame.pts, frame.time_base = tick, Fraction(1, 10)
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path.read_bytes()

    return encode


def opened(address, told=None, **options):
    return LiveSource(str(address), Fraction(10), notify=(told if told is not None else []).append, **options)


def times_of(source):
    return [float(frame.stamp.time) for frame in source.stored_frames()]


def fifo_with(folder, write):
    """Return a FIFO, for which a thread calls `write` with the open file."""
    os.mkfifo(fifo := folder / "fifo")

    def run():
        with io.FileIO(fifo, "w") as file:
            write(file)

    threading.Thread(target=run, daemon=True).start()
    return fifo


def in_chunks(request, data, is_whole=True):
    request.protocol_version = "HTTP/1.1"
    request.reply(200, b"%x\r\n%b\r\n" % (len(data), data) + b"0\r\n\r\n" * is_whole, Transfer_Encoding="chunked")


@pytest.mark.parametrize("kind", ["mkv of no stated length", "flv", "fragmented mp4"])
def test_a_pause_in_true_times_stays(tmp_path, encoded, kind):
    ticks = [*range(12), *range(300, 312)]
    source = opened(fifo_with(tmp_path, lambda file: file.write(encoded(kind, ticks))))
    assert times_of(source) == pytest.approx(np.array(ticks) / 10)
    assert source.missed() == (0, 1, pytest.approx(28.8))


def test_a_leap_in_a_broadcast_is_a_join_unless_the_sender_was_silent(tmp_path, encoded, monkeypatch):
    monkeypatch.setattr("torchsal.io.files.decoding.PlaybackClock.MAX_LEAP", 1)
    before, after = encoded("ts", range(30)), encoded("ts", range(50, 60))
    (tmp_path / "paused").mkdir()
    joined = fifo_with(tmp_path, lambda file: file.write(before + after))
    paused = fifo_with(tmp_path / "paused", lambda file: (file.write(before), time.sleep(2), file.write(after)))
    assert times_of(opened(paused))[-1] == pytest.approx(5.9)
    assert times_of(opened(joined))[-1] == pytest.approx(3.9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("send", [in_chunks, lambda request, data: request.reply(200, data)], ids=["chunks", "close"])
def test_a_file_without_a_length_is_counted_once(encoded, kind, send):
    data, told = encoded(kind), []
    with web_server(lambda request: send(request, data)) as (address, asked):
        source = opened(address, told)
        assert times_of(source) == pytest.approx(np.arange(30) / 10)
    assert (source.damage, told, len(asked) <= 2) == ([], [], True)


@pytest.mark.parametrize("kind", ["fragmented mp4", "mp4 with a first fragment", "ts", "mkv of no stated length"])
def test_a_stream_that_ends_is_opened_again(encoded, kind):
    takes = [encoded(kind, seed=seed) for seed in range(4)]
    with web_server(lambda request: in_chunks(request, takes[min(len(asked), 4) - 1])) as (address, asked):
        source = opened(address, part=Part(None, 7))
        assert len(times_of(source)) > 60
    assert [one.kind for one in source.damage] == ["lost", "lost"]


@pytest.mark.parametrize(
    ("kind", "way"),
    [*((kind, "length") for kind in ("ts", "mkv", "mp4")), ("mkv", "close"), ("mp4", "close"), ("ts", "chunks once")],
)
def test_a_download_that_breaks_off_is_an_error(encoded, monkeypatch, kind, way):
    monkeypatch.setattr("torchsal.io.live.connecting.HTTP", {})  # FFmpeg would try for eight seconds.
    data = encoded(kind)

    def answer(request):
        half = data[: len(data) // 2]
        if way == "chunks once":
            return in_chunks(request, data if len(asked) > 1 else half, len(asked) > 1)
        request.reply(200, half, **({"Content_Length": len(data)} if way == "length" else {}))

    with web_server(answer) as (address, asked), pytest.raises(FileError, match=r"broke off at 1\.\d s"):
        times_of(opened(address))


def test_half_an_mp4_in_a_pipe_is_an_error(tmp_path, encoded):
    data = encoded("mp4")
    with pytest.raises(FileError, match="broke off"):
        times_of(opened(fifo_with(tmp_path, lambda file: file.write(data[: len(data) // 2]))))


def test_the_end_comes_while_the_server_is_away_and_each_cause_is_told(encoded, monkeypatch):
    monkeypatch.setattr(Receiver, "LONGEST_PAUSE", 0.25)
    data, told = encoded("ts", range(10)), []

    def answer(request):
        return in_chunks(request, data) if len(asked) == 1 else request.reply(404 if len(asked) < 4 else 401)

    with web_server(answer) as (address, asked):
        source = opened(address, told, part=Part(None, 4))
        assert len(times_of(source)) == 10
    assert source.missed() == (0, 1, pytest.approx(3, abs=0.01))
    assert ["404" in told[0], "401" in told[1], len(told)] == [True, True, 2]


def test_a_gap_begins_where_the_last_frame_ends_by_a_rate_that_was_measured_later():
    stamper = Timestamper(Fraction(20))
    stamper(Fraction(0), False, 0)
    stamper.rate = Fraction(10)
    assert stamper.next_time == Fraction(1, 10)


def test_the_end_comes_while_a_pipe_is_silent(tmp_path, encoded, monkeypatch):
    monkeypatch.setattr(LiveSource, "GRACE_SECONDS", 0.2)
    done = threading.Event()
    source = opened(fifo_with(tmp_path, lambda file: (file.write(encoded("ts")), done.wait())), part=Part(None, 3.5))
    assert len(times_of(source)) > 25
    done.set()
    assert (source.damage[-1].kind, float(source.damage[-1].end)) == ("lost", pytest.approx(3.5, abs=1e-3))


def test_every_frame_lasts_as_long_as_the_measured_rate_says(tmp_path, encoded):
    data = encoded("flv", range(0, 120, 4))
    source = opened(fifo_with(tmp_path, lambda file: file.write(data)))
    assert {frame.stamp.duration for frame in source.stored_frames()} == {Fraction(2, 5)}
