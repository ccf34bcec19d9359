"""The pages and the videos in Chromium and in Firefox."""

import csv
import os
import re

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

from tests.cli import browsers, double
from tests.cli.report_page import VIDEO, Report, open_in_frame
from tests.cli.support import scene
from tests.cli.walks import walk, without_cuts
from tests.io.footage import write_folder, write_video
from torchsal import Zone
from torchsal.cli import main
from torchsal.results.report import html
from torchsal.results.report.events import ReportEvents
from torchsal.results.report.timeline import Timeline

NAME = """=it's <img src=x onerror="document.title=1"> $(touch x) `a` \\ !* 猫"""
LONG = "W" * 90
NOTICE = "Frames were skipped, so <b>counts</b> may be too low."
PARTS = ["report.html", "report #2.html"]
SQUARE = (60, 10), (90, 10), (90, 40), (60, 40)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with getattr(browsers, request.param)() as driver:
        driver.set_window_size(1300, 1000)
        yield driver


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Return a report with long names and notices, from 1.6 to 9.6 s. Its lists hold 20 of 25 walkers, 0.32 s apart."""
    folder = tmp_path_factory.mktemp("page")
    write_folder(folder / LONG, walk([*range(8, 72, 8)] * 30), [f"{LONG}{index:03}.png" for index in range(240)])
    shapes = "--line", f"{LONG}=40,48,40,0", "--zone", f"{LONG}=20,0,96,0,96,48,20,48"

    def write_page(*arguments, **values):
        html.write_page(*arguments, **values | {"notices": [NOTICE], "other_pages": PARTS})

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        double.install(patch.setattr)
        patch.setattr("torchsal.results.report.run_report.write_page", write_page)
        patch.setattr(Timeline, "MAX_ROWS", 20)
        patch.setattr(ReportEvents, "MAX_ROWS", 20)
        patch.chdir(folder)
        main(["run", LONG, "-o", "out", "--save", "report", "--fps", "25", "--start", "1.6", *shapes])
    return folder / "out/report.html"


@pytest.fixture
def report(browser, page, tmp_path):
    """Return the shared page, open at a path of its own so that it has no other test's edits."""
    return Report(browser, copy_of(page, tmp_path))


def copy_of(page, folder):
    (folder / page.name).write_bytes(page.read_bytes())
    return folder / page.name


def drawn(report):
    """Return the words that come after the shared page's own options."""
    words = report.words()
    return words[words.index(f"{LONG}=20,0,96,0,96,48,20,48") + 1 :]


def test_drawing_gives_a_whole_command_that_runs(browser, cli, tmp_path, monkeypatch):
    without_cuts(monkeypatch)
    clip, out = tmp_path / "-a b's #1 %20+&.mp4", tmp_path / "my $results"
    write_video(clip, walk([*range(0, 70, 2), *range(70, 0, -2)]))
    Image.fromarray(np.pad(np.full((4, 4), 255, np.uint8), [(0, 44), (0, 92)])).save(tmp_path / "a mask.png")
    given = "--save", "report", "--start", "0.2", "--partial", "--ignore", "a mask.png", "--line", "old=1,1,9,9"
    assert cli("run", f"./{clip.name}", "-o", out.name, *given).code == 0
    report = Report(browser, out / "report.html")
    kept = ["--save", "report", "--start", "0.2", "--partial", "--ignore", str(tmp_path / "a mask.png")]
    start = ["torchsal", "run", str(clip), "-o", str(out), "--overwrite", *kept]
    assert report.words() == [*start, "--line", "old=1,1,9,9"]

    report.find("#edits li:last-child .remove").click()
    report.find("[value=line]").click()
    report.find("#name").send_keys(NAME)
    report.drag("line", (40, 46), (40, 2))
    report.click("line", (20, 46), (20, 2))
    report.click("zone", (60, 2), (94, 2), (94, 46), (60, 46), (60, 2))
    report.click("zone", (5, 5), (15, 5))
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    report.drag("zone", (12, 12), (2, 2))
    shapes = ["--line", f"{NAME}=40,46,40,2", "--line", "line1=20,46,20,2"]
    shapes += ["--zone", "zone1=60,2,94,2,94,46,60,46", "--zone", "zone2=2,2,12,2,12,12,2,12"]
    assert (words := report.words()) == [*start, *shapes]

    monkeypatch.chdir("/")
    assert cli(*words[1:]).code == 0
    with (out / "counts.csv").open(encoding="utf-8") as file:
        totals = {row["name"]: row["total"] for row in csv.DictReader(file)}
    assert totals == {f"'{NAME}": "2", "line1": "2", "zone1": "1", "zone2": "0"}
    report = Report(browser, out / "report.html")
    assert report.words() == words
    assert report.find("#lines td").text == NAME
    assert NAME in report.find("#drawing").get_property("textContent")
    assert browser.title == f"{clip.name} · torchsal"
    for selector, time in (("#crossings", 0.32), ("#visits", 1.12), ("#activity", 0.2)):
        report.find(f"{selector} button").click()
        assert report.video_state()[1] + 0.2 == pytest.approx(time, abs=0.005)


