"""Crossings and visits of drawn tracks. People are 30 by 80 pixels, in frames of 640x480 at 10 a second."""

import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.path import Path as Outline

from torchsal import Line, Zone
from torchsal.counting.counter import TrackCounter
from torchsal.counting.events import Crossing, FrameTime, ZoneVisit

UP = Line("up", (300, 450), (300, 50))  # Its right is the picture's.
FLAT = Line("flat", (50, 300), (600, 300))  # Its right is below it.
ROOM = Zone("room", [(200, 200), (400, 200), (400, 400), (200, 400)])


def person(x, y=350, width=30, height=80):
    return [max(x - width / 2, 0), max(y - height, 0), min(x + width / 2, 640), min(y, 480)]


def go(*places, step=5):
    """Return the x of each frame of a walk through `places`."""
    return [x for a, b in pairwise(places) for x in np.arange(a, b, math.copysign(step, b - a))]


def alone(xs, y=350):
    return [{} if x is None else {1: person(x, y)} for x in xs]


def union(*boxes):
    return [*np.min(boxes, 0)[:2], *np.max(boxes, 0)[2:]]


def decisions(frames, lines=(), zones=(), cut=math.inf):
    """Return each event after the frame that decided it."""
    counter, found = TrackCounter((480, 640), lines, zones), []
    for index, boxes in enumerate(frames):
        now = FrameTime(index, index / 10, (index + 1) / 10)
        found += [(index, event) for event in counter.update(now, boxes, boxes.values(), int(index >= cut))]
    return found + [(len(frames), event) for event in counter.finish()]


def sides(frames, line=UP, **options):
    return [event.direction for _, event in decisions(frames, [line], **options)]


def stays(frames, zone=ROOM, **options):
    return [(round(one.start, 2), round(one.end, 2)) for _, one in decisions(frames, zones=[zone], **options)]


def test_a_crossing_has_the_first_frame_beyond_the_line_and_is_decided_soon_after():
    assert decisions(alone(go(202, 402, 202)), [UP]) == [
        (23, Crossing(20, 2.0, "up", 1, "right")),
        (64, Crossing(61, 6.1, "up", 1, "left")),
    ]


def test_sides_are_as_seen_from_the_first_point():
    down = [{1: person(300, y)} for y in go(250, 350)]
    assert sides(down, FLAT) == ["right"]
    assert sides(down, Line("back", *FLAT.points[::-1])) == ["left"]


def test_only_the_feet_count_and_only_on_the_segment():
    assert sides(alone(go(200, 400), y=470)) == []
    around = [*alone(go(200, 400)), *({1: person(400, y)} for y in go(350, 470)), *alone(go(400, 200), y=470)]
    assert sides(around) == ["right"]


@pytest.mark.parametrize(("end", "expected"), [(400, ["right"]), (200, [])])
@pytest.mark.parametrize("seed", range(5))
def test_loitering_and_jitter_add_nothing(seed, end, expected):
    xs = [*go(200, 300), *(300 + 7 * np.sin(np.arange(300) / 8)), *go(300, end)]
    random = np.random.default_rng(seed)
    assert sides([{1: np.add(person(x), random.uniform(-4, 4, 4)).tolist()} for x in xs]) == expected


def test_one_who_loiters_from_first_to_last_has_not_crossed():
    assert sides(alone(300 - 9 * np.cos(np.linspace(0, 7 * math.pi, 200)))) == []


@pytest.mark.parametrize("hidden", [3, 30, 300])
def test_crossing_while_hidden_counts_once(hidden):
    assert sides(alone([*go(200, 270), *[None] * hidden, *go(340, 400)])) == ["right"]
    assert sides(alone([*go(200, 270), *[None] * hidden, *go(270, 200)])) == []


def test_two_ids_are_never_taken_for_one_object():
    assert sides([*alone(go(200, 280)), *[{}] * 8, *({2: person(x)} for x in go(320, 400))]) == []


@pytest.mark.parametrize("merged", [1, 2, 3])
@pytest.mark.parametrize(
    ("line", "first", "second"), [(UP, person(280), person(360)), (FLAT, person(300, 280), person(300, 350))]
)
def test_a_merge_and_a_split_add_nothing(merged, line, first, second):
    apart = [{1: first, 2: second}] * 10
    assert sides([*apart, *[{merged: union(first, second)}] * 100, *apart], line) == []


def test_someone_who_stays_merged_with_another_is_still_there():
    def merging(*there):
        waiting = person(there[-1] + 25)
        apart = [{1: person(x), 2: waiting} for x in go(*there, step=3)]
        return [*apart, *[{2: union(person(there[-1]), waiting)}] * 200, *apart[::-1]]

    assert sides(merging(200, 308)) == []
    assert stays(merging(141, 300)) == [(2, 28.6), (0, 30.6)]


