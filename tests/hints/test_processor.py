"""`HintProcessor` alone, on rendered discs whose saliency, ids and flow are given."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from tests.everyday import film, pixel_f
from torchsal.errors import HintWarning
from torchsal.hints import Hint, HintProcessor, HintProcessorState, SegmentedFrames
from torchsal.hints.spill import SpillBuffer
from torchsal.ops import dense_flow

pytestmark = pytest.mark.filterwarnings("error::torchsal.errors.HintWarning")

UPPER, LOWER, STILL = (lambda t: (0.02 * t - 0.6, -0.25)), (lambda t: (0.02 * t - 0.6, 0.25)), (lambda t: (0.55, 0.0))


def segmented(video, found, shot=0):
    """`found` has the model's ids. Its saliency is noise that passes one half on them."""
    frames, noise = video / 255, torch.rand(found.shape, generator=torch.Generator().manual_seed(0))
    others = torch.cat([frames[1:], frames[-1:]]), torch.cat([frames[:1], frames[:-1]])
    flow = torch.stack([dense_flow(frames, other, full_size=False) for other in others], 1)
    ids = torch.where(found > 0, found, F.max_pool2d(found.float(), 5, 1, 2).long())
    return SegmentedFrames(video, torch.where(found > 0, 1 - noise / 10, noise / 50), ids.int(), flow, shot)


@pytest.fixture(scope="module")
def scene():
    """Two discs that move and are found as 1 and 2, and a third that is still and not found."""
    video, truth = film(20, (0.15, UPPER), (0.15, LOWER), (0.15, STILL))
    return segmented(video, truth * (truth < 3)), truth


def middle(mask):
    return mask.nonzero().float().mean(0).flip(0).round()


def process(shots, hints, length=6, device="cpu"):
    """Return the saliency and the ids of all `shots`, which go in as batches of `length`."""
    shots = [shots] if isinstance(shots, SegmentedFrames) else shots
    batches = [
        SegmentedFrames(*(part.to(device) for part in parts), shot.shot)
        for shot in shots
        for parts in zip(*(field.split(length) for field in shot[:4]), strict=True)
    ]
    processor, state, results = HintProcessor(hints, shots[0].ids.shape[1:]).to(device), HintProcessorState(), []
    for batch in [*batches, None]:
        state, due = processor.step(state, batch)
        results += due
    assert [len(ids) for _, ids in results] == [len(batch.ids) for batch in batches]
    return [torch.cat(field).cpu() for field in zip(*results, strict=True)]


def shown(saliency, ids):
    return ids * (saliency > 0.5)


def near(mask):
    return F.max_pool2d(mask.float(), 9, 1, 4) > 0


@pytest.mark.parametrize("form", ["point", "mask"])
@pytest.mark.parametrize(("asked", "given"), [(None, 254), (2, 2)])
def test_an_addition_leaves_all_else_as_found_in_every_shot(scene, form, asked, given, device):
    batch, truth = scene
    place = {"point": middle(truth[9] == 3), "mask": truth[9] == 3}[form]
    shots = [batch._replace(shot=number) for number in range(3)]
    saliency, ids = process(shots, [Hint(29, **{form: place}, id=asked, add=True)], device=device)
    added = torch.cat([truth < 0, truth == 3, truth < 0])
    assert torch.equal(saliency[~near(added)], batch.saliency.repeat(3, 1, 1)[~near(added)])
    assert torch.equal(ids[~near(added)], batch.ids.repeat(3, 1, 1)[~near(added)])
    assert pixel_f((shown(saliency, ids) == given) & near(added), added) > 0.95


def test_a_box_around_an_object_adds_the_part_that_was_missed():
    video, truth = film(6, (0.2, lambda t: (0.01 * t, 0.0)))
    batch = segmented(video, truth * (torch.arange(96) < 55)[:, None])
    assert pixel_f(batch.saliency > 0.5, truth > 0) < 0.85
    found = shown(*process(batch, [Hint(0, box=(58, 26, 102, 70), id=1, add=True)]))
    assert pixel_f(found == 1, truth > 0) > 0.95


def test_new_ids_collide_with_no_found_one(scene):
    batch, truth = scene
    hints = [Hint(0, mask=truth[0] == 3, add=True)]
    late = torch.where((batch.ids == 2) & (torch.arange(20) >= 10)[:, None, None], 254, batch.ids)
    assert shown(*process(batch._replace(ids=late), hints)).unique().tolist() == [0, 1, 2, 254, 255]
    assert shown(*process(batch._replace(ids=batch.ids * 127), hints)).unique().tolist() == [0, 127, 254, 999]