def test_clicks_and_boxes_give_hints_on_the_frame_that_is_shown(browser, cli, tmp_path):
    write_video(tmp_path / "a.mov", scene(12, 47, 66)[0], pixels="yuv444p10le", audio="pcm_s16le")
    cli("run", "a.mov", "-o", "out", "--save", "report,counts", "--line", "a=1,1,9,9")
    report = Report(browser, tmp_path / "out/report.html", (66, 47))
    report.find("#edits .remove").click()
    report.find("#shots tr:last-child button").click()
    assert report.video_state() == [66, pytest.approx(0.32, abs=0.005)]
    report.click("keep", (43.5, 20.5))
    report.find("#forward").click()
    report.video_state()
    report.click("drop", (0.5, 46.5))
    report.find("[value=add]").click()
    report.find("#object").send_keys("2")
    report.drag("add", (30, 30), (10, 5))
    report.drag("ignore", (50, 2), (68, 9))
    hints = ["--keep", "8:43,20", "--drop", "9:0,46", "--add", "2=9:10,5,30,30", "--ignore", "50,2,66,9"]
    assert report.words()[6:] == ["--save", "report", *hints]

    report.find("#copy").click()
    report.find("[value=line]").click()
    report.find("#name").send_keys(Keys.CONTROL, "v")
    assert report.find("#name").get_property("value") == report.find("#command").get_property("value")


def test_the_videos_play(browser, cli, tmp_path):
    write_video(tmp_path / "a.mov", scene(12, 47, 66)[0], pixels="yuv444p10le", audio="pcm_s16le")
    cli("run", "a.mov", "-o", "out", "--save", "report,overlay,cutout,clips")
    report = Report(browser, tmp_path / "out/report.html")
    for name in ("overlay.mp4", "cutout.webm", "clips/0001.mp4"):
        browser.execute_script(VIDEO + "video.src = arguments[0]", name)
        report.video_state()
        report.find("#shots tr:last-child button").click()
        assert report.video_state() == [66, pytest.approx(0.32, abs=0.005)]


def test_without_a_tool_a_click_plays_or_pauses(report):
    for is_paused in (False, True):
        report.find("#stage").click()
        assert report.is_paused() == is_paused
    for put_down in (
        lambda: report.click(""),
        lambda: report.press(Keys.ESCAPE),
        lambda: report.press(Keys.ENTER, "k"),
    ):
        report.click("keep")
        put_down()
        was_paused = report.is_paused()
        report.find("#stage").click()
        assert report.is_paused() != was_paused
    assert drawn(report) == []


def test_every_tool_works_by_keyboard(report):
    """The crosshair starts at 48,24, and an arrow moves it by 2 pixels."""
    report.tab_to("#stage")
    assert report.focused().value_of_css_property("outline-style") == "solid"
    report.press(" ")
    assert not report.is_paused()
    report.tab_to("#seek")
    report.press(Keys.END, Keys.HOME)
    report.tab_to("[name=tool]")
    report.press(Keys.RIGHT, Keys.ENTER, Keys.LEFT, Keys.SHIFT + Keys.UP)
    assert report.find(".crosshair").text == "46,23"
    assert "Enter clicks" in report.find("#keys").text
    report.press(Keys.ENTER, "d", ".", Keys.DOWN * 14, Keys.ENTER)
    report.press("a", Keys.SHIFT + Keys.ENTER, Keys.UP * 4, Keys.LEFT * 3, Keys.ENTER, "n", "7", Keys.ENTER)
    report.press("i", Keys.ENTER, Keys.UP * 5, Keys.LEFT * 5, Keys.ENTER)
    report.press("l", Keys.ENTER, Keys.UP * 10, Keys.ENTER, "n", "kid", Keys.ENTER)
    report.press("z", Keys.ENTER, Keys.RIGHT * 5, Keys.ENTER, Keys.UP * 2, Keys.ENTER, Keys.BACKSPACE)
    report.press(Keys.DOWN * 7, Keys.ENTER, Keys.ENTER)
    hints = ["--keep", "40:46,23", "--drop", "41:46,47", "--add", "7=41:40,40,46,48", "--ignore", "30,30,40,40"]
    assert drawn(report) == [*hints, "--line", "kid=30,30,30,10", "--zone", "zone1=30,10,40,10,40,20"]

    report.press(Keys.BACKSPACE)
    report.tab_to("#edits li:nth-child(3) .remove")
    report.press(Keys.ENTER, Keys.ENTER)
    assert drawn(report) == [*hints[4:], "--line", "kid=30,30,30,10"]
    report.press(Keys.ESCAPE, Keys.BACKSPACE * 5)
    assert drawn(report) == []  # The run's own options stay.


