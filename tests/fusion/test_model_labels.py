"""The masks that are made for clips without any, and the scenes of specks and currents."""

import cv2
import numpy as np
import pytest

from tests.fusion.test_fitting import labelled
from tests.io.footage import write_video
from torchsal.training import datasets
from torchsal.training.labelled import COVERED, UNLABELLED
from torchsal.training.model_labels import contrast_masks, with_other_movers_unlabelled
from torchsal.training.scenes.assets import AssetLibrary
from torchsal.training.scenes.camera import fixed_camera
from torchsal.training.scenes.currents import FlowingBackdrop
from torchsal.training.scenes.rng import Rng
from torchsal.training.scenes.specks import hide_invisible


def sky(places):
    """A sky that darkens downwards, with a square bird of eight pixels at each of the `places` that is not None."""
    frames = np.tile(np.linspace(220, 160, 64).astype(np.uint8)[None, :, None, None], (len(places), 1, 96, 3))
    for frame, place in zip(frames, places, strict=True):
        if place is not None:
            frame[28:36, place : place + 8] = 60
    return frames


def test_a_loose_box_gives_the_thing_in_it_or_else_no_label():
    masks = contrast_masks(list(sky([40, None])), np.float32([[[30, 18, 58, 46]]] * 2))
    assert (masks[0][28:36, 40:48] == COVERED).all()
    assert np.count_nonzero(masks[0]) < 64 + 29
    assert (masks[1][18:46, 30:58] == UNLABELLED).all()
    assert np.count_nonzero(masks[1]) == 28 * 28


def test_a_sets_boxes_are_labelled_once_and_its_held_out_clips_never(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "LABELS_FOLDER", tmp_path / "labels")
    for folder in ("videos", "tracks"):
        (tmp_path / "sky" / folder).mkdir(parents=True)
    for name in ("v-bird-017", "mine"):
        write_video(tmp_path / f"sky/videos/{name}.mp4", sky([20, 30, 40]))
        (tmp_path / f"sky/tracks/{name}.txt").write_text("\n".join(f"{n},1,{1 + 10 * n},19,28,28" for n in (1, 2, 3)))
    (first,) = datasets.read_sets(tmp_path)["sky"]
    monkeypatch.setattr(datasets, "contrast_masks", None)
    (again,) = datasets.read_sets(tmp_path)["sky"]
    assert first.name == "mine"
    np.testing.assert_allclose([np.nonzero(mask)[1].mean() for mask in first.masks.values()], [23.5, 33.5, 43.5], 0.05)
    np.testing.assert_equal(again.masks, first.masks)


def test_only_motion_apart_from_the_object_and_the_edge_is_unlabelled():
    mask, speed = np.zeros((80, 120), np.uint8), np.zeros((40, 60), np.float32)
    mask[20:40, 20:40] = COVERED
    speed[10:20, 10:26] = speed[35:, 20:40] = speed[10:14, 45:50] = 2  # With its shadow; near ground; a passer-by.
    expected = mask.copy()
    expected[17:31, 87:103] = UNLABELLED
    np.testing.assert_array_equal(with_other_movers_unlabelled(mask, speed), expected)


def test_a_speck_that_does_not_show_is_unlabelled():
    frames, masks = sky([None]), np.zeros((1, 64, 96), np.uint8)
    masks[0, 10:14, 10:14] = masks[0, 40:44, 60:64] = COVERED
    frames[0, 11:13, 11:13] -= 30
    hide_invisible(frames, masks)
    assert (masks[0, 12, 12], masks[0, 42, 62]) == (COVERED, UNLABELLED)


@pytest.mark.parametrize("seed", range(4))
def test_a_belt_moves_at_the_speed_at_which_it_carries_things(seed):
    belt = FlowingBackdrop(Rng(seed), AssetLibrary([[labelled()]]), fixed_camera(2), np.arange(2.0), (96, 128))
    belt.edges, belt.slip, belt.speed = np.array([-999, 999]), np.zeros(2), 3.0
    before, after = belt.render(0), belt.render(1)
    carried = cv2.warpAffine(before, np.column_stack([np.eye(2), 3 * belt.along]), (128, 96))
    inner = np.s_[8:-8, 8:-8]
    assert np.abs(after - carried)[inner].mean() < 0.3 * np.abs(after - before)[inner].mean()