def test_two_who_appear_as_one_and_part_have_not_crossed():
    above, below = person(300, 280), person(300, 350)
    parting = [{1: person(300, y), 2: below} for y in go(280, 100)]
    assert sides([*[{1: union(above, below)}] * 10, *parting], FLAT) == []
    left, right = person(260), person(325)
    parting = [{1: person(x), 2: left} for x in go(325, 500)]
    assert sides([*[{1: union(left, right)}] * 10, *parting]) == []


def test_hidden_legs_are_no_crossing():
    whole, top = person(300, 330), person(300, 280, height=30)
    assert sides([{1: top if 10 < index < 40 else whole} for index in range(60)], FLAT) == []


def test_one_wild_box_and_an_arm_at_the_edge_are_no_crossing():
    assert sides(alone([*[280] * 9, 330, *[280] * 9])) == []
    arm = [{1: [630, 270, 640, 285]}] * 3
    assert (
        sides(
            [*arm, *({1: person(x, y)} for x, y in zip(go(630, 530), go(340, 440), strict=True))],
            Line("low", (0, 300), (640, 300)),
        )
        == []
    )


def test_an_object_that_falls_in_two_as_it_crosses_counts_once():
    def parts(x):
        halves = {1: person(x, 310, height=40), 2: person(x, height=40)}
        return halves if 275 < x < 330 else {1: person(x)}

    assert sides([parts(x) for x in go(200, 400)]) == ["right"]
    assert len(stays([parts(x) for x in go(100, 500)])) == 1


def test_two_who_part_and_cross_side_by_side_are_two():
    pair = [{1: person(x, width=60)} for x in go(150, 250)]
    assert sides([*pair, *({1: person(x + 15), 2: person(x - 15)} for x in go(250, 400))]) == ["right"] * 2


def test_a_line_at_a_door_or_at_the_edge_of_the_frame():
    through_a_door = [*({1: person(300, y)} for y in go(400, 290, step=3)), *[{}] * 30]
    assert [(index, one.direction) for index, one in decisions(through_a_door, [FLAT])] == [(46, "left")]
    assert sides(through_a_door[::-1], FLAT) == ["right"]
    lorry = [{1: person(x, width=400)} for x in go(-190, 835, step=10)]
    assert [sides(lorry, Line("edge", (x, 480), (x, 0))) for x in (40, 600)] == [["right"]] * 2


WAYS = {
    "down": [{1: person(300, y)} for y in go(12, 560, step=12)],
    "right": [{1: person(x)} for x in go(-5, 650, step=12)],
}


@pytest.mark.parametrize("inset", [0, 1, 6, 20])
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("edge", ["top", "bottom", "left", "right"])
def test_a_line_along_the_frames_edge_counts_as_any_other(edge, inset, backwards):
    at = {"top": inset, "bottom": 480 - inset, "left": inset, "right": 640 - inset}[edge]
    line = Line(edge, (0, at), (640, at)) if edge in ("top", "bottom") else Line(edge, (at, 480), (at, 0))
    way = WAYS["down" if edge in ("top", "bottom") else "right"][:: -1 if backwards else 1]
    assert sides([{}, *way, {}], line) == ["left" if backwards else "right"]


def test_one_who_is_at_the_edge_when_the_footage_starts_or_ends_has_not_come_in_or_left():
    line, standing = Line("top", (0, 6), (640, 6)), [{1: person(300, 30)}] * 20
    assert sides(standing, line) == []
    assert sides([{}, *standing, *[{}] * 20, *standing, {}], line) == ["right", "left"] * 2


@pytest.mark.parametrize("bottom", [478, 479, 480, 600])
def test_a_zone_along_the_frames_edge_counts_as_any_other(bottom):
    zone = Zone("kerb", [(0, 465), (640, 465), (640, bottom), (0, bottom)])
    assert stays([*WAYS["down"], *[{}] * 20], zone) == [(3.8, 4.6)]
    assert stays(WAYS["down"][::-1], zone) == [(0, 0.8)]


def test_nothing_crosses_at_a_cut_or_out_of_the_picture():
    assert sides(alone([*go(200, 250), *go(350, 400)]), cut=10) == []
    assert sides(alone([*go(500, 650), *[None] * 20, *go(-10, 100)])) == []


def test_each_stay_is_a_visit():
    found = decisions(alone(go(102, 502, 102)), zones=[ROOM])
    assert [one for _, one in found] == [
        ZoneVisit("room", 1, 2.0, 6.0, 20),
        ZoneVisit("room", 1, pytest.approx(10.1), 14.1, 101),
    ]
    assert [index for index, _ in found] == [64, 144]


def test_a_visit_lasts_through_hiding_and_jitter_at_the_border():
    assert stays(alone([*go(102, 302), *[None] * 50, *go(302, 502)])) == [(2, 11)]
    assert stays(alone([*go(102, 202), *(200 + 9 * np.cos(np.arange(100) / 3)), *go(202, 502)])) == [(2, 16)]


