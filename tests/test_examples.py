import torch

from examples import fit_weights, train_stage
from torchsal import LongTermSaliency
from torchsal.models import load_weights


def test_fitting_wins_back_what_bad_weights_lose(device, tmp_path):
    scores = fit_weights.main(["--small", "--device", str(device), "--output", str(tmp_path / "weights.pt")])
    model = LongTermSaliency()
    load_weights(model, tmp_path / "weights.pt")
    assert model.learning.fusion.eta1 not in (
        fit_weights.BAD["learning.fusion.eta1"],
        LongTermSaliency().learning.fusion.eta1,
    )
    assert scores["spoiled"]["MAE"] > 1.5 * max(scores["defaults"]["MAE"], scores["fitted"]["MAE"])
    assert scores["fitted"]["maxF"] > scores["defaults"]["maxF"] - 0.01


def test_a_stage_of_ones_own_is_trained_to_beat_the_shipped_model_and_saved(device, tmp_path):
    scores = train_stage.main(["--small", "--device", str(device), "--output", str(tmp_path / "weights.pt")])
    assert scores["trained"]["loss"] < 0.8 * scores["shipped"]["loss"]
    assert scores["trained"]["IoU"] > scores["shipped"]["IoU"]
    model = LongTermSaliency(confirmation=train_stage.Correction())
    model.load_state_dict(torch.load(tmp_path / "weights.pt"))
    assert model.confirmation.second.weight.any()
