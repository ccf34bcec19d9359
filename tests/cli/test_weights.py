import json

import numpy as np
import pytest
import torch
from PIL import Image

from tests.io.footage import write_folder
from tests.scenes import moving
from torchsal import KeyObjectTracker, LongTermSaliency


@pytest.fixture
def trained(tmp_path):
    write_folder(tmp_path / "frames", moving(4).video.permute(0, 2, 3, 1).numpy())
    model = LongTermSaliency()
    model.fusion.second.outline.out.bias -= 3
    torch.save(model.state_dict(), tmp_path / "thin.pt")
    return model


def masks_in(folder):
    return torch.from_numpy(np.stack([np.asarray(Image.open(path)) > 0 for path in sorted(folder.glob("masks/*"))]))


def test_run_batch_and_export_use_the_weights(trained, real_cli, tmp_path):
    video, options = moving(4).video, ["--weights", "thin.pt"]
    expected = trained(video).mask
    assert not torch.equal(expected, LongTermSaliency()(video).mask)
    assert real_cli("run", "frames", "-o", "one", "--save", "masks", *options).code == 0
    assert real_cli("batch", "frames", "-o", "all", "--save", "masks", *options).code == 0
    assert torch.equal(masks_in(tmp_path / "one"), expected)
    assert torch.equal(masks_in(tmp_path / "all/frames"), expected)
    assert real_cli("export", "-o", "model.pt", *options).code == 0
    assert torch.jit.load(tmp_path / "model.pt")(video)[1].equal(expected)


def test_batch_tells_other_weights_of_the_same_name(trained, real_cli, tmp_path):
    command = ["batch", "frames", "-o", "all", "--save", "boxes", "--weights", tmp_path / "thin.pt"]
    assert [real_cli(*command).err.count("skipped ") for _ in range(2)] == [0, 1]
    manifest = (tmp_path / "all/frames/torchsal.json").read_text()
    assert (json.loads(manifest)["format"], str(tmp_path) in manifest) == (2, False)
    torch.save(LongTermSaliency().state_dict(), tmp_path / "thin.pt")
    assert "holds results of other options" in real_cli(*command).err


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda path: None, "w.pt: No such file"),
        (lambda path: path.write_text("weights"), "w.pt: not a state dict"),
        (lambda path: torch.save(LongTermSaliency(), path), "w.pt: not a state dict"),
        (lambda path: torch.save(KeyObjectTracker().state_dict(), path), "w.pt: saved from another model"),
        (
            lambda path: torch.save(
                LongTermSaliency().state_dict() | {"painting.level": torch.tensor(torch.nan)}, path
            ),
            "w.pt: painting.level is not finite",
        ),
    ],
)
def test_a_file_that_does_not_fit_is_one_clear_error(save, message, real_cli, clip, tmp_path):
    save(tmp_path / "w.pt")
    assert message in real_cli("run", clip, "-o", "out", "--weights", "w.pt").error()
