"""A step for boxes, as a GPU runs it."""

import copy
from contextlib import contextmanager

import pytest
import torch

from bench.counts import count_step
from tests.graphs import use_tapes
from tests.scenes import moving
from torchsal import KeyObjectTracker
from torchsal.models import use_cuda_graphs
from torchsal.ops import kernel_status, use_kernels


@pytest.fixture
def tapes(monkeypatch):
    monkeypatch.setattr(KeyObjectTracker, "uses_graph", lambda self, *_: self.capturable)
    return use_tapes(monkeypatch)


def footage(seed):
    return torch.cat([moving(4, seed=seed).video[[0, 1, 2, 2, 3]], moving(3, seed=seed + 2).video])


def plain(device="cpu"):
    return KeyObjectTracker(segment=False).to(device)


def test_one_graph_serves_two_streams_and_gives_the_plain_result(tapes):
    tracker, videos = use_cuda_graphs(KeyObjectTracker(segment=False)), [footage(0), footage(1)]
    states, results = [None, None], [[], []]
    for frames in zip(*videos, strict=True):
        for index, frame in enumerate(frames):
            states[index], result = tracker.advance(states[index], frame)
            results[index].append(result)
    assert [tape.replays for tape in tapes] == [13]
    for found, video in zip(results, videos, strict=True):
        assert all(map(torch.equal, map(torch.stack, zip(*found, strict=True)), plain()(video)))
    copy.deepcopy(tracker).double()(videos[0][:3])
    assert len(tapes) == 2


def test_new_weights_and_the_references_get_graphs_of_their_own(tapes):
    tracker, video = use_cuda_graphs(KeyObjectTracker(segment=False)), footage(0)[:3]
    before = tracker(video).saliency
    tracker.load_state_dict(tracker.state_dict() | {"level": torch.tensor(0.7)}, assign=True)
    assert tracker(video).saliency.sum() < before.sum()
    use_kernels(tracker, False)(video)
    assert [tape.replays for tape in tapes] == [1, 1, 1]


def test_a_step_that_cannot_be_captured_runs_as_it_is(tapes, monkeypatch, caplog):
    @contextmanager
    def refusing(*_, **__):
        yield
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(torch.cuda, "graph", refusing)
    assert torch.equal(use_cuda_graphs(KeyObjectTracker(segment=False))(footage(0)).boxes, plain()(footage(0)).boxes)
    assert caplog.text.count("without a CUDA graph") == 1


def test_the_devices_own_way_gives_the_plain_result(device, caplog):
    video = footage(0).to(device)
    torch.testing.assert_close(use_cuda_graphs(KeyObjectTracker(segment=False)).to(device)(video), plain(device)(video))
    assert "without a CUDA graph" not in caplog.text


@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_a_step_has_no_read_backs_and_uploads_nothing():
    counts = count_step((96, 144))
    assert (counts.read_backs, counts.uploads) == (0, 0)
