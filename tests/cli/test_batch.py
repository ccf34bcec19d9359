import os
import shutil
import sys

from PIL import Image

from tests.cli.support import contents, rows, scene
from tests.io.footage import write_folder, write_gif, write_video

FRAMES, _ = scene()


def test_a_collection_with_a_bad_file_and_a_rerun(cli, tmp_path):
    footage = tmp_path / "footage"
    write_folder(footage / "day 2/take.1", FRAMES[:3])
    write_video(footage / "a.MOV", FRAMES[:4])
    write_gif(footage / "z.gif", FRAMES[:5])
    (footage / "bad.mp4").write_text("not a video")
    (footage / "notes.txt").write_text("not footage")
    (footage / "._a.MOV").write_text("not footage")
    (footage / "day 2/loop").symlink_to(footage)
    Image.fromarray(FRAMES[0]).save(footage / "a.jpg")
    out = footage / "out"

    first = cli("batch", footage, footage / "a.MOV", "gone.mp4", "-o", out)
    assert first.code == 1
    assert first.err.endswith("3 done, 0 skipped, 2 failed\n")
    assert "bad.mp4: not a video" in first.err
    assert "error: gone.mp4: No such file" in first.err
    assert {path.name: len(rows(path)) for path in out.iterdir()} == {"a": 4, "take.1": 3, "z": 5}
    cli("run", footage / "a.MOV", "-o", "alone")
    assert contents(out / "a") == contents(tmp_path / "alone")

    write_video(footage / "bad.mp4", FRAMES)
    (out / "z/masks/00002.png").unlink()
    untouched = (out / "a/boxes.csv").stat().st_ino
    moved = footage.rename(tmp_path / "moved")
    second = cli("batch", moved, "-o", moved / "out")
    assert (second.code, second.err.splitlines()[-1]) == (0, "2 done, 2 skipped, 0 failed")
    assert (moved / "out/a/boxes.csv").stat().st_ino == untouched
    assert (moved / "out/z/masks/00002.png").exists()
    assert "4 done" in cli("batch", moved, "-o", moved / "out", "--overwrite").err
    assert "4 done" in cli("batch", moved, "-o", "elsewhere").err


def test_other_results_are_neither_taken_as_finished_nor_replaced(cli, tmp_path, clip):
    cli("batch", clip, "-o", "out")
    before = contents(tmp_path / "out")
    assert "other options" in cli("batch", clip, "-o", "out", "--method", "online").err
    write_video(clip, FRAMES[:5])
    result = cli("batch", clip, "-o", "out")
    assert result.code == 1
    assert "another input" in result.err
    assert contents(tmp_path / "out") == before


def test_edited_results_survive_a_rerun(cli, tmp_path, clip):
    cli("batch", clip, "-o", "out")
    edited = tmp_path / "out/clip/boxes.csv"
    edited.write_text("corrected")
    os.utime(edited, (0, edited.stat().st_mtime + 60))
    shutil.rmtree(tmp_path / "out/clip/maps")
    assert "others edited" in cli("batch", clip, "-o", "out").err
    assert edited.read_text() == "corrected"


def test_inputs_with_one_stem_do_not_share_a_folder(cli, tmp_path, clip):
    for name in ("Clip.mov", "other.mp4", "...mp4"):
        shutil.copy(clip, tmp_path / name)
    result = cli("batch", clip, "Clip.mov", "other.mp4", "...mp4", "-o", "out")
    assert result.code == 1
    assert "Clip.mov: has the same stem" in result.err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"other", "...mp4"}


def test_one_clips_results_do_not_replace_another_input(cli, tmp_path, clip):
    cli("batch", clip, "-o", "out")
    (tmp_path / "out/clip/overlay.mp4").write_bytes(clip.read_bytes())
    result = cli("batch", clip, "out/clip/overlay.mp4", "-o", "out", "--overwrite")
    assert "holds an input" in result.err
    assert (tmp_path / "out/clip/overlay.mp4").read_bytes() == clip.read_bytes()


def test_an_empty_folder_fails(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert cli("batch", "empty", "-o", "out").code == 1


def test_what_fails_every_clip_is_said_once(cli, clip, monkeypatch):
    assert "sam extra" in cli("batch", clip, "-o", "out", "--refine", "sam2").error()
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install '.[ray]'" in cli("batch", clip, "-o", "out", "--ray", "127.0.0.1:6379").error()
