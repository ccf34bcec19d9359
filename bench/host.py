"""The host's share of `torchsal run`, one stage at a time: python -m bench.host [CLIP] [--calls]

Each stage's processor time, in ms a frame and core, stands beside that of plain PyAV or OpenCV doing the least that
it could. `--calls` also counts the Python calls of a whole run over all threads, with a GPU's chunk size.
"""

import argparse
import cProfile
import pstats
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import torch
from rich.progress import Progress

from bench.clips import SETS
from torchsal import LongTermSaliency, iter_frames, read_video
from torchsal.cli.demo import encode_clip
from torchsal.cli.options.settings import DEFAULT_SAVE, Settings, parse_save
from torchsal.cli.run import run_clip
from torchsal.io import Source, Stamp, open_source
from torchsal.io.uploading import FrameUploader
from torchsal.results.record import FrameRecord
from torchsal.results.videos.encoder import ENCODINGS, VideoEncoding
from torchsal.results.writers import OutputOptions, Outputs
from torchsal.runtime.chunks import Chunked
from torchsal.streaming import stream_batches
from torchsal.streaming.schedule import WINDOW

CPU = torch.device("cpu")
FRAMES = 48  # How many frames each output is timed on.
MAX_CALLS = 400  # The target for the Python calls of one frame.


def milliseconds(work: Callable[[], Any], frames: int) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start) / frames


def plain_decoding(clip: Path, convert: Callable[[av.VideoFrame], Any]) -> None:
    with av.open(clip) as container:
        container.streams.video[0].thread_type = "AUTO"
        deque(map(convert, container.decode(video=0)), 0)


def our_decoding(source: Source, planar: bool) -> None:
    """Decode, and fill the buffers that go to the device."""
    with closing(FrameUploader(source.size, CPU)) as uploader:
        uploader.sends_yuv, frames = planar, (frame.pixels for frame in source.stored_frames())
        while batch := list(islice(frames, 16)):
            uploader.pack(batch, uploader.upload_format(batch))


def plain_pictures(records: list[FrameRecord], name: str, folder: Path) -> None:
    for number, record in enumerate(records):
        picture = record.pictures[name][0]
        cv2.imwrite(f"{folder}/{number}.png", picture.astype(np.uint8, copy=False))


def plain_video(records: list[FrameRecord], name: str, encoding: VideoEncoding, folder: Path) -> Callable[[], None]:
    """Return the encoding of frames that are ready for it."""
    height, width = records[0].pictures[name][0].shape
    frames = [av.VideoFrame(width, height, encoding.pixels) for _ in records]
    for frame, record in zip(frames, records, strict=True):
        for plane, values in zip(frame.planes, record.pictures[name], strict=True):
            np.frombuffer(plane, values.dtype).reshape(plane.height, -1)[:, : plane.width] = values

    def encode() -> None:
        with av.open(folder / "plain", "w", encoding.container) as container:
            stream = container.add_stream(
                encoding.codec, round(1 / records[0].stamp.duration), dict(encoding.options), width=width, height=height
            )
            stream.pix_fmt, stream.thread_type = encoding.pixels, "AUTO"
            for frame in (*frames, None):
                container.mux(stream.encode(frame))

    return encode


def writing(outputs: Outputs, records: list[FrameRecord]) -> None:
    for _, writer in outputs.writers:
        deque(map(writer.write, records), 0)
    outputs.finish()


def stages(clip: Path) -> Iterator[tuple[str, float, float | None]]:
    """Yield each stage's name, our time and the peer's."""
    source = open_source(clip)
    timed = partial(milliseconds, frames=source.count)
    for name, planar, convert in (
        ("Decoding, to planes for a GPU", True, lambda frame: frame),
        ("Decoding, to RGB for a CPU", False, lambda frame: frame.to_ndarray(format="rgb24")),
    ):
        yield name, timed(partial(our_decoding, source, planar)), timed(partial(plain_decoding, clip, convert))
    yield "The scout's frames", timed(lambda: [source.to_rgb(pixels) for _, pixels in source.sample_frames(32)]), None

    source = open_source(clip, end=float(FRAMES / source.rate))
    batches = list(stream_batches(LongTermSaliency(), iter_frames(clip, end=source.part.end), objects=True))
    timed = partial(milliseconds, frames=source.count)
    for kind in ("maps", "masks", "objects", "rgba", "overlay", "cutout", "prores", "tracks", "coco", "report"):
        with (
            tempfile.TemporaryDirectory() as name,
            closing(Outputs(source, Path(name), OutputOptions([kind], CPU))) as outputs,
        ):
            stamps: Iterator[Stamp] = (frame.stamp for frame in source.stored_frames())
            parts = [(batch, list(islice(stamps, len(batch.anchors)))) for batch in batches]
            records: list[FrameRecord] = []
            drawing = timed(lambda: [records.extend(outputs.renderer(*part)) for part in parts])  # noqa: B023
            yield f"`{kind}`: on the device, here the CPU", drawing, None
            peer = None
            if kind in ENCODINGS:
                peer = timed(plain_video(records, kind, ENCODINGS[kind], Path(name)))
            elif kind in ("maps", "masks", "objects", "rgba"):
                peer = timed(partial(plain_pictures, records, *records[0].pictures, Path(name)))
            yield f"`{kind}`: writing", timed(partial(writing, outputs, records)), peer


def python_calls(video: torch.Tensor) -> Counter[str]:
    """Count the calls of `run` on a file of `video` in each thread, `main` among them, once its model is loaded."""
    profiles = {"main": cProfile.Profile()}

    def start(*_: Any) -> None:
        profiles.setdefault(f"thread {len(profiles)}", cProfile.Profile()).enable()

    settings = Settings(save=parse_save(DEFAULT_SAVE), device="cpu", chunk_size=Chunked.GPU_FRAMES)
    model, bars = settings.load_model(), Progress(disable=True)
    with tempfile.TemporaryDirectory() as folder:
        encode_clip(video, clip := Path(folder, "clip.mp4"))
        if sys.version_info < (3, 12):  # From then on, one profile sees every thread.
            threading.setprofile(start)
        with profiles["main"]:
            run_clip(settings.open_source(clip), Path(folder, "out"), settings, bars, overwrite=False, model=model)
        threading.setprofile(None)
    return Counter({name: pstats.Stats(profile).total_calls for name, profile in profiles.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path, nargs="?", default=SETS / "pedestrians/videos/campus.mp4")
    parser.add_argument("--calls", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # Idle threads spin, and that would count.
    print("| Stage | Ours, ms | Peer, ms | Ratio |\n|---|---|---|---|")
    for name, ours, peer in stages(arguments.clip):
        print(f"| {name} | {ours:.2f} | {f'{peer:.2f} | {ours / peer:.2f}' if peer else '|'} |", flush=True)
    if arguments.calls:
        video = read_video(arguments.clip)
        python_calls(video[:8])  # This imports what a run needs.
        first, whole = python_calls(video[:WINDOW]), python_calls(video)
        later = len(video) - WINDOW  # What starting costs is in both.
        per_frame, on_main = (whole.total() - first.total()) / later, (whole["main"] - first["main"]) / later
        verdict = "" if per_frame <= MAX_CALLS else ", which is missed"
        print(f"Python calls a frame after the first window: {per_frame:.0f} (target {MAX_CALLS}{verdict})")
        print(
            f"On the main thread: {on_main:.0f}. With the first window and the start: {whole.total() / len(video):.0f}"
        )


if __name__ == "__main__":
    main()
