import pytest
import torch

from tests.everyday import film, panning, pixel_f
from tests.objects.scenes import Oracle, along, crossing, ids_in
from torchsal import FrameResult, Hint, KeyObjectTracker, LongTermSaliency, stream
from torchsal.errors import HintWarning
from torchsal.hints.spill import SpillBuffer
from torchsal.result import mask_boxes
from torchsal.synthetic import Clip


def hint_on(truth, frame, number, form="point", id=1):
    mask = truth[frame] == number
    places = {"point": mask.nonzero().float().mean(0).flip(0), "box": mask_boxes(mask[None])[0], "mask": mask}
    return Hint(frame, **{form: places[form]}, id=id)


@pytest.mark.parametrize("form", ["point", "box", "mask"])
@pytest.mark.parametrize("frame", [0, 35])
def test_one_of_twins_is_kept_forwards_and_backwards_across_windows(form, frame, device, monkeypatch):
    monkeypatch.setattr(SpillBuffer, "CPU_BYTES", 1000)
    clip = crossing(coats=[0, 0])
    ids = ids_in(clip, device, hints=[hint_on(clip.truth, frame, 2, form, id=7)], window=16, overlap=4)
    assert ids.unique().tolist() == [0, 7]
    assert pixel_f(ids > 0, clip.truth == 2) > 0.92


@pytest.mark.parametrize("form", ["point", "box", "mask"])
def test_an_object_that_never_moves_is_kept_under_a_pan(form, device):
    video, truth = film(30, (0.2, lambda t: (0.2, 0.0)), camera=panning)
    found = LongTermSaliency().to(device).objects(video.to(device), [hint_on(truth, 12, 1, form)])
    assert min(pixel_f(found.ids[index] == 1, truth[index]) for index in (0, 12, 29)) > 0.92


def test_a_still_object_outlasts_a_passer_by_and_many_frames():
    video, truth = film(150, (0.2, lambda t: (0.0, 0.0)), (0.12, along((10, -0.9, 0.1), (60, 1, 0.1))), size=(64, 96))
    ids = ids_in(Clip(video, truth * (truth == 2)), hints=[hint_on(truth, 0, 1, "mask")])
    assert pixel_f(ids[-1] > 0, truth[-1]) > 0.92
    assert pixel_f(ids > 0, truth == 1) > 0.9


def test_dropping_one_leaves_the_other_as_it_was():
    video, truth = film(
        20, (0.15, along((0, -0.5, -0.25), (20, 0, -0.25))), (0.15, along((0, 0.5, 0.25), (20, 0, 0.25)))
    )
    model = LongTermSaliency()
    plain, found = model.objects(video).ids, model.objects(video, [hint_on(truth, 10, 1, id=0)]).ids
    assert plain[:, :48].any()
    assert not found[:, :48].any()
    assert torch.equal(found[:, 48:], plain[:, 48:])


def test_two_hints_divide_what_moves_as_one():
    clip = film(16, *[(0.14, along((0, -0.3, y), (16, 0.2, y))) for y in (-0.13, 0.13)])
    with pytest.warns(HintWarning, match="name the same object"):
        ids = ids_in(clip, hints=[hint_on(clip.truth, 3, number, id=number) for number in (1, 2)])
    assert min(pixel_f(ids == number, clip.truth == number) for number in (1, 2)) > 0.9


def test_a_later_hint_takes_over_half_way():
    clip = film(20, (0.15, along((0, -0.5, -0.25), (20, 0, -0.25))), (0.15, along((0, 0.5, 0.25), (20, 0, 0.25))))
    ids = ids_in(clip, hints=[hint_on(clip.truth, 2, 1), hint_on(clip.truth, 16, 2)])
    assert pixel_f(ids > 0, torch.cat([clip.truth[:10] == 1, clip.truth[10:] == 2])) > 0.95


@pytest.mark.filterwarnings("ignore:keeping leaves shot 0 empty")
def test_a_hint_holds_in_its_own_shot():
    shots = [film(10, (0.15, along((0, -0.1, 0), (10, 0.1, 0))), seed=seed) for seed in (0, 1)]
    clip = Clip(*map(torch.cat, zip(*shots, strict=True)))
    for number, shown in ((1, [False] * 10 + [True] * 10), (0, [True] * 10 + [False] * 10)):
        results = list(stream(Oracle(clip), iter(clip.video), hints=[hint_on(clip.truth, 15, 1, id=number)]))
        assert [bool(result.mask.any()) for result in results] == shown
        assert type(results[0]) is FrameResult


