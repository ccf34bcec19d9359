import re

import pytest

from torchsal.vision import dinov2, sam2
from torchsal.vision.pretrained import weights_folder


def test_the_default_models_are_fetched_at_a_fixed_commit(monkeypatch, tmp_path):
    hub, asked = pytest.importorskip("huggingface_hub"), []
    monkeypatch.setattr(hub, "snapshot_download", lambda name, revision, **_: asked.append(revision) or tmp_path)
    for name in (dinov2.DEFAULT_MODEL, sam2.DEFAULT, "someone/else"):
        with weights_folder(name, "--features-from"):
            pass
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in asked[:2])
    assert asked[2] is None
