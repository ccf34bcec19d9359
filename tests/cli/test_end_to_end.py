"""The commands with the real models."""

import json

import pytest
import torch

from tests.cli.support import contents, images
from tests.io.footage import write_folder, write_video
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


def test_demo(real_cli):
    result = real_cli("demo")
    assert result.code == 0
    assert float(result.out.split()[2]) > 0.8


def test_export(real_cli, tmp_path, rendered):
    assert real_cli("export", "-o", "model.pt").code == 0
    mask = torch.jit.load(tmp_path / "model.pt")(rendered.video)[1]
    assert (mask & rendered.truth).sum() / (mask | rendered.truth).sum() > 0.6
