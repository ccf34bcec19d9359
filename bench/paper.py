"""The first paper's experiments, as tables and two figures: python -m bench.paper --figures docs"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from torchsal import LongTermSaliency
from torchsal.cues.diffusion import Diffusion
from torchsal.cues.features import ColourFeatures
from torchsal.cues.motion import MotionSaliency
from torchsal.longterm.overrides import Overrides
from torchsal.longterm.paper.labelling import AdaptiveLabelling
from torchsal.metrics import jaccard, map_scores
from torchsal.metrics.protocol import scored_range
from torchsal.ops import resize
from torchsal.plot import plot_frame
from torchsal.synthetic import render_clip
from torchsal.training.datasets import SETS
from torchsal.vision.scene import Scene
from torchsal.vision.superpixels import paint

from .ablation import silence
from .clips import Labelled, clips, parser, print_table, read_clip
from .spoiling import spoiled_frames, spoiled_maps

Scores = dict[str, Tensor]
"""One clip's `(3, 256)` curves of precision, recall and F, or the `(2,)` J of its spoiled and its sound frames."""


def space_anchors_evenly(learning: Any) -> None:
    choose = learning.choose_anchors
    learning.choose_anchors = lambda trust, blocks: choose(torch.zeros_like(trust), blocks)


CHANGES: dict[str, Callable[[Any], object]] = {
    "colour alone": lambda learning: setattr(learning.transfer, "topology", None),
    "evenly spaced anchors": space_anchors_evenly,
    "no robust PCA": lambda learning: silence(learning.coherency),
    "only votes": lambda learning: setattr(learning, "CARRIED_SHARE", 0.0),
    "only carrying": lambda learning: setattr(learning, "CARRIED_SHARE", 1.0),
    "no update": lambda learning: setattr(learning, "rounds", 1),
    "Alg. 1's labels": lambda learning: setattr(learning, "labelling", AdaptiveLabelling()),
}
ABLATIONS = [
    "colour alone",
    "evenly spaced anchors",
    "evenly spaced anchors + no robust PCA",
    "no update",
    "Alg. 1's labels",
    "only carrying",
    "only votes",
    "only votes + colour alone",
    "only votes + evenly spaced anchors + no robust PCA",
]
MODELS: dict[str, Callable[[], Any]] = {
    "paper()": LongTermSaliency.paper,
    "The default": LongTermSaliency,
    "The default, on colours": lambda: LongTermSaliency(features=ColourFeatures()),
}
LOW_LEVEL_MAPS = ["contrast", "motion", "diffused motion", "truth"]


def changed_learning(changes: str, device: str) -> Any:
    learning = LongTermSaliency.paper().to(device).learning
    for change in filter(None, changes.split(" + ")):
        CHANGES[change](learning)
    return learning


def curves(maps: Tensor, truth: Tensor) -> Tensor:
    scores = map_scores(maps, truth)
    return torch.stack([scores.precision, scores.recall, scores.f])[:, scored_range(len(truth))].mean(1).cpu()


def overlaps(masks: Tensor, truth: Tensor) -> Tensor:
    scores, is_spoiled = jaccard(masks, truth).cpu(), spoiled_frames(len(truth))
    return torch.stack([scores[is_spoiled].mean(), scores[~is_spoiled].mean()])


def low_level_maps(model: Any, scene: Scene, truth: Tensor) -> dict[str, Tensor]:
    """Return each of `LOW_LEVEL_MAPS` but the first, as `(1, T, N)`."""
    motion, diffusion = MotionSaliency().to(truth.device)(scene), Diffusion().to(truth.device)
    true_map = model.pool(truth[None, :, None].float(), scene)[..., 0]
    return {"motion": motion.saliency, "diffused motion": diffusion(motion, diffusion.graph(scene)), "truth": true_map}


def score_stages(clip: Labelled, spoiled: Tensor, learnings: dict[str, Any]) -> Scores:
    """Score the superpixels' maps at the working size, before any painting."""
    model: Any = LongTermSaliency.paper().to(clip.video.device)
    measured = model.measure(model.prepare(clip.video[None]), Overrides(None, None, None), None)
    scene, features, labels = measured.scene, measured.features, measured.scene.labels[0]
    truth = resize(clip.truth[:, None].float(), *labels.shape[1:])[:, 0] > 0.5
    given = {"contrast": measured.evidence.saliency} | low_level_maps(model, scene, truth)
    spoiled = model.pool(spoiled[None, :, None], scene)[..., 0]
    maps = given | {f"{name}, learned": model.learning(scene, features, one).saliency for name, one in given.items()}
    maps |= {name: learning(scene, features, given["contrast"]).saliency for name, learning in learnings.items()}
    scores = {name: curves(paint(values[0].clamp(0, 1), labels), truth) for name, values in maps.items()}
    for name, learning in learnings.items():
        scores[f"{name}, spoiled"] = overlaps(
            paint(learning(scene, features, spoiled).saliency[0], labels) > 0.5, truth
        )
    return scores


