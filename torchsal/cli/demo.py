"""Renders a clip with known truth, runs the default model on it, and shows the result."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import Progress
from torch import Tensor

from torchsal.cli.options.settings import DEFAULT_SAVE, Settings, parse_save
from torchsal.cli.run import ClipRun
from torchsal.io import Stamp, open_source, read_video
from torchsal.metrics import score_clip, summarize
from torchsal.results.folder import ResultFolder
from torchsal.results.manifest import read_manifest
from torchsal.results.report.thumbnails import shrink
from torchsal.results.videos.encoder import H264, VideoWriter
from torchsal.results.videos.timing import Timing
from torchsal.results.writers import output_names
from torchsal.synthetic import render_crossing

CLIP, STRIP = "clip.mp4", "strip.png"
IDENTITY = {"name": CLIP, "digest": "demo"}  # The manifest's `input`, which tells an earlier demo from other results.
RATE = Fraction(24)  # The clip's frames a second.
COLUMNS = 5  # The frames in each row of the strip.


def run_demo(folder: Path, device: str | None, overwrite: bool, bars: Progress) -> float:
    """Write the clip, its results and a strip of pictures to `folder`, in place of any earlier demo. Return J."""
    settings = Settings(save=parse_save(DEFAULT_SAVE + ",tracks,report"), device=device)
    earlier = read_manifest(folder)
    may_replace = overwrite or (earlier is not None and earlier.input == IDENTITY)
    results = ResultFolder(folder, [CLIP, STRIP, *output_names(settings.save)], may_replace)
    with results.lock() as staging:
        video, truth = render_crossing()
        encode_clip(video, staging / CLIP)
        run = ClipRun(open_source(staging / CLIP), settings, settings.load_model(), folder)
        run.output_options = run.output_options._replace(command=None)  # The clip will lie beside the page.
        run.write(staging, bars)
        frames, maps, overlay = (read_video(staging / name) for name in (CLIP, "maps", "overlay.mp4"))
        Image.fromarray(_contact_sheet([frames, maps, overlay])).save(staging / STRIP)
        mask = read_video(staging / "masks")[:, 0] > 0
        results.publish(staging, IDENTITY, settings.to_manifest())
    return summarize([score_clip(None, mask, None, truth > 0)])["J"]


def _contact_sheet(videos: list[Tensor]) -> np.ndarray:
    """Return one picture with a row of a few frames for each video."""
    step, border = max(1, len(videos[0]) // COLUMNS), ((2, 2), (2, 2), (0, 0))
    rows = (video[step // 2 :: step][:COLUMNS].permute(0, 2, 3, 1).numpy() for video in videos)
    cells = [[np.pad(shrink(cell, 320), border, constant_values=255) for cell in row] for row in rows]
    return np.vstack([np.hstack(row) for row in cells])


def encode_clip(video: Tensor, path: Path) -> None:
    """Write `(T, 3, H, W)` uint8 RGB as nearly lossless H.264."""
    encoding = H264._replace(options={"crf": "14", "bf": "0"})
    with closing(VideoWriter(path, (video.shape[2], video.shape[3]), Timing(RATE), encoding)) as writer:
        writer.write_rgb((Stamp("", index / RATE, 1 / RATE), frame) for index, frame in enumerate(video))
        writer.finish()
