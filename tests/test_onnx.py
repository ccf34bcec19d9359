"""The ONNX file, in onnxruntime."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.scenes import fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency, Result
from torchsal.cli import main
from torchsal.export import export_onnx
from torchsal.export.onnx_operators import OPSET, TRANSLATIONS

ALONE = """
import sys
sys.modules.update(torch=None, torchsal=None)
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
names = [output.name for output in session.get_outputs()]
results = [session.run(names, {"video": video}) for video in np.load("videos.npy")]
np.savez("results.npz", **dict(zip(names, zip(*results))))
"""


def export(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["export", *map(str, arguments)])
    return stop.value.code


def test_the_file_gives_the_eager_masks_without_torch(tmp_path, monkeypatch):
    clips = [moving(3, (32, 48), speed=0.06, seed=seed) for seed in range(3)]
    videos = torch.stack([clip.video for clip in clips])
    assert export("-o", tmp_path / "model.onnx", "--shape", "3,32,48") == 0
    data = (tmp_path / "model.onnx").read_bytes()
    assert not any(bytes(folder) in data for folder in (Path(__file__).parents[1], Path(torch.__path__[0])))

    np.save(tmp_path / "videos.npy", videos.numpy())
    subprocess.run([sys.executable, "-c", ALONE], cwd=tmp_path, check=True)
    found = Result(**{name: torch.from_numpy(field) for name, field in np.load(tmp_path / "results.npz").items()})
    expected = LongTermSaliency()(videos)
    for mask, eager, clip in zip(found.mask, expected.mask, clips, strict=True):
        assert fit(mask, clip.truth) > 0.6
        assert fit(mask, eager) >= 0.98
    assert (found.saliency - expected.saliency).abs().mean() < 1e-3
    torch.testing.assert_close(found.boxes, expected.boxes, atol=1, rtol=0)
    torch.testing.assert_close(found.confidence, expected.confidence, atol=0.02, rtol=0)

    page, names = (Path(__file__).parents[1] / "docs/export.md").read_text(), {"frames": videos[0].numpy()}
    monkeypatch.chdir(tmp_path)
    exec(re.search("```python\n(import onnxruntime.*?)```", page, re.DOTALL)[1], names)
    assert fit(torch.from_numpy(names["mask"]), expected.mask[0]) >= 0.98


class Translated(torch.nn.Module):
    def forward(self, matrices, rows, images):
        return (
            torch.linalg.inv_ex(matrices)[0],
            torch.linalg.solve_ex(matrices, rows)[0],
            torch.linalg.solve_ex(matrices, matrices.mT)[0],
            torch.searchsorted(rows.abs().long().cumsum(1), rows.long()),
            (rows > 0).cumprod(1),
            F.avg_pool2d(images, 2, divisor_override=8),
            F.avg_pool2d(images, 4, ceil_mode=True),
            F.avg_pool2d(images, [1, 5], [1, 1], [0, 2]),
        )


def test_our_translations_equal_torchs_operators():
    matrices = (3 * torch.eye(4) + torch.rand(5, 4, 4).triu()).roll(1, 1)  # Zeros on the diagonal need pivoting.
    inputs, model = (matrices, 3 * torch.randn(5, 4), torch.rand(2, 2, 9, 10)), Translated().eval()
    program = torch.onnx.export(
        model, inputs, custom_translation_table=TRANSLATIONS, opset_version=OPSET, optimize=False
    )
    torch.testing.assert_close(program(*inputs), model(*inputs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.onnx", "give it as T,H,W"),
        ("model.onnx --shape 480,854", "expected T,H,W"),
        ("model.onnx --shape 0,480,854", "at least one frame"),
        ("model.onnx --shape 16,480,-854", "expected T,H,W"),
        ("model.onnx --shape 16,480,854 --method online", "for the default model"),
        ("model.onnx --shape 16,480,854 --native", "for the default model"),
        ("model.pt --shape 16,480,854", "ends in .onnx"),
    ],
)
def test_the_command_refuses_what_it_cannot_write(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert export("-o", *arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_python_refuses_it_too(tmp_path):
    with pytest.raises(ValueError, match="only a LongTermSaliency"):
        export_onnx(KeyObjectTracker(segment=False), tmp_path / "model.onnx", (3, 32, 48))
    with pytest.raises(ValueError, match=r"\(T, H, W\)"):
        export_onnx(LongTermSaliency(), tmp_path / "model.onnx", (3, 3, 32, 48))
