"""A part is analysed with the frames around it, which leave no other trace."""

import warnings

import numpy as np
import pytest
import torch
from torch import nn

from tests.io.footage import NOISY, remux, write_folder, write_video
from tests.scenes import fit, moving
from torchsal import Hint, KeyObjectTracker, LongTermSaliency, iter_frames, read_video, stream
from torchsal.result import Result, mask_boxes

RATE = 24  # Of a folder.


def as_folder(path, video):
    return write_folder(path / "in", video.permute(0, 2, 3, 1).numpy())


def part_of(path, start, end, rate=RATE):
    return iter_frames(path, start=start / rate, end=end / rate)


def stacked(results, name):
    return torch.stack([getattr(one, name) for one in results])


class Echo(nn.Module):
    """Its map is a frame's red, and it counts the frames that it sees."""

    seen = 0

    def forward(self, video):
        self.seen += len(video)
        maps = video[:, 0] / 255
        return Result(maps, maps > 0.5, mask_boxes(maps > 0.5), maps.mean([1, 2]))


@pytest.mark.parametrize(("start", "end"), [(0, 6), (14, 20)])
def test_a_part_in_which_the_object_pauses_is_as_in_a_whole_run(tmp_path, start, end):
    clip, model = moving(32, pause=(start, end), pan=0), LongTermSaliency()
    folder = as_folder(tmp_path, clip.video)
    whole = stacked(stream(model, iter_frames(folder)), "mask")[start:end]
    found = list(stream(model, part_of(folder, start, end), objects=True))
    assert torch.equal(stacked(found, "frame"), clip.video[start:end])
    assert fit(stacked(found, "mask"), whole) > 0.98
    assert fit(whole, clip.truth[start:end]) > 0.7 > fit(model(clip.video[start:end]).mask, clip.truth[start:end])


@pytest.mark.parametrize("model", [LongTermSaliency, KeyObjectTracker])
def test_shots_and_ids_count_from_the_part(tmp_path, model):
    video = torch.cat([moving(10, seed=seed).video for seed in (0, 1, 2, 3)])
    found = list(stream(model(), part_of(as_folder(tmp_path, video), 13, 27), objects=True))
    assert [one.shot for one in found] == [0] * 7 + [1] * 7
    assert stacked(found, "ids").unique().tolist() == [0, 1, 2]


def test_a_hint_counts_from_the_part(tmp_path):
    clip = moving(24, speed=0.06)
    hint = Hint(0, mask=clip.truth[12], id=7)
    found = stream(LongTermSaliency(), part_of(as_folder(tmp_path, clip.video), 12, 18), objects=True, hints=[hint])
    assert fit(stacked(found, "ids") == 7, clip.truth[12:18]) > 0.7


@pytest.mark.parametrize("options", [{}, {"lag": 3}, {"objects": True}, {"replay": True}, {"seams": [2]}])
@pytest.mark.parametrize(("start", "end"), [(0, 1), (1, 12), (4, 16), (7, 9), (30, 99)])
def test_each_frame_has_its_own_result_and_no_more_is_read_than_a_window(tmp_path, start, end, options):
    folder, model = write_folder(tmp_path / "in", NOISY), Echo()
    own = read_video(folder)[start:end]
    options = options | ({"replay": own} if "replay" in options else {})
    found = list(stream(model, part_of(folder, start, end), window=8, overlap=2, **options))
    assert torch.equal(stacked(found, "frame"), own)
    assert torch.allclose(stacked(found, "saliency"), own[:, 0] / 255, atol=1e-6)
    assert "lag" in options or model.seen <= (end + 16) * 8 / 6


def test_damage_around_a_part_is_not_its_own(tmp_path):
    pictures = moving(48, (48, 64)).video.permute(0, 2, 3, 1).contiguous().numpy()
    folder = write_folder(tmp_path / "in", pictures)
    (folder / "00010.png").write_bytes(b"broken")
    write_folder(folder, [np.zeros((16, 16, 3), np.uint8)], ["00032.png"])
    whole = write_video(tmp_path / "whole.mkv", pictures, options={"g": "8", "bf": "0", "sc_threshold": "0"})
    lossy = remux(whole, tmp_path / "lossy.mkv", lambda number: number not in (8, 9, 34))
    for path, rate in ((folder, RATE), (lossy, 25)):
        frames, model = part_of(path, 20, 28, rate), Echo()
        with warnings.catch_warnings(action="error"):
            found = list(stream(model, frames, window=24, overlap=4))
        assert [one.shot for one in found] == [0] * 8
        assert model.seen > 12
        assert not frames.source.damage
