import json

import av
import numpy as np
import pytest
from PIL import Image

from tests.cli.support import contents, environment, images, rows, scene, started
from tests.io.footage import write_folder, write_gif, write_video

FRAMES, TRUTH = scene()
TIMES = [0, 8, 16, 100, 133, 500, 510, 520, 700, 740, 741, 1000]


def decoded(path):
    """Return a video's frames, with alpha if it is WebM."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        decoder = av.CodecContext.create("libvpx-vp9", "r") if path.suffix == ".webm" else stream
        return [frame for packet in container.demux(stream) for frame in decoder.decode(packet)]


def times(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def tone(path):
    """Return when a file's tone starts after its first picture, how long it lasts, and its pitch."""
    with av.open(path) as container:
        resampler = av.AudioResampler("flt", "mono", 8000)
        frames = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    loud = np.flatnonzero(abs(samples) > 0.1)
    pitch = abs(np.fft.rfft(samples, 8000)).argmax()
    return frames[0].time + loud[0] / 8000 - times(path)[0], np.ptp(loud) / 8000, pitch


def test_default_outputs_of_a_folder(cli, tmp_path):
    write_folder(tmp_path / "in", FRAMES, [f"shot {index:02d}.png" for index in range(12)])
    assert cli("run", "in", "-o", "deep/out", "--fps", 10)[:2] == (0, "")
    out = tmp_path / "deep/out"
    assert {path.name for path in out.iterdir()} == {"maps", "masks", "boxes.csv", "overlay.mp4", "torchsal.json"}
    assert np.array_equal(images(out / "maps"), FRAMES[..., 0])
    assert np.array_equal(images(out / "masks"), TRUTH * 255)
    assert Image.open(out / "masks/shot 11.png").mode == Image.open(out / "maps/shot 11.png").mode == "L"
    lines = (out / "boxes.csv").read_text().splitlines()
    assert lines[0] == "frame,time,x1,y1,x2,y2,confidence"
    assert lines[2] == "shot 01,0.100000,6,10,26,30,0.5000"
    assert lines[7] == "shot 06,0.600000,,,,,0.1429"
    assert times(out / "overlay.mp4") == pytest.approx(np.arange(12) / 10)
    manifest = json.loads((out / "torchsal.json").read_text())
    assert (manifest["format"], manifest["complete"], manifest["input"]["name"]) == (1, True, "in")
    assert {*manifest["files"], "torchsal.json"} == set(contents(out))


def test_the_overlay_marks_the_object_and_the_cutout_keeps_only_it(cli, tmp_path):
    write_folder(tmp_path / "in", FRAMES)
    assert cli("run", "in", "-o", "out", "--save", "overlay, Cutout").code == 0
    assert set(contents(tmp_path / "out")) == {"overlay.mp4", "cutout.webm", "torchsal.json"}
    overlay = decoded(tmp_path / "out/overlay.mp4")[3].to_ndarray(format="rgb24")
    assert overlay[42, 55] == pytest.approx(np.array([40, 160, 90]), abs=6)
    assert overlay[20, 20] == pytest.approx(np.array([219, 53, 78]), abs=8)
    cutout = np.stack([frame.to_ndarray(format="rgba") for frame in decoded(tmp_path / "out/cutout.webm")])
    assert np.array_equal(cutout[..., 3] > 127, TRUTH)
    assert cutout[3, 20, 20] == pytest.approx(np.array([200, 60, 50, 255]), abs=6)
    assert cutout[:, 38:].max() < 12


@pytest.mark.parametrize(
    ("name", "audio", "stamps"),
    [
        ("a.mp4", "aac", TIMES),
        ("a.mov", "pcm_s16le", TIMES),
        ("a.mkv", "flac", TIMES),
        ("a.mkv", "aac", TIMES),
        ("a.webm", "libopus", TIMES),
        ("a.avi", "libmp3lame", None),
        ("a.avi", "pcm_s16le", None),
        ("a.ts", "aac", None),
        ("a.ts", "ac3", None),
    ],
)
def test_videos_keep_timestamps_and_audio(cli, tmp_path, name, audio, stamps):
    source = write_video(tmp_path / name, FRAMES, audio=audio, times=stamps, muxer={"max_delay": "700000"})
    assert cli("run", name, "-o", "out", "--save", "overlay,cutout,boxes").code == 0
    with av.open(source) as container:
        expected = np.array(times(source)) - (container.start_time / 1e6 if name == "a.ts" else 0)
    assert [float(row["time"]) for row in rows(tmp_path / "out")] == pytest.approx(expected, abs=1e-5)
    assert [row["frame"] for row in rows(tmp_path / "out")] == [f"{index:05d}" for index in range(12)]
    start, length, _ = tone(source)
    for output in (tmp_path / "out/overlay.mp4", tmp_path / "out/cutout.webm"):
        assert times(output) == pytest.approx(expected, abs=1e-3)
        assert tone(output) == (pytest.approx(start, abs=0.01), pytest.approx(length, abs=0.01), 440)