def test_a_timeline_row_goes_to_its_first_frame(report):
    def middle(element):
        script = "const box = arguments[0].getBoundingClientRect(); return box.left + box.width / 2"
        return report.browser.execute_script(script, element)

    row = report.all(".row")[2]
    row.click()
    assert report.find("#clock").text == "2.24 s, frame 56"
    span = row.find_element("css selector", ".span")
    assert middle(report.find("#timeline .playhead")) == pytest.approx(middle(span) - span.rect["width"] / 2, abs=2)
    report.press(Keys.DOWN, Keys.ENTER)
    assert report.find("#clock").text == "2.56 s, frame 64"
    report.press(Keys.END, Keys.ENTER, Keys.TAB)
    assert report.find("#clock").text == "7.68 s, frame 192"
    assert report.focused() == report.find("#anchors button")

    assert [tick.text for tick in report.all(".tick")] == ["2 s", "4 s", "6 s", "8 s"]
    report.find(".ruler .strip").click()
    assert report.video_state()[1] == pytest.approx(4, abs=0.05)


def test_every_jump_pauses(report):
    for selector in (".row", ".ruler .strip", "#crossings button", ".bars", "#confidence", "#anchors button", "#seek"):
        report.find("#play").click()
        assert not report.is_paused()
        report.find(selector).click()
        assert report.is_paused(), selector


def test_an_unfinished_shape_looks_so_and_is_named_beside_the_command(report):
    report.click("zone", *SQUARE)
    report.click("line", (10, 10))
    report.click("")
    outline = report.find("#drawing .unfinished.zone polyline")
    assert outline.value_of_css_property("fill") == "none" != outline.value_of_css_property("stroke-dasharray")
    assert re.findall(r"The (\w+) is unfinished", report.find("#unfinished").text) == ["zone", "line"]
    report.find("#copy").click()
    assert (report.find("#copied").text, drawn(report)) == ("Copied without the unfinished zone and line.", [])

    report.find("#unfinished p:last-child button").click()
    report.find("#unfinished button").click()
    report.find("#copy").click()
    assert (report.find("#copied").text, report.find("#unfinished").text, report.all(".unfinished")) == (
        "Copied.",
        "",
        [],
    )
    assert drawn(report) == ["--zone", "zone1=60,10,90,10,90,40,60,40"]


def test_a_zone_whose_edges_cross_is_refused(report):
    report.click("zone", (60, 10), (90, 10), (60, 40), (90, 40), (60, 10))
    assert "edges cross" in report.find("#refusal").text
    assert drawn(report) == []
    report.press(Keys.BACKSPACE)
    report.click("zone", (60, 10))
    assert (report.find("#refusal").text, drawn(report)) == ("", ["--zone", "zone1=60,10,90,10,60,40"])


def test_the_page_accepts_the_zones_that_the_command_does(report):
    def is_accepted(corners):
        try:
            return bool(Zone("a", corners))
        except ValueError:
            return False

    random = np.random.default_rng(0)
    outlines = [random.integers(0, 5, (count, 2)) for count in [3, 4, 5, 6] * 300]
    # A click on the corner before closes the zone, so the page never has one corner twice in a row.
    outlines = [one.tolist() for one in outlines if (one != np.roll(one, 1, axis=0)).any(axis=1).all()]
    accepted = report.browser.execute_script("return arguments[0].map(isSimplePolygon)", outlines)
    assert accepted == [is_accepted(one) for one in outlines]


def test_a_name_applies_before_during_and_after_drawing(report):
    report.drag("line", (10, 40), (10, 10))
    report.find("#name").send_keys(NAME)
    report.drag("line", (20, 40), (20, 10))
    report.find("#name").send_keys("door", Keys.ENTER)
    report.find("#name").send_keys("gate")
    report.drag("line", (30, 40), (30, 10))
    report.click("zone", *SQUARE[:3])
    report.find("#name").send_keys("lawn")
    report.click("zone", SQUARE[0])
    names = [NAME, "door", "gate", "lawn"]
    assert [word.rpartition("=")[0] for word in drawn(report)[1::2]] == names

    report.find("[aria-label='Rename gate']").click()
    report.press("door")
    assert report.find("#refusal").text == "Another line is named door, so this one is still gate."
    assert drawn(report)[5] == "gate=30,40,30,10"
    report.press("way")
    assert (report.find("#refusal").text, drawn(report)[5]) == ("", "doorway=30,40,30,10")


