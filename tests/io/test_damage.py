"""Damaged recordings give what a player shows and say so. A file that is much too short is an error."""

import re
import warnings
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
import torch

from tests.io.footage import NOISY, packets, remux, write_gif, write_piped, write_video
from torchsal.io import DamageWarning, FileError, open_source, read_video

GOPS = {"g": "12", "sc_threshold": "0", "x264-params": "b-adapt=0:aud=1"}
HEVC = {
    "codec": "libx265",
    "options": {"x265-params": "log-level=none:crf=8:keyint=12:min-keyint=12:scenecut=0:b-adapt=0"},
}
DECLARED = {
    "index-last.mp4": {},
    "index-first.mp4": {"muxer": {"movflags": "faststart"}},
    "clip.mkv": {},
    "clip.webm": {},
    "clip.avi": {},
    "clip.flv": {},
    "clip.wmv": {},
    "clip.ivf": {"codec": "libvpx"},
    "clip.mxf": {"codec": "mpeg2video"},
}
pytestmark = pytest.mark.filterwarnings("error::torchsal.io.DamageWarning")


def reading(path, **options):
    """Return the stamps and frames, and the damage as kinds and frame numbers. Any damage must be warned of once."""
    source = open_source(path, **options)
    with warnings.catch_warnings(record=True, action="always", category=DamageWarning) as warned:
        stamps, frames = zip(*source.frames(), strict=True)
    assert [str(one.message).count("\n") for one in warned] == [0] * bool(source.damage)
    return stamps, torch.stack(frames), [(kind, round(25 * a), round(25 * b)) for kind, a, b in source.damage]


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) | 1])
    return path


@pytest.mark.parametrize("name", DECLARED)
def test_half_a_download_is_an_error_unless_partial(tmp_path, name):
    path = write_video(tmp_path / name, NOISY, **DECLARED[name])
    whole = read_video(path)
    with pytest.raises(FileError, match=f"^{re.escape(str(path))}: [^\n]*truncated[^\n]*$"):
        read_video(cut(path, 0.5))
    if name != "index-last.mp4":
        _, frames, damage = reading(path, partial=True)
        assert torch.equal(frames[:2], whole[:2])
        assert damage[-1][0] == "lost"
        assert damage[-1][2] == pytest.approx(len(whole), abs=3)


@pytest.mark.parametrize("name", ["index-first.mp4", "clip.mkv"])
def test_a_download_whose_second_half_is_still_zeros(tmp_path, name):
    path = write_video(tmp_path / name, NOISY, **DECLARED[name])
    size = path.stat().st_size
    path.write_bytes(cut(path, 0.5).read_bytes().ljust(size, b"\0"))
    with pytest.raises(FileError, match="truncated"):
        read_video(path)


@pytest.mark.parametrize("name", ["index-first.mp4", "clip.mkv", "clip.avi"])
def test_a_missing_end_is_a_warning(tmp_path, name):
    _, frames, damage = reading(cut(write_video(tmp_path / name, NOISY, **DECLARED[name]), 0.88))
    assert 38 < len(frames) < 46
    assert damage[-1] == ("lost", pytest.approx(len(frames), abs=3), pytest.approx(48, abs=1))


@pytest.mark.parametrize("name", ["a.mkv", "a.webm", "a.avi", "a.mp4", "a.ts", "a.y4m"])
def test_a_recording_that_was_killed(tmp_path, name):
    path = write_piped(tmp_path / name, NOISY, muxer={"movflags": "frag_keyframe+empty_moov"}, options={"g": "6"})
    whole = read_video(path)
    frames = reading(cut(path, 0.6))[1]
    assert 22 < len(frames) < 33
    assert torch.equal(frames[:20], whole[:20])


def test_a_gif_without_its_last_byte(tmp_path):
    path = write_gif(tmp_path / "a.gif", NOISY[:8])
    whole = read_video(path)
    path.write_bytes(path.read_bytes()[:-1])
    assert torch.equal(read_video(path), whole)


