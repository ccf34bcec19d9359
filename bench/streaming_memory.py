"""Peak memory of `torchsal run` on a short and a long clip, each in a process of its own.

    python bench/streaming_memory.py [--frames 300 3000] [--size 1080 1920] [--live] [run's options]

`--live` sends the clip through standard input. Exits with 1 unless the long clip needs under 3 GB and at most
1.2 times the short one's peak. Unix only.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

LIMIT_GB, LIMIT_RATIO = 3.0, 1.2


def write_clip(path: Path, frames: int, height: int, width: int) -> None:
    """Play a rendered clip forwards and backwards, so that it is one shot of any length."""
    import av

    from torchsal.synthetic import render_clip

    video = render_clip(120, (min(height, 270), min(width, 480)), pause=(40, 64)).video.permute(0, 2, 3, 1).numpy()
    order = [*range(len(video)), *range(len(video) - 2, 0, -1)]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, {"preset": "ultrafast"}, width=width, height=height)
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(video[order[index % len(order)]], "rgb24")
            container.mux(stream.encode(frame.reformat(width, height, "yuv420p")))
        container.mux(stream.encode())


def measure(frames: int, size: list[int], live: bool, options: list[str]) -> tuple[float, float]:
    """Return the peak resident memory in GB and the seconds of one run."""
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.mkv")
        # A child's peak starts at its parent's, so this process stays small and never imports torch.
        writer = multiprocessing.Process(target=write_clip, args=(clip, frames, *size))
        writer.start()
        writer.join()
        command = [sys.executable, "-m", "torchsal", "run", "-" if live else str(clip), "-o", f"{folder}/out", *options]
        start = time.perf_counter()
        stdin = [(os.POSIX_SPAWN_OPEN, 0, str(clip), os.O_RDONLY, 0)]
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=stdin), 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"the run of {frames} frames failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--frames", type=int, nargs=2, default=[300, 3000], metavar=("SHORT", "LONG"))
    parser.add_argument("--size", type=int, nargs=2, default=[1080, 1920], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--live", action="store_true")
    arguments, options = parser.parse_known_args()
    peaks = []
    for frames in arguments.frames:
        peak, seconds = measure(frames, arguments.size, arguments.live, options)
        print(f"{frames:6} frames: peak {peak:.2f} GB, {1000 * seconds / frames:.0f} ms a frame", flush=True)
        peaks.append(peak)
    ratio = peaks[1] / peaks[0]
    print(f"ratio {ratio:.2f} (limit {LIMIT_RATIO}); long peak {peaks[1]:.2f} GB (limit {LIMIT_GB})")
    sys.exit(int(peaks[1] >= LIMIT_GB or ratio > LIMIT_RATIO))


if __name__ == "__main__":
    main()