@pytest.mark.parametrize("form", ["point", "mask"])
def test_a_drop_changes_nothing_else(scene, form):
    batch, truth = scene
    place = {"point": middle(truth[9] == 1), "mask": truth[9] == 1}[form]
    saliency, ids = process(batch, [Hint(9, **{form: place}, id=0)])
    assert torch.equal(shown(saliency, ids), 2 * (truth == 2))
    assert torch.equal(saliency[~near(truth == 1)], batch.saliency[~near(truth == 1)])


def test_a_drop_beside_a_found_object_of_its_colour_leaves_that_whole():
    video, truth = film(
        12, (0.2, lambda t: (0.01 * t - 0.2, 0.0)), (0.07, lambda t: (0.01 * t + 0.06, 0.0)), coats=[0, 0]
    )
    saliency, ids = process(segmented(video, truth * (truth == 1)), [Hint(5, point=middle(truth[5] == 2), id=0)])
    assert pixel_f(shown(saliency, ids) == 1, truth == 1) > 0.99


def test_a_look_alike_that_comes_into_view_far_away_is_left_out():
    still = [(0.2, lambda t, x=x: (x, 0.0)) for x in (0.1, 1.05)]
    video, truth = film(36, *still, camera=lambda t: (0.015 * t, 0.0), coats=[0, 0])
    saliency, _ = process(segmented(video, 0 * truth), [Hint(0, mask=truth[0] == 1)])
    assert pixel_f(saliency[-1] > 0.5, truth[-1] == 1) > 0.95


def test_a_click_on_a_shoe_leaves_the_pavement_of_its_colour():
    video = torch.full((3, 3, 240, 320), 60, dtype=torch.uint8)
    video[..., 150:, :] = 220
    video[..., 180:192, 140:164], video[..., 181:191, 141:163] = 175, 225
    shoe = torch.zeros(3, 240, 320, dtype=torch.bool)
    shoe[:, 180:192, 140:164] = True
    batch = segmented(video, torch.zeros_like(shoe, dtype=torch.long))
    assert pixel_f(process(batch, [Hint(1, point=(150, 186))])[0] > 0.5, shoe) > 0.8
    with pytest.warns(HintWarning, match="hits nothing"):
        assert not process(batch, [Hint(1, point=(60, 200))])[0].any()


def in_turn(scene, found_ids):
    """Show the upper disc in three visits of 2, 11 and 3 frames."""
    batch, truth = scene
    visits = torch.tensor([1] * 2 + [0] * 2 + [2] * 11 + [0] * 2 + [3] * 3)[:, None, None]
    ids = torch.tensor([0, *found_ids], dtype=torch.int32)[visits] * (batch.ids == 1)
    clicks = [(frame, middle(truth[frame] == 1)) for frame in (0, 14, 19)]
    return batch._replace(saliency=batch.saliency * (ids > 0), ids=ids), clicks, visits * (truth == 1)


def assert_visits(found, truth):
    """The disc is there between its visits too, so it is followed through those frames."""
    is_visit = truth.flatten(1).any(1)
    assert torch.equal(found[is_visit], truth[is_visit])
    assert found[~is_visit].flatten(1).any(1).all()


def test_objects_that_come_in_turn_are_each_kept_whole(scene):
    batch, clicks, truth = in_turn(scene, [4, 5, 6])
    hints = [Hint(frame, point=point, id=number) for number, (frame, point) in enumerate(clicks, 1)]
    assert_visits(shown(*process(batch, hints)), truth)


def test_clicks_divide_one_found_id_where_it_is_not_seen(scene):
    batch, clicks, truth = in_turn(scene, [4, 4, 4])
    hints = [Hint(frame, point=point, id=number) for number, (frame, point) in enumerate(clicks, 1)]
    with pytest.warns(HintWarning, match="name the same object, so it is divided in time"):
        assert_visits(shown(*process(batch, hints)), truth)


def test_clicks_of_one_id_join_found_ids_and_lose_no_frame(scene):
    batch, clicks, truth = in_turn(scene, [4, 5, 6])
    hints = [Hint(frame, point=point, id=9) for frame, point in clicks]
    assert_visits(shown(*process(batch, hints)), 9 * (truth > 0))


