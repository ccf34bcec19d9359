"""Score hints on the labelled sets: python -m bench.hints"""

import argparse
from collections.abc import Iterator

import cv2
import torch
from torch import Tensor

from torchsal import Hint, LongTermSaliency
from torchsal.metrics import jaccard
from torchsal.models import build_model

from .clips import labelled, print_means


def click_point(mask: Tensor) -> tuple[int, int]:
    """Return the x and y that lie farthest inside a mask, where a person would click."""
    y, x = divmod(int(cv2.distanceTransform(mask.byte().numpy(), cv2.DIST_L2, 3).argmax()), mask.shape[1])
    return x, y


def frozen_pan(frame: Tensor, mask: Tensor, frames: int = 48, step: int = 3) -> tuple[Tensor, Tensor]:
    """Pan over one frame, and on into its mirror image, so that the object stays in view. Returns video and masks."""
    width = frame.shape[2]
    if mask[:, : width // 2].sum() > mask[:, width // 2 :].sum():
        frame, mask = frame.flip(-1), mask.flip(-1)
    wide = torch.cat([frame, frame.flip(-1)], -1), torch.cat([mask, torch.zeros_like(mask)], -1)
    video, masks = (torch.stack([image[..., step * t :][..., :width] for t in range(frames)]) for image in wide)
    return video, masks


def scores(model: LongTermSaliency, tests: list[str], every: int, device: str) -> Iterator[tuple[str, float]]:
    def predict(video: Tensor, *hints: Hint) -> Tensor:
        return model.objects(video.to(device), hints).ids.cpu()

    for name, video, _, truth in labelled("composed", every) if "click" in tests else ():
        if name.startswith(("cross", "twins", "wait")):
            ids = predict(video, Hint(10, point=click_point(truth[10] == 1)))
            yield "J, given one click", float(jaccard(ids == 1, truth == 1).mean())
    for number, (_, video, _, truth) in enumerate(labelled("davis-train", every) if "mask" in tests else ()):
        ids = predict(video, Hint(0, mask=truth[0]))
        yield "J, given the first mask", float(jaccard(ids == 1, truth == 1)[1:-1].mean())
        if number % 5 == 0:
            video, masks = frozen_pan(video[0], truth[0] == 1)
            yield "last J of a frozen pan", float(jaccard(predict(video, Hint(0, mask=masks[0]))[-1:] == 1, masks[-1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", nargs="*", choices=["click", "mask"], default=["click", "mask"])
    parser.add_argument("--features", default="color")
    parser.add_argument("--refine")
    parser.add_argument("--every", type=int, default=1, help="take one clip in this many")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    model = build_model(features=options.features, refine=options.refine).to(options.device)
    print_means(scores(model, options.tests, options.every, options.device))


if __name__ == "__main__":
    main()
