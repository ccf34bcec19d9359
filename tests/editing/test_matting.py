import pytest
import torch
import torch.nn.functional as F
from pymatting import estimate_alpha_cf

from tests.composites import composite, flicker, trimap
from torchsal import Matting

KINDS = [{"strands": 60}, {"blur": 7, "seed": 1}, {"blur": 3, "strands": 40, "seed": 2}]


def test_alpha_beats_the_hard_mask_and_closed_form_matting(device):
    errors = []
    for kind in KINDS:
        video, alpha, *_ = composite(1, **kind)
        guess = trimap(alpha > 0.5, 6)
        theirs = estimate_alpha_cf(video[0].permute(1, 2, 0).double().numpy(), guess[0].double().numpy())
        ours = Matting()(video.to(device), alpha.to(device) > 0.5).alpha.cpu()
        errors.append(
            [(one - alpha).abs()[guess == 0.5].mean() for one in (ours, (alpha > 0.5) * 1.0, torch.tensor(theirs))]
        )
    ours, hard, closed_form = torch.tensor(errors).mean(0)
    assert ours < min(hard / 2, closed_form)


def test_the_background_leaves_the_edge_and_the_inside_stays(device):
    video, alpha, colours, _ = composite(1, blur=7, seed=1)
    found = Matting()(video.to(device), alpha.to(device) > 0.5)
    edge, inside = (alpha > 0.2) & (alpha < 0.8), trimap(alpha > 0.5, 12) == 1
    assert (found.colours.cpu() - colours).abs().mean(1)[edge].mean() < (video - colours).abs().mean(1)[edge].mean() / 3
    assert (found.alpha.cpu()[inside] == 1).all()
    assert not found.alpha.cpu()[trimap(alpha > 0.5, 12) == 0].any()
    assert (found.colours.cpu() - video).abs().amax(1)[inside].max() < 1e-6


def test_a_mask_that_jitters_gives_steadier_alpha():
    video, alpha, _, step = composite(6, blur=3, seed=1)
    masks = (
        F.avg_pool2d(alpha, 5, 1, 2)
        + 2 * F.avg_pool2d(torch.randn_like(alpha), 9, 1, 4) * (trimap(alpha > 0.5, 2) == 0.5)
        > 0.5
    )
    near = trimap(alpha > 0.5, 6) == 0.5
    assert flicker(Matting()(video, masks).alpha, step, near) < flicker(masks.float(), step, near) / 2


@pytest.mark.parametrize("side", [0, 3, 16, 480])
def test_where_colours_say_nothing_the_mask_stands_at_any_size(side):
    mask = torch.zeros(1, 480, 480, dtype=torch.bool)
    mask[:, 240 - side // 2 :, 240 - side // 2 :][:, :side, :side] = True
    found = Matting()(torch.full((1, 3, 480, 480), 90, dtype=torch.uint8), mask)
    assert torch.equal(found.alpha > 0.5, mask)
    assert found.colours.isfinite().all()


def test_the_slope_for_frames_and_masks():
    video, alpha, *_ = composite(2, (24, 32), blur=2)
    inputs = [(0.1 + 0.8 * video).double().requires_grad_(), alpha.double().requires_grad_()]
    assert torch.autograd.gradcheck(lambda *given: Matting()(*given).alpha, inputs, fast_mode=True, atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64, torch.float16, torch.float32])
@pytest.mark.parametrize("level", [1, 3, 255])
def test_a_mask_of_any_type_gives_the_alpha_of_bool(dtype, level, device):
    video, alpha = (one.to(device) for one in composite(1, (48, 64), blur=2)[:2])
    assert torch.equal(Matting()(video, (alpha > 0.5).to(dtype) * level).alpha, Matting()(video, alpha > 0.5).alpha)


def test_soft_bytes_are_grey_levels_and_wider_integers_are_ids():
    video, alpha, *_ = composite(1, (48, 64), blur=2)
    levels, ids = (255 * alpha).round().byte(), (alpha > 0.5) * torch.tensor([1, 300]).repeat_interleave(32)
    assert torch.allclose(Matting()(video, levels).alpha, Matting()(video, levels / 255).alpha)
    assert torch.equal(Matting()(video, ids).alpha, Matting()(video, ids > 0).alpha)


def jittered(alpha):
    noise = F.avg_pool2d(torch.randn(alpha.shape, generator=torch.Generator().manual_seed(0)), 9, 1, 4)
    return F.avg_pool2d(alpha, 5, 1, 2) + 2 * noise * (trimap(alpha > 0.5, 2) == 0.5) > 0.5


@pytest.mark.parametrize(("step", "share"), [(0, 0.25), (1, 0.8), (6, 0.9)])
def test_earlier_frames_lower_the_flicker_and_the_error(step, share):
    video, alpha, *_ = composite(10, (120, 200), step, blur=step, seed=1)
    masks, near = jittered(alpha), trimap(alpha > 0.5, 6) == 0.5
    alone = torch.cat([Matting()(video[[index]], masks[[index]]).alpha for index in range(10)])
    steady = Matting()(video, masks).alpha
    assert flicker(steady[3:], step, near[3:]) < share * flicker(alone[3:], step, near[3:])
    assert (steady - alpha).abs()[near].mean() < (alone - alpha).abs()[near].mean()
    assert not steady[trimap(alpha > 0.5, 14) == 0].any()


@pytest.mark.parametrize("lengths", [[1] * 12, [3, 9], [7, 1, 4]])
def test_it_does_not_matter_where_batches_begin(lengths, device):
    video, alpha, *_ = composite(12, (64, 96), step=1, seed=1)
    video[6:], alpha[6:] = video[5], alpha[5]
    video, masks, matting, state, parts = video.to(device), jittered(alpha).to(device), Matting(), None, []
    for frames, own in zip(video.split(lengths), masks.split(lengths), strict=True):
        state, cutout = matting.step(state, frames, own)
        parts.append(cutout)
    for whole, joined in zip(matting(video, masks), map(torch.cat, zip(*parts, strict=True)), strict=True):
        assert torch.allclose(whole, joined, atol=1e-3)


def test_nothing_is_carried_over_a_cut():
    first, second = composite(3, (96, 128), 0, seed=0), composite(3, (96, 128), 0, seed=1)
    second.video[..., 76:80] = first.video[..., 76:80]  # A strip of the edge looks the same in both.
    video, masks = torch.cat([first.video, second.video]), jittered(torch.cat([first.alpha, second.alpha]))
    assert torch.allclose(Matting()(video, masks).alpha[3:], Matting()(video[3:], masks[3:]).alpha, atol=1e-4)


def test_an_object_that_is_gone_leaves_no_ghost():
    video, alpha, *_ = composite(4, (64, 96), step=0)
    masks = (alpha > 0.5) & torch.tensor([True, True, False, False])[:, None, None]
    assert not Matting()(video, masks).alpha[2:].any()
