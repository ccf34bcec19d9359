"""The pages, as written and in a real browser."""

import base64
import io
import os
import shutil
import subprocess
import threading
from html.parser import HTMLParser

import av
import pytest

from tests.cli.support import scene
from tests.io.footage import write_folder, write_video
from torchsal.results import report

NAME = '<img src=x onerror=alert(1)> "a" & {{ b }} 猫'
PROBE = """<script>
video.onerror = () => console.log(`STATE ${video.error.message}`);
video.onseeked = () => {
  const box = video.getBoundingClientRect(), scale = Math.min(box.width / 66, box.height / 47);
  const place = {clientX: box.left + box.width / 2 + 10.5 * scale, clientY: box.top + box.height / 2 - 3 * scale};
  video.dispatchEvent(new MouseEvent("click", place));
  console.log(`STATE ${video.videoWidth} wide at ${video.currentTime.toFixed(2)}: ${hint.value}.`);
};
video.onloadeddata = () => document.querySelectorAll("td button")[1].click();
video.load();
</script>"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        assert all(one[key].startswith("data:") for _, one in self.tags for key in ("src", "href") if key in one)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def all(self, tag, kind=None):
        return [one for name, one in self.tags if name == tag and kind in (None, one.get("class"))]


def test_the_page_of_a_run(cli, tmp_path):
    write_folder(tmp_path / NAME, scene()[0], [f"{NAME}{index}.png" for index in range(12)])
    assert cli("run", NAME, "-o", "out", "--save", "report", "--fps", 10).code == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "torchsal.json"}
    page = Page(tmp_path / "out/report.html")
    assert NAME in page.texts
    assert "64x48, 1.20 s. An object was found in 11 of 12 frames." in page.texts
    assert [one["data-time"] for one in page.all("button")] == ["0.0", "0.5", "1.0", "0.0", "0.8"]
    assert page.texts[page.texts.index(f"{NAME}8") :][:4] == [f"{NAME}8", "0.80 s", "4", "0.52"]
    assert page.texts[page.texts.index(f"{NAME}8") - 1] == "1"  # The second shot, as in tracks.csv.
    assert [len(page.all(*what)) for what in (["img"], ["path", "mark"], ["path", "cut"])] == [5, 3, 1]
    assert [(one["x"], one["width"]) for one in page.all("rect")] == [
        ("0.0", "500.0"),
        ("583.3", "83.3"),
        ("666.7", "333.3"),
    ]
    assert (len(page.all("img", "thumbnail")), len({one["style"] for one in page.all("rect")})) == (2, 2)
    assert page.all("polyline")[0]["points"].startswith("0.0,0 83.3,500 166.7,667")
    with av.open(io.BytesIO(base64.b64decode(page.all("video")[0]["src"].partition(",")[2]))) as container:
        assert len(list(container.decode(video=0))) == 12


def test_a_long_run_has_a_bounded_page_that_keeps_its_dips(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "CURVE_POINTS", 20)
    write_video(tmp_path / "long.mp4", scene(160)[0])
    cli("run", "long.mp4", "-o", "out", "--save", "report")
    page = Page(tmp_path / "out/report.html")
    assert [float(one["data-time"]) for one in page.all("button")[:8]] == pytest.approx([0.8 * n for n in range(8)])
    assert len(page.all("figure")) == 8
    assert [point.split(",")[1] for point in page.all("polyline")[0]["points"].split()] == ["875"] * 21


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


@pytest.mark.parametrize("source", [None, "overlay.mp4", "cutout.webm"])
def test_the_videos_play_in_a_browser(cli, tmp_path, source):
    browser = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    write_video(tmp_path / "a.mov", scene(12, 47, 66)[0], pixels="yuv444p10le", audio="pcm_s16le")
    cli("run", "a.mov", "-o", "out", "--save", "report,overlay,cutout")
    page = tmp_path / "out/report.html"
    swap = f"<script>video.src = '{source}'</script>" if source else ""
    page.write_text(page.read_text(encoding="utf-8") + swap + PROBE, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync enable-logging=stderr"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", page.as_uri()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        watchdog = threading.Timer(120, process.terminate)
        watchdog.start()
        state = next((line for line in process.stderr if "STATE" in line), "no answer")
        watchdog.cancel()
        process.terminate()
        process.communicate()
    assert "STATE 66 wide at 0.32: --keep 8:43,20." in state
