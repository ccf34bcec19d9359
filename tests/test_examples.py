from examples import fit_weights, train_features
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


def test_training_through_the_transfer_lowers_the_held_out_loss(device):
    before, after = train_features.main(["--small", "--device", str(device)])
    assert after < 0.7 * before
