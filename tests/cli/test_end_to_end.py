"""The commands with the real models."""

import csv
import json

import pytest
import torch

from tests.cli.support import contents, images
from tests.everyday import film, panning
from tests.io.footage import packets, write_folder, write_video
from torchsal.synthetic import render_clip


@pytest.fixture(scope="module")
def rendered():
    return render_clip(12, (96, 128), speed=0.025)


@pytest.fixture
def footage(tmp_path, rendered):
    write_folder(tmp_path / "truth", rendered.truth.numpy())
    return write_video(tmp_path / "clip.mp4", rendered.video.permute(0, 2, 3, 1).contiguous().numpy())


@pytest.mark.parametrize("method", ["longterm", "paper", "online"])
def test_run_finds_the_object(real_cli, tmp_path, footage, method, device):
    arguments = ("--method", method, "--device", device, "--save", "maps,masks,boxes,overlay,cutout,report")
    assert real_cli("run", footage, "-o", "out", *arguments).code == 0
    assert images(tmp_path / "out/maps").shape == (12, 96, 128)
    assert json.loads(real_cli("eval", "out", "truth", "--json").out)["J"] > 0.6


@pytest.mark.parametrize("method", ["longterm", "online"])
def test_nothing_carries_over_between_the_clips_of_a_batch(real_cli, tmp_path, footage, method):
    (tmp_path / "again.mp4").write_bytes(footage.read_bytes())
    assert real_cli("batch", footage, "again.mp4", "-o", "out", "--method", method, "--device", "cpu").code == 0
    assert contents(tmp_path / "out/again/maps") == contents(tmp_path / "out/clip/maps")


def test_demo(real_cli, tmp_path):
    result = real_cli("demo")
    assert result.code == 0
    assert float(result.out.split()[2]) > 0.8
    with (tmp_path / "torchsal-demo/tracks.csv").open() as file:
        assert {row["id"] for row in csv.DictReader(file)} == {"1", "2"}


def test_export(real_cli, tmp_path, rendered):
    assert real_cli("export", "-o", "model.pt").code == 0
    mask = torch.jit.load(tmp_path / "model.pt")(rendered.video)[1]
    assert (mask & rendered.truth).sum() / (mask | rendered.truth).sum() > 0.6


@pytest.mark.parametrize("method", ["longterm", "online"])
def test_a_lost_packet_makes_neither_an_object_nor_a_cut(real_cli, tmp_path, method):
    frames = film(36, camera=panning).video.permute(0, 2, 3, 1).contiguous().numpy()
    path = write_video(tmp_path / "a.ts", frames, options={"g": "12", "sc_threshold": "0", "crf": "16", "threads": "1"})
    data, (place, size) = path.read_bytes(), packets(path)[12]
    place += 188 * (size // 188 // 3)
    path.write_bytes(data[:place] + data[place + 188 :])
    assert "patched" in real_cli("run", path, "-o", "out", "--method", method, "--save", "masks,report").err
    assert not images(tmp_path / "out/masks").any()
    assert 'class="cut"' not in (tmp_path / "out/report.html").read_text()
