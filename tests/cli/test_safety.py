"""A run costs the user no file, and never leaves a partial result that looks finished."""

import json
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from rich.progress import Progress

from tests.cli import double
from tests.cli.support import contents, environment, rows, scene, started, wait_until
from tests.io.footage import write_folder, write_video
from torchsal.cli.options.settings import Settings
from torchsal.cli.run import run_clip
from torchsal.io import FileError, open_source

FRAMES, TRUTH = scene()


def test_overwrite_replaces_all_that_torchsal_wrote_and_nothing_else(cli, tmp_path, clip):
    out = tmp_path / "out"
    cli("run", clip, "-o", out)
    (out / "notes.txt").write_text("mine")
    (out / "maps/best.png").write_text("mine")
    before = contents(out)
    write_folder(tmp_path / "short", FRAMES[:2], ["a.png", "b.png"])
    assert "--overwrite" in cli("run", "short", "-o", out).error()
    assert contents(out) == before
    assert cli("run", "short", "-o", out, "--overwrite", "--save", "maps").code == 0
    assert set(contents(out)) == {"notes.txt", "maps/best.png", "maps/a.png", "maps/b.png", "torchsal.json"}
    assert not (out / "masks").exists()
    write_folder(tmp_path / "clash", FRAMES[:1], ["best.png"])
    assert "best.png: torchsal did not write this" in cli("run", "clash", "-o", out, "--overwrite").error()
    assert (out / "maps/best.png").read_text() == "mine"


@pytest.mark.parametrize("name", ["boxes.csv", "masks/00000.png", "masks/other.png", "torchsal.json"])
def test_a_users_file_under_one_of_our_names_is_kept(cli, tmp_path, clip, name):
    (tmp_path / "out" / name).parent.mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    assert name.partition("/")[0] in cli("run", clip, "-o", "out", "--overwrite").error()
    assert contents(tmp_path / "out") == {name: b"mine"}


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("out/overlay.mp4", "out"),
        ("out/maps", "out"),
        ("links", "out"),
        ("out/maps", "out/maps"),
        ("clip.mp4", "clip.mp4"),
    ],
)
def test_the_input_is_never_replaced(cli, tmp_path, clip, source, output):
    cli("run", clip, "-o", "out")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.png").symlink_to(tmp_path / "out/masks/00000.png")
    before = contents(tmp_path)
    cli("run", source, "-o", output, "--overwrite", "--save", "boxes").error()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "options",
    [
        "--keep=3:out/clip/masks/00003.png",
        "--keep=2=3:~/out/clip/masks/00003.png",
        "--drop=3:link.png",
        "--ignore=out/clip/.torchsal-partial/files/00003.png",
        "--weights=out/clip/boxes.csv",
        "--features=dinov2 --features-from=out/clip/maps",
    ],
)
def test_no_other_file_that_a_run_reads_is_replaced(cli, tmp_path, clip, monkeypatch, options):
    monkeypatch.setenv("HOME", str(tmp_path))
    out = tmp_path / "out/clip"
    cli("run", clip, "-o", out, "--save", "maps,masks,boxes")
    (tmp_path / "link.png").symlink_to(out / "masks/00003.png")
    torch.save({}, out / "boxes.csv")  # The double's weights.
    if "partial" in options:
        write_folder(out / ".torchsal-partial/files", TRUTH)
    before = contents(out)
    for command, output in (("run", out), ("batch", "out")):
        result = cli(command, clip, "-o", output, "--overwrite", "--save", "rgba", *options.split())
        assert (result.code, "would replace this input" in result.err) == (1, True)
    assert contents(out) == before


@pytest.mark.parametrize(
    "command",
    [
        "export --weights model/w.pt -o model/w.pt",
        "export --features dinov2 --features-from model -o model/w.pt",
        "eval out truth -o truth/clip/00003.png",
        "eval out truth -o out/clip/boxes.csv",
        "eval out truth --clips model/w.pt -o model/w.pt",
    ],
)
def test_export_and_eval_replace_nothing_that_they_read(cli, tmp_path, clip, command):
    cli("run", clip, "-o", "out/clip", "--save", "boxes")
    write_folder(tmp_path / "truth/clip", TRUTH)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/w.pt").write_text("clip")
    before = contents(tmp_path)
    assert "would replace this input" in cli(*command.split(), "--overwrite").error()
    assert contents(tmp_path) == before


