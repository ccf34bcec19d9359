from functools import partial

from PIL import Image

from tests.cli.support import contents, rows
from torchsal.cli import demo
from torchsal.synthetic import render_clip


def test_the_demo_runs_again_in_its_own_folder_but_not_in_others(cli, tmp_path, clip, monkeypatch):
    monkeypatch.setattr(demo, "render_crossing", partial(render_clip, 10, (96, 128)))
    first = cli("demo")
    folder = tmp_path / "torchsal-demo"
    assert first.code == 0
    assert 0.8 < float(first.out.split()[2]) < 1
    assert "torchsal-demo/strip.png" in first.out
    assert (folder / "report.html").as_uri() in first.out
    assert Image.open(folder / "strip.png").size == (5 * 132, 3 * 100)
    assert len(rows(folder)) == 10
    assert cli("demo") == first

    cli("run", clip, "-o", "out")
    before = contents(tmp_path / "out")
    assert "not empty" in cli("demo", "-o", "out").error()
    assert contents(tmp_path / "out") == before
