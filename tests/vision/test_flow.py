import pytest
import torch
from torchvision.models.optical_flow import raft_small

from bench.warps import end_point_error, known_warps
from tests.scenes import grid_cells, moving
from torchsal.ops import dense_flow, fit_quadratic, resize_flow, reverse_flow
from torchsal.synthetic import render_clip
from torchsal.vision.camera.fit import camera_flow, normalise_points
from torchsal.vision.flow import DenseFlow
from torchsal.vision.frame_pairs import FramePairing
from torchsal.vision.other_flows import DISFlow, RAFTFlow


def test_is_as_accurate_as_dis_on_known_warps(device):
    first, second, truth = (part.to(device) for part in known_warps(render_clip(1).video.expand(6, -1, -1, -1) / 255))
    ours = end_point_error(DenseFlow().to(device)(first, second), truth)
    assert ours <= end_point_error(DISFlow()(first, second), truth)


def test_follows_an_object_against_its_ground(device):
    scene = moving(1, (120, 160))
    frame, inside = scene.video.to(device) / 255, scene.truth.to(device)
    second = torch.where(inside.roll(9, 2), frame.roll(9, 3), frame.flip(3).roll(-3, 2).flip(3))
    flow = dense_flow(frame, second)[0]
    assert flow[:, inside[0]].median(1)[0].tolist() == pytest.approx([9, 0], abs=0.2)
    assert flow[:, ~inside[0]].median(1)[0].tolist() == pytest.approx([0, -3], abs=0.2)


@pytest.mark.parametrize("size", [(4, 6), (16, 9)])
def test_resized_flow_is_in_the_new_pixels(size, device):
    flow = torch.tensor([12.0, 8.0], device=device).view(1, 2, 1, 1).expand(1, 2, 8, 12)
    assert resize_flow(flow, *size).mean((0, 2, 3)).tolist() == pytest.approx([size[1], size[0]])


def test_reversing_a_zoom(device):
    places = torch.stack(torch.meshgrid(*[torch.arange(-10.0, 11, device=device)] * 2, indexing="xy"))[None]
    torch.testing.assert_close(reverse_flow(0.1 * places), places / 1.1 - places, atol=0.01, rtol=0)


def test_raft_takes_any_size(device):
    frames = torch.rand(2, 3, 50, 141, device=device)
    assert RAFTFlow(raft_small(), updates=1).to(device)(frames[:1], frames[1:]).shape == (1, 2, 128, 144)


def test_the_camera_fit_ignores_an_object(device):
    grid = torch.zeros(1, 2, 20, 30, device=device)
    planted = torch.tensor([[2, -1], [0.5, 0.2], [-0.3, 0.4], [0.1, 0], [0, 0.1], [0, 0]], device=device)[None, None]
    flow, cells = camera_flow(planted, grid), grid_cells(grid, 20)
    flow[..., 5:15, 8:20] += 6
    fit = fit_quadratic(normalise_points(cells.centres, 20, 30), flow.flatten(2).mT, cells.areas, 8)[:, None]
    torch.testing.assert_close(fit, planted, atol=0.02, rtol=0)


def test_partners_skip_repeated_frames(device):
    video = moving(4).video.repeat_interleave(2, 0).to(device) / 255
    assert FramePairing()(video[None])[0, [0, 2, 3, 7]].tolist() == [[2, 2], [4, 1], [4, 1], [5, 5]]
