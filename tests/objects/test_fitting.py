"""The scenes and the fits that make the shipped weights."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.io.footage import write_video
from tests.objects.scenes import crossing
from torchsal.objects import weights
from torchsal.objects.detector import CELL
from torchsal.result import mask_boxes
from torchsal.results.png_files import PALETTE
from torchsal.training.objects import __main__ as fitting
from torchsal.training.objects import detector, examples
from torchsal.training.objects.batch_specs import BATCH_SPECS, BatchSpec
from torchsal.training.objects.examples import ObjectDataset, find_fold
from torchsal.training.objects.generator import ObjectSceneGenerator
from torchsal.training.objects.instance_clips import read_instance_clip
from torchsal.training.scenes.assets import AssetLibrary
from torchsal.training.scenes.rng import Rng

SIZE = (96, 160)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One clip with ids in its masks, and the same with boxes. Its true masks stand in for those of SAM 2."""
    folder, (video, truth) = tmp_path_factory.mktemp("data"), crossing(24)
    for name in ("davis-train/videos", "davis-train/masks/discs", "streets/videos", "streets/tracks"):
        (folder / name).mkdir(parents=True)
    for path in ("davis-train/videos/discs.mp4", "streets/videos/tud-discs.mp4"):
        write_video(folder / path, video.permute(0, 2, 3, 1).contiguous().numpy())
    rows = []
    for frame, ids in enumerate(truth):
        image = Image.fromarray(ids.byte().numpy())
        image.putpalette(PALETTE)
        image.save(folder / f"davis-train/masks/discs/{frame:05}.png")
        for number, (x1, y1, x2, y2) in enumerate(mask_boxes(torch.stack([ids == 1, ids == 2])).tolist(), 1):
            rows.append(f"{frame + 1},{number},{x1 + 1},{y1 + 1},{x2 - x1},{y2 - y1},1,-1,-1,-1\n")
    (folder / "streets/tracks/tud-discs.txt").write_text("".join(rows))
    shutil.copytree(folder / "davis-train/masks/discs", folder / "outlines/streets/tud-discs")
    return folder


@pytest.mark.parametrize("kind", sorted({kind for spec in BATCH_SPECS for kind in spec.kinds}))
def test_a_composed_objects_box_holds_all_that_shows_of_it(kind, data):
    library, seen = (
        AssetLibrary([[read_instance_clip(data / "davis-train/videos/discs.mp4", data / "outlines").clip]]),
        0,
    )
    for seed in range(3):
        generator = ObjectSceneGenerator(Rng(seed), library, SIZE, 6.0 * np.arange(6))
        boxes = CELL * torch.from_numpy(generator.compose(kind).boxes)
        bodies = torch.from_numpy(generator.labels.bodies)
        for number in bodies.unique()[1:].tolist():
            visible, whole = mask_boxes(bodies == number), boxes[:, number - 1]
            shows = visible[:, 2] > 0
            assert (whole[shows, :2] <= visible[shows, :2]).all()
            assert (whole[shows, 2:] >= visible[shows, 2:]).all()
            seen += 1
    assert seen > 0


def test_a_tiled_clip_keeps_the_labels_of_one_tile(data):
    library = AssetLibrary([[read_instance_clip(data / "davis-train/videos/discs.mp4", data / "outlines").clip]])
    clip = ObjectSceneGenerator(Rng(0), library, (48, 64), np.arange(2.0)).compose("swarm")
    tiled, has_box = clip.tiled(4), clip.boxes[..., 2] > 0
    assert np.array_equal(tiled.frames[:, 96:144, 128:192], clip.frames)
    assert np.array_equal(tiled.owners[:, 24:36, 32:48], clip.owners)
    assert (tiled.owners >= 0).sum() == clip.owners.size
    assert has_box.any()
    assert np.array_equal(tiled.boxes, clip.boxes + np.array([32, 24, 32, 24]) * has_box[..., None])


@pytest.mark.parametrize("seed", range(4))
def test_a_retake_moves_boxes_as_it_moves_masks(data, seed):
    paths = "davis-train/videos/discs.mp4", "streets/videos/tud-discs.mp4"
    clips = [read_instance_clip(data / path, data / "outlines") for path in paths]
    by_masks, by_boxes = (
        ObjectSceneGenerator(Rng(seed), AssetLibrary([]), SIZE, np.arange(4.0)).augment(clip) for clip in clips
    )
    is_clear = (by_masks.boxes[..., 2:] - by_masks.boxes[..., :2] > 6).all(2)
    assert np.median(np.abs(by_masks.boxes - by_boxes.boxes)[is_clear]) < 0.4


def test_no_fold_sees_the_others_clips(data):
    assert [find_fold(data / f"streets/videos/{name}.mp4") for name in ("tud-campus", "mot16-09")] == ["a", "b"]
    libraries = ObjectDataset(data, data / "outlines").libraries
    assert {fold: len(library.clips) for fold, library in libraries.items()} == {"common": 1, "a": 2, "b": 1}


def test_a_short_fit_writes_weights_that_load_and_goes_on_from_its_work_folder(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(examples, "BATCH_SPECS", [BatchSpec({"meeting": 1}, {SIZE: 1}, {16: 1}, 0.5)])
    for name, value in {"BATCHES": 2, "FIRST_STEPS": 24, "LATER_STEPS": 1, "ASSOCIATION_STEPS": 8}.items():
        monkeypatch.setattr(fitting, name, value)
    monkeypatch.setattr(detector, "CHECKPOINT_STEPS", 8)
    monkeypatch.setattr(detector, "FRAMES_PER_STEP", {"cpu": 1})
    shutil.copytree(data / "outlines", tmp_path / "work/outlines")
    arguments = [str(data), f"--output={tmp_path / 'objects.pt'}", f"--work={tmp_path / 'work'}", "--device=cpu"]
    fitting.main(arguments)
    losses = [float(line.split()[5][:-1]) for line in capsys.readouterr().out.splitlines() if "common" in line]
    assert len(losses) == 3
    assert losses[-1] < losses[0]
    networks = weights.load_networks(tmp_path / "objects.pt", torch.device("cpu"))
    assert all(values.isfinite().all() for part in networks for values in part.parameters())
    fitting.main(arguments)
    assert "detector" not in capsys.readouterr().out

    fitting.main([*arguments, "--start", str(weights.WEIGHTS_FILE), "--output", str(tmp_path / "on.pt")])
    shipped, fitted_on = (
        torch.load(path)["detector.patches.weight"].float() for path in (weights.WEIGHTS_FILE, tmp_path / "on.pt")
    )
    assert 0 < (fitted_on - shipped).norm() < 0.1 * shipped.norm()
