"""`torchsal eval` against truth in MOTChallenge's format."""

import json
import sys

import numpy as np
import pytest

from tests.cli.walks import walk, without_cuts
from tests.io.footage import write_folder, write_video

trackeval = pytest.importorskip("trackeval")

LEFTS = [*range(0, 40, 2)]
TRUTH = "".join(f"{frame},7,{left + 1},11,10,20,1,-1,-1,-1\n" for frame, left in enumerate(LEFTS, 1))
PERFECT = {"HOTA": 1, "DetA": 1, "AssA": 1, "IDF1": 1, "MOTA": 1, "IDSW": 0}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def scores(cli, *arguments):
    done = cli("eval", *arguments, "--json")
    assert done.code == 0, done.err
    return json.loads(done.out)


@pytest.mark.parametrize("save", ["mot", "tracks"])
@pytest.mark.parametrize("names", [None, "{:06}.png", "img{}.png"])
def test_a_run_scores_one_against_its_true_boxes(cli, tmp_path, monkeypatch, save, names):
    without_cuts(monkeypatch)
    if names:
        write_folder(tmp_path / "walk", walk(LEFTS), [names.format(frame + 1) for frame in range(20)])
    else:
        write_video(tmp_path / "walk.mkv", walk(LEFTS), codec="ffv1", pixels="yuv444p")
    cli("run", "walk" if names else "walk.mkv", "-o", "out/walk", "--save", save)
    write(tmp_path / "truth.txt", TRUTH)
    assert scores(cli, "out/walk", "truth.txt") == PERFECT | {"clips": {"truth": PERFECT}}


@pytest.mark.parametrize(
    ("path", "truth"),
    [
        ("set/walk.txt", "set/walk.txt"),
        ("set/walk.txt", "set"),
        ("set/tracks/walk.txt", "set"),
        ("set/walk/gt/gt.txt", "set"),
        ("set/walk/gt/gt.txt", "set/walk"),
        ("set/walk/gt/gt.txt", "set/walk/gt"),
    ],
)
def test_the_layouts_of_truth(cli, tmp_path, path, truth):
    write(tmp_path / path, TRUTH)
    write(tmp_path / "out/walk/mot.txt", TRUTH)
    assert scores(cli, "out", truth)["clips"] == {"walk": PERFECT}


@pytest.mark.parametrize("challenge", ["MOT17", "MOT20"])
def test_the_scores_are_those_of_trackevals_own_benchmark(cli, tmp_path, monkeypatch, challenge):
    (tmp_path := tmp_path / challenge).mkdir()
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for name in ("a", "b"):
        truth, found = [], []
        for frame in range(1, 41):
            for number, kind in enumerate([1, 1, 1, 7, 3, 6], 1):  # Walkers, a static person, a car and a pram.
                box = np.array([60 * number + frame, 50, 30, 80])
                truth.append([frame, number, *box, kind == 1, kind, 1])
                if random.random() < 0.85:
                    found.append(
                        [frame, number + 9 * (frame > 12 * number), *box + random.normal(0, 4, 4), 1, 1, 1, -1]
                    )
        for path, rows in ((f"truth/{name}/gt/gt.txt", truth), (f"found/ours/data/{name}.txt", found)):
            write(tmp_path / path, "".join(",".join(f"{value:g}" for value in row) + "\n" for row in rows))
    config = {"GT_FOLDER": "truth", "TRACKERS_FOLDER": "found", "SKIP_SPLIT_FOL": True, "SEQ_INFO": {"a": 40, "b": 40}}
    dataset = trackeval.datasets.MotChallenge2DBox(config | {"BENCHMARK": challenge})
    ours = scores(cli, "found/ours/data", "truth")
    for name in ("a", "b"):
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("ours", name), "pedestrian")
        theirs = {}
        for metric in (trackeval.metrics.HOTA, trackeval.metrics.Identity, trackeval.metrics.CLEAR):
            theirs |= metric().eval_sequence(data)
        assert ours["clips"][name] == pytest.approx({key: np.mean(theirs[key]) for key in PERFECT}, abs=1e-6)
        assert 0.2 < ours["clips"][name]["HOTA"] < 0.8
    write(tmp_path / "list.txt", "name\nb\n")
    assert list(scores(cli, "found/ours/data", "truth", "--clips", "list.txt")["clips"]) == ["b"]
    assert cli("eval", "found/ours/data", "truth", "-o", "page.html").out.split()[:7] == ["clip", *PERFECT]
    assert "worst HOTA first" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TRUTH.replace("\n", "\r\n\r\n"),
        TRUTH.replace(",", ", "),
        TRUTH.replace(",", " "),
        TRUTH.replace(",", "\t"),
        TRUTH.replace(",", ";").replace(";10;", ";10,0;"),
        TRUTH.replace(",1,-1,-1,-1", ""),
        "frame,id,left,top,width,height,conf,x,y,z\n" + TRUTH,
    ],
)
def test_truth_as_other_programs_save_it(cli, tmp_path, text):
    write(tmp_path / "truth.txt", text)
    write(tmp_path / "found.txt", TRUTH)
    assert scores(cli, "found.txt", "truth.txt")["HOTA"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no true boxes"),
        (TRUTH + "21,7,1,1\n", "line 21: expected MOTChallenge's frame, id, left"),
        (TRUTH + "21,7,x,1,1,1\n", "line 21: expected a number such as 1234.5, got 'x'"),
        ("0,7,1,1,1,1\n", "line 1: expected a whole frame from 1"),
        (TRUTH + TRUTH, "line 21: a second row for id 7 in frame 1"),
        ("1;7;1,234;1;1;1\n", "got '1,234'"),
    ],
)
def test_bad_truth(cli, tmp_path, text, message):
    write(tmp_path / "truth.txt", text)
    write(tmp_path / "found.txt", TRUTH)
    assert message in cli("eval", "found.txt", "truth.txt").error()


def test_no_tracks_and_no_trackeval(cli, tmp_path, monkeypatch):
    write(tmp_path / "walk.txt", TRUTH)
    write(tmp_path / "out/walk/boxes.csv", "")
    assert "holds no tracks; run it with --save mot" in cli("eval", "out", "walk.txt").error()
    write(tmp_path / "out/walk/mot.txt", "")
    assert scores(cli, "out", "walk.txt")["HOTA"] == 0
    monkeypatch.setitem(sys.modules, "trackeval.metrics", None)
    assert "pip install --no-deps trackeval" in cli("eval", "out", "walk.txt").error()
