"""Every way of storing a clip reads as the pictures that went in."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from av.stream import Disposition

from tests.io.footage import difference, pictures, write_gif, write_piped, write_video
from torchsal.io import iter_frames, open_source, read_video

CLEAN = pictures()
# Coding and chroma subsampling cost under 3 levels. A wrong matrix or range costs over 7.
TOLERANCE = 3


def times(path):
    return [stamp.time for stamp, _ in open_source(path).frames()]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("clip.mp4", {}),
        ("clip.mov", {"audio": "pcm_s16le"}),
        ("clip.mkv", {"audio": "aac"}),
        ("clip.webm", {"audio": "libopus"}),
        ("clip.avi", {"audio": "libmp3lame", "options": {"bf": "2"}}),
        ("h264.avi", {"codec": "libx264", "options": {"x264-params": "b-adapt=0"}}),
        ("clip.m2ts", {}),
        ("raw.h264", {}),
        ("hevc.mov", {"codec": "libx265", "options": {"crf": "8", "x265-params": "log-level=none"}}),
        ("ten-bit.mp4", {"pixels": "yuv420p10le"}),
        ("prores.mov", {"codec": "prores_ks", "pixels": "yuv422p10le"}),
        ("mjpeg.avi", {"codec": "mjpeg", "pixels": "yuvj422p", "options": {"qmax": "2"}}),
        ("take:1 100%d 猫.MP4", {}),
    ],
)
def test_formats(tmp_path, monkeypatch, name, arguments):
    write_video(tmp_path / name, CLEAN, **arguments)
    monkeypatch.chdir(tmp_path)
    video = read_video(name)
    assert video.dtype == torch.uint8
    assert difference(video, CLEAN) < TOLERANCE
    assert torch.equal(torch.stack(list(iter_frames(name))), video)
    assert times(name) == [Fraction(index, 25) for index in range(len(CLEAN))]


def test_gif_keeps_its_delays_and_shows_transparency_as_black(tmp_path):
    frames = np.concatenate([CLEAN[:3], np.full_like(CLEAN[:3, ..., :1], 255)], 3)
    frames[:, :10] = (255, 255, 255, 0)
    path = write_gif(tmp_path / "clip.gif", frames, duration=[40, 200, 70], disposal=2)
    assert difference(read_video(path), frames[..., :3] * (frames[..., 3:] > 0)) < 5
    assert times(path) == [0, Fraction(4, 100), Fraction(24, 100)]


@pytest.mark.parametrize(("name", "codec", "pixels"), [("a.webm", None, "yuva420p"), ("a.mov", "qtrle", "argb")])
def test_alpha_is_shown_over_black(tmp_path, name, codec, pixels):
    frames = np.concatenate([CLEAN, np.full_like(CLEAN[..., :1], 51)], 3)
    assert difference(read_video(write_video(tmp_path / name, frames, codec=codec, pixels=pixels)), CLEAN / 5) < 1.5


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_rotation_and_mirroring(tmp_path, turns, mirrored):
    stored = np.rot90(CLEAN[:, :, ::-1] if mirrored else CLEAN, -turns, (1, 2)).copy()
    path = write_video(
        tmp_path / "clip.mp4", stored, setup=lambda _, stream: stream.set_display_rotation(90 * turns, hflip=mirrored)
    )
    assert difference(read_video(path), CLEAN) < TOLERANCE


def test_a_phone_held_upright(tmp_path):
    path = write_video(tmp_path / "clip.mov", np.rot90(CLEAN, 1, (1, 2)).copy())
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)
    assert difference(read_video(path), CLEAN) < TOLERANCE


@pytest.mark.parametrize(("name", "turns"), [("clip.mp4", 0), ("clip.mkv", 0), ("clip.mp4", 1)])
def test_pixels_that_are_not_square(tmp_path, name, turns):
    def setup(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * turns)

    path = write_video(tmp_path / name, pictures(height=96, width=64), setup=setup)
    assert difference(read_video(path), np.rot90(pictures(height=96, width=128), turns, (1, 2))) < TOLERANCE


@pytest.mark.parametrize(("name", "pixels"), [("clip.mp4", "yuv444p"), ("clip.webm", "yuv420p")])
def test_odd_sizes(tmp_path, name, pixels):
    frames = pictures(height=47, width=65)
    assert difference(read_video(write_video(tmp_path / name, frames, pixels=pixels)), frames) < TOLERANCE


@pytest.mark.parametrize("pixels", ["gray", "gray16le"])
def test_grey(tmp_path, pixels):
    frames = CLEAN[..., [2, 2, 2]].copy()
    assert difference(read_video(write_video(tmp_path / "a.mkv", frames, codec="ffv1", pixels=pixels)), frames) <= 1


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "ffv1")])
@pytest.mark.parametrize(("colour_range", "stored"), [(1, 213), (2, 229)], ids=["limited", "full"])
def test_grey_in_either_range(tmp_path, name, codec, colour_range, stored):
    def setup(_, stream):
        stream.codec_context.color_range = colour_range

    frames = np.full((2, 16, 16, 3), stored, np.uint8)
    path = write_video(tmp_path / name, frames, codec=codec, pixels="gray", setup=setup)
    assert difference(read_video(path), np.full_like(frames, 229)) <= 1


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("colour_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
def test_colour_tags(tmp_path, matrix, tag, colour_range, pixels):
    def setup(_, stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, colour_range

    colour = {"dst_colorspace": matrix, "dst_color_range": colour_range}
    path = write_video(tmp_path / "clip.mp4", CLEAN, pixels=pixels, setup=setup, colour=colour)
    assert difference(read_video(path), CLEAN) < TOLERANCE


def test_untagged_high_definition_is_bt709(tmp_path):
    frames = pictures(2, 48, 1280)
    path = write_video(tmp_path / "clip.mp4", frames, colour={"dst_colorspace": "ITU709"})
    assert difference(read_video(path), frames) < TOLERANCE


def test_hdr_reference_white_is_shown_as_white(tmp_path):
    def setup(_, stream):
        context = stream.codec_context
        context.colorspace, context.color_primaries, context.color_trc = 9, 9, 16

    frames = np.full((1, 16, 16, 3), round(0.58 * 255), np.uint8)  # BT.2408 puts white at 58% of PQ.
    assert read_video(write_video(tmp_path / "clip.mp4", frames, pixels="yuv420p10le", setup=setup)).min() > 230


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.webm"])
def test_a_variable_frame_rate_keeps_each_frame_and_its_time(tmp_path, name):
    stamps = [0, 8, 16, 100, 133, 500, 510, 520, 1000, 1040, 1041, 3000]
    path = write_video(tmp_path / name, CLEAN, times=stamps)
    assert difference(read_video(path), CLEAN) < TOLERANCE
    assert times(path) == [Fraction(stamp, 1000) for stamp in stamps]


def test_a_cover_image_is_not_the_video(tmp_path):
    def setup(container, _):
        cover = container.add_stream("mjpeg", width=128, height=128, pix_fmt="yuvj420p")
        cover.disposition = Disposition.attached_pic
        container.mux(cover.encode(av.VideoFrame(128, 128, "yuvj420p")) + cover.encode())

    path = write_video(tmp_path / "clip.mp4", CLEAN, setup=setup)
    with av.open(path) as container:
        assert len(container.streams.video) == 2
    assert difference(read_video(path), CLEAN) < TOLERANCE


@pytest.mark.parametrize("name", ["clip.mkv", "clip.webm", "clip.avi", "clip.mp4"])
def test_a_live_recording_has_no_frame_count(tmp_path, name):
    path = write_piped(tmp_path / name, CLEAN, muxer={"movflags": "frag_keyframe+empty_moov"})
    assert difference(read_video(path), CLEAN) < TOLERANCE


@pytest.mark.parametrize("claimed", [0, 5, 500, 2_000_000_000])
def test_a_wrong_frame_count(tmp_path, claimed):
    path = write_video(tmp_path / "clip.avi", CLEAN)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, claimed)
    struct.pack_into("<I", data, data.index(b"strh") + 40, claimed)
    path.write_bytes(data)
    assert difference(read_video(path), CLEAN) < TOLERANCE


def test_a_wrong_duration(tmp_path):
    path = write_video(tmp_path / "clip.mkv", CLEAN)
    path.write_bytes(path.read_bytes().replace(struct.pack(">d", 480), struct.pack(">d", 60000)))
    with av.open(path) as container:
        assert container.duration == 60 * av.time_base
    assert difference(read_video(path), CLEAN) < TOLERANCE


def test_a_clip_trimmed_without_encoding_starts_at_the_trim(tmp_path):
    path = write_video(tmp_path / "clip.mp4", CLEAN, times=[40 * (index - 4) for index in range(len(CLEAN))])
    assert difference(read_video(path), CLEAN[4:]) < TOLERANCE
    assert times(path)[0] == 0


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi"])
def test_data_appended_by_a_camera_is_not_truncation(tmp_path, name):
    path = write_video(tmp_path / name, CLEAN)
    path.write_bytes(path.read_bytes() + b"camera trailer, version 2")
    assert difference(read_video(path), CLEAN) < TOLERANCE


def test_joined_broadcast_streams_play_on(tmp_path):
    path = write_video(tmp_path / "clip.mpg", CLEAN, codec="mpeg2video")
    path.write_bytes(path.read_bytes() * 2)
    assert times(path) == [Fraction(index, 25) for index in range(24)]
