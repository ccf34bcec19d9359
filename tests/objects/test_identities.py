"""Who is who, on exact masks and with the models."""

import gc

import numpy as np
import pytest
import torch

from tests.everyday import film, panning
from tests.objects.scenes import Oracle, along, crossing, id_j, ids_in
from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.objects.identities import Identities
from torchsal.objects.pieces import Cutting
from torchsal.objects.tracks import Track
from torchsal.result import mask_boxes
from torchsal.synthetic import Clip, render_clip

STAYS = (0.12, along((0, -0.5, 0.3), (60, 0.5, 0.3)))
CLIPS = {
    "cross": crossing,
    "cross under a pan": lambda: crossing(30, camera=lambda t: (0.004 * t, 0.0)),
    "twins": lambda: crossing(coats=[0, 0]),
    "touch and turn back": lambda: film(
        40, *[(0.15, along((0, 0.5 * side, 0), (20, 0.13 * side, 0), (40, 0.5 * side, 0))) for side in (-1, 1)]
    ),
    "pass one that waits": lambda: film(
        44, (0.15, along((0, -0.3, 0), (8, 0, 0))), (0.13, along((0, 0.6, 0.1), (44, -0.6, 0.1)))
    ),
    "hidden behind a larger one": lambda: film(
        44, (0.09, along((0, -0.6, 0), (44, 0.6, 0))), (0.22, along((0, 0.3, 0), (44, -0.3, 0)))
    ),
    "leave and return": lambda: film(
        60, (0.14, along((0, 0.3, -0.2), (16, 1.1, -0.2), (40, 1.1, -0.2), (60, 0.2, -0.2))), STAYS
    ),
    "a stranger comes where one left": lambda: film(
        60, (0.14, along((0, 0.3, -0.2), (16, 1.1, -0.2))), (0.14, along((30, 1.1, -0.2), (60, 0, -0.2))), STAYS
    ),
    "come in together and part": lambda: film(
        40, *[(0.13, along((0, -0.5, 0.1 * side), (15, -0.1, 0.1 * side), (40, 0.4, 0.33 * side))) for side in (-1, 1)]
    ),
}


@pytest.mark.parametrize("name", CLIPS)
def test_each_object_keeps_one_id_across_windows(name, device):
    clip = CLIPS[name]()
    ids = ids_in(clip, device, window=16, overlap=4)
    assert torch.equal(ids > 0, clip.truth > 0)
    assert ids.max() == clip.truth.max()
    assert id_j(ids, clip.truth) > 0.88


def test_a_rider_and_a_bicycle_are_one_object():
    parts = [(0.12, along((0, -0.5, y), (30, 0.5, y))) for y in (-0.1, 0.1)]
    assert ids_in(film(30, *parts)).max() == 1


def test_what_a_post_cuts_in_two_stays_one_object():
    video, truth = film(40, (0.2, along((0, -0.4, 0), (40, 0.4, 0))))
    video[..., 75:85], truth[..., 75:85] = 30, 0
    assert ids_in(Clip(video, truth)).max() == 1


def test_a_speck_gets_the_nearest_id_and_does_not_widen_its_box():
    clip = film(12, (0.15, along((0, -0.4, 0), (12, 0, 0))))
    box = mask_boxes(clip.truth[5:6] > 0)
    clip.truth[5, 5:7, 150:152] = 1
    result = list(stream(Oracle(clip), clip.video, objects=True))[5]
    assert torch.equal(result.ids, clip.truth[5].int())
    assert torch.equal(result.seen.boxes, box)


def test_a_brief_blob_that_dwarfs_its_object_is_in_its_box():
    clip = film(12, (0.1, along((0, -0.4, 0), (12, 0, 0))))
    clip.truth[5, 20:70, 100:150] = 1
    result = list(stream(Oracle(clip), clip.video, objects=True))[5]
    assert torch.equal(result.seen.boxes, mask_boxes(clip.truth[5:6] > 0))


def test_a_small_slow_object_beside_a_large_one_has_its_own_id():
    clip = film(12, (0.3, along((0, -0.4, 0), (12, -0.2, 0))), (0.08, along((0, 0.5, 0), (12, 0.55, 0))))
    assert id_j(ids_in(clip), clip.truth) == 1