@pytest.mark.parametrize("disc", [1, 3], ids=["found", "not found"])
@pytest.mark.parametrize("frames", [(4, 4), (4, 15)])
def test_two_clicks_on_one_object_split_it_only_with_a_word(scene, disc, frames):
    batch, truth = scene
    points = [middle(truth[frame] == disc) + step for frame, step in zip(frames, (-4, 4), strict=True)]
    with pytest.warns(HintWarning, match="name the same object.*give them one id") as caught:
        saliency, ids = process(batch, [Hint(frames[n], point=points[n], id=n + 1) for n in (0, 1)])
    assert len(caught) == 1
    assert shown(saliency, ids).unique().tolist() == [0, 1, 2]
    assert pixel_f(saliency > 0.5, truth == disc) > 0.95
    joined = shown(*process(batch, [Hint(frames[n], point=points[n]) for n in (0, 1)]))
    assert pixel_f(joined == 1, truth == disc) > 0.95


def test_keeping_says_which_shots_it_leaves_empty(scene):
    batch, truth = scene
    with pytest.warns(HintWarning, match="leaves shots 0, 2 empty"):
        saliency, _ = process([batch._replace(shot=n) for n in range(3)], [Hint(25, point=middle(truth[5] == 1))])
    assert torch.equal(saliency > 0.5, torch.cat([truth < 0, truth == 1, truth < 0]))


def test_neither_the_batches_nor_the_file_change_a_result(scene, monkeypatch, device):
    batch, truth = scene
    hints = [Hint(14, mask=truth[14] == 3, add=True), Hint(3, mask=truth[3] == 1, id=0)]
    expected = process(batch, hints, 20, device)
    monkeypatch.setattr(SpillBuffer, "CPU_BYTES", 1000)
    monkeypatch.setattr(SpillBuffer, "GPU_BYTES", 1000)
    assert all(map(torch.equal, process(batch, hints, 3, device), expected))


def tiles(count):
    """Return 12 frames of up to 312 squares that slide to the right, none of them found, and their ids."""
    ys, xs = torch.meshgrid(torch.arange(130), torch.arange(264) - 2, indexing="ij")
    first = (ys // 10 * 24 + xs // 10 + 1) * (ys % 10 < 6) * (xs % 10 < 6) * (xs >= 0) * (xs < 240)
    truth = torch.stack([(first * (first <= count)).roll(t, 1) for t in range(12)])
    colours = torch.randint(120, 256, (313, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    video = (colours[truth] * (truth > 0)[..., None]).permute(0, 3, 1, 2).contiguous()
    flow = torch.tensor([[0.5, 0], [-0.5, 0]])[..., None, None].expand(12, 2, 2, 65, 132)
    return SegmentedFrames(video, torch.zeros(truth.shape), torch.zeros_like(truth).int(), flow, 0), truth


def test_hundreds_of_ids_are_followed_at_once():
    batch, truth = tiles(312)
    found = shown(*process(batch, [Hint(5, mask=truth[5] == number, id=number) for number in range(1, 313)]))
    assert pixel_f(found > 0, truth > 0) > 0.9
    assert (found == truth)[truth > 0].float().mean() > 0.9


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not function.is_view or "lift_fresh" in function.__name__:
            self.names.append(function.__name__)
        return function(*args, **kwargs or {})


def calls_for_each_frame(batch, hints):
    """Count the operators, other than views, that a batch after the hints takes for one more frame."""
    counted = []
    for length in (2, 3):
        processor = HintProcessor(hints, batch.ids.shape[1:])
        state, due = processor.step(HintProcessorState(), SegmentedFrames(*(field[:1] for field in batch[:4]), 0))
        list(due)
        with Calls() as calls:
            list(processor.step(state, SegmentedFrames(*(field[1 : 1 + length] for field in batch[:4]), 0))[1])
        counted.append(Counter(calls.names))
    return counted[1] - counted[0]


def test_a_frame_takes_few_calls_for_any_number_of_ids_and_none_for_a_pick(scene):
    batch, truth = tiles(40)
    few, many = (
        calls_for_each_frame(batch, [Hint(0, mask=truth[0] == n, id=n) for n in range(1, count + 1)])
        for count in (2, 40)
    )
    assert few == many
    assert few.total() <= 100
    assert not {"_local_scalar_dense.default", "nonzero.default", "lift_fresh.default"} & set(few)
    assert not calls_for_each_frame(scene[0], [Hint(0, point=middle(scene[1][0] == 1))])
