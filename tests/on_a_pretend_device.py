"""Each interface gives the CPU's result on another device. test_devices.py runs these in a process of their own."""

import pytest
import torch

from tests.objects.scenes import crossing
from tests.pretend_device import DEVICE
from torchsal import Hint, KeyObjectTracker, Line, LongTermSaliency, count, stream
from torchsal.cli import main
from torchsal.cli.demo import encode_clip
from torchsal.results.writers import OUTPUTS

CLIP = crossing(20)
MODELS = {"default": lambda: LongTermSaliency(chunk_size=160), "paper": LongTermSaliency.paper}
MODELS["tracker"] = KeyObjectTracker


def on_both(work, name="default"):
    """Return what `work` makes of a model and the clip, on the CPU and on the other device."""
    return [work(MODELS[name]().to(device), CLIP.video.to(device)) for device in ("cpu", DEVICE)]


def assert_same_ids(expected, found):
    assert found.device == DEVICE
    assert expected.any()
    assert (found.cpu() != expected).float().mean() < 1e-3


def test_the_device_refuses_a_tensor_from_the_host():
    with pytest.raises(RuntimeError, match="host tensor"):
        torch.ones(2, device=DEVICE) + torch.ones(2)
    with pytest.raises(RuntimeError, match="host tensor"):
        torch.ones(2)[torch.arange(2, device=DEVICE)]


@pytest.mark.parametrize("name", MODELS)
def test_objects(name):
    assert_same_ids(*on_both(lambda model, video: model.objects(video).ids, name))


def test_a_stream_of_several_windows_with_limits():
    def ids(model, video):
        results = stream(model, video.cpu(), objects=True, window=8, overlap=2, lag=9, min_size=4, min_frames=2)
        return torch.stack([result.ids for result in results])

    assert_same_ids(*on_both(ids))


@pytest.mark.parametrize("add", [False, True])
def test_hints(add):
    y, x = (CLIP.truth[3] == 1).nonzero().float().mean(0).tolist()
    hints = [
        Hint(3, point=(x, y), add=add),
        Hint(16, mask=CLIP.truth[16] == 2, add=add),
        Hint(None, box=(0, 0, 9, 9), id=0),
    ]
    assert_same_ids(*on_both(lambda model, video: model.objects(video, hints).ids))


def test_counting():
    def totals(model, video):
        return count(model.objects(video), 10, lines=[Line("middle", (80, 96), (80, 0))], video=video).totals.lines

    assert on_both(totals) == [{"middle": {"left": 1, "right": 1}}] * 2


def test_the_command_with_every_output(tmp_path):
    encode_clip(CLIP.video, tmp_path / "clip.mp4")
    options = ["--save", ",".join(OUTPUTS), "--line", "middle=80,96,80,0", "--chunk-size", "160"]
    for device in ("cpu", DEVICE.type):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["run", str(tmp_path / "clip.mp4"), "-o", str(tmp_path / device), "--device", device, *options])
    assert all((tmp_path / DEVICE.type / name).exists() for name in OUTPUTS.values())
    assert (tmp_path / DEVICE.type / "counts.csv").read_text() == (tmp_path / "cpu/counts.csv").read_text()
