"""`--rate` and `--short-side`."""

import json

import pytest

from tests.cli.support import images, rows
from tests.io.footage import write_video
from torchsal.synthetic import render_clip
from torchsal.vision.scene import FrontEnd


@pytest.fixture
def rendered(tmp_path):
    video, truth = render_clip(24, (96, 144), pause=(0, 0), pan=0)
    return write_video(tmp_path / "clip.mp4", video.permute(0, 2, 3, 1).contiguous().numpy()), truth.numpy()


@pytest.mark.parametrize(
    ("options", "analysed"),
    [("--rate 25", (24, 96)), ("--rate 10", (8, 96)), ("--rate 12.5 --short-side 64", (12, 64))],
)
def test_fewer_and_smaller_frames_are_analysed_and_all_get_results(options, analysed, real_cli, rendered, monkeypatch):
    (clip, truth), seen, measure = rendered, [], FrontEnd.forward
    monkeypatch.setattr(FrontEnd, "forward", lambda *given: seen.append(given[1].shape[1::2]) or measure(*given))
    assert real_cli("run", clip, "-o", "out", "--save", "masks,boxes", "--device", "cpu", *options.split()).code == 0
    masks = images(clip.parent / "out/masks") > 0
    assert (seen, len(rows(clip.parent / "out"))) == ([analysed], 24)
    assert ((masks & truth).sum((1, 2)) / (masks | truth).sum((1, 2))).min() > 0.85


@pytest.mark.parametrize("method", ["paper", "online"])
def test_the_other_methods_take_both(method, real_cli, rendered):
    (clip, truth), options = rendered, ("--rate", "9", "--short-side", "80", "--save", "masks,tracks")
    assert real_cli("run", clip, "-o", "out", "--method", method, "--device", "cpu", *options).code == 0
    masks = images(clip.parent / "out/masks") > 0
    assert (masks & truth)[9:].sum() / (masks | truth)[9:].sum() > 0.6


@pytest.mark.parametrize("option", ["--rate=0", "--rate=-1", "--rate=nan", "--rate=inf", "--rate=x", "--short-side=8"])
def test_a_bad_value_is_refused(option, cli, clip):
    ending = cli("run", clip, "-o", "out", option)
    assert (ending.code, option.split("=")[0] in ending.err, (clip.parent / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(("option", "value"), [("rate", 5), ("short_side", 120)])
def test_only_a_folder_that_has_them_needs_format_5_and_a_batch_tells_them_apart(option, value, cli, clip):
    def manifest(*options):
        assert cli("batch", clip, "-o", "out", *options).code == 0
        return json.loads(next((clip.parent / "out").glob("*/torchsal.json")).read_text())

    assert manifest()["format"] == 1
    changed = manifest(f"--{option.replace('_', '-')}={value}", "--overwrite")
    assert (changed["format"], changed["settings"][option]) == (5, value)
    assert cli("batch", clip, "-o", "out").code == 1
