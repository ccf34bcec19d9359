"""Painted masks, and hints that contradict each other, on the command line."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.cli.support import contents, images, scene
from tests.everyday import film, pixel_f
from tests.io.footage import write_folder
from torchsal.cli.options.hints import hint_to_manifest, parse_hints, resolve_hints
from torchsal.io import open_source

FRAMES, TRUTH = scene()


def test_paint_on_a_frame_is_found_against_that_frame(tmp_path):
    stroke, hints = np.roll(TRUTH[3], 30, 1), []
    for colour in ((0, 0, 255), (255, 255, 0)):
        Image.fromarray(np.where(stroke[..., None], np.uint8(colour), FRAMES[3])).save(tmp_path / "a.png")
        hints += parse_hints([f"3:{tmp_path}/a.png"], [], [])
    assert hint_to_manifest(hints[0]) != hint_to_manifest(hints[1])
    (hint,) = resolve_hints(hints[:1], open_source(write_folder(tmp_path / "clip", FRAMES), start=0.05))
    assert (hint.frame, hint.mask.tolist()) == (1, stroke.tolist())


def test_a_doubtful_canvas_is_one_line_of_warning(cli, tmp_path, clip):
    Image.fromarray(~TRUTH[0]).save(tmp_path / "a.png")
    result = cli("run", clip, "-o", "out", "--ignore", "a.png", "--save", "boxes")
    assert (result.code, result.err.count("\n")) == (0, 2)
    assert result.err.startswith("warning: a.png: either colour could be the canvas")


def test_keeping_inside_an_ignored_box_is_one_line(cli, tmp_path, clip):
    result = cli("run", clip, "-o", "out", "--keep", "2:15,20", "--ignore", "0,0,32,48")
    assert "point 15,20 keeps lies in an ignored part" in result.error()


def test_alpha_stays_out_of_an_ignored_box(cli, tmp_path):
    write_folder(tmp_path / "clip", FRAMES[:3])
    assert cli("run", "clip", "-o", "out", "--ignore", "0,0,16,48", "--save", "rgba").code == 0
    alpha = images(tmp_path / "out/rgba")[..., 3]
    assert not alpha[..., :16].any()
    assert ((alpha[..., 16:] > 127) == TRUTH[:3, :, 16:]).all()


def test_what_is_added_without_an_id_is_new_whatever_its_mask_says(tmp_path):
    Image.fromarray(np.uint8(TRUTH[3]) + 2 * np.uint8(np.roll(TRUTH[3], 30, 1))).save(tmp_path / "two.png")
    hints = parse_hints(["0:5,5"], [], [], [f"3:{tmp_path}/two.png", f"1=3:{tmp_path}/two.png"])
    assert [(hint.id, hint.add) for hint in hints] == [(2, False), (None, True), (None, True), (1, True)]
    assert [hint_to_manifest(hint).get("add") for hint in hints] == [None, True, True, True]


def test_an_added_mask_joins_what_was_found(real_cli, tmp_path):
    video, truth = film(12, (0.15, lambda t: (0.02 * t - 0.5, 0.0)), (0.15, lambda t: (0.5, 0.0)))
    write_folder(tmp_path / "clip", video.permute(0, 2, 3, 1).numpy())
    Image.fromarray((truth[3] == 2).numpy()).save(tmp_path / "a.png")
    assert real_cli("run", "clip", "-o", "plain", "--save", "objects").code == 0
    assert real_cli("run", "clip", "-o", "out", "--add", "3:a.png", "--save", "objects").code == 0
    plain, added = (images(tmp_path / name / "objects") for name in ("plain", "out"))
    assert plain.any()
    assert np.array_equal(added[..., :80], plain[..., :80])
    assert pixel_f(truth.new_tensor(added) == 254, truth == 2) > 0.95


@pytest.mark.parametrize("option", ["--keep", "--add"])
def test_a_hints_mask_among_the_results_is_not_overwritten(cli, tmp_path, clip, option):
    cli("run", clip, "-o", "out", "--save", "masks")
    mask = min((tmp_path / "out/masks").iterdir())
    before = mask.read_bytes()
    assert cli("run", clip, "-o", "out", "--save", "masks", option, f"0:{mask}", "--overwrite").error()
    assert mask.read_bytes() == before


def test_the_limits_on_objects_are_checked_and_recorded(cli, tmp_path, clip):
    for wrong in ("--min-size=-1", "--min-size=1.5", "--min-seconds=-1", "--min-seconds=nan"):
        assert cli("run", clip, "-o", "out", wrong).code != 0
    assert not (tmp_path / "out").exists()
    assert cli("run", clip, "-o", "out", "--save", "boxes", "--min-size", 3).code == 0
    settings = json.loads((tmp_path / "out/torchsal.json").read_text())["settings"]
    assert (settings["min_size"], settings["min_seconds"]) == (3, 0)


@pytest.mark.parametrize("option", ["--keep", "--drop", "--add"])
@pytest.mark.parametrize("place", ["70,40", "55,30,75,45"])
def test_hints_that_select_nothing_replace_no_results(real_cli, tmp_path, option, place):
    frames = np.full((8, 48, 80, 3), 90, np.uint8)
    for index, frame in enumerate(frames):
        frame[10:26, 5 + 3 * index : 21 + 3 * index] = 220, 40, 40
    write_folder(tmp_path / "clip", frames)
    assert real_cli("run", "clip", "-o", "out", "--save=tracks").code == 0
    before = contents(tmp_path / "out")
    result = real_cli("run", "clip", "-o", "out", "--save=tracks", "--overwrite", option, f"3:{place}")
    assert (result.code, "none of the hints selects anything" in result.err) == (1, True)
    assert contents(tmp_path / "out") == before
