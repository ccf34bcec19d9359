"""What must not depend on how a clip is run: its masks, and its counts."""

import csv

import pytest
import torch

from tests.cli.support import contents, images
from tests.everyday import film
from tests.io.footage import write_video
from tests.io.test_live import fifo_of
from tests.objects.scenes import along
from torchsal import LongTermSaliency, iter_frames, stream

DOOR = "door=80,96,80,0"


def written(path, clip):
    return write_video(path, clip.video.permute(0, 2, 3, 1).contiguous().numpy())


def crossings(folder):
    with (folder / "crossings.csv").open(newline="") as file:
        return [(int(row["frame"]), row["direction"]) for row in csv.DictReader(file)]


def test_the_mask_is_the_same_whatever_is_saved(real_cli, tmp_path):
    brief = (0.03, along((6, -1, -0.3), (7, 0.3, -0.3), (8, 0.32, -0.3), (9, 1, -0.3)))
    path = written(tmp_path / "a.mp4", film(16, (0.15, along((0, -0.4, 0.1), (16, 0.3, 0.1))), brief))
    assert real_cli("run", path, "-o", "plain", "--save", "masks,boxes").code == 0
    assert real_cli("run", path, "-o", "ids", "--save", "masks,boxes,tracks").code == 0
    assert real_cli("batch", path, "-o", "all", "--save", "masks").code == 0
    assert contents(tmp_path / "plain/masks") == contents(tmp_path / "ids/masks") == contents(tmp_path / "all/a/masks")
    assert (tmp_path / "plain/boxes.csv").read_text() == (tmp_path / "ids/boxes.csv").read_text()
    masks = torch.stack([result.mask for result in stream(LongTermSaliency(), iter_frames(path), objects=True)])
    assert torch.equal(masks, torch.from_numpy(images(tmp_path / "plain/masks") > 0))


@pytest.mark.parametrize("crossed", [22, 24, 25, 27])
def test_the_parts_crossings_add_up_to_the_wholes(real_cli, tmp_path, crossed):
    way = along((crossed - 25.5, -0.6, 0), (crossed + 24.5, 0.6, 0))
    path, found = written(tmp_path / "a.mp4", film(48, (0.14, way))), []
    for name, options in (("first", ["--end", 1]), ("second", ["--start", 1])):
        assert real_cli("run", path, "-o", name, "--save", "counts", "--line", DOOR, *options).code == 0
        found += crossings(tmp_path / name)
    assert found == [(pytest.approx(crossed, abs=1), "right")]


def test_a_live_run_waits_for_the_least_seconds_and_keeps_an_early_crossing(real_cli, tmp_path):
    path = written(tmp_path / "a.ts", film(110, (0.14, along((2, -1, 0), (14, -0.5, 0), (110, 0.6, 0))), size=(64, 96)))
    options = "--line", "d=12,64,12,0", "--min-seconds", "3", "--save", "counts"
    assert real_cli("run", fifo_of(path), "-o", "live", *options).code == 0
    assert [direction for _, direction in crossings(tmp_path / "live")] == ["right"]
