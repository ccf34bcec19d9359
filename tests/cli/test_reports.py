"""The pages, as written."""

import base64
import io
import math
from html.parser import HTMLParser

import av
import numpy as np
import pytest

from tests.cli.support import scene
from tests.cli.walks import walk, without_cuts
from tests.io.footage import write_folder, write_video
from torchsal.results.record import Detection
from torchsal.results.report import run_report
from torchsal.results.report.heat_map import HeatMap
from torchsal.results.report.timeline import Timeline

NAME = '<img src=x onerror=alert(1)> "a" & {{ b }} 猫'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        assert all(one[key].startswith(("data:", "#")) for _, one in self.tags for key in ("src", "href") if key in one)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def all(self, tag, kind=None):
        return [one for name, one in self.tags if name == tag and kind in (None, one.get("class"))]

    def jumps(self):
        return [float(one["data-time"]) for one in self.all("button") if "data-time" in one]


def test_the_page_of_a_run(cli, tmp_path):
    write_folder(tmp_path / NAME, scene()[0], [f"{NAME}{index}.png" for index in range(12)])
    assert cli("run", NAME, "-o", "out", "--save", "report", "--fps", 10).code == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "torchsal.json"}
    page = Page(tmp_path / "out/report.html")
    assert NAME in page.texts
    assert "64x48, 1.20 s. An object was found in 11 of 12 frames." in page.texts
    assert page.jumps() == pytest.approx([0, 1.2, 0, 0.8, 0, 0.5, 1, 0, 0.8])  # Activity, objects, anchors and shots.
    assert page.texts[page.texts.index(f"{NAME}8") :][:4] == [f"{NAME}8", "0.80 s", "4", "0.52"]
    assert page.texts[page.texts.index(f"{NAME}8") - 1] == "1"  # The second shot, as in tracks.csv.
    assert [len(page.all(*what)) for what in (["img"], ["path", "mark"], ["path", "cut"])] == [5, 3, 1]
    assert [(one["x"], one["width"]) for one in page.all("rect", "span")] == [
        ("0.0", "500.0"),
        ("583.3", "83.3"),
        ("666.7", "333.3"),
    ]
    assert (len(page.all("img", "thumbnail")), len({one["style"] for one in page.all("rect", "span")})) == (2, 2)
    assert page.all("polyline", "main")[0]["points"].startswith("0.0,0 83.3,500 166.7,667")
    with av.open(io.BytesIO(base64.b64decode(page.all("video")[0]["src"].partition(",")[2]))) as container:
        assert len(list(container.decode(video=0))) == 12


def test_a_long_run_has_a_bounded_page_that_keeps_its_dips(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(run_report, "CURVE_POINTS", 20)
    write_video(tmp_path / "long.mp4", scene(160)[0])
    cli("run", "long.mp4", "-o", "out", "--save", "report")
    page = Page(tmp_path / "out/report.html")
    assert page.jumps()[2 + len(page.all("button", "row")) :][:8] == pytest.approx([0.8 * n for n in range(8)])
    assert len(page.all("figure")) == 2 + 8
    assert [point.split(",")[1] for point in page.all("polyline", "main")[0]["points"].split()] == ["875"] * 21


def test_the_page_shows_what_was_counted(cli, tmp_path, monkeypatch):
    without_cuts(monkeypatch)
    write_folder(tmp_path / "walk", walk([*range(0, 70, 2), *range(70, 0, -2)]))
    name = f"</script>{NAME}"
    shapes = "--line", f"{name}=40,48,40,0", "--zone", f"{name}=61,0,96,0,96,48,61,48"
    assert cli("run", "walk", "-o", "out", "--save", "report", "--fps", 10, *shapes).code == 0
    page = Page(tmp_path / "out/report.html")
    line, zone = (
        place for place, text in enumerate(page.texts[: page.texts.index("Counts over time")]) if text == name
    )
    assert page.texts[line + 1 :][:3] == ["2", "1", "1"]
    assert page.texts[zone + 1 :][:3] == ["1", "1.50 s", "1.50 s"]
    assert page.jumps()[:6] == pytest.approx([1.8, 5.3, 2.8, 4.3, 0, 7])
    assert (len(page.all("script")), len(page.all("img", "thumbnail"))) == (1, 1)
    assert not any("onerror" in attributes for _, attributes in page.tags)
    assert [one["x"] for one in page.all("rect", "down")] == ["250.0"]  # The 16th bar of 60 holds 1.8 of 7 seconds.
    path = [point.split(",") for point in page.all("polyline", "path")[0]["points"].split()]
    assert ({y for _, y in path}, path[0][0], max(int(x) for x, _ in path)) == ({"30"}, "5", 75)
    assert str(tmp_path) not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_the_heat_map_is_the_time_under_a_box():
    heat, expected = HeatMap((40, 60)), np.zeros((40, 60))
    for frame in range(600):
        x, y = frame % 51, frame % 31
        heat.add([Detection(1, [x, y, x + 10, y + 10], 100, 1.0)] if frame % 7 else [], 0.1)
        expected[y : y + 10, x : x + 10] += 0.1 * bool(frame % 7)
    assert heat.seconds() == pytest.approx(expected)


def test_the_heat_map_counts_a_cell_once_a_frame():
    heat = HeatMap((1080, 1920))
    boxes = [0, 0, 500, 500], [300, 300, 805, 800], [805, 300, 1920, 1080]  # Two overlap, and two only share cells.
    for _ in range(500):
        heat.add([Detection(number, box, 100, 1.0) for number, box in enumerate(boxes, 1)], 0.04)
    assert np.unique(heat.seconds()).tolist() == [0, 20]


@pytest.mark.parametrize(
    ("start", "end", "ticks"),
    [(0, 20, [0, 5, 10, 15, 20]), (0.3, 0.34, [0.3, 0.31, 0.32, 0.33, 0.34]), (3601, 7200, [4000, 5000, 6000, 7000])],
)
def test_the_time_axis_has_a_few_round_times(start, end, ticks):
    assert Timeline((100, 100)).ticks(start, end) == ticks


def test_a_timeline_stays_small_and_counts_every_object(monkeypatch):
    monkeypatch.setattr(Timeline, "MAX_ROWS", 3)
    timeline = Timeline((100, 100))
    for frame in range(5000):
        x = 45 + 40 * math.sin(frame / 9)
        objects = [Detection(number, [x, 0, x + 9, 9], 81, 1.0) for number in (1, 2 + frame // 500)]
        timeline.add(objects, frame, frame + 1)
    assert (timeline.count, len(timeline.rows), timeline.rows[1].spans) == (11, 3, [[0, 5000]])
    assert 20 < len(timeline.rows[1].path) <= Timeline.MAX_POINTS


def test_the_page_of_an_evaluation(cli, tmp_path):
    _, truth = scene()
    for name, wrong in (("good", []), (NAME, [4])):
        masks = truth.copy()
        masks[wrong] = False
        write_folder(tmp_path / "truth" / name, truth)
        write_folder(tmp_path / "results" / name, masks)
    assert cli("eval", "results", "truth", "--save", "report").code == 0
    page = Page(tmp_path / "results/eval.html")
    assert next(text for text in page.texts if ", frame" in text) == f"{NAME}, frame 00004; the clip's J is 0.900"
    assert (len(page.all("img")), len(page.all("polyline"))) == (2, 3)
    assert any(text.endswith("Shown: 2 of 2.") for text in page.texts)
