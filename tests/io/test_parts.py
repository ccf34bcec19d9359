"""A part equals the same frames of a whole reading."""

import numpy as np
import pytest
import torch
from PIL import Image

from tests.io.footage import NOISY, write_folder, write_gif, write_video
from torchsal.io import FileError, iter_frames, open_source, read_video
from torchsal.io.files import decoding, video

GOPS = {"g": "8"}
UNEVEN = np.cumsum([0, *np.random.default_rng(0).integers(5, 90, 47)]).tolist()


def write_pages(path, frames):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=40, lossless=True)
    return path


@pytest.mark.parametrize(
    ("name", "write", "arguments"),
    [
        *((name, write_video, {"options": GOPS}) for name in ("a.mp4", "a.mkv", "a.webm", "a.ts", "a.flv", "a.h264")),
        *((name, write_video, {"options": GOPS, "times": UNEVEN}) for name in ("uneven.mp4", "uneven.mkv")),
        ("open.mp4", write_video, {"options": GOPS | {"x264-params": "open-gop=1:b-adapt=0"}}),
        ("a.avi", write_video, {"options": GOPS | {"bf": "2"}}),
        ("a.mpg", write_video, {"codec": "mpeg2video"}),
        ("a.gif", write_gif, {}),
        ("a.webp", write_pages, {}),
        ("a.tif", write_pages, {}),
        ("folder", write_folder, {}),
    ],
)
def test_any_part(tmp_path, name, write, arguments):
    path = write(tmp_path / name, NOISY, **arguments)
    stamps, frames = zip(*open_source(path).frames(), strict=True)
    assert len(frames) == 48
    for first, last in [(0, 5), (7, 9), (8, 30), (15, 16), (29, 47)]:
        start, end = (round(float(stamps[index].time), 6) for index in (first, last))
        assert tuple(stamp for stamp, _ in open_source(path, start=start, end=end).frames()) == stamps[first:last]
        assert torch.equal(read_video(path, start=start, end=end), torch.stack(frames[first:last]))
    assert len(list(iter_frames(path, start=float(stamps[40].time) + 0.001))) == 7
    with pytest.raises(FileError, match="has no frame from 50 s on"):
        read_video(path, start=50)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_late_start_seeks(tmp_path, monkeypatch, name):
    source, decoded = open_source(write_video(tmp_path / name, NOISY, options=GOPS), start=1.7), []
    monkeypatch.setattr(video, "decode", lambda *given: (decoded.append(one) or one for one in decoding.decode(*given)))
    assert len(list(source.frames())) == 5
    assert len(decoded) <= 18


@pytest.mark.parametrize(("start", "end"), [(-1, None), (2, 1), (None, 0), (float("nan"), None)])
def test_a_part_that_makes_no_sense(tmp_path, start, end):
    with pytest.raises(ValueError, match=r"expected .*start"):
        read_video(write_folder(tmp_path, NOISY[:2]), start=start, end=end)


@pytest.mark.parametrize(
    "arguments",
    [{"path": None}, {"path": 3}, {"start": "1"}, {"end": [1]}, {"start": True}, {"end": 1j}, {"start": float("nan")}],
)
def test_a_wrong_argument_is_a_value_error(tmp_path, arguments):
    with pytest.raises(ValueError, match=r"^expected"):
        read_video(**{"path": tmp_path} | arguments)


@pytest.mark.parametrize("fps", [0, -1, None, float("inf")])
def test_a_wrong_rate_is_a_value_error(tmp_path, fps):
    with pytest.raises(ValueError, match="fps as a positive number"):
        open_source(tmp_path, fps)
