"""A window of the long-term model, as a GPU runs it."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from bench.counts import count
from tests.graphs import Tape, use_tapes
from tests.scenes import moving
from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.cli.warm_up import capture_graphs
from torchsal.cues.features import ColourFeatures
from torchsal.longterm.overrides import Overrides
from torchsal.longterm.painting import Painting
from torchsal.models import use_cuda_graphs
from torchsal.ops import kernel_status, use_kernels
from torchsal.runtime import replay
from torchsal.runtime.replay import run_with_graph
from torchsal.runtime.stage import Stage, weight
from torchsal.streaming.pipeline import StreamOptions
from torchsal.vision.other_flows import DISFlow

pytestmark = pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
NOTHING = Overrides(None, None, None)


@pytest.fixture
def tapes(monkeypatch):
    return use_tapes(monkeypatch)


def clip(seed=0, frames=3):
    return moving(frames, (48, 64), seed=seed).video


def plain(model):
    model = copy.deepcopy(model)
    model.capturable = False
    return model


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def replays(tapes):
    return [tape.replays for tape in tapes]


@pytest.mark.parametrize("build", [LongTermSaliency, LongTermSaliency.paper])
def test_a_shape_that_recurs_is_replayed_with_every_intermediate(build, tapes):
    model, videos = use_cuda_graphs(build()), [clip(0), clip(1, 4), clip(2), clip(3), clip(4)]
    found = [model.analyse(video) for video in videos]
    assert replays(tapes) == [3]
    for analysis, video in zip(found, videos, strict=True):  # Later calls have left the earlier results alone.
        assert_equal(analysis, plain(model).analyse(video))


def test_nothing_is_captured_unless_the_caller_asks(tapes):
    model, tracker = LongTermSaliency(), KeyObjectTracker()
    for _ in range(3):
        model(clip())
    assert (tapes, tracker.capturable) == ([], False)


def test_a_rehearsal_captures_what_a_live_run_replays(tapes):
    model, options = use_cuda_graphs(LongTermSaliency()), StreamOptions(lag=14)
    capture_graphs(model, (48, 64), options)
    before = replays(tapes)
    found = list(stream(model, iter(video := clip(frames=36)), lag=14))
    assert (len(tapes), sum(replays(tapes)) > sum(before)) == (len(before), True)
    assert_equal(found, list(stream(plain(model), iter(video), lag=14)))


def test_the_windows_of_a_stream_share_a_graph(tapes):
    model, video = use_cuda_graphs(LongTermSaliency()), clip(frames=30)
    found = list(stream(model, iter(video), window=6, overlap=2))
    assert sum(replays(tapes)) >= 3
    assert_equal(found, list(stream(plain(model), iter(video), window=6, overlap=2)))


def test_the_devices_own_way_gives_the_plain_result(device, caplog):
    model = use_cuda_graphs(LongTermSaliency()).to(device)
    for seed in range(3):
        video = clip(seed).to(device)
        assert_equal(model(video), plain(model)(video))
    assert "without a CUDA graph" not in caplog.text


CHANGES = {
    "in place": lambda model, _: model.diffusion.colour.mul_(0.1),
    "replaced": lambda model, _: setattr(model.diffusion, "colour", weight(2)),
    "new data": lambda model, _: setattr(model.diffusion.colour, "data", torch.tensor(2.0)),
    "buffer": lambda model, _: setattr(model.fusion.first.pixels, "scales", model.fusion.first.pixels.scales / 2),
    "double": lambda model, _: model.double(),
    "attribute": lambda model, _: setattr(model.features, "chroma", 0.5),
    "threshold": lambda model, _: setattr(model.painting, "PARTNER_SHARE", 0.1),
    "class threshold": lambda _, monkeypatch: monkeypatch.setattr(Painting, "PARTNER_SHARE", 0.1),
    "swapped": lambda model, _: setattr(model, "features", ColourFeatures(0.5)),
    "removed": lambda model, _: setattr(model, "resemblance", None),
    "method": lambda model, _: setattr(model.features, "forward", ColourFeatures(0.5).forward),
    "hook": lambda model, _: model.features.register_forward_hook(lambda _stage, _inputs, output: output / 2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_model_shows_at_once(change, tapes, monkeypatch):
    model, video = use_cuda_graphs(LongTermSaliency()), clip()
    model(video)
    before = model(video).saliency
    assert replays(tapes) == [1]
    CHANGES[change](model, monkeypatch)
    after = model(video).saliency
    assert not torch.equal(after, before)
    assert_equal(after, plain(model)(video).saliency)


class RunCounter(ColourFeatures):
    calls = 0

    def forward(self, scene, clips):
        self.calls += 1
        return super().forward(scene, clips)


class Promising(ColourFeatures):
    capturable = True

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 5)).requires_grad_(False)

    def forward(self, scene, clips):
        return self.layers(super().forward(scene, clips))


def test_other_peoples_stages_are_captured_only_if_they_say_so(tapes):
    own, on_the_host = (
        use_cuda_graphs(LongTermSaliency(features=RunCounter())),
        use_cuda_graphs(LongTermSaliency(flow=DISFlow())),
    )
    for model in [own, on_the_host, use_kernels(use_cuda_graphs(LongTermSaliency()), False)] * 2:
        model(clip())
    assert (tapes, own.features.calls) == ([], 2)
    for model in [use_cuda_graphs(LongTermSaliency(features=Promising()))] * 2:
        model(clip())
    assert replays(tapes) == [1]


def test_gradients_flow_after_a_capture_and_copies_start_afresh(tapes):
    model, video = use_cuda_graphs(LongTermSaliency()), clip() / 255
    expected = [model(video) for _ in range(2)][-1]
    assert_equal(pickle.loads(pickle.dumps(model))(video), expected)
    assert model(video.clone().requires_grad_()).saliency.requires_grad
    model.fusion.requires_grad_()
    assert model(video).saliency.requires_grad
    assert replays(tapes) == [1]
    with torch.inference_mode():
        assert_equal(model(video), expected)
    assert replays(tapes) == [2]


class HostTensors(TorchDispatchMode):
    """Notes the operators that are given a tensor on the host. On a GPU, each would upload it or read back."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        if any(torch.is_tensor(leaf) and not leaf.is_meta for leaf in tree_leaves((args, kwargs, out))):
            self.found.append(function)
        return out