def test_results_may_go_beside_the_input(cli, tmp_path, clip):
    before = clip.read_bytes()
    assert cli("run", clip, "-o", ".", "--overwrite").code == 0
    assert clip.read_bytes() == before
    assert len(rows(tmp_path)) == 12


def test_a_failed_overwrite_keeps_the_earlier_results(cli, tmp_path, clip):
    cli("run", clip, "-o", "out")
    before = contents(tmp_path / "out")
    write_folder(tmp_path / "mixed", [*FRAMES, FRAMES[0, :40]])
    cli("run", "mixed", "-o", "out", "--overwrite").error()
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [({"files": ["../clip.mp4"]}, "damaged"), ({"format": 99}, "newer torchsal"), ({"files": None}, "damaged")],
)
def test_a_manifest_that_cannot_be_trusted_deletes_nothing(cli, tmp_path, clip, change, message):
    cli("run", clip, "-o", "out")
    manifest = tmp_path / "out/torchsal.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    before = contents(tmp_path)
    assert message in cli("run", clip, "-o", "out", "--overwrite").error()
    assert contents(tmp_path) == before


def test_a_folder_in_format_1_stays_usable(cli, tmp_path, clip):
    write_folder(tmp_path / "out/masks", TRUTH[:1], ["old.png"])
    write_folder(tmp_path / "truth", TRUTH[:1], ["old.png"])
    (tmp_path / "out/torchsal.json").write_text(
        '{"format": 1, "complete": true, "input": {"name": "old", "digest": "0"}, "settings": {"method": "paper"},'
        ' "files": ["masks/old.png"], "added later": 1}'
    )
    assert json.loads(cli("eval", "out", "truth", "--json").out)["J"] == 1
    assert cli("run", clip, "-o", "out", "--overwrite").code == 0
    assert not (tmp_path / "out/masks/old.png").exists()


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_result_and_can_be_run_again(cli, tmp_path, clip, stop, code):
    out, hold = tmp_path / "out", tmp_path / "hold"
    hold.touch()
    write_folder(tmp_path / "truth", TRUTH)
    with started(
        *("run", clip, "-o", out),
        env=environment(HOLD_WHILE_EXISTS=str(hold)),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits it ignored.
    ) as process:
        wait_until(lambda: list(out.rglob("00003.png")), process)
        assert "another torchsal run" in cli("run", clip, "-o", out, "--overwrite").error()
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == code
    assert [path.name for path in out.glob("*")] == ([".torchsal-partial"] if stop == signal.SIGKILL else [])
    cli("eval", out, "truth").error()
    assert cli("run", clip, "-o", out).code == 0
    cli("run", clip, "-o", "clean")
    assert contents(out) == contents(tmp_path / "clean")


@contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("save", ["overlay", "prores", "cutout", "reframe", "report"])
def test_a_disk_that_is_full_before_a_videos_header(tmp_path, monkeypatch, save):
    source = open_source(write_video(tmp_path / "a.mp4", FRAMES, audio="aac"))
    double.install(monkeypatch.setattr)
    with pytest.raises(FileError, match="cannot write the results"), files_of_at_most(30):
        run_clip(source, tmp_path / "out", Settings(save=(save,)), Progress(disable=True), overwrite=False)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("save", ["maps", "boxes", "overlay", "cutout", "report"])
def test_a_full_disk(cli, tmp_path, clip, save):
    cli("run", clip, "-o", "out")
    before = contents(tmp_path / "out")
    name = f"{'long name ' * 10}.png"
    write_folder(tmp_path / "in", FRAMES.repeat(8, 1).repeat(8, 2), [f"{index}{name}" for index in range(12)])
    with files_of_at_most(1000):
        result = cli("run", "in", "-o", "out", "--overwrite", "--save", save)
    assert "out: cannot write the results (File too large)" in result.error()
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("last", ["masks", "boxes.csv"])
def test_a_stop_while_the_files_are_swapped_is_marked(cli, tmp_path, clip, monkeypatch, last):
    cli("batch", clip, "-o", "out")
    before, replace = contents(tmp_path / "out"), Path.replace

    def interrupted(path, target):
        if path.name == last:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupted)
        assert cli("run", clip, "-o", "out/clip", "--overwrite").code == 130
    assert not (tmp_path / "out/clip/boxes.csv").exists()
    assert "did not finish" in cli("eval", "out/clip", write_folder(tmp_path / "truth", TRUTH)).error()
    assert "1 done" in cli("batch", clip, "-o", "out").err
    assert contents(tmp_path / "out") == before
