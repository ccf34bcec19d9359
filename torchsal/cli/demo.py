"""Renders a clip with known truth, runs the default model on it, and shows the result."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.progress import Progress
from torch import Tensor

from torchsal.cli.engine import Engine, Worker
from torchsal.cli.run import queue_depth, records
from torchsal.cli.settings import DEFAULT_SAVE, Settings, parse_save
from torchsal.io import Stamp, open_source
from torchsal.metrics import score_clip, summarize
from torchsal.results.draw import strip
from torchsal.results.encode import H264, VideoWriter
from torchsal.results.manifest import read_manifest
from torchsal.results.output import result_folder
from torchsal.results.timing import Timing
from torchsal.results.writers import output_names, write_results
from torchsal.synthetic import render_crossing

CLIP, STRIP = "clip.mp4", "strip.png"
IDENTITY = {"name": CLIP, "digest": "demo"}
RATE = Fraction(24)


def run_demo(engine: Engine, folder: Path, device: str | None, overwrite: bool, bars: Progress) -> float:
    """Write the clip, its results and a strip of pictures to `folder`, in place of any earlier demo. Return J."""
    settings = Settings(save=parse_save(DEFAULT_SAVE + ",tracks,report"), device=device)
    earlier = read_manifest(folder)
    with result_folder(
        folder,
        [CLIP, STRIP, *output_names(settings.save)],
        overwrite=overwrite or (earlier is not None and earlier.input == IDENTITY),
        identity=IDENTITY,
        settings=settings.recorded(),
    ) as stage:
        video, truth = render_crossing()
        encode_clip(video, stage / CLIP)
        source = open_source(stage / CLIP)
        results = list(records(Worker(engine, settings), source, True, bars))
        write_results(results, source, stage, settings.save, queue_depth(source))
        step = max(1, len(results) // 5)
        Image.fromarray(strip(results[step // 2 :: step][:5])).save(stage / STRIP)
    mask = torch.from_numpy(np.stack([result.mask for result in results]) > 0)
    return summarize([score_clip(None, mask, None, truth > 0)])["J"]


def encode_clip(video: Tensor, path: Path) -> None:
    encoding = H264._replace(options={"crf": "14", "bf": "0"})
    writer = VideoWriter(path, (video.shape[2], video.shape[3]), Timing(RATE), encoding)
    try:
        for index, frame in enumerate(video):
            writer.write(Stamp("", index / RATE, 1 / RATE), frame.permute(1, 2, 0).contiguous().numpy())
        writer.finish()
    finally:
        writer.close()
