import json
import os
import shutil
import sys

import pytest
from PIL import Image

from tests.cli.support import contents, rows, scene
from tests.io.footage import NOISY, write_folder, write_gif, write_video

FRAMES, _ = scene()


def results_in(folder):
    return {path.parent.relative_to(folder).as_posix(): len(rows(path.parent)) for path in folder.rglob("boxes.csv")}


@pytest.mark.parametrize(
    "inputs", [["site"], ["site/cam1", "site/cam2"], ["site/cam1/IMAG0001.mp4", "site/cam2/IMAG0001.mp4"]]
)
def test_folders_are_mirrored_and_eval_follows(cli, tmp_path, inputs):
    for name, count in (("cam1", 4), ("cam2", 5)):
        (tmp_path / "site" / name).mkdir(parents=True)
        write_video(tmp_path / "site" / name / "IMAG0001.mp4", FRAMES[:count])
        write_folder(tmp_path / "truth" / name / "IMAG0001", scene(count)[1])
    assert cli("batch", *inputs, "-o", "out").code == 0
    assert results_in(tmp_path / "out") == {"cam1/IMAG0001": 4, "cam2/IMAG0001": 5}
    assert list(json.loads(cli("eval", "out", "truth", "--json").out)["clips"]) == ["cam1/IMAG0001", "cam2/IMAG0001"]
    assert "several clips named IMAG0001" in cli("eval", "out", "truth/cam1").error()
    (tmp_path / "list.txt").write_text("cam2/IMAG0001\r\n")
    assert list(json.loads(cli("eval", "out", "truth", "--json", "--clips", "list.txt").out)["clips"]) == [
        "cam2/IMAG0001"
    ]
    (tmp_path / "list.txt").write_text("cam2/IMAG0001", encoding="utf-16")
    assert "UTF-16" in cli("eval", "out", "truth", "--clips", "list.txt").error()


def test_results_from_before_a_clip_was_nested_stay(cli, tmp_path):
    write_folder(tmp_path / "site/day/clip", FRAMES)
    write_video(tmp_path / "site/day.mp4", FRAMES[:3])
    write_folder(tmp_path / "truth/clip", scene()[1])
    cli("run", "site/day/clip", "-o", "out/clip")
    shutil.copytree(tmp_path / "out/clip", tmp_path / "moved/day/clip")
    assert "2 done" in cli("batch", "site", "-o", "out").err
    assert results_in(tmp_path / "out") == {"clip": 12, "day": 3, "day/clip": 12}
    assert "1 done, 1 skipped" in cli("batch", "site", "-o", "moved").err
    assert json.loads(cli("eval", "moved", "truth", "--json").out)["J"] == 1


def test_it_takes_what_run_takes(cli, tmp_path):
    (tmp_path / "in").mkdir()
    write_video(tmp_path / "in/a.apng", FRAMES[:3], codec="apng", pixels="rgb24")
    write_video(tmp_path / "b.h264", FRAMES[:4]).rename(tmp_path / "in/b.264")
    write_video(tmp_path / "c.mkv", FRAMES[:5]).rename(tmp_path / "in/c.dat")
    for name in ("d.tif", "e.webp", "=f.png"):
        write_gif(tmp_path / "in" / name, FRAMES[:2])
    (tmp_path / "in/notes.txt").write_text("Film the dog at noon.\n" * 400)
    assert cli("batch", "in", "-o", "out").err.endswith("6 done, 0 skipped, 0 failed; 1 passed over as no footage\n")
    assert results_in(tmp_path / "out") == {"a": 3, "b": 4, "c": 5, "d": 2, "e": 2, "=f": 2}
    assert "\n'=f,done" in (tmp_path / "out/clips.csv").read_text()


def test_a_table_that_the_user_changed_stays(cli, tmp_path, clip):
    cli("batch", clip, "-o", "out")
    (tmp_path / "out/clips.csv").write_text("clip,outcome,objects,active_seconds,species\nclip,done,2,0.44,fox\n")
    assert "clips-2.csv" in cli("batch", clip, "-o", "out").err
    assert "fox" in (tmp_path / "out/clips.csv").read_text()


@pytest.mark.parametrize(
    ("row", "is_edited"),
    [
        ("clip,done,3,0.44", True),
        ("clip,checked,2,0.44", True),
        ("clip,done,,0.44", True),
        ("clip,done,2,0.440", False),
    ],
)
def test_a_cell_that_the_user_changed_stays(cli, tmp_path, clip, row, is_edited):
    cli("batch", clip, "-o", "out")
    (table := tmp_path / "out/clips.csv").write_text(f"clip,outcome,objects,active_seconds\n{row}\n", "utf-8-sig")
    for options in ([], ["--overwrite"]):
        assert ("clips-2.csv" in cli("batch", clip, "-o", "out", *options).err) == is_edited
        assert table.read_text("utf-8-sig").endswith(f"{row}\n") == is_edited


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
    assert first.err.endswith("3 done, 0 skipped, 2 failed; 2 passed over as no footage\n")
    assert "bad.mp4: not a video" in first.err
    assert "error: gone.mp4: No such file" in first.err
    assert results_in(out) == {"a": 4, "day 2/take.1": 3, "z": 5}
    assert (out / "clips.csv").read_text().splitlines() == [
        "clip,outcome,objects,active_seconds",
        "a,done,1,0.16",
        "bad,failed,,",
        "day 2/take.1,done,1,0.125",
        "gone,failed,,",
        "z,done,1,0.2",
    ]
    cli("run", footage / "a.MOV", "-o", "alone")
    assert contents(out / "a") == contents(tmp_path / "alone")

    write_video(footage / "bad.mp4", FRAMES)
    (out / "z/masks/00002.png").unlink()
    untouched = (out / "a/boxes.csv").stat().st_ino
    moved = footage.rename(tmp_path / "moved")
    second = cli("batch", moved, "-o", moved / "out")
    assert (second.code, second.err.splitlines()[-1][:27]) == (0, "2 done, 2 skipped, 0 failed")
    assert "a,skipped,1,0.16" in (moved / "out/clips.csv").read_text()
    assert (moved / "out/a/boxes.csv").stat().st_ino == untouched
    assert (moved / "out/z/masks/00002.png").exists()
    assert "4 done" in cli("batch", moved, "-o", moved / "out", "--overwrite").err
    assert "4 done" in cli("batch", moved, "-o", "elsewhere").err


