"""A stream with a `lag` answers in time, and nearly as well as one without."""

import pytest
import torch

from tests.everyday import film, pixel_f
from tests.objects.scenes import Oracle, along, crossing, id_j, ids_in
from torchsal import LongTermSaliency, stream
from torchsal.streaming.assembly import build_stream
from torchsal.streaming.frame_buffer import open_frame_buffer
from torchsal.streaming.pipeline import StreamOptions
from torchsal.synthetic import Clip


@pytest.mark.parametrize("lag", [0, 1, 5, 17, 40, 150])
@pytest.mark.parametrize("options", [{}, {"objects": True, "min_frames": 30}])
def test_no_result_is_later_than_the_lag(lag, options):
    shots = [film(length, (0.15, along((0, -0.3, 0), (length, 0.3, 0))), seed=length) for length in (11, 30 + lag)]
    clip, read = Clip(*map(torch.cat, zip(*shots, strict=True))), []
    frames = (read.append(frame) or frame for frame in clip.video)
    late = [len(read) - 1 - index for index, _ in enumerate(stream(Oracle(clip), frames, lag=lag, **options))]
    assert len(late) == len(clip.video)
    assert max(late) <= lag


@pytest.mark.parametrize("lag", [0, 6, 20])
def test_two_that_cross_keep_their_ids(lag):
    clip = crossing()
    assert id_j(ids_in(clip, lag=lag), clip.truth) > 0.88


def test_one_who_stands_for_many_windows_stays_one_object(device):
    video, truth = film(130, (0.15, along((4, -1, 0), (24, 0, 0), (114, 0, 0), (130, 0.6, 0))), size=(64, 96))
    results = stream(LongTermSaliency().to(device), iter(video), objects=True, lag=20)
    ids = torch.stack([result.ids.cpu() for result in results])
    assert ids.max() == 1
    assert min(pixel_f(ids[frames] == 1, truth[frames]) for frames in (slice(10, 130), slice(100, 114))) > 0.85


def test_a_pause_in_the_source_brings_all_results_and_keeps_the_ids():
    video, truth = crossing()
    buffer = open_frame_buffer(video, torch.device("cpu"))
    pipeline = build_stream(LongTermSaliency(), buffer, StreamOptions(objects=True, lag=20))
    state, ids = pipeline.start(), []
    for index, frames in enumerate(buffer.batches(5, 0), 1):
        for batch in [frames, frames[:0]] if index in (2, 5, 8) else [frames]:
            state, results = pipeline.step(state, batch)
            ids += [frame for result in results for frame in result.ids]
        assert index not in (2, 5, 8) or len(ids) == 5 * index
    assert id_j(torch.stack(ids), truth) > 0.8


@pytest.mark.parametrize("lag", [-1, 2.5, "2"])
def test_a_wrong_lag_is_refused(lag):
    with pytest.raises(ValueError, match="expected a lag as a number of frames from 0"):
        list(stream(LongTermSaliency(), film(4).video, lag=lag))
