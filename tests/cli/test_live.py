"""`run` on live sources: a pipe, a FIFO, and a real RTSP server on the loopback address."""

import csv
import json
import shutil
import signal
import subprocess
from datetime import datetime
from itertools import pairwise

import av
import numpy as np
import pytest

from tests.cli.support import contents, environment, images, rows, scene, started, wait_until
from tests.everyday import film
from tests.io.footage import write_video
from tests.io.servers import PASSWORD, Camera, free_port
from tests.io.test_live import fifo_of
from tests.objects.scenes import along

FRAMES, TRUTH = scene()


def manifest(folder):
    return json.loads((folder / "torchsal.json").read_text())


def lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def frames_in(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


@pytest.fixture
def recorded(tmp_path):
    return write_video(tmp_path / "a.mkv", FRAMES, options={"g": "6", "bf": "0"})


@pytest.fixture
def camera(tmp_path, recorded):
    if not (shutil.which("mediamtx") and shutil.which("ffmpeg")):
        pytest.skip("needs mediamtx and ffmpeg on PATH")
    camera = Camera(tmp_path, recorded)
    try:
        camera.start()
        yield camera
    finally:
        camera.stop()


def test_a_pipe_gives_the_files_results_and_the_clock(cli, tmp_path, recorded):
    save = "--save=masks,boxes,tracks,events,overlay,cutout,prores,report,coco"
    assert cli("run", recorded, "-o", "file", save).code == 0
    before = datetime.now().astimezone().replace(microsecond=0)
    with (
        recorded.open() as file,
        started("run", "-", "-o", tmp_path / "out", save, env=environment(), stdin=file) as process,
    ):
        assert "Analysed 12 frames\n" in process.communicate()[1]
    out = tmp_path / "out"
    assert process.returncode == 0
    assert np.array_equal(images(out / "masks"), images(tmp_path / "file/masks"))
    for name in ("boxes.csv", "tracks.csv", "events.csv"):
        live, plain = (list(csv.reader((tmp_path / one / name).read_text().splitlines())) for one in ("out", "file"))
        assert ([row[:-1] for row in live], live[0][-1]) == (plain, "clock")
        assert before <= datetime.fromisoformat(live[1][-1]) <= datetime.now().astimezone()
    for name in ("overlay.mp4", "cutout.webm", "cutout.mov"):
        assert frames_in(out / name) == pytest.approx(np.arange(12) / 25)
    assert (manifest(out)["complete"], manifest(out)["settings"]["lag"], manifest(out)["live"]["skipped"]) == (
        True,
        2,
        0,
    )
    assert {*manifest(out)["files"], "torchsal.json"} == set(contents(out))


def test_a_restarted_server_leaves_a_gap_and_sigterm_keeps_everything(camera, tmp_path):
    out, options = tmp_path / "out", ["--save=masks,boxes,overlay,report", "--line=a=30,0,30,48"]
    with started("run", camera.address, "-o", out, *options, env=environment()) as process:
        wait_until(lambda: lines(out / "boxes.csv") > 20, process)
        camera.stop()
        camera.start()
        # The gap is on record while the server is still away, so wait for a frame from after it.
        lost_since = wait_until(lambda: manifest(out)["damage"], process)[0]["start"]
        wait_until(lambda: float(rows(out)[-1]["time"]) > lost_since, process)
        process.terminate()
        said = process.communicate()[1]
    assert (process.returncode, "retrying" in said, "back after" in said) == (0, True, True), said
    table, gap = rows(out), next(one for one in manifest(out)["damage"] if one["kind"] == "lost")
    times = [float(row["time"]) for row in table]
    assert times == sorted(set(times)) == pytest.approx(frames_in(out / "overlay.mp4"), abs=1e-4)
    assert times[0] < gap["start"] < gap["end"] <= times[-1]
    assert not any(gap["start"] < time < gap["end"] for time in times)
    assert (manifest(out)["complete"], len(images(out / "masks"))) == (True, len(table))
    assert manifest(out)["input"]["name"] == f"rtsp://127.0.0.1:{camera.port}"
    assert not any(PASSWORD.encode() in data for data in (said.encode(), *contents(out).values()))


def test_a_kill_leaves_videos_that_play_and_a_rerun_spares_them(cli, camera, tmp_path, recorded):
    out = tmp_path / "out/a"
    with started(
        "run", camera.address, "-o", out, "--save=masks,boxes,overlay,cutout,prores", env=environment()
    ) as process:
        wait_until(
            lambda: rows(out)[-1:] and float(rows(out)[-1]["time"]) > 3 if lines(out / "boxes.csv") else 0, process
        )
    assert (out / "boxes.csv").read_bytes().endswith(b"\r\n")
    for name in ("overlay.mp4", "cutout.webm", "cutout.mov"):
        played = subprocess.run(["ffmpeg", "-v", "error", "-i", out / name, "-f", "null", "-"], capture_output=True)
        assert (played.returncode, frames_in(out / name)[-1] > 0.9) == (0, True)
    (out / "masks/notes.txt").write_text("mine")
    before = {name: data for name, data in contents(out).items() if not name.startswith(".")}
    assert "pass --overwrite" in cli("run", camera.address, "-o", out).error()
    assert "holds a live recording" in cli("batch", recorded, "-o", "out").err
    assert "401 Unauthorized" in cli("run", camera.address.replace(PASSWORD, "wrong"), "-o", out, "--overwrite").error()
    assert contents(out) == before
    assert cli("run", camera.address, "-o", out, "--overwrite", "--end=0.1", "--save=boxes").code == 0
    assert set(contents(out)) == {"boxes.csv", "torchsal.json", "masks/notes.txt"}


def test_a_slow_machine_skips_frames_and_says_how_many(camera, tmp_path):
    out, slow = tmp_path / "out", environment(SECONDS_A_FRAME="0.2")
    with started("run", camera.address, "-o", out, "--save=boxes", "--lag=1", env=slow) as process:
        wait_until(lambda: lines(out / "boxes.csv") > 25, process)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    numbers, skipped = [int(row["frame"]) for row in rows(out)], manifest(out)["live"]["skipped"]
    assert (process.returncode, f"skipped {skipped} to stay" in said) == (0, True)
    assert skipped == numbers[-1] + 1 - len(numbers) > len(numbers)
    assert all(earlier < later for earlier, later in pairwise(numbers))


@pytest.mark.parametrize(("gap", "pad"), [(1, 0.2), (0.2, 0.9)])
def test_clips_are_those_of_the_file(cli, tmp_path, gap, pad):
    frames = np.zeros((125, 48, 64, 3), np.uint8) + np.uint8([40, 160, 90])
    for start in (10, 60, 110):
        for step in range(10):
            frames[start + step, 10:30, 4 * step : 4 * step + 10] = 200, 60, 50
    path, options = write_video(tmp_path / "a.mkv", frames), ["--save=clips", f"--gap={gap}", f"--pad={pad}"]
    assert cli("run", path, "-o", "file", *options).code == cli("run", fifo_of(path), "-o", "live", *options).code == 0
    file, live = (
        {one.name: frames_in(one) for one in (tmp_path / name / "clips").iterdir()} for name in ("file", "live")
    )
    assert (live, len(live)) == (file, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run {} --save=reframe", "needs a file"),
        ("run {} --keep=1:5,5", "only --ignore works"),
        ("run {} --lag=0", "more than 0 seconds"),
        ("run {} {}", "extra argument"),
        ("batch {}", "only `torchsal run` reads live sources"),
    ],
)
def test_what_a_live_source_cannot_do(cli, tmp_path, arguments, message):
    result = cli(*arguments.replace("{}", f"rtsp://me:{PASSWORD}@127.0.0.1:{free_port()}/a").split(), "-o", "out")
    assert (message in result.err, PASSWORD in result.err, (tmp_path / "out").exists()) == (True, False, False)


def test_the_default_model_live_is_its_rehearsal_on_the_file(real_cli, tmp_path):
    video = film(
        40, (0.15, along((0, -0.5, -0.25), (40, 0.4, -0.25))), (0.15, along((0, 0.5, 0.25), (40, -0.4, 0.25)))
    ).video
    path, options = (
        write_video(tmp_path / "a.mkv", video.permute(0, 2, 3, 1).contiguous().numpy()),
        ["--save=objects", "--lag=0.6"],
    )
    assert (
        real_cli("run", path, "-o", "file", *options).code
        == real_cli("run", fifo_of(path), "-o", "live", *options).code
        == 0
    )
    assert np.array_equal(ids := images(tmp_path / "live/objects"), images(tmp_path / "file/objects"))
    assert np.unique(ids[-20:]).tolist() == [0, 1, 2]
