"""What users stored with a release opens whole.

The folder of each version holds what it wrote for a rendered clip. In its state dicts every parameter is 1.1 times
the default.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.cli.support import contents, images
from tests.scenes import assert_same, fit
from torchsal import KeyObjectTracker, LongTermSaliency, read_video, stream
from torchsal.cli import main
from torchsal.fusion.rounds import Fusion
from torchsal.longterm.migration import MERGED, MOVED, REPLACED
from torchsal.models import load_weights
from torchsal.ops import kernel_status

STORED = Path(__file__).parent / "0.1.0"
MODELS = {
    "weights": LongTermSaliency,
    "semantic-weights": lambda: LongTermSaliency.semantic(torch.nn.Conv2d(3, 8, 4, 4)),
    "tracker-weights": KeyObjectTracker,
}


@pytest.fixture(scope="module")
def video():
    return read_video(STORED / "clip.mp4")


def stored(name):
    return torch.from_numpy(images(STORED / name)) / 255


def command(*arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(argument) for argument in arguments])


def test_the_default_model_is_no_worse_than_the_stored_result(video):
    truth = stored("truth") > 0
    assert fit(LongTermSaliency()(video).mask, truth) >= fit(stored("results/masks") > 0.5, truth)


def test_the_result_folder_is_scored_and_counts_as_finished(tmp_path, capsys):
    command("eval", STORED / "results", STORED / "truth", "--json")
    expected = fit(stored("results/masks")[1:-1] > 0.5, stored("truth")[1:-1] > 0)
    assert json.loads(capsys.readouterr().out)["J"] == pytest.approx(expected)
    shutil.copytree(STORED / "results", tmp_path / "clip")
    command("batch", STORED / "clip.mp4", "-o", tmp_path, "--save", "maps,masks,boxes")
    assert "1 skipped" in capsys.readouterr().err
    assert contents(tmp_path / "clip") == contents(STORED / "results")


def test_a_folder_in_format_2_is_scored_kept_and_said_to_have_the_older_mot(tmp_path, capsys):
    results = shutil.copytree(STORED.with_name("0.2.0") / "results", tmp_path / "out/clip")
    before = contents(results)
    shutil.copytree(STORED / "truth", tmp_path / "truth", ignore=shutil.ignore_patterns("0000[012].png"))
    command("eval", results, tmp_path / "truth", "--json")
    expected = fit(torch.from_numpy(images(results / "masks"))[1:-1] > 0, stored("truth")[4:-1] > 0)
    assert json.loads(capsys.readouterr().out)["J"] == pytest.approx(expected)
    options = ["--save", "masks,objects,tracks,events,mot,boxes", "--start", "0:00.1", "--ignore", "0,0,8,8"]
    command("batch", STORED / "clip.mp4", "-o", tmp_path / "out", *options)
    assert "keeps its mot.txt in format 2" in capsys.readouterr().err
    assert contents(results) == before
    assert "clip,skipped,1,0.375" in (tmp_path / "out/clips.csv").read_text()


@pytest.mark.parametrize("name", ["portable", "native", "tracker-native"])
@pytest.mark.skipif(torch.__version__ < "2.14", reason="torch loads no TorchScript that a later torch wrote")
def test_an_export_runs_and_streams(name, video):
    if "native" in name and not kernel_status()["cpu_kernels"]:
        pytest.skip("no kernels are loaded")
    model = torch.jit.load(STORED / f"{name}.pt")
    out = model(video)
    if "tracker" in name:
        assert fit(out[1][1:], stored("truth")[1:] > 0) > 0.8
    else:
        assert_same(out, (stored("results/maps"), stored("results/masks") > 0.5))
    assert fit(torch.stack([result.mask for result in stream(model, video)]), out[1]) > 0.99


@pytest.mark.parametrize("name", ["0.2.0/portable", "0.2.0/native", "0.2.0/tracker-native", "0.3.0/native"])
@pytest.mark.skipif(torch.__version__ < "2.14", reason="torch loads no TorchScript that a later torch wrote")
def test_an_export_of_a_later_release_runs_and_streams(name, video):
    if "native" in name and not kernel_status()["cpu_kernels"]:
        pytest.skip("no kernels are loaded")
    model, truth = torch.jit.load(STORED.parent / f"{name}.pt"), stored("truth") > 0
    assert fit(model(video)[1][1:], truth[1:]) > 0.8
    results = list(stream(model, video, window=8, overlap=3, objects=True))
    assert fit(torch.stack([result.mask for result in results])[1:], truth[1:]) > 0.8
    assert fit(torch.stack([result.ids > 0 for result in results])[1:], truth[1:]) > 0.8


@pytest.mark.parametrize("path", [*(f"0.1.0/{name}" for name in MODELS), "0.2.0/weights"])
def test_every_value_of_a_state_dict_lands_or_is_named(path, recwarn):
    model, saved = MODELS[Path(path).name](), torch.load(STORED.parent / f"{path}.pt")
    model.load_state_dict(saved)
    loaded, named = model.state_dict(), {str(warning.message).split()[0] for warning in recwarn}
    assert named == saved.keys() & set(REPLACED)
    assert all(torch.equal(loaded[(MOVED | MERGED).get(key, key)], saved[key]) for key in saved.keys() - named)


def test_what_fit_wrote_lands_whole_beside_zeros_for_the_newer_planes(video):
    model, path = LongTermSaliency(), STORED.with_name("0.3.0") / "fitted.pt"
    load_weights(model, path)
    loaded = model.state_dict()
    for name, values in torch.load(path).items():
        assert torch.equal(loaded[name][loaded[name] != 0], values[values != 0])
    assert fit(model(video).mask, stored("truth") > 0) > 0.9


def test_the_papers_stored_weights_keep_their_ratios_to_the_defaults(video):
    model, defaults = LongTermSaliency.paper(), dict(LongTermSaliency.paper().named_parameters())
    saved = torch.load(STORED / "paper-weights.pt")
    for _ in range(2):  # The second time they are today's, and stay as they are.
        model.load_state_dict(saved)
        ratios = {name: float(value / defaults[name]) for name, value in model.named_parameters()}
        assert ratios == pytest.approx(dict.fromkeys(defaults, 1.1) | {"learning.labelling.level": 1})
        saved = model.state_dict()
    assert fit(model(video).mask, stored("truth") > 0) > 0.88


def test_a_state_dict_without_a_fusion_leaves_the_models_own(video):
    model = LongTermSaliency()
    next(model.fusion.parameters()).mul_(1.01)
    fitted = [one.clone() for one in model.fusion.parameters()]
    model.load_state_dict(torch.load(STORED.with_name("0.2.0") / "weights.pt"))
    assert all(map(torch.equal, model.fusion.parameters(), fitted))
    assert model.resemblance.transfer.topology == model.learning.transfer.topology == pytest.approx(4.4)
    assert fit(model(video).mask, stored("truth") > 0) > 0.9


def test_a_weight_that_no_longer_has_a_place_of_its_own_is_named():
    saved = torch.load(STORED / "semantic-weights.pt") | {"low_level.diffusion.time": torch.tensor(7.0)}
    saved = {name: value for name, value in saved.items() if name not in REPLACED}
    with pytest.warns(UserWarning, match=r"low_level\.diffusion\.time = 7 is left out"):
        torch.nn.Sequential(MODELS["semantic-weights"]()).load_state_dict({f"0.{k}": v for k, v in saved.items()})
