"""Painted masks, and hints that contradict each other, on the command line."""

import numpy as np
from PIL import Image

from tests.cli.support import images, scene
from tests.io.footage import write_folder
from torchsal.cli.hints import fitted, parse_hints, recorded
from torchsal.io import open_source

FRAMES, TRUTH = scene()


def test_paint_on_a_frame_is_found_against_that_frame(tmp_path):
    stroke, hints = np.roll(TRUTH[3], 30, 1), []
    for colour in ((0, 0, 255), (255, 255, 0)):
        Image.fromarray(np.where(stroke[..., None], np.uint8(colour), FRAMES[3])).save(tmp_path / "a.png")
        hints += parse_hints([f"3:{tmp_path}/a.png"], [], [])
    assert recorded(hints[0]) != recorded(hints[1])
    (hint,) = fitted(hints[:1], open_source(write_folder(tmp_path / "clip", FRAMES), start=0.05))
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