@pytest.mark.parametrize("build", [LongTermSaliency, LongTermSaliency.paper])
def test_a_window_neither_uploads_nor_reads_back(build):
    def window(model, clips):
        _, window_state = model.find_maps_and_motion(clips, None, 2, None, True, 1)
        model.find_maps_and_motion(clips, window_state, 2, clips[:, :2], True, 2)

    model, clips = build(), clip()[None]
    counts = count(lambda: window(model, clips))
    assert (counts.read_backs, counts.uploads) == (0, 0)
    model, clips = model.to("meta"), torch.empty(1, 128, 3, 480, 854, dtype=torch.uint8, device="meta")
    with HostTensors() as watch:  # A meta tensor has no values, so reading one back would raise.
        window(model, clips)
    assert watch.found == []


class Scaling(Stage):
    """The smallest of models."""

    capturable = True

    def __init__(self):
        super().__init__()
        self.factor = weight(2)

    def scaled(self, values):
        return values * self.factor

    def forward(self, values, cautious=False):
        return run_with_graph(self, self.scaled, values, cautious=cautious)


def test_shapes_in_turn_do_not_thrash_and_a_stale_graph_makes_way(tapes):
    model, most = Scaling(), replay.MOST_GRAPHS
    for size in [*range(1, most + 3)] * 10:
        assert_equal(model(torch.ones(size)), torch.full([size], 2.0))
    assert replays(tapes) == [9] * most
    oldest = weakref.ref(tapes.pop(0))
    for _ in range(replay.STALE_AFTER + 2):
        model(torch.ones(99))
    assert (len(tapes), oldest()) == (most, None)


def test_graphs_go_with_their_model_and_when_it_moves(tapes):
    small, model = Scaling(), use_cuda_graphs(LongTermSaliency())
    for _ in range(2):
        small(torch.ones(1)), model(clip())
    graphs = [weakref.ref(tapes.pop()) for _ in range(2)]
    del small
    model.to("meta")
    gc.collect()
    assert [graph() for graph in graphs] == [None, None]


def test_threads_get_their_own_results(tapes):
    model = Scaling()
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda value: model(torch.full([100_000], float(value))).mean(), range(200)))
    assert_equal(torch.stack(found), 2 * torch.arange(200.0))
    assert len(tapes) == 1


def test_a_cautious_model_does_not_capture_while_another_thread_may_use_the_device(tapes):
    model = Scaling()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(model, torch.ones(1), True).result()
        model(torch.ones(1), True)
        assert tapes == []
    model(torch.ones(1), True)
    assert replays(tapes) == [1]


def test_a_side_stream_waits_for_the_last_replay(tapes, monkeypatch):
    model, side, recorded = Scaling(), Mock(), Mock()
    model(torch.ones(1)), model(torch.ones(1))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: side)
    monkeypatch.setattr(torch.Tensor, "record_stream", recorded)
    model(torch.ones(1))
    (idle,) = side.wait_event.call_args.args
    idle.record.assert_called_with(side)
    recorded.assert_called_once_with(side)


def test_what_watches_operators_sees_them(tapes):
    model, values = Scaling(), torch.ones(2)
    model(values), model(values)
    with FlopCounterMode(display=False):
        model(values)
    torch.vmap(model)(torch.ones(3, 2))
    assert_equal(torch.compile(model, backend="eager", fullgraph=True)(values), 2 * values)
    assert_equal(torch.export.export(model, (values,)).module()(3 * values), 6 * values)
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        model(values)
    assert replays(tapes) == [1]


@pytest.mark.parametrize("fault", ["refused", "wrong"])
def test_a_capture_that_fails_is_told_once_and_changes_no_result(fault, tapes, monkeypatch, caplog):
    @contextmanager
    def refusing(*_, **__):
        yield
        raise RuntimeError("operation not permitted when stream is capturing")

    if fault == "refused":
        monkeypatch.setattr(torch.cuda, "graph", refusing)
    else:
        monkeypatch.setattr(Tape, "replay", lambda tape: tape.calls[-1][-1].zero_())
    model = Scaling()
    assert [float(model(torch.tensor(value))) for value in (1.0, 2.0, 3.0, 4.0)] == [2, 4, 6, 8]
    assert caplog.text.count("Scaling runs without a CUDA graph") == 1


def test_graphs_give_way_when_memory_is_short(tapes, monkeypatch):
    model = Scaling()
    model(torch.ones(1)), model(torch.ones(1))
    monkeypatch.setattr(tapes[0], "replay", Mock(side_effect=torch.OutOfMemoryError))
    assert [float(model(torch.ones(1))) for _ in range(3)] == [2, 2, 2]
    assert tapes[0].replay.call_count == 1

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1, 10))
    for _ in range(4):
        model(torch.ones(2))
    assert replays(tapes[1:]) == [0]