def test_an_object_is_no_speck_for_having_shrunk_to_one_later():
    clip = film(60, (0.3, along((0, -0.4, 0), (60, -0.3, 0))), (0.12, along((0, 0.5, 0), (60, 0.55, 0))))
    for frame, truth in enumerate(clip.truth[10:], 10):
        truth[: 37 + min(frame - 10, 18)][truth[: 37 + min(frame - 10, 18)] == 2] = 0
    assert torch.equal(ids_in(clip)[:10], clip.truth[:10].int())


@pytest.mark.parametrize("delay", [0, 12])
def test_blobs_that_boil_leave_no_piece_without_an_id(delay):
    field = torch.nn.functional.interpolate(torch.randn(1, 1, 16, 6, 8), (60, 32, 48), mode="trilinear")[0, 0]
    frames, identities = torch.rand(60, 3, 32, 48), Identities()
    for pieces in Cutting()(frames, frames, field > 0.5)[1]:
        identities.push(pieces)
        assert len(identities.waiting) <= delay or identities.pop().all()


def test_no_id_crosses_a_cut():
    shots = [film(10, (0.15, along((0, -0.1, 0), (10, 0.1, 0))), seed=seed) for seed in (0, 1)]
    ids = ids_in(Clip(*map(torch.cat, zip(*shots, strict=True))))
    assert ids.amax([1, 2]).tolist() == [1] * 10 + [2] * 10


def test_fifty_objects_at_once():
    places = [(0.16 * column - 0.76, 0.19 * row - 0.38) for row in range(5) for column in range(10)]
    actors = [(0.04, along((0, x, y), (10, x + 0.08, y + 0.03 * (-1) ** index))) for index, (x, y) in enumerate(places)]
    clip = film(10, *actors, size=(144, 256), coats=[0, 1, 2] * 17)
    assert id_j(ids_in(clip), clip.truth) == 1


def test_a_thousand_ids_leave_a_bounded_number_of_tracks():
    frames, masks = torch.rand(1, 3, 64, 64), torch.zeros(1, 64, 64, dtype=torch.bool)
    masks[0, 4::16, 4::16] = True
    (full,), (empty,) = (Cutting()(frames, frames, mask)[1] for mask in (masks, masks & False))
    identities = Identities()
    identities.LEAST_CLEAR, identities.know_again = 1, lambda: None
    for index in range(4 * 64):
        identities.push(empty if index % 4 else full)
        assert len(np.unique(identities.pop())) in (0, 16)
    gc.collect()
    assert identities.issued == 1024
    assert sum(type(one) is Track for one in gc.get_objects()) <= identities.MOST_LOST + 16


@pytest.mark.parametrize(("build", "least"), [(LongTermSaliency, 0.8), (KeyObjectTracker, 0.6)])
def test_the_models_divide_their_own_mask(build, least, device):
    video, truth = crossing()
    model, video = build().to(device), video.to(device)
    found, count = model.objects(video), len(video)
    assert torch.equal(found.ids > 0, model(video).mask)
    assert id_j(found.ids, truth) > least
    assert found.boxes.shape == (count, found.ids.max(), 4)
    assert torch.equal(found.boxes[-3, 0], mask_boxes(found.ids[-3:-2] == 1)[0])
    assert torch.equal(found.confidence > 0, found.boxes[..., 2] > 0)
    assert torch.equal(torch.stack([result.ids for result in stream(model, video, objects=True)]), found.ids)


def test_the_tracker_names_each_frame_before_it_reads_the_next():
    read = []
    frames = (read.append(frame) or frame for frame in render_clip(6, (96, 144), speed=0.03).video)
    found = [(len(read), result.seen.ids.tolist()) for result in stream(KeyObjectTracker(), frames, objects=True)]
    assert found == [(1, []), *((count, [1]) for count in range(2, 7))]


def test_a_clip_with_no_object(device):
    found = LongTermSaliency().to(device).objects(film(6, camera=panning).video.to(device))
    assert (found.ids.any(), found.boxes.shape, found.confidence.shape) == (False, (6, 0, 4), (6, 0))
