"""A live run's folder: what it never removes, how it goes on, and how it is divided."""

import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import contents, environment, rows, started, wait_until
from tests.cli.test_live import frames_in, lines, manifest
from tests.cli.walks import walk
from tests.io.footage import write_video
from tests.io.servers import PASSWORD, free_port, web_server
from tests.io.test_live import fifo_of
from tests.io.test_receiving import in_chunks

DOOR = "--line=door=48,48,48,0"
# The stand-in gives each run of eight frames its own id, even an empty one. The first crosses the door.
WALK = walk([*range(15, 75, 8), *[None] * 2])


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def recorded(tmp_path):
    return write_video(tmp_path / "a.mkv", WALK, options={"g": "5", "bf": "0"})


@pytest.fixture
def live(cli, tmp_path, recorded):
    """Return a function that runs a file through a FIFO into `rec`."""

    def run(*options, path=recorded):
        result = cli("run", fifo := fifo_of(path), "-o", "rec", *options)
        fifo.unlink()
        return result

    return run


@contextmanager
def on_open_pipe(folder, *options, on_hang_up=signal.SIG_DFL):
    """Yield a run on a pipe that stays open, once it has written 30 rows. It inherits `on_hang_up` for SIGHUP."""
    video = write_video(folder.with_suffix(".mkv"), np.concatenate([WALK, walk([None] * 40)]), options={"bf": "0"})
    with started(
        *("run", "-", "-o", folder, *options),
        env=environment(),
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hang_up),
    ) as process:
        os.write(process.stdin.fileno(), video.read_bytes())
        wait_until(lambda: lines(folder / "boxes.csv") > 30, process)
        yield process


def killed(folder, *options):
    with on_open_pipe(folder, *options) as process:
        process.kill()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")  # The FIFO's writer is cut off.
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--line=d=420,520,420,220", "outside"),
        ("--zone=z=200,200,300,200,300,300", "outside"),
        ("--ignore=500,500,600,600", "outside"),
        ("--save=coco", "pycocotools is missing"),
        ("--save=cutout", "no such encoder"),
    ],
)
def test_nothing_is_removed_before_the_run_is_known_to_work(live, tmp_path, monkeypatch, option, message):
    def fail(*_):
        raise ValueError("no such encoder")

    live("--save=masks,boxes")
    before = contents(tmp_path / "rec")
    monkeypatch.setitem(sys.modules, "pycocotools.mask", None)
    monkeypatch.setattr("torchsal.results.videos.encoder.VideoWriter.write_planes", fail)
    assert message in live("--overwrite", "--save=boxes", option).error()
    assert contents(tmp_path / "rec") == before


def test_a_users_files_stay(live, tmp_path):
    live("--save=report,clips,masks")
    theirs = ["report.mp4", ".counts.csv", "clips/0002.mp4", "clips/20270102.mp4", "masks/0001.png"]
    for name in theirs:
        (tmp_path / "rec" / name).write_text("mine")
    for option in ("--overwrite", "--append", "--overwrite"):
        assert live("--save=report,clips,masks", option).code == 0
        assert [(tmp_path / "rec" / name).read_text() for name in theirs] == ["mine"] * 5


def test_a_users_files_stay_after_a_kill(cli, live, tmp_path, recorded):
    out = tmp_path / "rec"
    killed(out, "--save=boxes,masks,clips,report")
    theirs = {"clips/20270102.mp4", "clips/0007.mp4", "masks/20270102.png", "report.html", "report.mp4"}
    for name in theirs:
        (out / name).write_text("mine")
    shutil.copytree(out, tmp_path / "copy")
    assert "masks/20270102.png: torchsal did not write this" in live("--overwrite", "--save=masks").error()
    assert live("--overwrite", "--save=boxes").code == 0
    assert cli("run", recorded, "-o", "copy", "--overwrite", "--save=boxes").code == 0
    assert set(contents(out)) == set(contents(tmp_path / "copy")) == {*theirs, "boxes.csv", "torchsal.json"}


def test_a_result_that_is_the_input_stays(live, tmp_path):
    live("--save=clips")
    before, out = contents(tmp_path / "rec"), tmp_path / "rec"
    with (
        (out / "clips/0001.mp4").open() as clip,
        started("run", "-", "-o", out, "--overwrite", env=environment(), stdin=clip) as process,
    ):
        assert "would replace this input" in process.communicate()[1]
    assert contents(out) == before