def test_a_visit_ends_where_the_object_was_last_seen():
    assert stays(alone([*go(102, 302), *[None] * 200, *go(302, 312)])) == [(2, 4), (24, 24.2)]
    assert stays(alone(go(102, 502)), cut=40) == [(2, 4), (4, 6)]
    whole = Zone("all", [(0, 0), (640, 0), (640, 480), (0, 480)])
    assert stays(alone([*go(500, 650), *[None] * 20, *go(650, 500)]), whole) == [(0, 3), (5, 8)]


def test_standing_just_inside_or_in_a_narrow_zone_is_a_visit():
    assert stays(alone([*go(102, 202), *[202] * 50, *go(197, 102)])) == [(2, 7)]
    assert stays(alone(go(101, 401, step=2)), Zone("mat", [(200, 340), (210, 340), (210, 360), (200, 360)])) == [
        (5, 5.5)
    ]


def test_a_merge_with_someone_inside_is_no_visit():
    outside, inside = person(185), person(260)
    apart = [{1: outside, 2: inside}] * 10
    found = decisions([*apart, *[{1: union(outside, inside)}] * 30, *apart], zones=[ROOM])
    assert [one for _, one in found] == [ZoneVisit("room", 2, 0, 5, 0)]


def test_memory_does_not_grow_with_the_footage():
    counter, sizes = TrackCounter((480, 640), [UP]), []
    for index in range(2000):
        counter.update(FrameTime(index, index, index + 1), [1 + index // 10], [person(200 + 20 * (index % 10))])
        sizes += [len(pickle.dumps(counter))] if index % 500 == 499 else []
    assert max(sizes) < 1.1 * min(sizes)


def test_clean_tracks_count_as_in_supervision():
    sv, random = pytest.importorskip("supervision"), np.random.default_rng(0)
    turns, frames = random.uniform(0, 2 * math.pi, 12), []
    for index in range(240):  # Each goes to and fro on a straight way through the middle, where the shapes are.
        reach = 150 * np.cos((index + 0.3) * math.pi / 60 + math.pi * np.arange(12))
        places = zip(320 + reach * np.cos(turns), 270 + reach * np.sin(turns), strict=True)
        frames.append({number: person(x, y, 10, 20) for number, (x, y) in enumerate(places, 1)})
    lines = [Line("a", (330, 230), (340, 330)), Line("b", (380, 250), (250, 240)), Line("c", (270, 250), (340, 320))]
    corners = np.array([(250, 200), (380, 220), (400, 330), (320, 310), (240, 340)])
    feet = [sv.Position.BOTTOM_CENTER]
    peers = [sv.LineZone(*(sv.Point(*point) for point in line.points), feet) for line in lines]
    polygon, inside = sv.PolygonZone(corners, feet), []
    for boxes in frames:
        detections = sv.Detections(np.array([*boxes.values()]), tracker_id=np.array([*boxes]))
        inside.append(polygon.trigger(detections))
        for peer in peers:
            peer.trigger(detections)
    events = [event for _, event in decisions(frames, lines, [Zone("z", corners)])]
    for line, peer in zip(lines, peers, strict=True):
        ours = [one.direction for one in events if isinstance(one, Crossing) and one.line == line.name]
        assert (ours.count("left"), ours.count("right")) == (peer.in_count, peer.out_count) != (0, 0)
    visits = [one for one in events if isinstance(one, ZoneVisit)]
    assert len(visits) == (np.diff(np.array(inside, int), axis=0) > 0).sum()
    seconds = sum(one.seconds for one in visits)
    assert seconds == pytest.approx(np.sum(inside) / 10, rel=0.02)  # Its zone is drawn in pixels, and has the border's.
    places = [((x1 + x2) / 2, y2) for boxes in frames for x1, _, x2, y2 in boxes.values()]
    assert seconds == pytest.approx(Outline(corners).contains_points(places).sum() / 10)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Line("a", (1, 1), (1, 1)), "two different points"),
        (lambda: Line("a", (1, 1), (math.nan, 1)), "coordinates in pixels"),
        (lambda: Line("a", 1, 2), "pairs of X and Y"),
        (lambda: Line(" ", (1, 1), (2, 2)), "expected a name"),
        (lambda: Zone("a", [(0, 0), (9, 9)]), "at least three"),
        (lambda: Zone("a", [(0, 0), (9, 9), (9, 0), (0, 9)]), "edges cross"),
        (lambda: TrackCounter((480, 640), [UP, UP]), "2 lines are named up"),
        (lambda: TrackCounter((480, 640), [ROOM]), "each line as a torchsal.Line"),
        (lambda: TrackCounter((48, 64), [], [ROOM]), "the zone room lies outside the frame, which is 64x48"),
    ],
)
def test_bad_shapes(make, message):
    with pytest.raises(ValueError, match=message):
        make()
