"""torch frees a stream's cuBLAS workspace along with any graph that was captured on that stream."""

import pytest
import torch

from tests.graphs import use_tapes
from torchsal.runtime import capture


def test_no_two_living_graphs_share_a_stream(monkeypatch):
    tapes, streams = use_tapes(monkeypatch), []
    monkeypatch.setattr(torch.cuda, "graph", lambda tape, stream, **_: streams.append(stream) or tape)

    def captured():
        return capture.CapturedStep(torch.neg, (torch.ones(1),), torch.device("cpu"))

    held = [captured() for _ in range(capture.STREAMS)]
    assert len(set(streams)) == len(held)
    with pytest.raises(RuntimeError, match="graphs are held already"):
        captured()
    del held[5], tapes[5]
    captured()
    assert streams[-1] is streams[5]