def test_other_results_are_neither_taken_as_finished_nor_replaced(cli, tmp_path, clip):
    cli("batch", clip, "-o", "out")
    before = contents(tmp_path / "out/clip")
    assert "other options" in cli("batch", clip, "-o", "out", "--method", "online").err
    write_video(clip, FRAMES[:5])
    result = cli("batch", clip, "-o", "out")
    assert result.code == 1
    assert "another input" in result.err
    assert contents(tmp_path / "out/clip") == before
    clip.write_text("broken")
    assert cli("batch", clip, "-o", "out", "--overwrite").code == 1
    assert (tmp_path / "out/clips.csv").read_text().splitlines()[1:] == ["clip,done,2,0.44"]
    shutil.rmtree(tmp_path / "out/clip")
    cli("batch", clip, "-o", "out")
    assert (tmp_path / "out/clips.csv").read_text().splitlines()[1:] == ["clip,failed,,"]


@pytest.mark.parametrize(("folder", "output"), [("t", "out"), ("t", "t/cam1"), ("t/cam1", "out")])
def test_only_what_a_manifest_lists_is_left_out(cli, tmp_path, folder, output):
    write_folder(tmp_path / "t/cam1/night", FRAMES[:2])
    write_video(tmp_path / "t/cam1/a.mp4", FRAMES[:3])
    cli("run", "t/cam1/a.mp4", "-o", "t/cam1", "--overwrite")
    shutil.copy(tmp_path / "t/cam1/masks/00001.png", tmp_path / "t/cam1/masks/painted.png")
    (tmp_path / "t/cam1/night/.torchsal-partial").mkdir()
    for counts in ("2 done, 0 skipped", "0 done, 2 skipped"):
        summary = cli("batch", folder, "-o", output).err.splitlines()[-1]
        assert summary == f"{counts}, 0 failed; 1 passed over as no footage"


def test_a_file_that_trips_a_reader_fails_alone(cli, tmp_path, monkeypatch):
    write_folder(tmp_path / "in/frames", FRAMES[:2])
    write_video(tmp_path / "in/a.mp4", FRAMES[:3])
    write_gif(tmp_path / "in/bad.tif", FRAMES[:2])
    (tmp_path / "in/loop.mp4").symlink_to("loop.mp4")

    def tripping(path, *rest, usual=Image.open):
        if str(path).endswith("bad.tif"):
            raise RuntimeError("tripped")
        return usual(path, *rest)

    monkeypatch.setattr(Image, "open", tripping)
    result = cli("batch", "in", "x" * 300, "-o", "out")
    assert ("error: in/bad.tif: " in result.err, result.err.splitlines()[-1]) == (True, "2 done, 0 skipped, 3 failed")
    assert results_in(tmp_path / "out") == {"a": 3, "frames": 2}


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
    assert results_in(tmp_path / "out").keys() == {"other", "...mp4"}


def test_one_clips_results_do_not_replace_another_input(cli, tmp_path, clip):
    cli("batch", clip, "-o", "out")
    (tmp_path / "out/clip/overlay.mp4").write_bytes(clip.read_bytes())
    result = cli("batch", clip, "out/clip/overlay.mp4", "-o", "out", "--overwrite")
    assert "holds an input" in result.err
    assert (tmp_path / "out/clip/overlay.mp4").read_bytes() == clip.read_bytes()


def test_footage_that_was_put_beside_a_clips_results_is_a_clip_too(cli, tmp_path, clip):
    cli("batch", ".", "-o", "out")
    shutil.copy(clip, tmp_path / "out/clip/edit.mp4")
    assert cli("batch", ".", "-o", "out").err.endswith("1 done, 1 skipped, 0 failed\n")


def test_an_empty_folder_fails(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert cli("batch", "empty", "-o", "out").code == 1


def test_what_fails_every_clip_is_said_once(cli, clip, monkeypatch):
    assert "sam extra" in cli("batch", clip, "-o", "out", "--refine", "sam2").error()
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install '.[ray]'" in cli("batch", clip, "-o", "out", "--ray", "127.0.0.1:6379").error()


def test_multi_page_images_that_were_cut_short_are_damaged_footage(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, share in (("a.tif", 0.5), ("b.webp", 0.9), ("c.webp", 0.5)):
        path = write_gif(tmp_path / "in" / name, NOISY[:8])
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) + 20])
    result = cli("batch", "in", "-o", "out", "--save", "boxes")
    assert result.err.endswith("2 done, 0 skipped, 1 failed\n")
    assert result.err.count("truncated") == 3
