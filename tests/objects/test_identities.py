"""Who is who, on exact masks and with the models.

The shipped weights were fitted on scenes of these kinds: things that cross, hide, part and come back, look-alikes,
swarms, posts and uneven frames. So the scores here guard against regressions, and say nothing of other footage.
"""

import cProfile
import pstats
from types import SimpleNamespace

import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from bench.counts import count
from tests.everyday import film, panning
from tests.objects.scenes import Oracle, along, assert_ids_divide, crossing, id_j, ids_in
from torchsal import Hint, KeyObjectTracker, LongTermSaliency, stream
from torchsal.objects.association.linker import topology_costs
from torchsal.objects.association.model import Association, MinimumSize
from torchsal.objects.association.part_merger import PartMerger, TrackPairs, count_detections
from torchsal.objects.association.tracklets import TrackMemory
from torchsal.objects.detections import DetectionDecoder
from torchsal.objects.weights import load_shipped_networks
from torchsal.ops import kernel_status, use_kernels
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
    "a look-alike comes in elsewhere": lambda: film(
        60, (0.14, along((0, 0.3, -0.2), (16, 1.1, -0.2))), (0.14, along((20, 0, 0.8), (60, 0, -0.2))), coats=[0, 0]
    ),
    "a look-alike comes long after": lambda: film(
        180,
        (0.14, along((0, 0.3, -0.2), (16, 1.1, -0.2))),
        (0.14, along((160, 1.1, -0.2), (180, 0.2, -0.2))),
        coats=[0, 0],
    ),
    "five look-alikes in turn": lambda: film(
        100, *[(0.12, along((20 * n, -1, 0), (20 * n + 19, 1, 0))) for n in range(5)], coats=[0] * 5
    ),
    "come in together and part": lambda: film(
        40, *[(0.13, along((0, -0.5, 0.1 * side), (15, -0.1, 0.1 * side), (40, 0.4, 0.33 * side))) for side in (-1, 1)]
    ),
}


@pytest.mark.parametrize("name", CLIPS)
def test_each_object_keeps_one_id_across_windows_in_scenes_of_the_kinds_fitted_on(name, device):
    clip = CLIPS[name]()
    ids = ids_in(clip, device, window=16, overlap=4)
    assert torch.equal(ids > 0, clip.truth > 0)
    assert ids.max() == clip.truth.max()
    assert id_j(ids, clip.truth) > 0.88


def test_a_rider_and_a_bicycle_are_one_object():
    parts = [(0.12, along((0, -0.5, y), (30, 0.5, y))) for y in (-0.1, 0.1)]
    assert ids_in(film(30, *parts)).max() == 1


@pytest.mark.parametrize(("weight", "objects"), [(1.0, [2, 2, 2]), (9.0, [0, 2, 2])])
def test_only_a_fragment_is_joined_to_an_object_through_one_of_its_parts(weight, objects, monkeypatch):
    merger, pairs = PartMerger(), TrackPairs(torch.tensor([0, 1]), torch.tensor([1, 2]), None, torch.ones(2) > 0, None)
    monkeypatch.setattr(merger, "find_pairs", lambda *_: pairs)
    monkeypatch.setattr(merger, "log_odds", lambda _: torch.full([2], 3.0))
    claims, weights = SimpleNamespace(tracks=torch.zeros(4)), torch.tensor([weight, 10, 20])
    assert merger(claims, torch.zeros(3, 2), weights, weights < 0).tolist() == objects


def test_a_track_with_gaps_is_apart_from_another_only_in_the_frames_that_show_it():
    tracks = torch.tensor([[0, 1], [1, 0], [1, 0], [1, 0], [1, 0], [0, 1]])[..., None]
    is_valid = torch.tensor([[1, 1], [1, 0], [1, 0], [1, 0], [1, 1], [1, 0]])[..., None] > 0
    asked = torch.tensor([[0, 0, 5], [0, 0, 4], [0, 1, 3], [0, 5, 5], [1, 0, 5], [1, 5, 5], [2, 0, 5]])
    counts = count_detections(SimpleNamespace(tracks=tracks, is_valid=is_valid), *asked.T)
    assert counts.tolist() == [3, 2, 0, 1, 5, 0, 0]


def test_a_slow_object_keeps_its_id_when_the_model_misses_it_for_a_second():
    clip = film(90, (0.1, along((0, -0.2, 0), (25, 0, 0), (90, 0.1, 0.05))))
    clip.truth[25:58] = 0
    assert torch.equal(ids_in(clip), clip.truth.int())


