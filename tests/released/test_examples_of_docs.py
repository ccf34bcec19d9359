"""Every Python example of a release's docs and of today's, and every command that a release's docs show."""

import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
import torch
from torchvision.models import optical_flow

import torchsal
from tests.io.footage import write_folder, write_video
from tests.scenes import fit, moving
from torchsal.cli import main
from torchsal.export import export_model

ROOT = Path(__file__).parents[2]
PRETRAINED = "pretrained models"


def examples(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def pages():
    """Return each page's examples: those of the releases in order, and then those that are new.

    Those that download a model count as a page of their own. tests/test_onnx.py runs the one for ONNX.
    """
    texts = []
    for path in sorted(Path(__file__).parent.glob("*/examples.md")):
        _, *parts = re.split(r"^## (.*)\n", path.read_text(), flags=re.MULTILINE)
        texts += zip(parts[::2], parts[1::2], strict=True)
    today = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    texts += [(path.relative_to(ROOT).as_posix(), path.read_text()) for path in today]
    found = {}
    for name, text in texts:
        for code in examples(text):
            known = found.setdefault(PRETRAINED if re.search(r"\.semantic\(|SAM2", code) else name, [])
            if code not in known and "onnxruntime" not in code:
                known.append(code)
    return found


PAGES = pages()


@pytest.fixture
def footage(tmp_path, monkeypatch):
    """Work in a folder that has the files which the docs name."""
    monkeypatch.chdir(tmp_path)
    clip = moving(11, (48, 64), speed=0.04)
    for name in ("clip.mp4", "long.mp4", "film.mkv", "extra.mov", "holiday/day.mp4", "DAVIS/videos/bear.mp4"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_video(Path(name), clip.video.permute(0, 2, 3, 1).contiguous().numpy())
    for name in ("DAVIS/masks", "DAVIS/Annotations/480p", "DAVIS/ImageSets/2016"):
        Path(name).mkdir(parents=True)
    for name in ("DAVIS/masks/bear", "DAVIS/Annotations/480p/bear"):
        write_folder(Path(name), clip.truth.numpy())
    Path("DAVIS/ImageSets/2016/val.txt").write_text("bear\n")
    return clip


def provide_weights(code):
    """Put the model that `code` loads from the folder `weights` there."""
    from huggingface_hub import snapshot_download

    from torchsal.vision import dinov2, sam2

    source = sam2.DEFAULT if "SAM2" in code else dinov2.DEFAULT_MODEL
    Path("weights").unlink(missing_ok=True)
    Path("weights").symlink_to(snapshot_download(source, allow_patterns=["config.json", "model.safetensors"]))


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.pretrained] * (page == PRETRAINED)) for page in PAGES]
)
def test_the_python_examples_run(page, footage, monkeypatch):
    video, truth = (part[: 3 if "export" in page else None] for part in footage)  # Tracing takes time by the frame.
    images = iter([*video.flip(1).permute(0, 2, 3, 1).contiguous().numpy(), None])
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: SimpleNamespace(read=lambda: (True, next(images, None))))
    monkeypatch.setattr(optical_flow, "raft_large", lambda weights: optical_flow.raft_small())
    if "export" in page:
        export_model(torchsal.LongTermSaliency(), "model.pt")
    names = {"torch": torch, "torchsal": torchsal, "device": "cpu", "model": torchsal.LongTermSaliency()}
    names |= {
        "video": video,
        "frames": video,
        "dataset": [(video, truth)],
        "maps": truth.float(),
        "truth": truth.float(),
    }
    names |= {"features": video / 255, "my_network": torch.nn.AvgPool2d(4)}
    names["flow"] = torch.zeros(len(video) - (page in ("docs/python.md", "docs/stages.md")), 2, 12, 16)
    for code in PAGES[page]:
        if "weights/" in code:
            provide_weights(code)
        exec(code, names)
        if "out" in names:
            assert fit(names.pop("out").mask, truth) > 0.6


@pytest.mark.parametrize(
    "script",
    [
        "run clip.mp4 -o out; info; info --json",
        "batch holiday/ extra.mov -o results",
        "batch DAVIS/videos -o results; eval results DAVIS/masks; "
        "eval results DAVIS --clips DAVIS/ImageSets/2016/val.txt --save report",
        "export -o model.pt --method online",
        pytest.param(
            "run clip.mp4 -o out --features dinov2 --refine sam2 --end 0.15; "
            "export -o model.pt --features dinov2 --native",
            marks=pytest.mark.pretrained,
        ),
    ],
)
def test_the_commands_run(script, footage):
    for command in script.split(";"):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(command.split())
        assert "-o" not in command or Path(command.split("-o ")[1].split()[0]).exists()


def test_the_reference_pages_name_all_that_is_public_and_nothing_else():
    reference = "".join((ROOT / "docs" / name).read_text() for name in ("python.md", "stages.md"))
    named = set(re.findall(r"`(torchsal[\w.]+)`", reference))
    assert all(pkgutil.resolve_name(name) for name in named)
    assert all(any(name.startswith(f"torchsal.{public}") for name in named) for public in torchsal.__all__)
    words = set(re.findall(r"\w+", (ROOT / "docs/stages.md").read_text().partition("\n## Operators\n")[2]))
    assert {name for name in torchsal.ops.__all__ if name.islower()} <= words
