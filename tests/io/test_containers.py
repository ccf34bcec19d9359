"""What is a video, and what is not."""

import re

import av
import numpy as np
import pytest
from PIL import Image

from tests.io.footage import NOISY, add_tone, difference, pictures, write_video
from torchsal.io import FileError, open_source, read_video


def refused(path, cause):
    with pytest.raises(FileError, match=f"^{re.escape(str(path))}: [^\n]*({cause})[^\n]*$"):
        read_video(path)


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


def test_a_size_that_changes_is_scaled_to_the_first(tmp_path):
    parts = [write_video(tmp_path / "part.h264", pictures(12, *size)).read_bytes() for size in ((48, 64), (80, 96))]
    (tmp_path / "clip.h264").write_bytes(b"".join(parts))
    assert difference(read_video(tmp_path / "clip.h264"), np.concatenate([pictures()] * 2)) < 3


@pytest.mark.parametrize("name", ["camera.mjpeg", "camera.mjpg", "camera"])
def test_jpegs_one_after_another(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        for picture in pictures():
            Image.fromarray(picture).save(file, "JPEG", quality=95)
    assert difference(read_video(tmp_path / name), pictures()) < 3


def test_a_frame_past_the_limit_is_refused_from_the_header(tmp_path):
    path = tmp_path / "huge.y4m"
    path.write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 C420\n")
    with pytest.raises(FileError, match=r"9000x9000 is too large.*8192x8192"):
        open_source(path)
