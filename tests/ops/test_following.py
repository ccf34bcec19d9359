"""`follow`, on boxes whose paths are known."""

import pytest
import torch

from tests.ops import movers
from tests.ops.movers import CELL, Mover, tables
from torchsal.ops import kernel_status
from torchsal.ops.following import follow
from torchsal.ops.tracks import as_pieces, as_tracks

needs_kernels = pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")


@pytest.fixture
def on_device(device):
    return lambda *scene: [table.to(device) for table in tables(*scene)]


def assert_on_path(centres, mover, cells):
    expected = centres.new_tensor([mover.centre(frame) for frame in range(len(centres))])
    torch.testing.assert_close(centres, expected, atol=cells * CELL, rtol=0)


def test_a_lone_box_is_measured(on_device, both_ways):
    box = Mover(3, 5, (2, 1))
    followed, owners, _ = follow(*on_device([box], 6, 2))
    track = as_tracks(followed[0, :, 0].cpu())
    assert_on_path(track.centre, box, 0.05)
    assert track.velocity[-1].tolist() == pytest.approx([2 * CELL, CELL], rel=0.05)
    assert track.spread[-1].tolist() == pytest.approx([4 * CELL / 12**0.5, 6 * CELL / 12**0.5], rel=0.03)
    assert track.area[-1].item() == pytest.approx(24 * CELL**2, rel=0.03)
    assert track.age.flatten().tolist() == [1, 2, 3, 4, 5, 6]
    assert not owners.any()
    assert not followed[0, :, 1].any()


def test_boxes_that_pass_keep_their_slots(on_device, both_ways):
    pieces, blobs, *others = on_device(movers.PASSING, 13, 4)
    assert blobs[0, 5:9, 1].count_nonzero() == 0  # They are one blob.
    followed, owners, _ = follow(pieces, blobs, *others)
    for slot, mover in enumerate(movers.PASSING):
        assert_on_path(as_tracks(followed).centre[0, :, slot], mover, 1)
    piece = as_pieces(pieces)
    truth = torch.where(piece.area > 0, (piece.motion[..., :1] < 0).int(), -1).squeeze(3)
    assert torch.equal(owners, truth)


def test_a_box_that_leaves_another_begins_a_track(on_device, both_ways):
    track = as_tracks(follow(*on_device(movers.PARTING, 9, 3))[0][0])
    assert (track.age[[0, -1], :, 0] > 0).tolist() == [[True, False, False], [True, True, False]]
    expected = track.centre.new_tensor([mover.centre(8) for mover in movers.PARTING])
    torch.testing.assert_close(track.centre[-1, :2], expected, atol=CELL / 10, rtol=0)


def test_a_blob_waits_for_a_free_slot(on_device, both_ways):
    followed, owners, _ = follow(*on_device([Mover(2, 2, frames=range(2)), Mover(50, 30)], 5, 1))
    assert as_tracks(followed).age.flatten().tolist() == [1, 2, 0, 1, 2]
    assert owners[0, :2, 24:].unique().tolist() == owners[0, 2].unique().tolist() == [-1]
    assert owners[0, 3:, :24].unique().tolist() == [0]


def test_a_sequence_may_be_followed_in_parts(on_device, both_ways):
    pieces, blobs, tracks, settings = on_device(movers.EVERYTHING, 9, 12)
    first = follow(pieces[:, :5], blobs[:, :5], tracks, settings)
    second = follow(pieces[:, 5:], blobs[:, 5:], first[0][:, -1], settings)
    for whole, *parts in zip(follow(pieces, blobs, tracks, settings), first, second, strict=True):
        assert torch.equal(whole, torch.cat(parts, 1))


def test_tracks_end_where_there_are_no_pieces(on_device, both_ways):
    pieces, blobs, tracks, settings = on_device(movers.PASSING, 3, 3)
    tracks = follow(pieces, blobs, tracks, settings)[0][:, -1]
    followed, owners, fits = follow(pieces[:, :, :0], 0 * blobs, tracks, settings)
    assert as_tracks(followed).age[0, :, 0].flatten().tolist() == [4, 0, 0]
    assert owners.shape == fits.shape == (1, 3, 0)


def test_no_frames_give_no_rows(on_device, both_ways):
    pieces, blobs, tracks, settings = on_device(movers.PASSING, 1, 3)
    outputs = follow(pieces[:, :0], blobs[:, :0], tracks, settings)
    assert [out.shape[:3] for out in outputs] == [(1, 0, 3), (1, 0, 48), (1, 0, 48)]


def test_no_gradient_passes(on_device, both_ways):
    outputs = follow(*[table.requires_grad_() for table in on_device(movers.PASSING, 2, 3)])
    assert not any(out.requires_grad for out in outputs)


@needs_kernels
@pytest.mark.parametrize("garbage", [torch.nan, torch.inf, -1e30, -3, 2, 1e9])
def test_garbage_spoils_no_other_sequence(garbage, on_device):
    *rows, settings = on_device(movers.EVERYTHING, 4, 9, 2)
    expected = follow(*rows, settings)
    for table in rows:
        table[0].masked_fill_(torch.rand_like(table[0]) < 0.1, garbage)
    found = follow(*rows, settings)
    assert all(torch.equal(one[1], other[1]) for one, other in zip(found, expected, strict=True))
    assert found[1].min() >= -1
    assert found[1].max() < 9