@pytest.mark.parametrize(("frames", "post"), [(40, slice(75, 85)), (120, slice(78, 82))])
def test_what_a_post_cuts_in_two_stays_one_object(frames, post):
    video, truth = film(frames, (0.25, along((0, -0.4, 0), (frames, 0.4, 0))))
    video[..., post], truth[..., post] = 30, 0
    assert torch.equal(ids_in(Clip(video, truth)), truth.int())


def test_a_speck_gets_no_id_and_stays_in_the_mask():
    clip = film(12, (0.15, along((0, -0.4, 0), (12, 0, 0))))
    truth = clip.truth.clone()
    clip.truth[5, 5:7, 150:152] = 1
    results = list(stream(Oracle(clip), clip.video, objects=True))
    assert torch.equal(torch.stack([result.ids for result in results]), truth.int())
    assert torch.equal(torch.stack([result.mask for result in results]), clip.truth > 0)


def test_a_brief_blob_that_is_large_is_an_object():
    clip = film(12, (0.1, along((0, -0.6, 0), (12, -0.3, 0))))
    clip.truth[5, 20:70, 100:150] = 2
    assert torch.equal(ids_in(clip), clip.truth.int())


def test_a_small_thing_that_hurries_by_in_four_frames_is_an_object():
    clip = film(16, (0.045, along((5, -1, 0), (6, -0.3, 0), (9, 0.3, 0), (10, 1, 0))))
    assert torch.equal(ids_in(clip) > 0, clip.truth > 0)


def boiling(frames=60):
    field = torch.nn.functional.interpolate(torch.randn(1, 1, 16, 6, 8), (frames, 48, 64), mode="trilinear")[0, 0]
    return Clip(film(frames, size=(48, 64)).video, (field > 0.5).to(torch.uint8))


@pytest.mark.parametrize("lag", [None, 0, 9])
def test_every_blob_but_a_speck_has_an_id_and_each_area_is_that_of_the_ids_pixels(lag, device):
    clip = boiling()
    results = stream(Oracle(clip).to(device), clip.video, objects=True, lag=lag)
    for result, truth in zip(results, clip.truth, strict=True):
        assert result.seen.ids.tolist() == [number for number in result.ids.unique().tolist() if number]
        assert torch.equal(result.seen.areas, (result.ids == result.seen.ids.view(-1, 1, 1)).sum([1, 2]))
        assert torch.equal(result.mask.cpu(), truth > 0)
        assert_ids_divide(result.mask[None], result.ids[None])


def test_a_box_is_that_of_the_pixels_in_plain_sight_and_holds_the_hidden_part_too():
    behind = (0.2, along((0, -0.55, 0), (40, 0.55, 0)))
    clip, whole = (
        film(40, behind, (0.2, along((0, 0.55, 0.1), (40, -0.55, 0.1)))),
        mask_boxes(film(40, behind).truth > 0),
    )
    boxes = torch.stack([one.seen.boxes[0] for one in stream(Oracle(clip), clip.video, objects=True)])
    assert torch.equal(boxes[:8], whole[:8])
    visible = mask_boxes(clip.truth == 1)
    assert box_iou(boxes, whole).diagonal()[14:27].mean() > box_iou(visible, whole).diagonal()[14:27].mean()


@pytest.mark.parametrize(
    "order",
    [
        pytest.param([frame - frame % 3 for frame in range(40)], id="repeated"),
        pytest.param([*range(12), *[11] * 16, *range(28, 40)], id="frozen"),
        pytest.param([*range(8), *range(13, 17), *range(25, 40)], id="skipped"),
    ],
)
def test_ids_last_through_uneven_frames(order):
    ways = along((0, -0.6, -0.2), (40, 0.6, -0.2)), along((0, 0.6, 0.2), (40, -0.6, 0.2))
    clip = Clip(*(field[order] for field in film(40, *((0.13, way) for way in ways))))
    assert id_j(ids_in(clip), clip.truth) == 1


def test_topology_matching_is_the_best_assignment_of_the_nearest_neighbours():
    ends, starts = torch.rand(2, 5, 6, 18)
    costs = torch.cdist(ends[:, :3], starts).clamp(max=2).numpy()
    best = [table[linear_sum_assignment(table)].sum() for table in costs]
    assert topology_costs(ends, starts).flatten().tolist() == pytest.approx(best, abs=1e-3)


def test_the_references_give_the_same_ids():
    clip = crossing(20, size=(48, 80))
    plain = stream(use_kernels(Oracle(clip), False), clip.video, objects=True)
    assert id_j(torch.stack([result.ids for result in plain]), ids_in(clip)) > 0.99


