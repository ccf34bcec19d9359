from examples import fit_weights, train_features


def test_fitting_wins_back_what_bad_weights_lose(device):
    scores = fit_weights.main(["--small", "--device", str(device)])
    assert scores["spoiled"]["MAE"] > 1.5 * max(scores["defaults"]["MAE"], scores["fitted"]["MAE"])
    assert scores["fitted"]["maxF"] > scores["defaults"]["maxF"] - 0.01


def test_training_through_the_transfer_lowers_the_held_out_loss(device):
    before, after = train_features.main(["--small", "--device", str(device)])
    assert after < 0.7 * before
