"""Score the online tracker, its parts and the second paper's baselines: python -m bench.tracking"""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import Tensor

from torchsal import KeyObjectTracker, Result
from torchsal.metrics import delta_fb, score_clip, summarize
from torchsal.online.map_weights import compactness_weights
from torchsal.online.observer import Observation, Observer
from torchsal.online.raw import stretch_maps
from torchsal.online.segmentation import Segmenter

from .baselines import detect_box, grab_cut, mean_shift, otsu_masks
from .clips import Labelled, clips, parser, print_table

DEFAULT, CUT = "tracker (C3)", "with the graph cut (S3)"
KEYS = ["raw", "refined"]
COLUMNS = ["boxF", "boxP", "boxR", "BDE", "J", "maskF", "maxF", "MAE"]


class SharedObserver(Observer):
    """Observes a pair of frames once for all the trackers that step through a clip together."""

    cues: Observation | None = None

    def forward(self, frame: Tensor, earlier: Tensor) -> Observation:
        self.cues = self.cues or super().forward(frame, earlier)
        return self.cues


def dim_middle(video: Tensor) -> Tensor:
    """Dim the middle third of the clip to 40%, all at once."""
    dimmed, third = video.clone(), len(video) // 3
    dimmed[third : 2 * third] = (0.4 * video[third : 2 * third]).round()
    return dimmed


def separation(maps: list[Tensor], truth: Tensor) -> float:
    """Return the mean delta fb of some `(h, w)` maps: how far they set the object apart from the background."""
    large = F.interpolate(stretch_maps(torch.stack(maps))[:, None], truth.shape[1:], mode="bilinear")[:, 0]
    return float(delta_fb(large, truth).nanmean())


def measure(clip: Labelled) -> tuple[dict, dict]:
    """Return the clip's scores by method, and the delta fb of its static and dynamic maps."""
    observer = SharedObserver()
    trackers = {
        DEFAULT: KeyObjectTracker(observer=observer),
        CUT: KeyObjectTracker(observer=observer, segmenter=Segmenter()),
        "static map only (C1)": KeyObjectTracker(observer=observer, segment=False, static_share=1.0),
        "dynamic map only (C2)": KeyObjectTracker(observer=observer, segment=False, static_share=0.0),
    }
    steps, observed = defaultdict(list), []
    for frame in clip.video:
        observer.cues = None
        for name, tracker in trackers.items():
            steps[name].append(tracker.to(frame.device).step(frame))
        observed.append(observer.cues or (observed[-1] if observed else None))
    observed = [cues or next(filter(None, observed)) for cues in observed]
    results = {name: Result(*map(torch.stack, zip(*rows, strict=True))) for name, rows in steps.items()}
    (saliency, mask, boxes, _), cut = results.pop(DEFAULT), results.pop(CUT)
    size = torch.tensor(clip.truth.shape[1:]).flip(0).repeat(2)
    mixed = [(cues.refined[0] * compactness_weights(cues.refined[0])[:, None, None]).sum(0) for cues in observed]

    boxed = {name: result.boxes for name, result in results.items()}
    boxed["mean shift from the true box (D1)"] = mean_shift(clip.video, clip.truth)
    boxed["detection, static map (D2)"] = torch.stack([detect_box(cues.refined[0, 0]) * size for cues in observed])
    boxed["detection, mixed map"] = torch.stack([detect_box(fused) * size for fused in mixed])
    boxed["tracker, dimmed"] = KeyObjectTracker(segment=False).to(mask.device)(dim_middle(clip.video)).boxes
    boxed["mean shift, dimmed"] = mean_shift(dim_middle(clip.video), clip.truth)
    scores = {DEFAULT: score_clip(saliency, mask, boxes, clip.truth), CUT: score_clip(None, cut.mask, None, clip.truth)}
    scores |= {name: score_clip(None, None, rows.to(mask.device), clip.truth) for name, rows in boxed.items()}
    scores["GrabCut with saliency (S1)"] = score_clip(None, grab_cut(clip.video, saliency, boxes), None, clip.truth)
    scores["Otsu on the map (S2)"] = score_clip(None, otsu_masks(saliency, boxes), None, clip.truth)
    inner, truth = observed[1:-1], clip.truth[1:-1]
    return scores, {
        kind: {key: separation([getattr(cues, key)[0, index] for cues in inner], truth) for key in KEYS}
        for index, kind in enumerate(("static", "dynamic"))
    }


@torch.inference_mode()
def main() -> None:
    results = {clip.name: measure(clip) for clip in clips(parser(__doc__).parse_args())}
    scores, gaps = zip(*results.values(), strict=True)
    print_table("Clip", {name: summarize([row[DEFAULT]]) for name, (row, _) in results.items()}, COLUMNS)
    print_table("Method", {name: summarize([row[name] for row in scores]) for name in scores[0]}, COLUMNS)
    means = {kind: {key: sum(row[kind][key] for row in gaps) / len(gaps) for key in KEYS} for kind in gaps[0]}
    print_table("Delta fb", means, KEYS)


if __name__ == "__main__":
    main()
