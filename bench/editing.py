"""Score soft edges on composites, their flicker on footage, reframing on DAVIS, and parts: python -m bench.editing"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tests.composites import Composite, composite, flicker, trimap
from torchsal import LongTermSaliency, Matting, iter_frames, read_video, reframe, stream
from torchsal.io import open_source
from torchsal.ops import blur, warp

from .clips import SETS, clips, parser, print_table

SIZE, REACH = (480, 854), 10


def composites(pictures: list[Tensor]) -> Iterator[tuple[str, Composite]]:
    """Yield sharp strands, motion blur and both, in rendered textures and in those of `pictures`."""
    for seed in range(20, 26):
        kind = {"blur": (0, 9, 4)[seed % 3], "strands": (100, 0, 80)[seed % 3], "seed": seed}
        yield "rendered", composite(4, SIZE, **kind)
        yield "photographed", composite(4, SIZE, **kind, coat=pictures[seed - 20], ground=pictures[seed - 19])


def closed_form(video: Tensor, masks: Tensor) -> Tensor:
    from pymatting import estimate_alpha_cf  # Importing it can slow torch down, so only this test does.

    pairs = zip(video.permute(0, 2, 3, 1).double().numpy(), trimap(masks, REACH).double().numpy(), strict=True)
    return torch.stack([torch.from_numpy(estimate_alpha_cf(*pair)) for pair in pairs]).float()


def each_alone(video: Tensor, masks: Tensor) -> Tensor:
    matting = Matting()
    return torch.cat([matting(frame, mask).alpha for frame, mask in zip(video.split(1), masks.split(1), strict=True)])


OURS = {
    "hard mask": lambda _, masks: masks.float(),
    "Matting, each frame alone": each_alone,
    "Matting": lambda video, masks: Matting()(video, masks).alpha,
}


def edges(pictures: list[Tensor]) -> None:
    """The masks are rounded off, and jitter by about a pixel, as a model's do."""
    methods = {"closed form": closed_form, **OURS}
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


def changes(video: Tensor, masks: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Yield each method's changes of alpha near the edge of `masks`, along OpenCV's flow, where that is still or not.

    Only pixels count whose colours agree along that flow. Still is less than a pixel a frame at 480p.
    """
    frames, matcher = video / 255, cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    grey = video.float().mean(1).byte().numpy()
    flows = np.stack([matcher.calc(now, before, None) for now, before in zip(grey[1:], grey, strict=False)])
    flow, square = torch.from_numpy(flows).permute(0, 3, 1, 2).contiguous(), np.ones((2 * REACH + 1,) * 2, np.uint8)
    near = np.stack([cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, square) for mask in masks[1:].byte().numpy()])
    agree = blur((frames[1:] - warp(frames[:-1], flow)).abs().mean(1, keepdim=True))[:, 0] < 0.02
    counted, still = torch.from_numpy(near > 0) & agree, flow.square().sum(1) < (min(video.shape[2:]) / SIZE[0]) ** 2
    for name, method in OURS.items():
        alpha = method(video, masks)[:, None]
        change = (alpha[1:] - warp(alpha[:-1], flow)).abs()[:, 0]
        yield f"{name}, still", change[counted & still]
        yield f"{name}, moving", change[counted & ~still]


def steadiness(paths: list[Path], model: LongTermSaliency, count: int = 96) -> None:
    """Measure the flicker of the cutouts of the first `count` frames of real clips, within their shots."""
    table = {}
    for path in paths:
        found = defaultdict(list)
        for _, shot in groupby(islice(stream(model, iter_frames(path)), count), attrgetter("shot")):
            video, masks = (
                torch.stack(some).cpu() for some in zip(*map(attrgetter("frame", "mask"), shot), strict=True)
            )
            for name, change in changes(video, masks) if len(video) > 1 else ():
                found[name].append(change)
        table[path.stem] = {name: float(torch.cat(own).mean()) for name, own in found.items() if sum(map(len, own))}
    print_table("Flicker", table, [f"{name}, {kind}" for kind in ("still", "moving") for name in OURS])


def parts(paths: list[Path], model: LongTermSaliency) -> None:
    """Compare the masks of a clip's first second, and of one in its middle, with those of a whole run."""
    table: dict[str, dict[str, float]] = {}
    for path in paths:
        rate, whole = open_source(path).rate, [one.mask for one in stream(model, iter_frames(path))]
        for start in (0, int(len(whole) / rate / 2)):
            own = torch.stack(whole[math.ceil(start * rate) : math.ceil((start + 1) * rate)])
            span: dict[str, Any] = {"start": start, "end": start + 1}
            row = table[f"{path.stem}, from {start} s"] = {}
            for name, frames in (("by itself", read_video(path, **span)), ("as a part", iter_frames(path, **span))):
                found = torch.stack([one.mask for one in stream(model, frames)])
                row[name] = float(((found & own).sum() + 1) / ((found | own).sum() + 1))
    print_table("IoU", table, ["by itself", "as a part"])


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
    tests = ["edges", "flicker", "framing", "parts"]
    arguments.add_argument("--tests", nargs="*", choices=tests, default=tests)
    arguments.add_argument("--footage", nargs="*", type=Path, default=sorted((SETS / "footage").glob("*.mp4")))
    options = arguments.parse_args()
    model = LongTermSaliency().to(options.device)
    if "edges" in options.tests:
        edges([clip.video[0, :, :, : SIZE[1]].cpu() / 255 for _, clip in zip(range(7), clips(options), strict=False)])
    if "flicker" in options.tests:
        steadiness(options.footage, model)
    if "parts" in options.tests:
        parts(options.footage, model)
    if "framing" in options.tests:
        scores = [framing(reframe(model.objects(clip.video).ids), clip.truth) for clip in clips(options)]
        kept, ours, following = map(fmean, zip(*scores, strict=True))
        print_table("Crop", {"9:16": {"kept": kept, "acceleration": ours / following}}, ["kept", "acceleration"])


if __name__ == "__main__":
    main()
