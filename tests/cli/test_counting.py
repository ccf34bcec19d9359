"""`--line`, `--zone`, and the outputs `counts`, `activity` and `clips`."""

import csv
import json
from datetime import datetime, timedelta
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from tests.cli.walks import walk, without_cuts
from tests.io.footage import write_folder, write_video
from torchsal.cli.options.geometry import parse_shapes
from torchsal.io import Stamp
from torchsal.io.damage import MissedFootage
from torchsal.results.record import Detection, FrameRecord
from torchsal.results.tables.counts import CountingOptions, RunCounter

THERE_AND_BACK = [*range(0, 70, 2), *range(70, 0, -2)]
TWO_MOVES = [*[0] * 25, *range(0, 50, 2), *[50] * 50, *range(50, 0, -2), *[0] * 25]  # At 25 a second: 1-2 s and 4-5 s.
DOOR, TILL = "door=40,48,40,0", "till=61,0,96,0,96,48,61,48"


@pytest.fixture(autouse=True)
def one_shot(monkeypatch):
    without_cuts(monkeypatch)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [",".join(row) for row in csv.reader(file)]


def manifest(folder):
    return json.loads((folder / "torchsal.json").read_text())


def test_the_tables_of_counts(cli, tmp_path):
    write_folder(tmp_path / "walk", walk(THERE_AND_BACK))
    shapes = "--line", DOOR, "--line", "=a=b,c=0,5,96,5", "--zone", TILL
    assert cli("run", "walk", "-o", "out", "--fps", 10, "--save", "boxes", *shapes).code == 0
    assert table(tmp_path / "out/crossings.csv") == [
        "frame,time,line,id,direction",
        "00018,1.800000,door,1,right",
        "00053,5.300000,door,1,left",
    ]
    assert table(tmp_path / "out/visits.csv") == ["zone,id,start,end,seconds", "till,1,2.800000,4.300000,1.500000"]
    assert table(tmp_path / "out/counts.csv") == [
        "kind,name,total,left,right,seconds",
        "line,door,2,1,1,",
        "line,'=a=b,c,0,0,0,",
        "zone,till,1,,,1.500000",
    ]
    assert manifest(tmp_path / "out")["format"] == 4


def test_a_files_rows_end_in_order_of_time(cli, tmp_path):
    write_folder(tmp_path / "walk", walk(THERE_AND_BACK))
    cli("run", "walk", "-o", "out", "--save", "counts", "--zone", TILL, "--zone", "all=0,0,96,0,96,48,0,48")
    assert [row.partition(",")[0] for row in table(tmp_path / "out/visits.csv")] == ["zone", "all", "till"]


class Arrived(Stamp):
    @property
    def clock(self):
        return datetime(2020, 1, 1) + timedelta(seconds=float(self.time))


def test_live_rows_reach_the_disk_as_they_are_decided(tmp_path):
    source = SimpleNamespace(size=(48, 96), live=True, missed=lambda: MissedFootage(0, 0, 0))
    counting = RunCounter(tmp_path, source, ["counts", "activity"], CountingOptions(*parse_shapes([DOOR], [TILL])))
    for index, left in enumerate([*THERE_AND_BACK, *[None] * 11]):
        objects = [] if left is None else [Detection(1, [left, 10, left + 10, 30], 200, 1.0, 1.0)]
        stamp = Arrived(str(index), Fraction(index, 10), Fraction(1, 10))
        counting.write(
            FrameRecord(*[None] * len(FrameRecord._fields))._replace(
                stamp=stamp, shot=0, objects=objects, before=(), after=()
            )
        )
        if index == 22:
            assert table(tmp_path / "crossings.csv") == [
                "frame,time,line,id,direction,clock",
                "18,1.800000,door,1,right,2020-01-01T00:00:01.800",
            ]
            assert table(tmp_path / "counts.csv")[1] == "line,door,1,0,1,"
    assert table(tmp_path / "visits.csv")[1:] == ["till,1,2.800000,4.300000,1.500000,2020-01-01T00:00:02.800"]
    assert table(tmp_path / "activity.csv")[1:] == ["0.000000,7.000000,0,69,1,2020-01-01T00:00:00.000"]
    counting.close()


def test_activity_is_motion_and_events_are_presence(cli, tmp_path):
    write_folder(tmp_path / "walk", walk(TWO_MOVES))
    cli("run", "walk", "-o", "out", "--fps", 25, "--save", "activity,events")
    assert table(tmp_path / "out/events.csv")[1:] == ["0.000000,6.000000,00000,00149,1"]
    assert table(tmp_path / "out/activity.csv") == [
        "start,end,first_frame,last_frame,objects",
        "1.000000,2.200000,00025,00054,1",
        "4.040000,5.240000,00101,00130,1",
    ]
    assert manifest(tmp_path / "out")["format"] == 1
    cli("run", "walk", "-o", "joined", "--fps", 25, "--save", "activity", "--gap", 2)
    assert table(tmp_path / "joined/activity.csv")[1:] == ["1.000000,5.240000,00025,00130,1"]


