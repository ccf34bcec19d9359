"""Fitting, and the clips that it is done on."""

import numpy as np
import pytest
import torch

from tests.cli.support import scene
from tests.everyday import film, pixel_f
from tests.io.footage import write_folder, write_video
from tests.objects.scenes import along
from torchsal import LongTermSaliency
from torchsal.fusion.embedding import SuperpixelEmbedding
from torchsal.fusion.interpolation import FittedInterpolation
from torchsal.fusion.rounds import Fusion
from torchsal.fusion.weights import shipped_embedding, shipped_fusion
from torchsal.longterm.resemblance import Resemblance
from torchsal.training import embedding, fusion_batches, interpolation
from torchsal.training import fusion as shipped
from torchsal.training.datasets import SETS
from torchsal.training.fine_tuning import fine_tune, hold_out
from torchsal.training.fusion_batches import GeneratedBatches
from torchsal.training.fusion_loop import LabelledBatch, ReplayBuffer, analyse_windows
from torchsal.training.fusion_stages import FitPlan
from torchsal.training.labelled import COVERED, UNLABELLED, LabelledClip, read_clip
from torchsal.training.optimiser import Muon
from torchsal.training.scenes.actors import followed_actor
from torchsal.training.scenes.assets import AssetLibrary
from torchsal.training.scenes.augmentation import AugmentedClip
from torchsal.training.scenes.camera import fixed_camera
from torchsal.training.scenes.compositor import Compositor
from torchsal.training.scenes.figures import random_figure
from torchsal.training.scenes.rng import Rng
from torchsal.training.scoring import score_clip


def labelled(seed=0, frames=18):
    video, truth = film(frames, (0.2, lambda t: (0.04 * t - 0.35, 0.05)), size=(48, 80), seed=seed)
    masks = dict(enumerate((COVERED * truth).byte().numpy()))
    return LabelledClip(f"clip{seed}", list(video.permute(0, 2, 3, 1).contiguous().numpy()), masks)


@pytest.fixture
def small(monkeypatch):
    """Generated batches of small, short clips."""
    monkeypatch.setattr(fusion_batches, "SIZE_ODDS", {(48, 80): 1})
    monkeypatch.setattr(fusion_batches, "LENGTH_ODDS", {3: 1, 12: 2})
    monkeypatch.setattr(fusion_batches, "WINDOW_ODDS", {9: 1})


def test_a_step_moves_each_kernel_along_its_gradients_singular_vectors():
    network = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3), torch.nn.Conv2d(40, 16, 1), torch.nn.Conv2d(16, 1, 1))
    before = [layer.weight.detach().clone() for layer in network]
    for weight in network.parameters():
        weight.grad = torch.randn_like(weight)
    Muon(network).step(0.01)
    for layer, start in zip(network[:2], before, strict=False):
        left, _, right = torch.linalg.svd(layer.weight.grad.flatten(1), full_matrices=False)
        assert torch.cosine_similarity((start - layer.weight).flatten(), (left @ right).flatten(), 0) > 0.97


def test_the_buffer_forgets_its_oldest_frames_and_draws_one_size_at_a_time():
    buffer = ReplayBuffer(3 * 4 * 12, torch.Generator().manual_seed(0))
    for number in range(5):
        buffer.add({"masks": torch.full((4, *[(3, 4), (4, 3)][number % 2]), number, dtype=torch.uint8)})
    assert {tuple(buffer.sample(4)["masks"].unique().tolist()) for _ in range(20)} == {(2, 4), (3,)}


def test_a_fit_from_nothing_finds_the_object_of_another_clip_and_repeats_exactly():
    def fitted(batches):
        model = LongTermSaliency(fusion=Fusion())
        list(fine_tune(model, [labelled()], batches, steps=8, rate=0.01))
        return model

    video, truth = film(10, (0.15, lambda t: (0.3 - 0.05 * t, -0.1)), size=(48, 80), seed=1)
    assert pixel_f(fitted(8)(video).mask, truth) > 0.8
    first, second = fitted(1), fitted(1)
    assert all(map(torch.equal, first.parameters(), second.parameters()))
    assert not any(weight.requires_grad for weight in first.parameters())


