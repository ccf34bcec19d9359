"""From a clip to a trained stage of your own: python -m examples.train_stage --data FOLDER --output weights.pt

FOLDER holds videos/NAME.mp4 and masks/NAME/00000.png and so on, for one clip or more. The stage is a small network
that corrects the model's maps. It is trained inside the model, on the first two thirds of each clip, and scored on the
rest. With --small it runs on a rendered clip in seconds. It uses a GPU if there is one.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.io import decode_image

import torchsal
from torchsal.synthetic import Clip, render_clip
from torchsal.vision.scene import Scene


class Correction(nn.Module):
    """A stage for the `confirmation` slot: it corrects the model's log-odds, from those and the frames' colours."""

    capturable = True  # It neither reads back nor keeps state, so a GPU may replay it in a CUDA graph.

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(4, width, 3, padding=1), nn.Conv2d(width, 1, 1)
        nn.init.zeros_(self.second.weight)  # So it starts by changing nothing.
        nn.init.zeros_(self.second.bias)

    def forward(self, maps: Tensor, scene: Scene, features: Tensor) -> Tensor:
        """Take and return `(B, T, H, W)` saliency in [0, 1], at the size of `scene.frames`."""
        logits = torch.logit(maps, 1e-6).flatten(0, 1)[:, None]
        seen = torch.cat([logits / 8, 4 * scene.frames.flatten(0, 1) - 2], 1)
        return torch.sigmoid(logits + self.second(self.first(seen).relu())).view_as(maps)


def read_clips(folder: Path) -> list[Clip]:
    """Return each `(T, 3, H, W)` uint8 video with its `(T, H, W)` bool masks."""
    clips = []
    for path in sorted(folder.glob("videos/*.mp4")):
        video, masks = torchsal.read_video(path), sorted((folder / "masks" / path.stem).glob("*.png"))
        if len(masks) != len(video) or len(video) < 6:
            raise SystemExit(f"{path}: expected six frames or more and a mask for each, got {len(video)}, {len(masks)}")
        clips.append(Clip(video, torch.stack([decode_image(str(mask), "RGB").amax(0) > 0 for mask in masks])))
    if not clips:
        raise SystemExit(f"no clips in {folder / 'videos'}")
    return clips


def train(model: torchsal.LongTermSaliency, clips: list[Clip], steps: int, device: str, span: int = 8) -> None:
    """Train the `confirmation` stage on random spans of frames. The model's own weights are frozen."""
    optimiser = torch.optim.Adam(model.confirmation.parameters(), lr=2e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        clip = clips[step % len(clips)]
        start = int(torch.randint(max(len(clip.video) - span, 0) + 1, []))
        video, truth = (part[start : start + span].to(device) for part in clip)
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(model.logits(video), truth.float()).backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def score(model: nn.Module, clips: list[Clip], device: str) -> dict[str, float]:
    """Return the mean loss, and the mean overlap of the masks with the truth."""
    losses, overlaps = [], []
    for clip in clips:
        out, truth = model(clip.video.to(device)), clip.truth.to(device)
        losses.append(F.binary_cross_entropy(out.saliency, truth.float()))
        overlaps.append(torchsal.metrics.jaccard(out.mask, truth).mean())
    return {"loss": float(torch.stack(losses).mean()), "IoU": float(torch.stack(overlaps).mean())}


def main(arguments: list[str] | None = None) -> dict[str, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, metavar="FOLDER")
    source.add_argument("--small", action="store_true")
    parser.add_argument("--steps", type=int, help="200 by default, or 20 with --small")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--output", type=Path, help="where to save the model's state dict")
    options = parser.parse_args(arguments)
    if options.output and options.output.exists():
        parser.error(f"{options.output} exists")

    # 1. Read the clips, and hold out the last third of each.
    clips = [render_clip(12, (48, 64), speed=0.04)] if options.small else read_clips(options.data)
    training = [Clip(*(part[: 2 * len(part) // 3] for part in clip)) for clip in clips]
    held_out = [Clip(*(part[2 * len(part) // 3 :] for part in clip)) for clip in clips]

    # 2. Score the model as it ships.
    scores = {"shipped": score(torchsal.LongTermSaliency().to(options.device), held_out, options.device)}

    # 3. Put your stage into its slot, train it, and score the model again.
    torch.manual_seed(0)
    model = torchsal.LongTermSaliency(confirmation=Correction()).to(options.device)
    train(model, training, options.steps or (20 if options.small else 200), options.device)
    scores["trained"] = score(model, held_out, options.device)
    for name, row in scores.items():
        print(f"{name:10} loss {row['loss']:.4f}  IoU {row['IoU']:.3f}")

    # 4. Save it. `load_state_dict` puts it back into a model that was built in the same way.
    if options.output:
        torch.save(model.state_dict(), options.output)
    return scores


if __name__ == "__main__":
    main()
