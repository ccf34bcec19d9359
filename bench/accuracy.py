"""Score the long-term method and its ablations: python -m bench.accuracy"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from torchsal import LongTermSaliency, Result, stream
from torchsal.longterm.appearance import AppearanceModel
from torchsal.longterm.fusion import MedianFusion
from torchsal.longterm.learning import Learned, SelfLearning
from torchsal.longterm.transfer import Transfer
from torchsal.metrics import score_clip, summarize
from torchsal.models import build_model
from torchsal.vision.other_flows import DISFlow
from torchsal.vision.scene import FrontEnd, Scene

from .clips import clips, parser, print_table

COLUMNS = ["maxF", "MAE", "J", "S", "maxE", "boundaryF"]


class SharedFrontEnd(FrontEnd):
    """Measures a clip once for all the variants that differ only in later stages."""

    scene: Scene | None = None

    def forward(self, *arguments: Any) -> Scene:
        self.scene = self.scene or super().forward(*arguments)
        return self.scene


class NoLearning(nn.Module):
    def forward(self, scene: Scene, features: Tensor, low_level: Tensor, *_: Any) -> Learned:
        return Learned(low_level, *[None] * 5)


class EvenTrust(nn.Module):
    """Trusts all frames alike, so that a block's middle frame is its anchor."""

    def forward(self, scene: Scene, features: Tensor, labels: Tensor) -> Tensor:
        return torch.zeros_like(labels[..., 0])


class FixedFusion(MedianFusion):
    """Half of each map in every frame."""

    def forward(self, low_level: Tensor, transferred: Tensor, blend: Tensor) -> Tensor:
        return (low_level + transferred) / 2


class Streamed(nn.Module):
    """Windows of a quarter of the usual size, so that every clip has seams."""

    def __init__(self) -> None:
        super().__init__()
        self.model = LongTermSaliency()

    def forward(self, video: Tensor) -> Result:
        results = [result[1:5] for result in stream(self.model, video, window=32, overlap=6)]
        return Result(*map(torch.stack, zip(*results, strict=True)))


def low_level_of_paper() -> LongTermSaliency:
    model = LongTermSaliency.paper()
    model.learning = NoLearning()
    return model


def without_diffusion(model: LongTermSaliency) -> LongTermSaliency:
    model.diffusion = None
    return model


def variants(front_end: FrontEnd) -> dict[str, Callable[[], nn.Module]]:
    def default(**stages: Any) -> Callable[[], nn.Module]:
        return lambda: LongTermSaliency(front_end=front_end, **stages)

    return {
        "default": default(),
        "without topology": default(learning=SelfLearning(transfer=Transfer(topology=None))),
        "without low-rank anchors and fusion": default(
            learning=SelfLearning(coherency=EvenTrust(), fusion=FixedFusion())
        ),
        "without the model update": default(learning=SelfLearning(appearance=AppearanceModel(buffer=None))),
        "without any learning": default(learning=NoLearning()),
        "low-level only": lambda: without_diffusion(default(learning=NoLearning())()),
        "paper()": LongTermSaliency.paper,
        "paper(), low-level only": low_level_of_paper,
        "default, on DIS flow": lambda: LongTermSaliency(flow=DISFlow()),
        "default, streamed": Streamed,
        "dinov2": lambda: build_model(features="dinov2"),
        "dinov2+sam2": lambda: build_model(features="dinov2", refine="sam2"),
    }


def main() -> None:
    front_end = SharedFrontEnd()
    builders = variants(front_end)
    arguments = parser(__doc__)
    without_downloads = [name for name in builders if not name.startswith("dinov2")]
    arguments.add_argument("--rows", nargs="*", choices=list(builders), default=without_downloads)
    options = arguments.parse_args()
    models = {name: builders[name]().to(options.device) for name in options.rows}
    scores, by_clip = defaultdict(list), {}
    for clip in clips(options):
        front_end.scene = None
        for name, model in models.items():
            with torch.inference_mode():
                out = model(clip.video)
            scores[name].append(score_clip(out.saliency, out.mask, out.boxes, clip.truth))
        by_clip[clip.name] = summarize(scores[options.rows[0]][-1:])
    print_table(f"Clip ({options.rows[0]})", by_clip, COLUMNS)
    print_table("Model", {name: summarize(rows) for name, rows in scores.items()}, COLUMNS)


if __name__ == "__main__":
    main()