def test_a_name_that_is_typed_straight_after_drawing_picks_no_tool(report):
    report.drag("line", (10, 40), (10, 10))
    report.press("lane 1", Keys.ENTER)
    assert drawn(report) == ["--line", "lane 1=10,40,10,10"]
    report.press("z")
    assert report.find("[name=tool][value=zone]").is_selected()


def test_taking_back_a_move_or_a_new_name_restores_the_line_of_the_run(report):
    before = report.words()
    report.click("line")
    report.find("#name").send_keys(LONG)
    report.drag("line", (10, 40), (10, 10))
    assert f"{LONG}=40,48,40,0" not in report.words()
    report.press(Keys.BACKSPACE)
    assert report.words() == before
    report.find(f"[aria-label='Rename {LONG}']").click()
    report.press("door", Keys.ENTER)
    assert "door=40,48,40,0" in report.words()
    report.press(Keys.BACKSPACE)
    assert report.words() == before


def test_edits_outlast_a_reload_until_they_are_cleared(report):
    address = report.browser.current_url
    report.drag("line", (10, 40), (10, 10))
    report.click("zone", *SQUARE)
    report.reload()
    assert drawn(report) == ["--line", "line1=10,40,10,10"]
    assert report.find("[name=tool]").is_selected()
    report.browser.get("about:blank")
    report.browser.get(address)
    assert drawn(report) == ["--line", "line1=10,40,10,10"]
    assert "The zone is unfinished" in report.find("#unfinished").text
    report.find("#clear").click()
    report.reload()
    assert (drawn(report), report.find("#unfinished").text, report.find("#clear").is_displayed()) == ([], "", False)


@pytest.mark.parametrize("differs_by", ["date", "options"])
def test_another_report_at_the_same_path_has_no_edits(report, tmp_path, differs_by):
    report.drag("line", (10, 40), (10, 10))
    path = tmp_path / "report.html"
    written = path.stat().st_mtime + 5 * (differs_by == "date")
    if differs_by == "options":
        path.write_bytes(path.read_bytes().replace(b'"text": "report"', b'"text": "report,tracks"'))
    os.utime(path, (written, written))
    report.reload()
    assert drawn(report) == []


def test_edits_outlast_a_reload_where_storage_is_refused(browser, page, tmp_path):
    refusal = b"Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"
    path = tmp_path / page.name
    path.write_bytes(page.read_bytes().replace(b"<head>", b"<head><script>%s</script>" % refusal))
    report = Report(browser, path)
    report.find("#stage").send_keys("k", Keys.ENTER)
    report.reload()
    assert drawn(report) == ["--keep", "40:48,24"]


def test_a_list_says_how_much_of_it_is_shown(report):
    for box, total in (("div:has(> #crossings)", "p:has(+ * > #crossings)"), ("#timeline", "p:has(+ #timeline)")):
        note = report.find(f"{box} + .in-view")
        assert report.find(total).text.startswith("Shown: 20 of 25.")
        assert re.fullmatch(r"In view: (row 1|rows 1 to \d) of 20\.", note.text)
        sign = "return getComputedStyle(arguments[0], '::after').content"
        assert "Scroll for more" in report.browser.execute_script(sign, report.find(box))
        report.find(f"{box} button").send_keys(Keys.END)
        report.wait(lambda note=note: note.text.endswith(" 20 of 20."))
        assert report.browser.execute_script(sign, report.find(box)) == "none"
    assert report.find("#paths + figcaption").text.endswith("Shown: 20 of 25.")
    assert report.find("#command").get_property("scrollHeight") <= report.find("#command").get_property("clientHeight")


def test_no_page_scrolls_sideways_on_a_phone(browser, page, cli, tmp_path):
    overflow = "return document.documentElement.scrollWidth - document.documentElement.clientWidth"
    open_in_frame(browser, copy_of(page, tmp_path), 360)
    Report(browser).find("#stage").send_keys("l", Keys.ENTER, Keys.UP * 5, Keys.ENTER, "z", Keys.ENTER, "n", LONG)
    assert browser.execute_script(overflow) == 0

    for folder in ("truth", LONG):
        write_folder(tmp_path / folder / LONG, scene(3)[1])
    assert cli("eval", LONG, "truth", "--save", "report").code == 0
    open_in_frame(browser, tmp_path / LONG / "eval.html", 360)
    assert browser.execute_script(overflow) == 0
    assert browser.find_element("css selector", ".in-view").text == "Scroll sideways for more columns."


def test_notices_and_earlier_parts_are_shown(report, tmp_path):
    assert report.find("h1 + .notice").text == report.find("h2 + .notice:has(~ * #lines)").text == NOTICE
    assert "one part of the recording, and torchsal.json and counts.csv have the totals" in report.find("#parts").text
    links = [(link.text, link.get_property("href")) for link in report.all("#parts a")]
    assert links == [(name, (tmp_path / name).as_uri()) for name in PARTS]