def test_a_batch_follows_from_its_seed_and_number(small):
    sets = {"davis-train": [labelled()]}
    first, again, other = (GeneratedBatches(sets, 24, seed) for seed in (0, 0, 1))
    batches = [first[number] for number in range(12)]
    torch.testing.assert_close(batches[7], again[7], atol=0, rtol=0)
    assert not torch.equal(batches[7].frames[0, 0], other[7].frames[0, 0])
    shown = torch.cat([((batch.masks > 127) & (batch.masks != UNLABELLED)).flatten(1).any(1) for batch in batches])
    assert 0.6 < shown.float().mean() < 1


def test_a_later_window_of_a_batch_is_told_of_the_object_that_has_stopped():
    video, truth = film(24, (0.2, along((0, -0.5, 0), (8, 0, 0), (24, 0, 0))), size=(48, 80))
    batch = LabelledBatch(video.permute(0, 2, 3, 1)[None], truth[None], torch.tensor([False]), [(0, 14), (10, 24)])
    (first, _), (second, masks) = analyse_windows(LongTermSaliency(), batch)
    assert "unchanged" not in first.planes
    assert torch.equal(masks[0], truth[10:])
    assert pixel_f(second.planes["unchanged"][0, :, 0] > 0.5, truth[10:, ::2, ::2]) > 0.8


