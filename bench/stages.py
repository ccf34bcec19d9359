"""Time each stage of the default model on a 480p clip: python -m bench.stages"""

import time
from collections import Counter
from functools import partial
from typing import Any

import torch

from torchsal import LongTermSaliency
from torchsal.synthetic import render_clip

from .clips import parser, print_table

# Each stage's modules. One with a minus is counted in another row.
STAGES = {
    "Shrinking": "resize",
    "Flow": "front_end.flow",
    "Smoothing and SLIC": "front_end.superpixels",
    "Pooling, links and camera fit": "front_end -front_end.flow -front_end.superpixels",
    "Motion cues and diffusion": "low_level diffusion residuals trajectories background.drift",
    "Alignment and samples": "background.alignment background.sampling",
    "Plates, twice": "background.weighting background.plates",
    "Comparison, twice": "background.comparison",
    "Fusion, first round": "fusion.first",
    "Propagation and painting": "propagation painting",
    "Self-learning and resemblance": "learning resemblance",
    "Fusion, second round": "fusion.second",
    "Frames in between: flow": "filling.flow",
    "Frames in between: maps": "filling.interpolation",
    "Upsampling, masks and boxes": "upsampler",
}


@torch.inference_mode()
def main() -> None:
    device = torch.device(parser(__doc__).parse_args().device)
    model, video = LongTermSaliency().to(device), render_clip(80, (480, 854), pause=(0, 0)).video.to(device)
    spent: Counter[str] = Counter()

    def mark(name: str, sign: int, *_: Any) -> None:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        spent[name] += sign * time.perf_counter()

    for name in {term.lstrip("-") for terms in STAGES.values() for term in terms.split()} | {""}:
        model.get_submodule(name).register_forward_pre_hook(partial(mark, name, -1))
        model.get_submodule(name).register_forward_hook(partial(mark, name, 1))
    runs = []
    for _ in range(4):
        spent.clear()
        model(video)
        runs.append(spent.copy())
    best = min(runs, key=lambda run: run[""])
    seconds = {
        stage: sum(-best[term[1:]] if term[0] == "-" else best[term] for term in terms.split())
        for stage, terms in STAGES.items()
    }
    seconds |= {"The rest": best[""] - sum(seconds.values()), "All": best[""]}
    print_table("Stage", {stage: {"ms": 1000 * value / len(video)} for stage, value in seconds.items()}, ["ms"])


if __name__ == "__main__":
    main()
