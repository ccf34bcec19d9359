import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from tests.scenes import assert_same, fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency, SpectralRefinement, stream
from torchsal.export import export_model
from torchsal.ops import kernel_status, native, use_kernels
from torchsal.vision.letterbox import find_crops

MODELS = {
    "longterm": LongTermSaliency,
    "paper": LongTermSaliency.paper,
    "online": lambda: KeyObjectTracker(segment=False),
    "semantic": lambda: LongTermSaliency.semantic(torch.nn.Conv2d(3, 8, 4, 4).requires_grad_(False)),
}
ALONE = """
import sys, torch
sys.modules["torchsal"] = None
model = torch.jit.load("model.pt")
torch.save([tuple(model(video)) for video in torch.load("videos.pt")], "results.pt")
"""
needs_kernels = pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")


@pytest.mark.parametrize("name", ["longterm", "online"])  # The next test scripts the others too.
def test_scripting_gives_the_eager_result(name, device):
    model, video = MODELS[name]().to(device), moving(4).video.to(device)
    scripted = torch.jit.script(model)
    for _ in range(3):  # The executor optimises on its second and third call.
        assert_same(scripted(video), model(video))


@pytest.mark.parametrize("name", MODELS)
def test_the_portable_file_needs_only_torch(name, tmp_path):
    model, videos = MODELS[name](), [moving(10).video, moving(3, (75, 61)).video / 255]
    export_model(model, tmp_path / "model.pt")
    with zipfile.ZipFile(tmp_path / "model.pt") as archive:
        data = b"".join(map(archive.read, archive.namelist()))
    assert not any(
        bytes(folder) in data for folder in (Path(__file__).parents[1] / "torchsal", Path(torch.__path__[0]))
    )
    torch.save(videos, tmp_path / "videos.pt")
    subprocess.run([sys.executable, "-W", "ignore", "-c", ALONE], cwd=tmp_path, check=True)
    for found, video in zip(torch.load(tmp_path / "results.pt"), videos, strict=True):
        assert_same(found, model(video))


def test_an_exported_tracker_keeps_its_state_between_steps(tmp_path):
    export_model(KeyObjectTracker(), tmp_path / "model.pt")
    tracker, video = torch.jit.load(tmp_path / "model.pt"), moving(4).video
    first = [tracker.step(frame).boxes for frame in video]
    tracker.reset()
    assert not tracker.step(video[-1]).boxes.any()
    torch.testing.assert_close(torch.stack(first), use_kernels(KeyObjectTracker(segment=False), False)(video).boxes)


@needs_kernels
@pytest.mark.packaging
def test_both_files_run_from_cpp(tmp_path):
    home, source = Path(torch.__file__).parent, Path(__file__).parents[1] / "examples/libtorch/main.cpp"
    paths = [f"-I{home / 'include'}", f"-L{home / 'lib'}", f"-Wl,-rpath,{home / 'lib'}", "-ltorch_cpu", "-lc10"]
    subprocess.run(["c++", "-std=c++20", source, *paths, "-o", tmp_path / "boxes"], check=True)
    model, video = LongTermSaliency(), moving(4).video
    for extra in ([], [native.FOLDER / "_cpu.so"]):
        export_model(model, tmp_path / "model.pt", native=bool(extra))
        command = [tmp_path / "boxes", tmp_path / "model.pt", "144", "96", *extra]
        printed = subprocess.check_output(command, input=video.permute(0, 2, 3, 1).contiguous().numpy().tobytes())
        boxes = torch.tensor([[float(value) for value in line.split()[:4]] for line in printed.splitlines()])
        torch.testing.assert_close(boxes, model(video).boxes, atol=1, rtol=0)
    assert "torchsal::" in str(torch.jit.load(tmp_path / "model.pt").inlined_graph)


@pytest.mark.parametrize("name", ["longterm", "paper"])
def test_torch_export_saves_and_loads(name, tmp_path, device):
    model = MODELS[name]().to(device)
    example, video = (moving(3, (48, 64), seed=seed).video.to(device) for seed in (0, 1))
    torch.export.save(torch.export.export(model, (example,)), tmp_path / "model.pt2")
    program = torch.export.load(tmp_path / "model.pt2")
    assert_same(program.module()(video), model(video))
    longer, truth = moving(6, (48, 64))
    assert fit(torch.stack([result.mask for result in stream(program, longer)]), truth) > 0.7


@needs_kernels
def test_the_long_term_model_compiles_as_one_graph(device):
    model, video = LongTermSaliency().to(device), moving(3, (48, 64)).video.to(device)
    assert_same(torch.compile(model, backend="aot_eager", fullgraph=True)(video), model(video))


def test_a_graph_that_may_break_still_finds_bars():
    clips = torch.nn.functional.pad(moving(3, (48, 64)).video, [0, 0, 10, 10])[None]
    assert torch.compile(find_crops, backend="eager")(clips) == [(10, 58, 0, 64)]


@needs_kernels
def test_a_step_for_boxes_compiles_as_one_graph_for_all_frames(device):
    tracker, graphs = KeyObjectTracker(segment=False).to(device), []
    still = moving(3).video[[0, 1, 1, 2]]
    video = torch.cat([still, moving(2, seed=2).video]).to(device)
    step = torch.compile(tracker.step, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    boxes = torch.stack([step(frame).boxes for frame in video])
    assert (len(graphs), tracker.shot) == (2, 1)  # One starts, and one serves moving and still frames and cuts.
    assert boxes.any(1).tolist() == [False, True, True, True, False, True]
    torch.testing.assert_close(boxes, tracker(video).boxes)


@needs_kernels
def test_scripting_follows_use_kernels_in_any_order():
    for enabled in (True, False, True):
        graph = str(torch.jit.script(use_kernels(SpectralRefinement(), enabled)).inlined_graph)
        assert ("torchsal::" in graph) == enabled


@pytest.mark.parametrize("name", ["longterm", "online"])
def test_an_exported_file_streams_and_takes_batches_as_its_model_does(name, tmp_path):
    model, video = MODELS[name](), torch.cat([moving(9).video, moving(3, seed=2).video])
    export_model(model, tmp_path / "model.pt", native=kernel_status()["cpu_kernels"])
    exported = torch.jit.load(tmp_path / "model.pt")
    streams = [stream(each, video, window=6, overlap=2) for each in (exported, exported, model)]
    for first, second, expected in zip(*streams, strict=True):
        torch.testing.assert_close(first, expected, atol=1e-3, rtol=0)
        torch.testing.assert_close(second, first, atol=1e-3, rtol=0)
    clips = video[:6].unflatten(0, (2, 3))
    torch.testing.assert_close(exported(clips)[0], model(clips).saliency, atol=1e-3, rtol=0)


def test_a_loaded_file_is_a_whole_module(tmp_path):
    model, video = LongTermSaliency(short_side=40), moving(3, (48, 64)).video
    export_model(model, tmp_path / "model.pt")
    torch.jit.save(torch.jit.load(tmp_path / "model.pt"), tmp_path / "again.pt")
    assert torch.jit.load(tmp_path / "again.pt", map_location="meta").short_side == 40
    with torch.inference_mode():
        assert_same(torch.jit.load(tmp_path / "again.pt")(video), model(video))
    loaded, frames = torch.jit.load(tmp_path / "again.pt"), (video / 255).requires_grad_()
    assert loaded.state_dict().keys() >= model.state_dict().keys()
    loaded(frames)[0].sum().backward()
    assert frames.grad.any()