def test_append_goes_on_with_names_times_ids_and_totals(live, tmp_path):
    options = "--save=boxes,tracks,objects,masks,overlay,clips,report,activity", DOOR, "--append"
    out = tmp_path / "rec"
    assert live(*options).code == 0
    first, once = contents(out), manifest(out)["found"]
    assert live(*options).code == 0
    for name, data in first.items():
        assert (out / name).read_bytes().startswith(data) or name in ("torchsal.json", "counts.csv")
    assert [row["frame"] for row in rows(out)] == [f"{number:05}" for number in range(20)]
    assert (np.diff([float(row["time"]) for row in rows(out)]) > 0.039).all()
    assert [(row["id"], row["shot"]) for row in table(out / "tracks.csv")] == [("1", "0")] * 8 + [("3", "2")] * 8
    assert [row["id"] for row in table(out / "crossings.csv")] == ["1", "3"]
    found = manifest(out)["found"]
    assert (table(out / "counts.csv")[0]["total"], found["lines"]["door"]["right"], found["objects"]) == ("2", 2, 2)
    assert (found["active_seconds"], found["activity"]["spans"]) == (2 * once["active_seconds"], 2)
    assert frames_in(out / "overlay-0002.mp4") == pytest.approx(np.arange(10) / 25, abs=1e-3)
    assert manifest(out)["live"]["starts"]["overlay-0002.mp4"] == float(rows(out)[10]["time"])
    assert {"clips/0002.mp4", "report-0002.html"} < {*manifest(out)["files"], "torchsal.json"} == set(contents(out))
    assert 'href="report.html"' in (out / "report-0002.html").read_text()


def test_append_goes_on_after_a_kill(live, tmp_path):
    options, out = ["--save=boxes,tracks,masks,overlay", DOOR], tmp_path / "rec"
    killed(out, *options)
    with (out / "boxes.csv").open("ab") as file:
        file.write(b"00099,3.9")  # As after a power cut.
    masks, count = contents(out / "masks"), lines(out / "boxes.csv") - 1
    assert live(*options, "--append").code == 0
    frames, times = ([float(row[column]) for row in rows(out)] for column in ("frame", "time"))
    assert (len(frames), frames, times) == (count + 10, sorted(set(frames)), sorted(set(times)))
    assert masks.items() < contents(out / "masks").items()
    assert len({row["id"] for row in table(out / "crossings.csv")}) == 2
    (gap,) = manifest(out)["damage"]
    assert times[count - 1] < gap["start"] < gap["end"] == pytest.approx(times[count])
    assert [(row["kind"], row["total"]) for row in table(out / "counts.csv")] == [("line", "2"), ("missed", "1")]


@pytest.mark.parametrize("is_complete", [True, False])
def test_append_goes_on_from_a_recording_of_an_earlier_release(live, tmp_path, is_complete):
    options, out = ["--save=tracks,masks,clips", DOOR], tmp_path / "rec"
    live(*options)
    old, before = manifest(out), contents(out)
    old["live"] = {"started": old["live"]["started"], "frames": 10 * is_complete, "skipped": 0}
    if not is_complete:
        tables = [name for name in old["files"] if "/" not in name]
        old |= {"complete": False, "files": [*tables, "masks/", "clips/"], "found": {"objects": 0}}
    (out / "torchsal.json").write_text(json.dumps(old))
    assert live(*options, "--append").code == 0
    assert all(contents(out)[name] == data for name, data in before.items() if "/" in name)
    assert [(row["id"], row["frame"]) for row in table(out / "tracks.csv")][7:9] == [("1", "00007"), ("2", "00010")]
    assert table(out / "counts.csv")[0]["total"] == "2"
    assert {*manifest(out)["files"], "torchsal.json"} == set(contents(out))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_what_append_refuses(cli, live, tmp_path, recorded):
    live("--save=boxes", DOOR)
    before, wider = contents(tmp_path / "rec"), write_video(tmp_path / "b.mkv", np.tile(WALK, (1, 1, 2, 1)))
    assert "was recorded at 96x48" in live("--save=boxes", DOOR, "--append", path=wider).error()
    address = f"rtsp://127.0.0.1:{free_port()}"
    assert "other save, lines" in cli("run", address, "-o", "rec", "--append").error()
    assert "pass only one" in cli("run", address, "-o", "rec", "--append", "--overwrite").error()
    assert "continues a live run" in cli("run", recorded, "-o", "rec", "--append").error()
    assert contents(tmp_path / "rec") == before
    cli("run", recorded, "-o", "file")
    assert "results of a file" in cli("run", address, "-o", "file", "--append").error()


@pytest.mark.parametrize("is_live", [True, False])
def test_frames_after_five_hours_keep_their_times(cli, live, tmp_path, is_live):
    times = np.array([*range(10), *range(500_000, 500_010)]) / 25
    path = write_video(tmp_path / "gap.mkv", np.concatenate([WALK, WALK]), times=[round(1000 * one) for one in times])
    save = "--save=overlay,prores"
    assert (live(f"{save},report,coco", path=path) if is_live else cli("run", path, "-o", "rec", save)).code == 0
    out, starts = tmp_path / "rec", manifest(tmp_path / "rec")["live"]["starts"] if is_live else {}
    for pattern in ("overlay*.mp4", "cutout*.mov"):
        found = [starts.get(part.name, 0) + time for part in out.glob(pattern) for time in frames_in(part)]
        assert sorted(found) == pytest.approx(times, abs=1e-3)
    if is_live:
        for name in ("coco.json", "coco-0002.json"):
            assert len(json.loads((out / name).read_text())["images"]) == 10
        assert "footage were lost" in (out / "report-0002.html").read_text()