@pytest.mark.parametrize(
    ("options", "left"),
    [({"min_size": 16}, [1, 3]), ({"min_frames": 30}, [1, 2]), ({"min_size": 40}, []), ({"min_frames": 151}, [])],
)
def test_small_and_brief_objects_can_be_dropped(options, left):
    small, brief = (0.06, along((0, -0.5, -0.3), (150, 0.5, -0.3))), (0.12, along((60, -1, 0), (80, 1, 0)))
    clip = film(150, (0.12, along((0, -0.5, 0.3), (150, 0.5, 0.3))), small, brief)
    ids = ids_in(clip, window=32, overlap=8, **options)
    assert torch.equal(ids > 0, torch.isin(clip.truth, torch.tensor(left)))
    assert ids.max() == len(left)


def test_an_object_that_grows_to_the_least_size_is_kept_from_its_start():
    clip = film(120, (0.15, along((0, -0.5, 0), (120, 0.5, 0))))
    for frame, truth in enumerate(clip.truth):
        truth[: 48 - frame // 8], truth[54 + frame // 8 :] = 0, 0
        truth[:, (truth.any(0).cumsum(0) > 8 + frame // 4)] = 0
    assert torch.equal(ids_in(clip, window=16, overlap=4, min_size=26) > 0, clip.truth > 0)


@pytest.mark.parametrize("options", [{"min_size": -1}, {"min_frames": float("nan")}, {"min_size": "9"}])
def test_a_wrong_least_size_or_length_is_refused(options):
    with pytest.raises(ValueError, match=f"expected {next(iter(options))} as a number from 0"):
        LongTermSaliency().objects(film(4).video, **options)


def test_a_small_slow_object_beside_a_large_one_has_its_own_id():
    clip = film(12, (0.3, along((0, -0.4, 0), (12, -0.2, 0))), (0.08, along((0, 0.5, 0), (12, 0.55, 0))))
    assert id_j(ids_in(clip), clip.truth) == 1


def test_an_object_is_no_speck_for_having_shrunk_to_one_later():
    clip = film(60, (0.3, along((0, -0.4, 0), (60, -0.3, 0))), (0.12, along((0, 0.5, 0), (60, 0.55, 0))))
    for frame, truth in enumerate(clip.truth[10:], 10):
        truth[: 37 + min(frame - 10, 18)][truth[: 37 + min(frame - 10, 18)] == 2] = 0
    assert torch.equal(ids_in(clip)[:10], clip.truth[:10].int())


def test_no_id_crosses_a_cut():
    shots = [film(10, (0.15, along((0, -0.1, 0), (10, 0.1, 0))), seed=seed) for seed in (0, 1)]
    ids = ids_in(Clip(*map(torch.cat, zip(*shots, strict=True))))
    assert ids.amax([1, 2]).tolist() == [1] * 10 + [2] * 10


def swarm(rows, columns, frames=10):
    """Squares that drift on a grid, each its own way."""
    truth = torch.zeros(frames, 240, 320, dtype=torch.int32)
    for index in range(rows * columns):
        for frame in range(frames):
            top, left = 16 * (index // columns) + 4 + (-1) ** index * (frame // 4), 16 * (index % columns) + frame // 2
            truth[frame, top : top + 7, left : left + 7] = index + 1
    video = film(frames, size=(240, 320)).video
    return Clip(torch.where(truth[:, None] > 0, (truth[:, None] * 37 % 256).byte(), video), truth)


def test_three_hundred_objects_at_once(device):
    clip = swarm(15, 20)
    assert id_j(ids_in(clip, device), clip.truth) == 1


def python_calls(work):
    profile = cProfile.Profile()
    profile.runcall(work)
    return pstats.Stats(profile).total_calls


@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_the_calls_are_few_and_do_not_grow_with_the_objects():
    model, video = LongTermSaliency(chunk_size=128), crossing(128, size=(64, 96)).video
    assert count(lambda: model.objects(video)).calls <= 5900
    assert python_calls(lambda: model.objects(video)) <= 2 * python_calls(lambda: model(video))
    few, many = swarm(1, 2), swarm(10, 10)
    assert count(lambda: ids_in(few)).calls == count(lambda: ids_in(many)).calls


def test_a_thousand_ids_leave_a_bounded_number_of_tracks():
    frames, saliency = torch.zeros(8, 3, 64, 64, dtype=torch.uint8), torch.zeros(8, 64, 64)
    saliency.view(8, 4, 16, 4, 16)[0, :, 4:9, :, 4:9] = 1
    (detector, shipped), association = load_shipped_networks(torch.device("cpu")), Association()
    association.load_state_dict(shipped.state_dict())
    association.linking.MAX_GAP = 4
    found = DetectionDecoder(detector)(frames, saliency, torch.zeros(8, 4, 16, 16), torch.zeros(8, 2), None)
    memory = TrackMemory.empty(torch.tensor(0))
    for _ in range(64):
        memory = association(memory, found, 8, True, MinimumSize())[0]
    assert memory.last_id == 1024
    assert len(memory.ids) <= association.MAX_LOST_TRACKS + 16


@pytest.mark.parametrize("build", [LongTermSaliency, KeyObjectTracker])
def test_a_batch_gives_each_clip_its_own_objects(build, device):
    clips = torch.stack([crossing(10, size=(64, 96), seed=seed).video for seed in (0, 1)]).to(device)
    model, hints = build().to(device), [[], [Hint(None, box=(0, 0, 48, 64), id=0)]]
    found = model.objects(clips, hints)
    assert all(one.ids.any() for one in found)
    for one, clip, own in zip(found, clips, hints, strict=True):
        differs = one.ids != model.objects(clip, own).ids
        assert differs.float().mean() < 1e-3 if differs.is_cuda else not differs.any()  # A GPU rounds by batch size.
    with pytest.raises(ValueError, match="a list of hints for each of its 2 clips"):
        model.objects(clips, hints[1])


def test_black_bars_change_no_id():
    video, truth = crossing()
    model, video = LongTermSaliency(), torch.nn.functional.pad(video, [0, 0, 20, 20])
    ids = model.objects(video).ids
    assert_ids_divide(model(video).mask, ids)
    assert id_j(ids[:, 20:-20], truth) > 0.8


@pytest.mark.parametrize(("build", "least"), [(LongTermSaliency, 0.8), (KeyObjectTracker, 0.6)])
def test_the_models_divide_their_own_mask(build, least, device):
    video, truth = crossing()
    model, video = build().to(device), video.to(device)
    found = model.objects(video)
    mask = model(video).mask
    assert_ids_divide(mask, found.ids)
    assert id_j(found.ids, truth) > least
    assert found.boxes.shape == (len(video), found.ids.max(), 4)
    assert torch.equal(found.boxes[-3, 0], mask_boxes(found.ids[-3:-2] == 1)[0])
    assert torch.equal(found.confidence > 0, found.boxes[..., 2] > 0)
    results = list(stream(model, video, objects=True))
    assert torch.equal(torch.stack([result.ids for result in results]), found.ids)
    assert torch.equal(torch.stack([result.mask for result in results]), mask)


def test_the_tracker_names_each_frame_before_it_reads_the_next():
    read = []
    frames = (read.append(frame) or frame for frame in render_clip(6, (96, 144), speed=0.03).video)
    found = [(len(read), result.seen.ids.tolist()) for result in stream(KeyObjectTracker(), frames, objects=True)]
    assert found == [(1, []), *((frames, [1]) for frames in range(2, 7))]


def test_a_clip_with_no_object(device):
    found = LongTermSaliency().to(device).objects(film(6, camera=panning).video.to(device))
    assert (found.ids.any(), found.boxes.shape, found.confidence.shape) == (False, (6, 0, 4), (6, 0))


def in_infrared(video):
    """Grey under a lamp, where what is green turns pale."""
    red, green, blue = video.float().split(1, 1)
    lamp = 1.5 - torch.linspace(-1, 1, video.shape[3]).square()
    return (
        ((0.5 * red + 0.3 * green + 0.2 * blue + (green - blue).clamp(0, 60)) * lamp)
        .clamp(0, 255)
        .byte()
        .expand_as(video)
    )


@pytest.mark.parametrize("model", [Oracle, lambda clip: KeyObjectTracker()], ids=["windows", "tracker"])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_switch_to_infrared_is_no_cut_unless_the_place_changes(model, elsewhere):
    video, truth = film(24, (0.15, along((0, -0.4, 0), (24, 0.4, 0))))
    video[12:] = in_infrared(film(12, seed=1).video if elsewhere else video[12:])
    results = list(stream(model(Clip(video, truth)), video, objects=True))
    assert results[-1].shot == elsewhere
    if model is Oracle and not elsewhere:
        assert {number for result in results for number in result.seen.ids.tolist()} == {1}


def test_a_leap_after_a_freeze_is_no_cut_on_a_faint_ground():
    ways = along((0, -0.6, -0.2), (60, 0.6, -0.2)), along((0, 0.6, 0.2), (60, -0.6, 0.2))
    order = [*range(20), *[19] * 18, *range(38, 60)]
    video, truth = (field[order] for field in film(60, *((0.12, way) for way in ways)))
    video = torch.where(truth[:, None] > 0, 220, 60 + video.float().mean(1, keepdim=True) / 3).byte().expand_as(video)
    assert id_j(ids_in(Clip(video, truth)), truth) == 1
