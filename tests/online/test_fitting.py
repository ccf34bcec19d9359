import torch

from tests.scenes import moving
from torchsal.online.belief import BeliefFilter, BeliefNetwork
from torchsal.training import tracker as fitting
from torchsal.training.labelled import LabelledClip


def test_a_short_fit_lowers_the_loss_and_writes_weights_that_load(tmp_path, monkeypatch):
    for name, value in {"SIZES": {(48, 80): 1}, "LENGTHS": (12,), "CLIPS_PLAYING": 8, "NEW_CLIP_CHANCE": 0}.items():
        monkeypatch.setattr(fitting, name, value)
    video, truth = moving(16)
    clip = LabelledClip(
        "disc", list(video.permute(0, 2, 3, 1).contiguous().numpy()), dict(enumerate((254 * truth).byte().numpy()))
    )
    losses, advance = [], fitting.advance
    monkeypatch.setattr(fitting, "advance", lambda *given: losses.append(advance(*given)) or losses[-1])
    fitting.fit_network(BeliefNetwork(), {"davis-train": [clip]}, 80, 0.008, 0, tmp_path / "tracker.pt")
    assert sum(losses[-20:]) < 0.8 * sum(losses[:20])
    BeliefFilter().network.load_state_dict(torch.load(tmp_path / "tracker.pt", weights_only=True))
