"""A video that is not all there never passes as a complete one."""

import re

import av
import numpy as np
import pytest
from PIL import Image

from tests.io.footage import add_tone, pictures, write_gif, write_piped, write_video
from torchsal.io import FileError, open_source, read_video

NOISY = (pictures() * 0.8 + np.random.default_rng(0).integers(0, 50, (12, 48, 64, 3))).astype(np.uint8)
WRITERS = {
    "index-last.mp4": write_video,
    "index-first.mp4": lambda path, frames: write_video(path, frames, muxer={"movflags": "faststart"}),
    "fragments.mp4": lambda path, frames: write_piped(path, frames, muxer={"movflags": "frag_keyframe+empty_moov"}),
    "clip.mov": write_video,
    "clip.mkv": write_video,
    "clip.webm": write_video,
    "live.webm": write_piped,
    "clip.avi": write_video,
    "live.avi": write_piped,
}


def refused(path, cause):
    with pytest.raises(FileError, match=f"^{re.escape(str(path))}: [^\n]*({cause})[^\n]*$"):
        read_video(path)


def packets(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", [*WRITERS, "clip.gif", "clip.ts", "clip.flv", "clip.ogv", "clip.wmv", "clip.y4m"])
def test_a_file_cut_anywhere_is_truncated(tmp_path, name):
    path = (write_gif if name == "clip.gif" else WRITERS.get(name, write_video))(tmp_path / name, NOISY)
    data = path.read_bytes()
    assert len(read_video(path)) == len(NOISY)
    for share in (0.3, 0.51, 0.77, 0.97):
        path.write_bytes(data[: int(share * len(data)) | 1])
        refused(path, "truncated")


@pytest.mark.parametrize("name", ["index-first.mp4", "clip.mkv", "live.webm", "clip.avi", "clip.gif"])
def test_a_cut_between_two_packets_is_truncation(tmp_path, name):
    path = WRITERS.get(name, write_gif)(tmp_path / name, NOISY)
    path.write_bytes(path.read_bytes()[: packets(path)[8][0]])
    refused(path, "truncated")


def test_a_cut_in_media_that_runs_to_the_end_of_the_file(tmp_path):
    path = WRITERS["index-first.mp4"](tmp_path / "clip.mp4", NOISY)
    data = bytearray(path.read_bytes()[: packets(path)[8][0]])
    data[data.index(b"mdat") - 4 : data.index(b"mdat")] = bytes(4)
    path.write_bytes(data)
    refused(path, "truncated")


@pytest.mark.parametrize("name", WRITERS)
def test_a_hole_in_a_download_is_damage(tmp_path, name):
    path = WRITERS[name](tmp_path / name, NOISY)
    data, places = bytearray(path.read_bytes()), packets(path)
    start, stop = places[5][0] - 8, places[8][0] - 8
    data[start:stop] = bytes(stop - start)
    path.write_bytes(data)
    refused(path, "damaged")


@pytest.mark.parametrize("index", [0, 6, 11])
@pytest.mark.parametrize("name", ["clip.mov", "clip.mkv", "clip.avi"])
def test_damage_inside_a_packet(tmp_path, name, index):
    path = write_video(tmp_path / name, NOISY)
    data, (start, size) = bytearray(path.read_bytes()), packets(path)[index]
    data[start + size // 3 : start + size - 8] = bytes(size - 8 - size // 3)
    path.write_bytes(data)
    refused(path, "damaged")


def test_one_wrong_bit_fails_a_checksum(tmp_path):
    path = write_video(tmp_path / "clip.mkv", NOISY, codec="libvpx-vp9")
    data, (start, size) = bytearray(path.read_bytes()), packets(path)[5]
    data[start + size // 2] ^= 1
    path.write_bytes(data)
    refused(path, "damaged")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("clip.mp4", b"", "empty"),
        ("clip.mp4", b"<html>Not found</html>", "not a video"),
        ("notes.txt", b"Film the dog at noon.\n" * 400, "not a video"),
        ("noise.bin", np.random.default_rng(0).bytes(8000), "not a video"),
    ],
    ids=["empty", "page", "text", "noise"],
)
def test_files_that_are_not_video(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    refused(tmp_path / name, cause)


def test_a_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "other.mp4", NOISY)
    (tmp_path / "clip.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    refused(tmp_path / "clip.mp4", "not a video")


def test_a_still_image(tmp_path):
    Image.fromarray(NOISY[0]).save(tmp_path / "photo.jpg")
    refused(tmp_path / "photo.jpg", "still image")


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.wav", "pcm_s16le"), ("a.mp3", "libmp3lame")])
def test_audio_only(tmp_path, name, codec):
    with av.open(tmp_path / name, "w") as container:
        add_tone(container, codec, 0.5)
    refused(tmp_path / name, "audio only")


def test_a_video_that_changes_size(tmp_path):
    parts = [write_video(tmp_path / "part.h264", pictures(width=width)).read_bytes() for width in (64, 96)]
    (tmp_path / "clip.h264").write_bytes(b"".join(parts))
    refused(tmp_path / "clip.h264", "mixed sizes; frame 12 is 96x48")


def test_a_frame_past_the_limit_is_refused_from_the_header(tmp_path):
    path = tmp_path / "huge.y4m"
    path.write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 C420\n")
    with pytest.raises(FileError, match=r"9000x9000 is too large.*8192x8192"):
        open_source(path)