@pytest.mark.parametrize("seed", range(6))
def test_an_actors_truth_is_where_it_covers_the_picture(seed):
    rng, times = Rng(seed), np.arange(4.0)
    figure = random_figure(rng, AssetLibrary([[labelled()]]), 30)
    actor = followed_actor(rng, figure, 30, fixed_camera(4), times, np.array([80, 60]))
    actor.trail, compositor = None, Compositor(rng, [actor], False)
    compositor.shadow_strength = 0
    images, truth = np.float32([0, 1])[:, None, None, None] * np.ones((60, 80, 3), "f"), np.zeros((2, 60, 80), "f")
    for image, coverage in zip(images, truth, strict=True):
        compositor.draw(2, image, coverage)
    assert truth.sum() > 100
    np.testing.assert_allclose(truth[0], 1 - (images[1] - images[0])[..., 0], atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_an_augmented_clips_masks_move_with_its_images(seed):
    frames, truth = scene()
    clip = LabelledClip("", list(frames), {number: np.uint8(COVERED * truth[number]) for number in range(0, 12, 2)})
    augmented = AugmentedClip(Rng(seed), clip, np.arange(8.0), (40, 60), 1.0)
    augmented.colour_matrix = np.eye(3, 4)
    drawn = [augmented.render(frame) for frame in range(8)]
    assert [unknown.all() for *_, unknown in drawn] == [number % 2 == 1 for number in augmented.numbers]
    for image, coverage, unknown in drawn:
        assert unknown.all() or np.abs((255 * image[..., 0] - 40) / 160 - coverage).max() < 0.03


def test_only_the_frames_near_sparse_labels_are_kept(tmp_path):
    frames = np.arange(60, dtype=np.uint8)[:, None, None, None] * np.full((16, 16, 3), 4, np.uint8)
    write_folder(tmp_path / "frames", frames)
    write_folder(tmp_path / "masks", np.ones((60, 16, 16), bool))
    for path in set((tmp_path / "masks").iterdir()) - {tmp_path / f"masks/{number:05}.png" for number in (10, 40)}:
        path.unlink()
    clip = read_clip(tmp_path / "frames", tmp_path / "masks", 480, 3)
    numbers = [int(frame[0, 0, 0]) // 4 for frame in clip.frames]
    assert [numbers[index] for index in clip.masks] == [10, 40]
    assert {*range(7, 14), *range(37, 44)} <= set(numbers)
    assert len(numbers) < 22


def test_the_last_labels_are_held_out_and_some_clips_of_a_single_one():
    clips = [
        LabelledClip(name, [], dict.fromkeys(range(count))) for name, count in zip("abcd", (8, 2, 1, 1), strict=True)
    ]
    fitted, scored = ({clip.name: list(clip.masks) for clip in part} for part in hold_out(clips))
    assert (fitted, scored) == ({"a": [0, 1, 2, 3, 4, 5], "b": [0], "c": [0]}, {"a": [6, 7], "b": [1], "d": [0]})


def test_a_clips_scores_leave_out_what_is_unlabelled():
    clip = labelled()
    assert score_clip(LongTermSaliency(), clip).f1 > 0.9
    hidden = {number: np.where(mask > 0, UNLABELLED, mask) for number, mask in clip.masks.items()}
    assert np.isnan(score_clip(LongTermSaliency(), clip._replace(masks=hidden)).f1)


def test_the_interpolation_is_fitted_without_the_held_out_clips_and_resumes(tmp_path, monkeypatch):
    for clip in ("bear", "other"):
        (tmp_path / "davis-train/videos").mkdir(parents=True, exist_ok=True)
        (tmp_path / "davis-train/masks").mkdir(exist_ok=True)
        write_video(tmp_path / f"davis-train/videos/{clip}.mp4", scene(4)[0])
        write_folder(tmp_path / "davis-train/masks" / clip, scene(4)[1])
    seen, start = [], AssetLibrary.__init__
    monkeypatch.setattr(AssetLibrary, "__init__", lambda self, sets: start(self, sets) or seen.extend(self.clips))
    monkeypatch.setattr(interpolation, "SIZE_ODDS", {(80, 96): 1})
    for name in ("first.pt", "again.pt"):
        options = "--effort=0.0002", "--device=cpu", f"--work={tmp_path}/work", f"--output={tmp_path / name}"
        interpolation.main([str(tmp_path), *options])
    assert [clip.name for clip in seen] == ["other"]
    first, again = (torch.load(tmp_path / name) for name in ("first.pt", "again.pt"))
    torch.testing.assert_close(first, again)
    FittedInterpolation().load_state_dict(first)
    assert all(values.any() for values in first.values())


def test_make_weights_goes_on_from_a_checkpoint_resumes_and_sees_no_held_out_clip(small, tmp_path, monkeypatch, capsys):
    for name in ("davis-train", "fixed-camera"):
        for clip in (SETS[name].held_out.split()[0], "other"):
            (tmp_path / name / "masks").mkdir(parents=True, exist_ok=True)
            (tmp_path / name / "videos").mkdir(exist_ok=True)
            write_video(tmp_path / name / f"videos/{clip}.mp4", scene(4)[0])
            write_folder(tmp_path / name / "masks" / clip, scene(4)[1])
    seen, start = [], AssetLibrary.__init__
    monkeypatch.setattr(AssetLibrary, "__init__", lambda self, sets: start(self, sets) or seen.extend(self.clips))
    monkeypatch.setattr(shipped, "FitPlan", lambda *plan: FitPlan(2, 2, 4, 2, 2, *plan[-2:]))

    def fitted():
        options = "--only=default", "--device=cpu", f"--output={tmp_path}", f"--work={tmp_path}/work"
        shipped.main([str(tmp_path), *options])
        return torch.load(tmp_path / "default.pt")

    whole, work = fitted(), tmp_path / "work/default-0"
    assert {clip.name for clip in seen} == {"other"}
    assert "held out, fixed-camera" in capsys.readouterr().out
    steps = [(whole[name] - before).abs().max() for name, before in shipped_fusion().state_dict().items()]
    assert 0 < max(steps) < 0.01

    kept = (work / "examples/00002.pt").stat().st_mtime_ns
    (work / "weights-2.pt").unlink(), (work / "examples/00003.pt").unlink()
    torch.testing.assert_close(fitted(), whole, atol=0, rtol=0)
    assert (work / "examples/00002.pt").stat().st_mtime_ns == kept


def test_the_embedding_learns_through_the_transfer_to_tell_look_alikes_apart():
    moving_one, still_one = (0.2, along((0, -0.5, 0), (12, -0.2, 0))), (0.2, lambda _: (0.4, 0))
    video, ids = film(13, moving_one, still_one, size=(48, 80), coats=(0, 0))
    example = embedding.make_example(LongTermSaliency(), video, torch.stack([ids == 1, ids >= 0], 1).float())
    stages = SuperpixelEmbedding(), embedding.fit_embedding([example], 120), shipped_embedding()
    on_colours, fitted, shipped = (embedding.transfer_loss(stage, Resemblance(), example) for stage in stages)
    assert fitted < 0.85 * on_colours
    assert shipped < on_colours
