import cv2
import numpy as np
import pytest
from PIL import Image

from tests.io.footage import difference, pictures, write_folder, write_gif
from torchsal.io import FileError, memory, open_source, read_video

CLEAN = pictures()


def test_order_names_and_stray_files(tmp_path):
    suffixes = [".png", ".PNG", ".bmp", ".Tiff", ".ppm", ".tga"] * 2
    stems = [f"{'Кадр' if index % 2 else 'кадр'} 猫_{index + 1}" for index in range(12)]
    folder = write_folder(tmp_path / "my clip", CLEAN, [a + b for a, b in zip(stems, suffixes, strict=True)])
    (folder / f"{stems[0]}.png").rename(folder / stems[0])
    for stray in ("notes.txt", "README", "Thumbs.db", ".DS_Store", "._кадр 猫_1.png", "flow.h5", "source.mpg"):
        (folder / stray).write_text("not a frame")
    write_folder(folder / "masks.png", CLEAN[:1])
    write_gif(folder / "preview.gif", CLEAN)
    assert difference(read_video(folder), CLEAN) == 0
    stamps = [stamp for stamp, _ in open_source(folder, fps=10).frames()]
    assert [(stamp.name, 10 * stamp.time) for stamp in stamps] == list(zip(stems, range(12), strict=True))


@pytest.mark.parametrize(
    ("mode", "name", "tolerance"),
    [("RGBA", "a.png", 0), ("CMYK", "a.jpg", 3), ("CMYK", "a.tif", 0), ("P", "a.png", 5), ("P", "a.gif", 5)],
)
def test_colour_modes(tmp_path, mode, name, tolerance):
    Image.fromarray(CLEAN[0]).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert difference(read_video(tmp_path), CLEAN[:1]) <= tolerance


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("a.png", np.uint8(1)),
        *((name, np.uint16(257)) for name in ("a.png", "a.tif", "a.pgm")),
        ("a.tif", np.float32(1 / 255)),
    ],
)
def test_grey_at_any_depth(tmp_path, name, scale):
    Image.fromarray(CLEAN[0, ..., 0] * scale).save(tmp_path / name)
    assert difference(read_video(tmp_path), CLEAN[:1, ..., [0, 0, 0]]) == 0


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    ("suffix", "white"),
    [*((".tif", np.uint16(top)) for top in (1023, 4095, 65535)), (".png", np.uint16(4095))]
    + [(".tif", np.float32(top)) for top in (1, 255)],
)
def test_deep_frames_share_one_scale(tmp_path, suffix, white, grey):
    frames = CLEAN[:3, ..., [0, 0, 0]] if grey else CLEAN[:3].copy()
    frames[0] //= 8
    levels = (frames[..., 0] if grey else frames[..., ::-1]) / 255 * white
    levels = (levels if white.dtype.kind == "f" else levels.round()).astype(white.dtype)
    (tmp_path / "clip").mkdir()
    for index, image in enumerate(levels):
        cv2.imwrite(
            str(tmp_path / f"clip/{index}{suffix}"), image, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (suffix == ".tif")
        )
    assert difference(read_video(tmp_path / "clip"), frames) == 0
    assert difference(read_video(tmp_path / "clip", end=0.01), frames[:1]) == 0
    cv2.imwritemulti(str(tmp_path / "pages.tif"), list(levels), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert difference(read_video(tmp_path / "pages.tif"), frames) == 0


def test_an_animated_webp_is_a_clip_with_its_own_delays_and_no_frame(tmp_path):
    first, *rest = map(Image.fromarray, CLEAN[:3])
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=[40, 200, 70], lossless=True)
    assert difference(read_video(tmp_path / "a.webp"), CLEAN[:3]) == 0
    assert [1000 * stamp.time for stamp, _ in open_source(tmp_path / "a.webp").frames()] == [0, 40, 240]
    with pytest.raises(FileError, match="holds no frames"):
        read_video(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        "0.95 1.0 1.05 1.1 1.15 2.0 10.0",
        "t=0.25s t=0.5s t=0.75s t=1s",
        "0.50 0.55 0.60 1.00",
        "take.2 take.9 take.10 take.11",
        "take1.2 take1.9 take1.10 take1.11",
        "2024.1.5 2024.1.15 2024.2.1 2024.11.1",
    ],
)
def test_seconds_sort_as_numbers_and_counts_as_counts(tmp_path, names):
    write_folder(tmp_path, CLEAN[: len(names.split())], [f"{name}.png" for name in names.split()])
    assert [stamp.name for stamp, _ in open_source(tmp_path).frames()] == names.split()


def test_what_is_transparent_is_black(tmp_path):
    Image.new("RGBA", (8, 8), (250, 100, 50, 51)).save(tmp_path / "a.png")
    assert read_video(tmp_path)[0, :, 0, 0].tolist() == [50, 20, 10]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation(tmp_path, suffix):
    stored = {
        1: CLEAN[0],
        2: CLEAN[1, :, ::-1],
        3: CLEAN[2, ::-1, ::-1],
        6: np.rot90(CLEAN[3]),
        8: np.rot90(CLEAN[4], -1),
    }
    for orientation, frame in stored.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(frame).save(tmp_path / f"{orientation}{suffix}", exif=exif)
    assert difference(read_video(tmp_path), CLEAN[:5]) < 3


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("00001.jpg", Image.fromarray(CLEAN[0]).save, r"00001\.png: has the same stem as 00001\.jpg"),
        ("00002.png", Image.new("RGB", (32, 48)).save, r"00002\.png: frames of mixed sizes; this one is 32x48"),
        ("00002.png", lambda path: path.write_bytes(b""), r"00002\.png: the file is empty"),
        ("00002.png", lambda path: path.write_text("text"), r"00002\.png: not an image"),
        ("00002.png", lambda path: path.write_bytes(path.read_bytes()[:150]), r"00002\.png: .*truncated"),
        ("00009.png", lambda path: path.symlink_to("gone.png"), r"00009\.png: .*No such file"),
        ("0.pgm", lambda path: path.write_bytes(b"P5 10000 10000 255 "), r"0\.pgm: .*too large"),
        ("0.pgm", lambda path: path.write_bytes(b"P5 90000 90000 255 "), r"0\.pgm: .*too large"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_bad_frame_is_named(tmp_path, name, write, cause):
    write(write_folder(tmp_path, CLEAN[:4]) / name)
    with pytest.raises(FileError, match=cause):
        read_video(tmp_path)


def test_8k_is_within_the_limit(tmp_path):
    Image.new("1", (8192, 4320)).save(tmp_path / "a.png")
    assert open_source(tmp_path).size == (4320, 8192)


def test_a_folder_without_frames(tmp_path):
    with pytest.raises(FileError, match="no frames"):
        read_video(tmp_path)


def test_a_clip_past_a_containers_memory_limit_names_the_streaming_call(tmp_path, monkeypatch):
    folder = write_folder(tmp_path / "clip", CLEAN)
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert len(read_video(folder)) == 12
    (tmp_path / "memory.max").write_text("100000\n")
    with pytest.raises(FileError, match=r"12 frames of 64x48 .*torchsal\.stream\(model, torchsal\.iter_frames"):
        read_video(folder)