def test_a_long_span_of_activity_goes_on_in_the_next_clip(live, tmp_path, monkeypatch):
    monkeypatch.setattr("torchsal.results.videos.clips.PART_SECONDS", 0.99)
    assert live("--save=clips", path=write_video(tmp_path / "b.mkv", walk(range(0, 80, 2)))).code == 0
    assert [len(frames_in(clip)) for clip in sorted((tmp_path / "rec/clips").iterdir())] == [25, 15]


def test_a_closed_terminal_ends_the_run_as_ctrl_c_does(tmp_path):
    with on_open_pipe(out := tmp_path / "rec", "--save=boxes,report") as process:
        process.stderr.close()
        process.send_signal(signal.SIGHUP)
        assert process.wait(timeout=120) == 0
    assert (manifest(out)["complete"], (out / "report.html").exists()) == (True, True)


def test_a_run_under_nohup_outlives_its_terminal(tmp_path):
    with on_open_pipe(out := tmp_path / "rec", "--save=boxes", on_hang_up=signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=2)
        assert not manifest(out)["complete"]


def test_a_full_disk_leaves_whole_rows(tmp_path):
    path, out = write_video(tmp_path / "b.mkv", walk([10] * 100)), tmp_path / "rec"
    with (
        path.open() as file,
        started(
            *("run", "-", "-o", out, "--save=boxes"),
            env=environment(),
            stdin=file,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
        ) as process,
    ):
        said = process.communicate()[1]
    assert (process.returncode, said.endswith("cannot write the results (File too large)\n")) == (1, True), said
    assert (out / "boxes.csv").read_bytes().endswith(b"\r\n")
    assert (len(rows(out)) > 30, manifest(out)["complete"]) == (True, False)


def test_a_download_that_breaks_off_is_kept_and_not_complete(cli, tmp_path):
    data = write_video(tmp_path / "b.mkv", walk(list(range(80)) * 2), options={"g": "5"}).read_bytes()
    with web_server(lambda request: request.reply(200, data[: len(data) // 2])) as (address, _):
        result = cli("run", address, "-o", "rec", "--save=boxes")
    assert (result.code, "broke off" in result.err, manifest(tmp_path / "rec")["complete"]) == (1, True, False)
    assert 10 < len(rows(tmp_path / "rec")) < 160


def test_the_manifest_and_the_counts_follow_an_outage(tmp_path):
    data, out = write_video(tmp_path / "b.ts", WALK).read_bytes(), tmp_path / "rec"

    def lost_seconds():
        return float(table(out / "counts.csv")[-1]["seconds"] or 0) if (out / "counts.csv").exists() else 0

    def stored_seconds():
        return manifest(out)["found"].get("missed", {}).get("lost_seconds", 0)

    def answer(request):
        return in_chunks(request, data) if len(asked) == 1 else request.reply(503)

    with (
        web_server(answer) as (address, asked),
        started("run", address, "-o", out, "--save=report", DOOR, env=environment()) as process,
    ):
        earlier = wait_until(lost_seconds, process)
        wait_until(lambda: min(lost_seconds(), stored_seconds()) > earlier, process)
        process.terminate()
        said = process.communicate()[1]
    for text in (said, (out / "report.html").read_text()):
        assert "of footage were lost, so the counts may be too low" in text


@pytest.mark.parametrize("way", ["typed", "env:CAMERA", "@camera.txt"])
def test_no_secret_of_an_address_is_shown_or_stored(cli, tmp_path, monkeypatch, recorded, way):
    data = recorded.read_bytes()
    with web_server(lambda request: request.reply(200, data, Content_Length=len(data))) as (server, asked):
        address = f"{server.replace('//', f'//me:a&{PASSWORD}@')}/{PASSWORD};{PASSWORD}?{PASSWORD}"
        monkeypatch.setenv("CAMERA", address)
        Path("camera.txt").write_text(f"{address}\r\n", "utf-8-sig")
        result = cli("run", address if way == "typed" else way, "-o", "rec", "--save=boxes,report")
    assert (result.code, asked) == (0, [f"/{PASSWORD};{PASSWORD}?{PASSWORD}"])
    assert manifest(tmp_path / "rec")["input"]["name"] == server
    assert not any(PASSWORD.encode() in data for data in (result.err.encode(), *contents(tmp_path / "rec").values()))


@pytest.mark.parametrize("form", [" rtsp://{}", "'rtsp://{}'", "http//{}", "{}", "rtsp:{}", "rtps://{}"])
@pytest.mark.parametrize("command", ["run", "batch"])
def test_a_mistyped_address_shows_no_password(cli, form, command):
    result = cli(command, form.format(f"me:{PASSWORD}@127.0.0.1:{free_port()}/a"), "-o", "rec")
    assert PASSWORD not in result.error()


def test_active_seconds_are_the_same_in_every_run(live, tmp_path):
    path = write_video(tmp_path / "b.flv", WALK, codec="libx264", times=range(0, 4000, 400))
    for _ in range(3):
        assert live("--save=boxes", "--overwrite", path=path).code == 0
        assert manifest(tmp_path / "rec")["found"]["active_seconds"] == 3.2