@pytest.mark.parametrize("change", [lambda data: 2 * data, lambda data: data + bytes(5000)], ids=["joined", "padded"])
def test_transport_streams(tmp_path, change):
    path = write_video(tmp_path / "a.ts", NOISY, audio="aac", options=GOPS)
    whole = read_video(path)
    path.write_bytes(change(path.read_bytes()))
    stamps, frames, damage = reading(path)
    assert torch.equal(frames, whole.repeat(len(frames) // 48, 1, 1, 1))
    assert {later.time - stamp.time for stamp, later in pairwise(stamps)} == {Fraction(1, 25)}
    assert damage == []


@pytest.mark.parametrize("name", ["a.nut", "a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_zeros_after_a_whole_file_are_no_damage(tmp_path, name):
    path = write_video(tmp_path / name, NOISY)
    path.write_bytes(path.read_bytes() + bytes(5000))
    _, frames, damage = reading(path)
    assert (len(frames), damage) == (48, [])


@pytest.mark.parametrize("arguments", [{"options": GOPS}, HEVC, {"codec": "mpeg2video", "options": {"qmax": "2"}}])
@pytest.mark.parametrize("kind", ["video", "audio"])
def test_one_lost_packet(tmp_path, kind, arguments):
    path = write_video(tmp_path / "a.ts", NOISY, audio="aac", **arguments)
    whole, data = read_video(path), path.read_bytes()
    place = (packets(path)[12][0] if kind == "video" else packets(path, audio=0)[0][0]) + 188
    path.write_bytes(data[:place] + data[place + 188 :])
    _, frames, damage = reading(path)
    assert len(frames) >= 47
    assert torch.equal(frames[-12:], whole[-12:])
    assert bool(damage) == (kind == "video")
    assert all(start >= 6 and end <= 26 for _, start, end in damage)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_start_between_keyframes(tmp_path, suffix):
    source = write_video(tmp_path / "whole.mkv", NOISY, options=GOPS)
    stamps, frames, damage = reading(remux(source, tmp_path / f"a{suffix}", lambda number: number >= 5))
    assert torch.equal(frames, read_video(source)[12:])
    assert [kind for kind, *_ in damage] == ["lost"]
    assert stamps[0].time > 0


def test_hevc_that_is_tuned_in_late_holds_its_first_clear_frame(tmp_path):
    source = write_video(tmp_path / "whole.ts", NOISY, **HEVC)
    whole, path = read_video(source), remux(source, tmp_path / "a.ts", lambda number: number >= 14)
    _, frames, damage = reading(path)
    assert len(frames) > 24
    assert torch.equal(frames[-24:], whole[24:])
    assert (frames[:-24] == whole[24]).all()
    assert damage[0][0] == "patched"


def test_a_trim_at_an_open_gop(tmp_path):
    source = write_video(tmp_path / "whole.mkv", NOISY, options={"g": "12", "x264-params": "open-gop=1:b-adapt=0"})
    with av.open(source) as container:
        second = [number for number, packet in enumerate(container.demux()) if packet.is_keyframe][1]
    frames = reading(remux(source, tmp_path / "a.mp4", lambda number: number >= second))[1]
    assert torch.equal(frames, read_video(source)[-len(frames) :])
    assert 36 <= len(frames) < 40


@pytest.mark.parametrize("blank", [0, 20])
def test_a_blank_frame_keeps_the_times_and_later_names_of_the_others(tmp_path, blank):
    path = write_video(tmp_path / "a.avi", NOISY, codec="mjpeg", pixels="yuvj420p")
    whole, data, (start, size) = read_video(path), bytearray(path.read_bytes()), packets(path)[blank]
    data[start : start + size] = bytes(size)
    path.write_bytes(data)
    stamps, frames, damage = reading(path)
    assert torch.equal(frames, whole[np.arange(48) != blank])
    assert [25 * stamp.time for stamp in stamps] == [number for number in range(48) if number != blank]
    assert damage == [("lost", blank, blank + 1)]
    assert reading(path, start=1.2)[0] == stamps[29:]


ENDLESS = {
    "a.y4m": {},
    "a.h264": {},
    "cavlc.h264": {"options": {"profile": "baseline"}},
    "a.hevc": HEVC,
    "a.m2v": {"codec": "mpeg2video"},
    "a.mjpeg": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "a.ts": {"audio": "aac"},
    "a.m2ts": {},
    "hevc.ts": HEVC,
    "a.mpg": {"codec": "mpeg2video", "audio": "mp2"},
    "a.gif": {"codec": "gif", "pixels": "rgb8"},
    "a.ogv": {},
    "a.wmv": {},
    "a.avi": {"audio": "libmp3lame"},
    "a.flv": {"audio": "libmp3lame"},
    "a.mkv": {},
    "a.webm": {},
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_cut_shows_without_a_declared_length_and_a_whole_file_raises_no_alarm(tmp_path, name):
    path = write_piped(tmp_path / name, NOISY[:24], **ENDLESS[name])
    data, places = path.read_bytes(), packets(path)
    for whole in (data, data + bytes(999)):
        path.write_bytes(whole)
        _, frames, damage = reading(path)
        assert (len(frames), damage) == (24, [])
    last_share = 0.87 if name in ("hevc.ts", "a.wmv") else 0.85  # In these, 0.85 is between two frames.
    for share in (0.62, 0.77, last_share):
        path.write_bytes(data[: int(share * sum(size for _, size in places)) | 1])
        assert reading(path)[2], share


@pytest.mark.parametrize("name", ["a.y4m", "a.hevc", "a.ts", "a.gif", "a.ogv", "a.mkv"])
def test_the_warning_says_where_a_file_of_unknown_length_stops(tmp_path, name):
    path = write_piped(tmp_path / name, NOISY, **ENDLESS[name] | {"audio": None})
    with pytest.warns(DamageWarning, match="it is truncated, and what followed") as warned:
        count = len(read_video(cut(path, 0.7)))
    assert float(re.search(r"followed ([\d.]+) s", str(warned[0].message))[1]) == pytest.approx(count / 25, abs=0.13)


@pytest.mark.parametrize("arguments", [{}, HEVC])
def test_a_transport_stream_that_stops_between_two_packets_of_a_picture(tmp_path, arguments):
    path = write_video(tmp_path / "a.ts", NOISY[:12], **arguments)
    path.write_bytes(path.read_bytes()[: packets(path)[8][0] + 188])
    assert reading(path)[2][-1][0] == "lost"


@pytest.mark.parametrize(("name", "kept"), [("a.h264", 6), ("a.h264", 9), ("a.avi", -3), ("a.avi", 40)])
def test_a_file_that_lacks_only_its_last_frame(tmp_path, name, kept):
    path = write_video(tmp_path / name, NOISY[:12])
    path.write_bytes(path.read_bytes()[: packets(path)[-1][0] + kept])
    assert reading(path)[2][-1][0] == "lost"


def test_a_cut_dv_frame(tmp_path):
    path = write_video(tmp_path / "a.dv", np.zeros((3, 576, 720, 3), np.uint8), codec="dvvideo")
    assert reading(path)[2] == []
    assert reading(cut(path, 0.8))[2][-1][0] == "lost"


def test_a_cut_apng(tmp_path):
    path = write_video(tmp_path / "a.apng", NOISY[:12], codec="apng", pixels="rgb24")
    assert reading(path)[2] == []
    path.write_bytes(path.read_bytes()[: packets(path)[8][0] + 100])
    assert reading(path)[2][-1][0] == "lost"


def test_ffmpegs_log_is_read_for_each_file_and_left_as_it_was(tmp_path):
    path = cut(write_piped(tmp_path / "a.mkv", NOISY), 0.7)
    settings = av.logging.get_level(), av.logging.get_skip_repeated()
    assert [reading(path)[2][-1][0] for _ in range(2)] == ["lost", "lost"]
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == settings


def test_a_whole_wmv_with_much_padding_is_no_damage(tmp_path):
    path = write_video(tmp_path / "a.wmv", NOISY)
    path.write_bytes(path.read_bytes() + bytes(5000))
    assert reading(path)[2] == []