@pytest.mark.parametrize("build", [LongTermSaliency, KeyObjectTracker])
def test_an_ignored_part_is_background_in_every_frame(build):
    video, model = crossing(16).video, build()
    expected = model(video).mask & (torch.arange(160) >= 80)
    assert torch.equal(model.objects(video, [Hint(None, box=(0, 0, 80, 96), id=0)]).ids > 0, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frame": 4, "point": (1, 1)}, "frame 4 lies outside the clip, whose last frame is 3"),
        ({"frame": -1, "point": (1, 1)}, "index from 0, got -1"),
        ({"frame": 0, "point": (160, 1)}, "point 160,1 lies outside the frame of 160x96"),
        ({"frame": 0, "point": (1, float("nan"))}, r"point as \(x, y\)"),
        ({"frame": 0, "box": (0, 0, 20, 97)}, "box 0,0,20,97 reaches outside"),
        ({"frame": 0, "box": (9, 0, 3, 9)}, "x1 < x2"),
        ({"frame": 0, "mask": torch.ones(48, 80)}, "mask is 80x48, but the frame is 160x96"),
        ({"frame": 0, "mask": torch.zeros(96, 160)}, "mask is empty"),
        ({"frame": 0, "mask": "mask.png"}, "mask as an .* got str"),
        ({"frame": 0, "mask": [[1], [1, 0]]}, "mask as an .* got list"),
        ({"frame": 0, "mask": torch.ones(1, 96, 160)}, r"mask as \(H, W\)"),
        ({"frame": 0, "point": "12"}, "point as"),
        ({"frame": 0, "point": 12}, "point as"),
        ({"frame": 0, "box": torch.ones(4, 2)}, "box as"),
        ({"frame": 1.5, "point": (1, 1)}, "index from 0"),
        ({"frame": 0, "point": (1, 1), "id": "a"}, "id from 0"),
        ({"frame": 0, "point": (1, 1), "id": 0, "add": True}, "adds to have an id from 1"),
        ({"frame": 0, "point": (1, 1), "add": "no"}, "add as True or False"),
        ({"frame": 0}, "exactly one of"),
        ({"frame": None, "box": (0, 0, 9, 9)}, "with id 0"),
    ],
)
def test_a_hint_that_cannot_hold_is_a_clear_error(arguments, message):
    clip = film(4)
    with pytest.raises(ValueError, match=message):
        LongTermSaliency().objects(clip.video, [Hint(**arguments)])
    with pytest.raises(ValueError, match=message):
        list(stream(Oracle(clip), iter(clip.video), hints=[Hint(**arguments)]))


@pytest.mark.parametrize("ground", ["textured", "flat"])
def test_a_click_that_hits_nothing_says_so(ground):
    video, truth = film(4, (0.15, along((0, 0, 0), (4, 0.1, 0))))
    clip = Clip(video if ground == "textured" else video * (truth[:, None] > 0), truth)
    with pytest.warns(HintWarning, match="point 10,50 hits nothing, so it keeps nothing"):
        ids = ids_in(clip, hints=[Hint(1, point=(10, 50)), hint_on(truth, 1, 1, id=2)])
    assert ids.unique().tolist() == [0, 2]
    with pytest.warns(HintWarning, match="point 10,50 hits nothing, so it drops nothing"):
        ids = ids_in(clip, hints=[Hint(1, point=(10, 50), id=0)])
    assert pixel_f(ids > 0, truth > 0) > 0.95


def test_keeping_what_is_ignored_is_an_error():
    clip = film(4, (0.15, along((0, 0, 0), (4, 0.02, 0))))
    box = hint_on(clip.truth, 1, 1, "box").box
    ignored = Hint(None, box=torch.tensor(box) + torch.tensor([-2, -2, 2, 2]), id=0)
    wider = Hint(1, box=torch.tensor(box) + torch.tensor([-4, -4, 4, 4]))
    for hint in (*(hint_on(clip.truth, 1, 1, form) for form in ("point", "box", "mask")), wider):
        with pytest.raises(ValueError, match="keeps lies in an ignored part"):
            ids_in(clip, hints=[hint, ignored])
    half = ids_in(clip, hints=[wider, Hint(None, box=(0, 0, 80, 96), id=0)])
    assert pixel_f(half > 0, (clip.truth > 0) & (torch.arange(160) >= 80)) > 0.9


def test_frames_that_wait_too_long_to_be_held_come_out_alike(monkeypatch):
    video, truth = crossing(24)
    hints = [hint_on(truth, 22, 1)]

    def ids():
        results = stream(LongTermSaliency(), iter(video), objects=True, hints=hints, lag=6)
        return torch.stack([result.ids for result in results])

    held = ids()
    monkeypatch.setattr("torchsal.objects.hinting.MAX_HELD", 0)
    assert held.any()
    assert torch.equal(ids(), held)


@pytest.mark.parametrize("missed", [slice(0, 9), slice(14, 30), slice(31, 40)], ids=["first", "between", "last"])
def test_a_kept_object_stays_where_the_model_misses_it(missed, device):
    video, truth = film(40, (0.15, along((0, -0.5, -0.2), (40, 0.4, -0.2))), (0.12, along((0, 0.5, 0.3), (40, 0, 0.3))))
    found = truth.clone()
    found[missed] *= truth[missed] == 2
    ids = ids_in(Clip(video, found), device, hints=[hint_on(truth, 11, 1)], window=16, overlap=4)
    assert min(pixel_f(own == 1, true == 1) for own, true in zip(ids, truth, strict=True)) > 0.85


def test_a_warning_says_where_a_kept_object_is_lost():
    path = along((0, -0.5, 0), (30, 0.4, 0))
    video, truth = film(30, (0.15, path))
    video[12:18], truth[12:18] = film(30).video[12:18], 0
    with pytest.warns(HintWarning, match="keeps is hidden or lost in frames 12 to 17;"):
        ids = ids_in(Clip(video, truth), hints=[hint_on(truth, 3, 1)])
    assert torch.equal(ids, truth.int())


@pytest.mark.filterwarnings("error::torchsal.errors.HintWarning")
def test_a_kept_object_that_leaves_the_picture_leaves_nothing_behind_and_is_not_lost():
    video, truth = film(40, (0.15, along((4, -1.1, 0), (32, 1.1, 0))))
    ids = ids_in(Clip(video, truth), hints=[hint_on(truth, 18, 1)])
    assert not ids[~truth.flatten(1).any(1)].any()
    assert pixel_f(ids == 1, truth) > 0.98
