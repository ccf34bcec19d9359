"""Score soft edges on rendered composites, and reframing on DAVIS: python -m bench.editing"""

import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import torch
import torch.nn.functional as F
from pymatting import estimate_alpha_cf
from torch import Tensor

from tests.composites import Composite, composite, flicker, trimap
from torchsal import LongTermSaliency, Matting, reframe

from .clips import clips, parser, print_table

SIZE, REACH = (480, 854), 10


def composites(pictures: list[Tensor]) -> Iterator[tuple[str, Composite]]:
    """Yield sharp strands, motion blur and both, in rendered textures and in those of `pictures`."""
    for seed in range(20, 26):
        kind = {"blur": (0, 9, 4)[seed % 3], "strands": (100, 0, 80)[seed % 3], "seed": seed}
        yield "rendered", composite(4, SIZE, **kind)
        yield "photographed", composite(4, SIZE, **kind, coat=pictures[seed - 20], ground=pictures[seed - 19])


def closed_form(video: Tensor, masks: Tensor) -> Tensor:
    pairs = zip(video.permute(0, 2, 3, 1).double().numpy(), trimap(masks, REACH).double().numpy(), strict=True)
    return torch.stack([torch.from_numpy(estimate_alpha_cf(*pair)) for pair in pairs]).float()


def edges(pictures: list[Tensor]) -> None:
    """The masks are rounded off, and jitter by about a pixel, as a model's do."""
    methods = {
        "hard mask": lambda _, masks: masks.float(),
        "closed form": closed_form,
        "Matting": lambda video, masks: Matting()(video, masks).alpha,
    }
    rows: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in methods}
    torch.manual_seed(0)
    for textures, (video, alpha, _, step) in composites(pictures):
        jitter = 1.5 * F.avg_pool2d(torch.randn_like(alpha), 9, 1, 4) * (trimap(alpha > 0.5, 2) == 0.5)
        masks = F.avg_pool2d(alpha, 5, 1, 2) + jitter > 0.5
        near = trimap(masks, REACH) == 0.5
        for name, method in methods.items():
            start, found = time.perf_counter(), method(video, masks)
            rows[name]["ms"].append(1000 * (time.perf_counter() - start) / len(video))
            rows[name][f"error, {textures}"].append(float((found - alpha).abs()[near].mean()))
            rows[name][f"flicker, {textures}"].append(flicker(found, step, near))
    table = {
        name: {key: (min if key == "ms" else fmean)(one) for key, one in row.items()} for name, row in rows.items()
    }
    print_table("Alpha", table, sorted(table["Matting"]))


def framing(crops: Tensor, truth: Tensor) -> tuple[float, float, float]:
    """Return the share kept of what the best crops could, the crop's acceleration, and that of the object's centre."""
    mass, width = truth.sum(1).double().cpu(), round(float(crops[0, 2] - crops[0, 0]))
    held = mass.unfold(1, width, 1).sum(2)
    kept = held.gather(1, crops[:, :1].round().long()).sum() / held.amax(1).sum()
    centres = (mass @ torch.arange(mass.shape[1]).double() / mass.sum(1))[mass.any(1)]
    following = (centres - width / 2).clamp(0, mass.shape[1] - width)
    return float(kept), float(crops[:, 0].diff(n=2).abs().mean()), float(following.diff(n=2).abs().mean())


@torch.inference_mode()
def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tests", nargs="*", choices=["edges", "framing"], default=["edges", "framing"])
    options = arguments.parse_args()
    if "edges" in options.tests:
        edges([clip.video[0, :, :, : SIZE[1]].cpu() / 255 for _, clip in zip(range(7), clips(options), strict=False)])
    if "framing" in options.tests:
        model = LongTermSaliency().to(options.device)
        scores = [framing(reframe(model.objects(clip.video).ids), clip.truth) for clip in clips(options)]
        kept, ours, following = map(fmean, zip(*scores, strict=True))
        print_table("Crop", {"9:16": {"kept": kept, "acceleration": ours / following}}, ["kept", "acceleration"])


if __name__ == "__main__":
    main()