def score_models(clip: Labelled, spoiled: Tensor) -> Scores:
    """Score what users get, at full size."""
    models = {name: build().to(clip.video.device) for name, build in MODELS.items()}
    result = models["paper()"](clip.video)
    scores = {"paper()": curves(result.saliency, clip.truth), "J": jaccard(result.mask, clip.truth).mean().cpu()}
    for name, model in models.items():
        scores[f"{name}, given"] = overlaps(model(clip.video, low_level=spoiled).mask, clip.truth)
    return scores


def at_best_threshold(by_clip: Tensor) -> Tensor:
    """Return each clip's F at the threshold at which the mean over all `(clips, 3, 256)` curves is greatest."""
    return by_clip[:, 2, by_clip[:, 2].mean(0).argmax()]


def difference(name: str, values: Tensor, base: Tensor) -> dict[str, float]:
    """Return the mean of each clip's values, its change from `base`, and the standard error of that over the clips."""
    changes = values - base
    error = changes.std() / len(changes) ** 0.5
    return {name: float(values.mean()), f"{name}, change": float(changes.mean()), f"{name}, error": float(error)}


def print_tables(scores: Scores, title: str) -> None:
    """Print the `scores`, which have a row for each clip."""
    best = {name: at_best_threshold(values) for name, values in scores.items() if values.dim() == 3}
    print(f"\n## {title}\n\npaper(): max F {best['paper()'].mean():.3f}, J {scores['J'].mean():.3f}")
    rows = {
        name: {"before": float(best[name].mean())} | difference("after", best[f"{name}, learned"], best[name])
        for name in LOW_LEVEL_MAPS
    }
    print_table("Max F of a low-level map", rows, list(rows["contrast"]))
    columns = ["spoiled", "sound"]
    given = {name: scores[f"{name}, given"].mean(0).tolist() for name in MODELS}
    print_table("J", {name: dict(zip(columns, row, strict=True)) for name, row in given.items()}, columns)
    rows = {}
    for name in ["", *ABLATIONS]:
        base = "only votes" if name.startswith("only votes +") else ""
        in_spoiled = difference("J", scores[f"{name}, spoiled"][:, 0], scores[f"{base}, spoiled"][:, 0])
        rows[name or "nothing"] = difference("max F", best[name], best[base]) | in_spoiled
    print_table("Change", rows, list(rows["nothing"]))


def draw_curves(scores: Scores, path: Path) -> None:
    figure = Figure(figsize=(5.5, 4.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Recall", "ylabel": "Precision", "xlim": (0.3, 1), "ylim": (0.3, 1)})
    titles = {"paper()": "paper(), painted", "": "After the learning", "only votes": "The same by votes alone"}
    titles |= {"only votes + colour alone": "By votes on colour alone", "contrast": "The low-level map"}
    for name, title in titles.items():
        precision, recall, _ = scores[name].mean(0)
        axes.plot(recall, precision, label=title)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=100)


def draw_stages(path: Path) -> None:
    """Draw a frame from the middle of a pause."""
    plot_frame(LongTermSaliency.paper().analyse(render_clip(noise=0.01).video), 36).savefig(path, dpi=75)


@torch.inference_mode()
def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--figures", type=Path, default=Path("out"), help="the folder for the two pictures")
    options = arguments.parse_args()
    names = options.clips or sorted(path.stem for path in (options.data / "videos").glob("*.mp4"))
    learnings = {name: changed_learning(name, options.device) for name in ["", *ABLATIONS]}
    by_clip = defaultdict(list)
    for index, clip in enumerate(clips(options)):
        spoiled = spoiled_maps(clip.truth, read_clip(options.data, names[index - 1]).truth.to(options.device))
        for name, values in (score_stages(clip, spoiled, learnings) | score_models(clip, spoiled)).items():
            by_clip[name].append(values)
    scores = {name: torch.stack(values) for name, values in by_clip.items()}
    print_tables(scores, "All clips")
    is_held_out = torch.tensor([name in SETS["davis-train"].held_out.split() for name in names])
    if is_held_out.sum() > 1:
        print_tables({name: values[is_held_out] for name, values in scores.items()}, "The held-out clips")
    options.figures.mkdir(parents=True, exist_ok=True)
    draw_curves(scores, options.figures / "paper-curves.png")
    draw_stages(options.figures / "paper-stages.jpg")


if __name__ == "__main__":
    main()
