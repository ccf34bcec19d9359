"""Flow and camera motion travel from the model to counting and editing, which do not measure them again."""

import pytest
import torch
import torch.nn.functional as F

import torchsal
from tests.io.footage import write_folder
from torchsal import KeyObjectTracker, LongTermSaliency
from torchsal.cli import main
from torchsal.counting.activity import ActivitySpans
from torchsal.counting.motion import MotionMeter
from torchsal.result import FrameMotion
from torchsal.streaming import stream_batches
from torchsal.synthetic import render_clip
from torchsal.vision.flow import DenseFlow


@pytest.fixture
def flow_calls(monkeypatch):
    calls, forward = [], DenseFlow.forward
    monkeypatch.setattr(DenseFlow, "forward", lambda *given, **named: calls.append(1) or forward(*given, **named))
    return calls


@pytest.mark.parametrize(
    ("build", "objects"), [(LongTermSaliency, False), (LongTermSaliency, True), (KeyObjectTracker, True)]
)
@pytest.mark.parametrize("bars", [0, 24])
def test_a_batch_carries_the_motion_of_a_known_pan(build, objects, bars):
    ground = render_clip(1, (120, 400), radius=0.01).video[0]
    video = F.pad(torch.stack([ground[..., 2 * index : 2 * index + 200] for index in range(8)]), [0, 0, bars, bars])
    motions = [batch.motion for batch in stream_batches(build(), video, objects=objects)]
    flow, camera = (torch.cat(field)[1:] for field in zip(*motions, strict=True))
    scale = video.shape[2] / flow.shape[2]
    assert (flow[:, :, flow.shape[2] // 2].median(2).values * scale - torch.tensor([2, 0])).abs().max() < 0.15
    assert (camera * scale - torch.tensor([-2, 0])).abs().max() < 0.15


def test_activity_and_cutouts_cost_the_command_no_flow(tmp_path, flow_calls):
    write_folder(tmp_path / "in", render_clip(12, (64, 96), speed=0.03).video.permute(0, 2, 3, 1).numpy())
    counts = []
    for name, save in (("plain", "masks"), ("all", "activity,rgba")):
        flow_calls.clear()
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["run", str(tmp_path / "in"), "-o", str(tmp_path / name), "--save", save, "--device", "cpu"])
        counts.append(len(flow_calls))
    assert counts[0] == counts[1] > 0


def test_counting_a_stream_costs_no_flow(flow_calls):
    video = render_clip(12, (64, 96), pause=(0, 0), speed=0.03).video
    results = list(torchsal.stream(LongTermSaliency(), video, objects=True))
    flow_calls.clear()
    assert (len(torchsal.count(results, 12).activity), flow_calls) == (1, [])


@pytest.mark.parametrize("batch", [1, 5, 12, 13, 24])
def test_a_camera_that_moves_across_a_seam_makes_no_still_object_active(batch):
    """The frames of a batch that has a seam come without motion, as from a stream."""
    ground, meter, readings = render_clip(1, (120, 400), radius=0.01).video[0], MotionMeter(24), []
    lefts = [0] * 12 + [3] * 12
    video, ids = torch.stack([ground[..., left : left + 200] for left in lefts]), torch.zeros(24, 120, 200).int()
    for frame, left in zip(ids, lefts, strict=True):
        frame[40:80, 80 - left : 120 - left] = 1
    video[(ids > 0)[:, None].expand_as(video)] = ground[:, :40, :40].flip(0).repeat(24, 1, 1).flatten() * 2
    for rows in torch.arange(24).split(batch):
        at_rest = FrameMotion(torch.zeros(len(rows), 2, 60, 100), torch.zeros(len(rows), 2))
        numbers = torch.ones(len(rows), 1, dtype=torch.int32)
        readings.append(meter.measure(video[rows], ids[rows], numbers, 0, None if 12 in rows else at_rest))
    assert torch.cat(readings).max() < ActivitySpans.LEAST_MOTION


def test_only_the_batch_with_a_seam_carries_no_motion():
    video = render_clip(24, (64, 96), pause=(0, 0), speed=0.03).video
    batches = list(stream_batches(LongTermSaliency(chunk_size=4), video, seams={12}))
    assert [(len(batch.frames), batch.motion is None) for batch in batches] == [(4, index == 3) for index in range(6)]
