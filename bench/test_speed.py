"""Speed on two threads, each as a ratio to a peer in the same run: make bench"""

import importlib
import itertools
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment

from bench.clips import DATA, SETS, read_clip
from bench.conftest import PEERS
from bench.warps import end_point_error, known_warps
from torchsal import KeyObjectTracker, LongTermSaliency, Matting, read_video
from torchsal.cli import main
from torchsal.models import build_model
from torchsal.ops import assign, resize, robust_pca, slic, steps, use_kernels
from torchsal.vision.flow import DenseFlow
from torchsal.vision.other_flows import DISFlow

MOTORWAY = SETS / "footage/motorway.mp4"
MODELS = {
    "Default": (LongTermSaliency, 0.6),
    "Default, stride 2": (lambda: LongTermSaliency(stride=2), 0.6),
    "Default, stride 1": (lambda: LongTermSaliency(stride=1), 0.6),
    "paper()": (LongTermSaliency.paper, ""),
    "Tracker, boxes": (lambda: KeyObjectTracker(segment=False), 1),
    "Tracker, masks": (KeyObjectTracker, 2.5),
    "Default on the references": (lambda: use_kernels(LongTermSaliency(), False), 10),
    "DINOv2": (LongTermSaliency.semantic, 1.8),
    "DINOv2 and SAM 2": (lambda: build_model(features="dinov2", refine="sam2"), 13.5),
}


@pytest.fixture
def front_end(footage, with_peers):
    return lambda: with_peers(Path(__file__).with_name("front_end.py"), footage)


