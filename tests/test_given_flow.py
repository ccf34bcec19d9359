"""The flow that a caller gives is the flow that the models use, and they use no other."""

import pytest
import torch

from tests.scenes import moving
from torchsal import LongTermSaliency

BUILDS = [LongTermSaliency, LongTermSaliency.paper]


@pytest.fixture(scope="module")
def video():
    return moving(8).video


@pytest.mark.parametrize("build", BUILDS)
def test_zero_flow_shows_no_motion_though_the_frames_do(build, video):
    model = build()
    assert model.analyse(video).low_level.max() > 0.5
    assert not model.analyse(video, flow=torch.zeros(7, 2, 12, 16)).low_level.any()


def test_with_zero_flow_a_model_that_reads_no_background_finds_nothing(video):
    without_fusion = LongTermSaliency()
    without_fusion.fusion = None
    for model in (LongTermSaliency.paper(), without_fusion):
        assert model(video).mask.any()
        assert not model(video, flow=torch.zeros(7, 2, 12, 16)).mask.any()


@pytest.mark.parametrize("build", BUILDS)
def test_a_given_shift_arrives_in_both_directions_at_the_working_size(build, video):
    model = build()
    model.front_end.flow.register_forward_hook(lambda *_: pytest.fail("flow was measured"))
    shift = torch.tensor([2.0, -1.0]).view(2, 1, 1)
    flow = model.analyse(video, flow=shift.expand(7, 2, *video.shape[2:])).scene.flow[1:-1]
    scale = torch.tensor([flow.shape[4] / video.shape[3], flow.shape[3] / video.shape[2]]).view(2, 1, 1)
    torch.testing.assert_close(flow, (torch.stack([shift, -shift]) * scale).expand_as(flow))