def test_the_last_frame_keeps_its_duration(cli, tmp_path):
    write_gif(tmp_path / "a.gif", FRAMES[:3], duration=[40, 100, 900])
    assert cli("run", "a.gif", "-o", "out").code == 0
    with av.open(tmp_path / "out/overlay.mp4") as container:
        assert container.duration == 1_040_000


@pytest.mark.parametrize("count", [1, 3])
def test_odd_and_rotated_input_gives_results_at_the_displayed_size(cli, tmp_path, count):
    frames, truth = scene(count, 47, 65)
    stored = np.rot90(frames, -1, (1, 2)).copy()
    write_video(tmp_path / "a.mp4", stored, pixels="yuv444p", setup=lambda _, stream: stream.set_display_rotation(90))
    assert cli("run", "a.mp4", "-o", "out", "--save", "masks,overlay,cutout,report").code == 0
    assert np.array_equal(images(tmp_path / "out/masks"), truth * 255)
    for name, expected in (("overlay.mp4", (66, 48, "yuv420p", 0)), ("cutout.webm", (65, 47, "yuva420p", 0))):
        frames = decoded(tmp_path / "out" / name)
        assert [(one.width, one.height, one.format.name, one.rotation) for one in frames] == [expected] * count


def test_names_stay_text_in_a_spreadsheet_and_pair_again_in_eval(cli, tmp_path):
    stems = ["'=1", "+1", "-1", "=SUM(A1)", "@a", 'a,"b"\nc', "it's"]
    names = [f"{stem}.png" for stem in stems]
    write_folder(tmp_path / "in", FRAMES[:7], names)
    write_folder(tmp_path / "truth", TRUTH[:7], names)
    assert cli("run", "in", "-o", "out").code == 0
    expected = {"''=1", "'+1", "'-1", "'=SUM(A1)", "'@a", 'a,"b"\nc', "it's"}
    assert {row["frame"] for row in rows(tmp_path / "out")} == expected
    assert json.loads(cli("eval", "out", "truth", "--json").out)["boxF"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.mp4"], "gone.mp4: No such file"),
        (["[red]new\nline\x1b.mp4"], r"[red]new\nline\x1b.mp4: No such file"),
        (["empty.mp4"], "empty.mp4: the file is empty"),
        (["cut.mp4"], "cut.mp4: truncated"),
        (["mixed"], "00005.png: frames of mixed sizes"),
        (["tiny"], "tiny: expected frames of at least 8x8"),
        (["clip.mp4", "--save", "maps,movie"], "--save maps,movie: expected"),
        (["clip.mp4", "--device", "cuda:99"], "--device cuda:99: not available"),
        (["clip.mp4", "--device", "gpu"], "--device gpu: not available"),
        (["clip.mp4", "--device", "mps"], "--device mps: not available (the models need float64"),
        (["clip.mp4", "--device", "meta"], "--device meta: not available"),
        (["clip.mp4", "--refine", "sam2"], "needs the sam extra"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(cli, tmp_path, clip, arguments, message):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:-200])
    write_folder(tmp_path / "mixed", [*FRAMES[:5], FRAMES[5, :40]])
    write_folder(tmp_path / "tiny", FRAMES[:, :4, :4])
    assert message in cli("run", *arguments, "-o", "out").error()
    assert not (tmp_path / "out").exists()


def test_a_terminal_gets_a_progress_bar(tmp_path, clip):
    named = clip.rename(tmp_path / "[bold]clip.mp4")
    terminal = environment(FORCE_COLOR="1", TTY_COMPATIBLE="1", TERM="xterm", COLUMNS="100")
    with started("run", named, "-o", tmp_path / "out", env=terminal) as process:
        assert "Writing [bold]clip.mp4" in process.communicate()[1]
        assert process.returncode == 0
    assert len(images(tmp_path / "out/maps")) == 12