@pytest.fixture(scope="module")
def stills(footage):
    """The middle frame of each clip and its mask, at 240p."""
    clips = (read_clip(DATA, path.stem) for path in sorted(footage.parent.iterdir()))
    pairs = [
        torch.cat([video[len(video) // 2], 255 * truth[None, len(video) // 2].byte()]) for _, video, truth in clips
    ]
    return resize(torch.stack(pairs), 240, 427).split(3, 1)


@pytest.mark.parametrize("name", MODELS)
def test_forward(name, footage, front_end, race):
    model, video = MODELS[name][0](), read_video(footage)
    model(video[:2])
    race(name, lambda: model(video), front_end, MODELS[name][1], rounds=4 if (MODELS[name][1] or 0) < 5 else 1)


def test_objects(footage, race, timed):
    model, video = LongTermSaliency(), read_video(footage)
    race("objects against the forward pass", lambda: model.objects(video), timed(lambda: model(video)), 1.2, rounds=2)


def running(footage, tmp_path):
    turns = itertools.count()

    def run():
        with pytest.raises(SystemExit, match="0"):
            main(["run", str(footage), "-o", str(tmp_path / str(next(turns))), "--device", "cpu"])

    return run


def test_run(footage, front_end, race, tmp_path):
    race("torchsal run", running(footage, tmp_path), front_end, 2.5)


def test_run_against_the_forward_pass(footage, race, timed, tmp_path):
    model, video = LongTermSaliency(), read_video(footage)
    race("torchsal run against the forward pass", running(footage, tmp_path), timed(lambda: model(video)), 1.3)


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


@pytest.mark.skipif(not MOTORWAY.exists(), reason="needs 720p footage of a motorway")
@pytest.mark.parametrize("options", ["", "--rate 25", "--rate 5", "--short-side 160", "--rate 5 --short-side 120"])
def test_counts_against_mog2(options, race, timed, tmp_path):
    lines = "--line=away=0,540,600,540", "--line=toward=680,540,1280,540"
    ours = python(
        "-m", "torchsal", "run", MOTORWAY, "-o", tmp_path, "--overwrite", "--save=counts", *lines, *options.split()
    )
    peer = timed(python(Path(__file__).with_name("mog2.py"), MOTORWAY))
    race(f"run --save counts {options} against MOG2, start-up included", ours, peer, "" if options else 2.5, rounds=2)


def test_matting(footage, front_end, race):
    video = read_video(footage)
    masks, matting = LongTermSaliency()(video).mask, Matting()
    race("Matting", lambda: matting(video, masks), front_end, "")


@pytest.fixture(scope="module")
def empty_recording(footage, tmp_path_factory):
    """A minute from a fixed camera: one still of 480p, with fresh sensor noise in each frame."""
    path, still = tmp_path_factory.mktemp("empty") / "empty.mp4", read_video(footage, end=0.01)[0].permute(1, 2, 0)
    noisy = [(still + 2 * torch.randn(still.shape)).clamp(0, 255).byte().contiguous().numpy() for _ in range(37)]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"}, width=still.shape[1], height=len(still))
        for index in range(1500):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy[index % len(noisy)], "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("lag", ["", "--lag 2"])
def test_events_where_nothing_happens(lag, empty_recording, race, timed, tmp_path):
    def decode():
        with av.open(empty_recording) as container:
            container.streams.video[0].thread_type = "AUTO"
            for frame in container.decode(video=0):
                frame.to_ndarray(format="rgb24")

    def run():
        with pytest.raises(SystemExit, match="0"):
            main(["run", str(empty_recording), "-o", str(tmp_path), "--save", "events", "--overwrite", *lag.split()])

    race(f"run --save events {lag} where nothing happens, against decoding", run, timed(decode), 2.5)


def test_help(race, timed):
    race("--help against importing torch", python("-m", "torchsal", "--help"), timed(python("-c", "import torch")), "")


@pytest.mark.parametrize(("frames_too", "target"), [(False, 2), (True, 4)])
def test_backward(frames_too, target, footage, race, timed):
    model, losses = LongTermSaliency().requires_grad_(), []
    video = (read_video(footage)[:16] / 255).requires_grad_(frames_too)
    forward = timed(lambda: losses.append(model(video).saliency.mean()))
    name = f"Backward to the weights{' and the frames' * frames_too}, against forward"
    race(name, lambda: losses.pop().backward(), forward, target)


def test_ten_times_the_frames(footage, race, timed):
    model, short = LongTermSaliency(), read_video(footage)[:40]
    long = torch.cat([short, short.flip(0)] * 5)
    ten = timed(lambda: [model(short) for _ in range(10)])  # One short run may slip between two bursts of load.
    race("400 frames against 40", lambda: model(long), lambda: ten() / 10, 11, rounds=2)


@pytest.mark.parametrize("size", [(1080, 1920), (2160, 3840)])
def test_large_frames(size, footage, race, timed):
    model, small = LongTermSaliency(), read_video(footage)[:24]
    large = F.interpolate(small, size, mode="bilinear").contiguous()
    race(f"{size[0]}p against 480p", lambda: model(large), timed(lambda: model(small)), "")


def test_flow(stills, race, timed):
    first, second, truth = known_warps(resize(stills[0], 280, 467))
    ours, dis = DenseFlow(), DISFlow()

    def run():
        return torch.cat([ours(*pair) for pair in zip(first.split(8), second.split(8), strict=True)])

    errors = [end_point_error(flow, truth) for flow in (run(), dis(first, second))]
    race(
        "Flow against DIS", run, timed(lambda: dis(first, second)), 1.5, "error {:.2f} and {:.2f} px".format(*errors), 5
    )


def boundary_recall(labels, truth):
    """The share of the true outline that has a superpixel's border within a pixel."""
    borders, outline = (steps(image.float()).sum(1) > 0 for image in (labels[:, None], truth > 0.5))
    return float((F.max_pool2d(borders.float(), 3, 1, 1) * outline).sum() / outline.sum())


@pytest.mark.parametrize(("peer", "target"), [("opencv", 0.333), ("fast-slic", "")])
def test_slic(peer, target, stills, race, with_peers, tmp_path):
    if peer == "fast-slic" and not (PEERS / "fast_slic").exists():
        pytest.skip("fast-slic did not build")
    (images, truth), file = stills, tmp_path / "images.npy"

    def ours():
        return torch.cat([slic(part).labels for part in images.split(4)])

    def theirs():
        np.save(file, (255 * images).round().byte().permute(0, 2, 3, 1).contiguous().numpy())
        return with_peers(Path(__file__).with_name("peers.py"), peer, file)

    theirs()
    recalls = [boundary_recall(labels, truth) for labels in (ours(), torch.from_numpy(np.load(file)))]
    race(f"SLIC against {peer}", ours, theirs, target, "boundary recall {:.3f} and {:.3f}".format(*recalls), 5)


def test_assignment(race, timed):
    costs = torch.rand(100_000, 3, 32)
    arrays = costs.double().numpy()
    loop = timed(lambda: [linear_sum_assignment(problem) for problem in arrays])
    race("100,000 assignments against scipy", lambda: assign(costs), loop, 0.05, rounds=7)


def test_assignment_against_torch_linear_assignment(race, timed, monkeypatch):
    if not (PEERS / "torch_linear_assignment").exists():
        pytest.skip("torch-linear-assignment did not build")
    monkeypatch.syspath_prepend(PEERS)
    peer, costs = importlib.import_module("torch_linear_assignment"), torch.rand(100_000, 3, 32)
    theirs = timed(lambda: peer.batch_linear_assignment(costs))
    race("The same against torch-linear-assignment", lambda: assign(costs), theirs, "", rounds=7)


def numpy_rpca(matrix, tolerance=1e-6):
    """The iteration of `robust_pca`, on NumPy's SVD."""
    scale = np.linalg.norm(matrix)
    matrix, threshold = matrix / scale, 0.5
    low_rank, shifted = np.zeros_like(matrix), matrix
    for iteration in range(1, 81):
        multiplier, limit = (shifted - low_rank) / 1.5, threshold / len(matrix) ** 0.5
        rest = matrix - low_rank + multiplier
        sparse = rest - rest.clip(-limit, limit)
        shifted = matrix - sparse + multiplier
        left, values, right = np.linalg.svd(shifted, full_matrices=False)
        low_rank, threshold = left * (values - threshold).clip(0) @ right, threshold / 1.5
        if iteration % 10 == 0 and np.linalg.norm(matrix - low_rank - sparse) <= tolerance:
            break
    return scale * low_rank


@pytest.mark.parametrize("columns", [100, 500])
def test_robust_pca(columns, race, timed):
    torch.manual_seed(0)
    planted = (torch.randn(1000, 5) @ torch.randn(5, columns)).double()
    matrix = planted + 10 * torch.randn_like(planted) * (torch.rand_like(planted) < 0.05)
    np.testing.assert_allclose(robust_pca(matrix).low_rank, numpy_rpca(matrix.numpy()), atol=1e-4)
    race(f"Robust PCA, 1000 x {columns}", lambda: robust_pca(matrix), timed(lambda: numpy_rpca(matrix.numpy())), 0.333)