@pytest.mark.parametrize(
    ("options", "frames"),
    [
        (["--pad", 0.4], [(15, 65), (91, 141)]),
        (["--pad", 3], [(0, 130), (26, 150)]),
        (["--start", 3.6, "--end", 5.4], [(90, 135)]),
    ],
)
def test_clips_are_the_source_around_each_span_with_its_sound(cli, tmp_path, options, frames):
    write_video(tmp_path / "a.mp4", walk(TWO_MOVES), audio="aac")
    assert cli("run", "a.mp4", "-o", "out", "--save", "clips", *options).code == 0
    for path, (first, stop) in zip(sorted((tmp_path / "out/clips").iterdir()), frames, strict=True):
        with av.open(path) as container:
            images = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
        assert (images[:, 20, :, 0] > 120).argmax(1).tolist() == TWO_MOVES[first:stop]
        with av.open(path) as container:
            sound = list(container.decode(audio=0))
        assert sum(one.samples / one.rate for one in sound) == pytest.approx((stop - first) / 25, abs=0.06)
        assert max(abs(one.to_ndarray()).max() for one in sound) > 0.01


def test_clips_of_a_folder_and_a_rerun_that_has_fewer(cli, tmp_path):
    write_folder(tmp_path / "walk", walk(TWO_MOVES))
    cli("run", "walk", "-o", "out", "--fps", 25, "--save", "clips")
    assert manifest(tmp_path / "out")["files"] == ["clips/0001.mp4", "clips/0002.mp4"]
    cli("run", "walk", "-o", "out", "--fps", 25, "--save", "clips", "--gap", 5, "--overwrite")
    assert [path.name for path in (tmp_path / "out/clips").iterdir()] == ["0001.mp4"]


def test_a_batch_has_the_totals_and_keeps_them_on_a_rerun(cli, tmp_path):
    for name, lefts in (("a", THERE_AND_BACK), ("b", THERE_AND_BACK[:25]), ("c", [0] * 5)):
        write_folder(tmp_path / name, walk(lefts))
    options = "-o", "out", "--fps", 10, "--save", "activity", "--line", f"-{DOOR}", "--zone", TILL
    cli("batch", "a", "b", *options)
    assert "1 done, 1 skipped" in cli("batch", "b", "c", *options).err
    assert table(tmp_path / "out/clips.csv") == [
        "clip,outcome,objects,active_seconds,activity_spans,activity_seconds,"
        "'-door left,'-door right,till visits,till seconds",
        "a,done,1,7.0,1,7.0,1,1,1,1.5",
        "b,skipped,1,2.5,1,2.5,0,1,0,0.0",
        "c,done,1,0.5,0,0.0,0,0,0,0.0",
    ]
    assert "other options" in cli("batch", "b", *options[:-1], "till=0,0,9,0,9,9").err


def test_a_folder_from_before_these_options_resumes_only_without_them(cli, tmp_path):
    write_folder(tmp_path / "a", walk(THERE_AND_BACK[:9]))
    cli("batch", "a", "-o", "out", "--save", "report")
    old = manifest(tmp_path / "out/a")
    old["settings"] = {
        name: one for name, one in old["settings"].items() if name not in ("lines", "zones", "gap", "pad")
    }
    (tmp_path / "out/a/torchsal.json").write_text(json.dumps(old))
    assert "1 skipped" in cli("batch", "a", "-o", "out", "--save", "report").err
    assert "other options" in cli("batch", "a", "-o", "out", "--save", "report", "--gap", 3).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--line", "1,2,3,4"], "--line 1,2,3,4: expected NAME=X1,Y1,X2,Y2"),
        (["--line", "a=1,2,3"], "expected NAME=X1,Y1,X2,Y2"),
        (["--line", "a=1,2,inf,4"], "expected coordinates in pixels"),
        (["--zone", "a=1,2,3,4"], "expected NAME=X1,Y1,X2,Y2,X3,Y3"),
        (["--zone", "a=0,0,5,5,9,9"], "edges cross or overlap"),
        (["--line", DOOR, "--line", DOOR], "2 lines are named door"),
        (["--line", "far=500,0,500,9"], "the line far lies outside the frame, which is 64x48"),
        (["--save", "counts"], "--save counts needs a --line or a --zone"),
    ],
)
def test_bad_options(cli, clip, tmp_path, options, message):
    assert message in cli("run", clip, "-o", "out", *options).error()
    assert not (tmp_path / "out").exists()
