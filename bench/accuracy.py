"""Score the long-term models on DAVIS: python -m bench.accuracy"""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from torchsal import LongTermSaliency, Result, stream
from torchsal.metrics import score_clip, summarize
from torchsal.models import build_model
from torchsal.vision.other_flows import DISFlow

from .clips import clips, parser, print_table

COLUMNS = ["maxF", "MAE", "J", "S", "maxE", "boundaryF"]


class Streamed(nn.Module):
    """Windows of a quarter of the usual size, so that every clip has seams."""

    def __init__(self) -> None:
        super().__init__()
        self.model = LongTermSaliency()

    def forward(self, video: Tensor) -> Result:
        results = [result[1:5] for result in stream(self.model, video, window=32, overlap=6)]
        return Result(*map(torch.stack, zip(*results, strict=True)))


def variants() -> dict[str, Callable[[], nn.Module]]:
    return {
        "default": LongTermSaliency,
        "paper()": LongTermSaliency.paper,
        "default, on DIS flow": lambda: LongTermSaliency(flow=DISFlow()),
        "default, streamed": Streamed,
        "dinov2": lambda: build_model(features="dinov2"),
        "dinov2+sam2": lambda: build_model(features="dinov2", refine="sam2"),
    }


def main() -> None:
    builders = variants()
    arguments = parser(__doc__)
    without_downloads = [name for name in builders if not name.startswith("dinov2")]
    arguments.add_argument("--rows", nargs="*", choices=list(builders), default=without_downloads)
    options = arguments.parse_args()
    models = {name: builders[name]().to(options.device) for name in options.rows}
    scores, by_clip = defaultdict(list), {}
    for clip in clips(options):
        for name, model in models.items():
            with torch.inference_mode():
                out = model(clip.video)
            scores[name].append(score_clip(out.saliency, out.mask, out.boxes, clip.truth))
        by_clip[clip.name] = summarize(scores[options.rows[0]][-1:])
    print_table(f"Clip ({options.rows[0]})", by_clip, COLUMNS)
    print_table("Model", {name: summarize(rows) for name, rows in scores.items()}, COLUMNS)


if __name__ == "__main__":
    main()
