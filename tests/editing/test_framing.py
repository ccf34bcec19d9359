import numpy as np
import pytest
import torch

from torchsal import reframe
from torchsal.editing.camera_path import CameraPath

T = np.arange(120)


def scene(*paths, widths=(16, 16)):
    """Return `(T, 96, 240)` ids of bars whose middles follow `paths`; NaN hides one. The crop is 54 wide."""
    ids = np.zeros((len(paths[0]), 96, 240), np.int32)
    for number, (path, width) in enumerate(zip(paths, widths, strict=False), 1):
        ids[:, 20:70] += number * (np.abs(np.arange(240) - path[:, None, None]) < width / 2)
    return torch.from_numpy(ids)


def holds(crops, path):
    return ((crops[:, 0].numpy() <= path - 6) & (crops[:, 2].numpy() >= path + 6)).all()


def test_it_stays_still_on_whole_pixels_while_the_subject_sways():
    path = 100.3 + 6 * np.sin(T / 3)
    crops = reframe(scene(path))
    assert len(crops.unique(dim=0)) == 1
    assert (crops == crops.round()).all()
    assert (crops[0, 2:] - crops[0, :2]).tolist() == [54, 96]
    assert holds(crops, path)


def test_it_follows_smoothly_also_across_its_windows(monkeypatch):
    monkeypatch.setattr(CameraPath, "WINDOW", 30)
    path = 30 + 1.5 * T + np.random.default_rng(0).normal(0, 1.5, len(T))
    crops = reframe(scene(path))
    assert holds(crops, path)
    assert crops[:, 0].diff(n=2).abs().max() < 0.5


def test_it_stays_with_one_of_two_that_part():
    first, second = 110 - 0.7 * T, 130 + 0.7 * T
    crops = reframe(scene(first, second, widths=(17, 16)))
    assert holds(crops, first)


def test_it_holds_with_no_object_and_starts_anew_at_a_cut():
    path = np.select([T < 10, T < 40, T < 60], [np.nan, 40 + T, np.nan], 200)
    crops = reframe(scene(path), shots=T >= 60)
    assert [len(crops[span].unique(dim=0)) for span in (slice(11), slice(39, 60), slice(60, None))] == [1, 1, 1]
    assert holds(crops[60:], path[60:])
    assert holds(crops[10:40], path[10:40])


@pytest.mark.parametrize("speed", [0, 1])
def test_a_leash_does_not_pull_the_crop_off_the_body(speed):
    path = 170.0 - speed * T
    ids = scene(path, widths=[36])
    ids[:, 66:70] |= scene(path + 40, widths=[70])[:, 66:70]
    crops = reframe(ids).numpy()
    assert (crops[:, 0] <= path - 18).all()
    assert (crops[:, 2] >= path + 17).all()


def test_a_thin_part_that_fits_is_kept():
    path = np.full(30, 100.0)
    ids = scene(path)
    ids[:, 66:70] |= scene(path + 20, widths=[32])[:, 66:70]
    assert holds(reframe(ids), path) and holds(reframe(ids), path + 28)


@pytest.mark.parametrize("speed", [-1.2, 1.2])
def test_a_subject_that_travels_has_more_room_ahead_than_behind(speed):
    path = 120 + speed * (T - 60)
    ahead = np.sign(speed) * (reframe(scene(path))[:, ::2].mean(1).numpy() - path)
    assert ahead[20:80].min() > 2


def test_it_is_not_dragged_off_by_a_remnant_or_by_what_flits_by():
    stays = np.where(T < 40, 160.0, np.nan)
    remnant, flitting = scene(np.where(T < 48, 160 - 6 * (T - 40).clip(0), np.nan)), scene(stays)
    remnant[40:, 24:] = 0
    flitting[70:76] = 2 * scene(140.0 - 8 * T[:6])
    for ids in (remnant, flitting):
        assert holds(reframe(ids), np.full(len(T), 160))


def test_a_wide_crop_of_a_tall_frame_moves_up_and_down():
    crops = reframe(scene(np.full(3, 200.0)).mT, "16:9")
    assert crops[0, ::2].tolist() == [0, 96]
    assert holds(crops[:, [1, 0, 3, 2]], np.full(3, 200))


@pytest.mark.parametrize("aspect", ["9x16", "0:1", "1:0", "-1:2", "nan"])
def test_a_shape_that_is_none(aspect):
    with pytest.raises(ValueError, match="expected an aspect such as 9:16"):
        reframe(scene(T[:1]), aspect)


IDS = torch.ones(2, 8, 16, dtype=torch.int32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": None}, "ids for each frame"),
        ({"ids": IDS.numpy()}, "as a tensor"),
        ({"ids": IDS[0]}, r"\(H, W\) integers"),
        ({"ids": -IDS}, "ids from 0"),
        ({"ids": [IDS[0], IDS[0].T]}, "one size"),
        ({"ids": [], "aspect": None}, "an aspect"),
        *(({"fps": fps}, "fps as a positive number") for fps in (0, -1, None, "24", float("nan"))),
        *(({"shots": shots}, "shots") for shots in (3, [0], [0, 0, 0], "ab", [0.5, 1])),
    ],
)
def test_a_wrong_argument_is_a_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        reframe(**{"ids": IDS} | arguments)
