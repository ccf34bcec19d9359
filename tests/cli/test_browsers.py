"""The report and the videos in Chromium and in Firefox."""

import csv
import shlex
import subprocess

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.cli import browsers
from tests.cli.support import scene
from tests.cli.walks import walk, without_cuts
from tests.io.footage import write_video

NAME = """=it's <img src=x onerror="document.title=1"> $(touch x) `a` \\ !* 猫"""
VIDEO = "const video = document.querySelector('video');"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with getattr(browsers, request.param)() as driver:
        driver.set_window_size(1300, 1000)
        yield driver


class Report:
    """A report of frames that are `size` wide and high, as a user handles it."""

    def __init__(self, browser, path, size=(96, 48)):
        self.browser, self.size = browser, size
        browser.get(path.as_uri())
        self.video_state()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def video_state(self):
        """Wait for a picture, and return its width and its time."""
        script = VIDEO + "return video.readyState > 1 && !video.seeking && [video.videoWidth, video.currentTime]"
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.browser.execute_script(script))

    def move(self, actions, x, y):
        stage = self.find("#stage")
        offsets = ((x / self.size[0] - 0.5) * stage.rect["width"], (y / self.size[1] - 0.5) * stage.rect["height"])
        return actions.move_to_element_with_offset(stage, *map(round, offsets))

    def click(self, tool, *places):
        self.find(f"[value={tool}]").click()
        for place in places:
            self.move(ActionChains(self.browser, 0), *place).click().perform()

    def drag(self, tool, start, end):
        self.find(f"[value={tool}]").click()
        self.move(self.move(ActionChains(self.browser, 0), *start).click_and_hold(), *end).release().perform()

    def words(self):
        """Return the command's words as a real shell reads them."""
        command = self.find("#command").get_property("value")
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[:-1]
        assert words == shlex.split(command)
        return words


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

    report.find("#edits li:last-child button").click()
    report.find("[value=line]").click()
    report.find("#name").send_keys(NAME)
    report.drag("line", (40, 46), (40, 2))
    report.click("line", (20, 46), (20, 2))
    report.click("zone", (60, 2), (94, 2), (94, 46), (60, 46), (60, 2))
    report.click("zone", (5, 5), (15, 5))
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    report.drag("zone", (12, 12), (2, 2))
    drawn = ["--line", f"{NAME}=40,46,40,2", "--line", "line1=20,46,20,2"]
    drawn += ["--zone", "zone1=60,2,94,2,94,46,60,46", "--zone", "zone2=2,2,12,2,12,12,2,12"]
    assert (words := report.words()) == [*start, *drawn]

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
    report.find("#edits button").click()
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
