"""Labels for `torchsal fit`, as people really save them."""

import numpy as np
import pytest
from PIL import Image

from tests.io.footage import packets, write_folder, write_video
from torchsal.io import FileError, open_source
from torchsal.synthetic import render_clip
from torchsal.training.labelled import COVERED, read_set

FRAMES = render_clip(8, (64, 96), pan=0).video.permute(0, 2, 3, 1).contiguous().numpy()
LEFT, RIGHT = np.zeros((2, 64, 96, 1), bool)
LEFT[16:40, 8:32], RIGHT[24:56, 56:80] = True, True
BLACK, WHITE, RED = np.uint8([0, 0, 0]), np.uint8([255, 255, 255]), np.uint8([255, 0, 0])


@pytest.fixture
def data(tmp_path):
    for part in ("videos", "masks/yard"):
        (tmp_path / part).mkdir(parents=True)
    return tmp_path


def label(data, name, picture):
    Image.fromarray(picture).save(data / "masks/yard" / name)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("00003.png", np.where(LEFT | RIGHT, WHITE, BLACK)),
        ("00003.png", np.where(LEFT | RIGHT, BLACK, WHITE)),
        ("00003.png", np.where(LEFT | RIGHT, RED, WHITE)),
        ("00003.png", np.where(LEFT | RIGHT, np.uint8([255, 0, 255]), FRAMES[3])),
        ("00003.png", LEFT * WHITE + RIGHT * np.uint8(100)),
        ("00003.png", (LEFT | RIGHT) * np.uint8([0, 0, 0, 255])),
        ("00003.PNG", np.where(LEFT | RIGHT, WHITE, BLACK)),
        ("00003.jpg", np.where(LEFT | RIGHT, WHITE, BLACK)),
    ],
    ids=["white on black", "black on white", "red on white", "on the frame", "dim", "a layer", "capitals", "JPEG"],
)
def test_any_brush_and_format_give_the_same_label(data, name, picture):
    write_folder(data / "videos/yard", FRAMES)
    number = sorted((data / "videos/yard").iterdir())[3].stem
    label(data, name.replace("00003", number), picture)
    (clip,) = read_set(data)
    assert {frame: mask.tolist() for frame, mask in clip.masks.items()} == {
        3: (COVERED * (LEFT | RIGHT)[..., 0]).tolist()
    }


def test_an_empty_label_says_that_nothing_is_there(data):
    write_video(data / "videos/yard.mp4", FRAMES)
    label(data, "2.png", np.zeros((64, 96), np.uint8))
    assert {frame: mask.any() for frame, mask in read_set(data)[0].masks.items()} == {2: False}


def test_other_files_beside_the_clips_and_labels_are_passed_over(data):
    write_video(data / "videos/yard.mp4", FRAMES)
    label(data, "00003.png", LEFT * WHITE)
    (data / "videos/yard.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nA yard\n")
    for name in ("videos/._yard.mp4", "masks/yard/._00003.png", "masks/yard/Thumbs.db", "masks/.DS_Store"):
        (data / name).write_bytes(b"\0\5\x16\7")
    assert list(read_set(data)[0].masks) == [3]


def test_two_labels_for_one_frame_are_an_error(data):
    write_video(data / "videos/yard.mp4", FRAMES)
    for name in ("3.png", "00003.jpg"):
        label(data, name, LEFT * WHITE)
    with pytest.raises(FileError, match="is for the same frame as"):
        read_set(data)


@pytest.mark.filterwarnings("ignore::torchsal.io.DamageWarning")
def test_a_label_has_its_frames_name_also_after_lost_frames(data):
    levels = np.uint8(10 * np.arange(24))
    whole = write_video(data / "whole.mp4", levels.reshape(-1, 1, 1, 1) + 0 * FRAMES[:1], options={"g": "6", "bf": "0"})
    spoilt = bytearray(whole.read_bytes())
    for place, size in packets(whole)[6:12]:
        spoilt[place : place + size] = bytes(size)
    (data / "videos/yard.mp4").write_bytes(spoilt)
    assert [stamp.name for stamp, _ in open_source(data / "videos/yard.mp4").frames()][5:7] == ["00005", "00012"]
    label(data, "00014.png", LEFT * WHITE)
    (clip,) = read_set(data)
    assert [clip.frames[frame].mean() for frame in clip.masks] == [pytest.approx(140, abs=3)]
