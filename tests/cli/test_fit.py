import re
import resource

import numpy as np
import pytest
import torch
from PIL import Image

from tests.cli.support import images
from tests.everyday import film, pixel_f
from tests.io.footage import write_video


def two_walkers(frames, start):
    ways = (lambda t: (0.04 * t - start, -0.22), lambda t: (start - 0.04 * t, 0.22))
    return film(frames, *((0.17, way) for way in ways), size=(48, 80))


@pytest.fixture
def data(tmp_path):
    """Of two things that move, the user wants only one, and has labelled every third frame."""
    video, truth = two_walkers(24, 0.5)
    for part in ("videos", "masks/yard"):
        (tmp_path / "data" / part).mkdir(parents=True)
    write_video(tmp_path / "data/videos/yard.mp4", video.permute(0, 2, 3, 1).contiguous().numpy())
    for number in range(0, 24, 3):
        Image.fromarray((truth[number] == 1).numpy()).save(tmp_path / f"data/masks/yard/{number:05}.png")
    return tmp_path / "data"


def test_the_fitted_weights_score_better_on_held_out_frames_and_run_takes_them(data, real_cli, tmp_path):
    done = real_cli("fit", data, "-o", "own.pt", "--batches", 15)
    assert (done.code, done.out.splitlines()[0]) == (0, "Labelled frames: 6 fitted, 2 held out and scored")
    before, after = (float(re.search(rf"{row} +([\d.]+)", done.out)[1]) for row in ("before", "after"))
    assert before < 0.55 < 0.8 < after
    video, truth = two_walkers(12, 0.3)
    write_video(tmp_path / "new.mp4", video.permute(0, 2, 3, 1).contiguous().numpy())
    assert real_cli("run", "new.mp4", "-o", "out", "--save", "masks", "--weights", "own.pt").code == 0
    assert pixel_f(torch.from_numpy(images(tmp_path / "out/masks")) > 0, truth == 1) > 0.85
    assert "exists already" in real_cli("fit", data, "-o", "own.pt").error()


def test_a_model_on_another_backbone_is_fitted_and_run_takes_its_weights(data, real_cli, tmp_path):
    timm, tiny = pytest.importorskip("timm"), {"embed_dim": 16, "depth": 1, "num_heads": 1}
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("vit_small_patch14_reg4_dinov2", **tiny), tmp_path / "vit", None, tiny)
    options = ("--features", "dinov2", "--features-from", "vit")
    assert real_cli("fit", data, "-o", "own.pt", "--batches", 15, *options).code == 0
    video, truth = two_walkers(12, 0.3)
    write_video(tmp_path / "new.mp4", video.permute(0, 2, 3, 1).contiguous().numpy())
    assert real_cli("run", "new.mp4", "-o", "out", "--save", "masks", "--weights", "own.pt", *options).code == 0
    assert pixel_f(torch.from_numpy(images(tmp_path / "out/masks")) > 0, truth == 1) > 0.85


def mask(data, name, shape=(48, 80)):
    Image.fromarray(np.ones(shape, bool)).save(data / "masks/yard" / name)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: (data / "masks").rename(data / "labels"), "no labels; expected videos/NAME.* and masks/NAME/"),
        (lambda data: (data / "videos/yard.mp4").rename(data / "videos/other.mp4"), "yard.* for these masks"),
        (lambda data: mask(data, "00099.png"), "00099.png: yard.mp4 has no frame of this name or number"),
        (lambda data: mask(data, "00001.png", (9, 7)), "00001.png: the mask is 7 x 9, but its frame is 80 x 48"),
        (lambda data: [path.unlink() for path in sorted(data.glob("masks/*/*"))[1:]], "at least two labelled frames"),
        (lambda data: [path.rename(f"{path}.xcf") for path in data.glob("masks/*/*.png")], "yard: holds no pictures"),
    ],
)
def test_data_that_does_not_fit_is_one_clear_error_and_no_file(spoil, message, data, real_cli, tmp_path):
    spoil(data)
    assert message in real_cli("fit", data, "-o", "own.pt").error()
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_it_never_replaces_a_label(data, real_cli):
    assert (
        "would replace this input" in real_cli("fit", data, "-o", data / "masks/yard/00000.png", "--overwrite").error()
    )


def test_a_full_disk_is_one_line(data, real_cli, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        result = real_cli("fit", data, "-o", "own.pt", "--batches", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in result.error()
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
