import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import masks_to_boxes

from bench.clips import DATA, read_clip
from bench.counts import count, count_forward, working_memory
from tests.scenes import assert_same, fit, moving
from torchsal import KeyObjectTracker, LongTermSaliency
from torchsal.metrics import score_clip, summarize
from torchsal.ops import kernel_status, upsample
from torchsal.plot import plot_frame
from torchsal.vision.other_flows import DISFlow


@pytest.fixture(scope="module")
def clip():
    return moving(11)


@pytest.mark.parametrize("build", [LongTermSaliency, LongTermSaliency.paper])
def test_chunk_size_does_not_change_the_result(build, clip, device):
    first, *others = (build(chunk_size=size).to(device)(clip.video.to(device)) for size in (1, 4, 11))
    for other in others:
        assert_same(other, first, 1e-5, 0.999)


def test_large_frames_go_out_fewer_at_a_time_with_the_same_result(clip, device, monkeypatch):
    model, sizes = LongTermSaliency(short_side=32, chunk_size=4).to(device), []
    video = F.interpolate(clip.video[:5].to(device) / 255, (720, 1080))
    found, step = model.analyse(video), model.upsampler.each_chunk
    monkeypatch.setattr(model.upsampler, "each_chunk", lambda part: sizes.append(len(part.rows["maps"])) or step(part))
    assert torch.equal(model(video).saliency, upsample(found.maps, found.scene.frames, video))
    assert sizes == [2, 2, 1]


@pytest.mark.parametrize(
    ("size", "kernels"), [((480, 854), True), ((2160, 3840), True), ((1000, 8000), True), ((480, 854), False)]
)
def test_160_frames_need_under_3_gb_beyond_input_and_output(size, kernels):
    assert 160 * 240 * 427 * 3 * 4 < working_memory(160, size, kernels) < 3e9  # The least is the shrunk frames.


def test_running_out_of_gpu_memory_names_what_to_lower(clip):
    def allocate(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    model = LongTermSaliency()
    model.front_end.flow.register_forward_pre_hook(allocate)
    with pytest.raises(torch.OutOfMemoryError, match=r"^[^\n]*lower the model's chunk_size[^\n]*$"):
        model(clip.video)


def test_no_temporary_image_spans_the_clip(device):
    video, makers = moving(23).video.to(device), set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            out = function(*args, **(kwargs or {}))
            if torch.is_tensor(out) and out.dim() > 2 and len(video) in out.shape[:-2] and min(out.shape[-2:]) > 20:
                makers.update([] if function.is_view else [function])
            return out

    with Watch():
        LongTermSaliency(chunk_size=2).to(device)(video)
    assert makers == {torch.ops.aten.new_empty.default, torch.ops.aten.index_copy_.default}


def test_boxes_enclose_the_masks(clip, device):
    out = LongTermSaliency().to(device)(clip.video.to(device))
    assert torch.equal(out.boxes.cpu(), masks_to_boxes(out.mask).cpu() + torch.tensor([0, 0, 1, 1]))


def test_takes_another_flow_stage(clip, device):
    assert fit(LongTermSaliency(flow=DISFlow()).to(device)(clip.video.to(device)).mask, clip.truth) > 0.85


def test_takes_the_callers_flow(clip, device):
    model, video = LongTermSaliency().to(device), clip.video.to(device)
    flow = DISFlow()(video[:-1] / 255, video[1:] / 255)
    assert fit(model(video, flow=flow).mask, clip.truth) > 0.85
    assert not model.analyse(video, flow=0 * flow).scene.flow.any()


def test_the_callers_low_level_map_picks_an_object_that_does_not_move(clip, device):
    video, truth = (part[:1].repeat_interleave(4, 0).to(device) for part in clip)
    rough = F.avg_pool2d(truth.float(), 12)
    assert fit(LongTermSaliency().to(device)(video, low_level=rough).mask, truth) > 0.9


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"flow": torch.zeros(3, 2, 8, 8)}, r"flow as floats of shape \(2, 2, h, w\)"),
        ({"flow": torch.full((2, 2, 8, 8), torch.nan)}, "flow to be finite"),
        ({"low_level": torch.zeros(3, 1, 8, 8)}, r"low_level as floats of shape \(3, h, w\)"),
        ({"low_level": torch.full((3, 8, 8), 255.0)}, r"low_level in \[0, 1\]"),
        ({"features": torch.zeros(3)}, r"features as floats of shape \(3, F, h, w\)"),
    ],
)
def test_refuses_what_does_not_fit_the_video(given, message):
    with pytest.raises(ValueError, match=message):
        LongTermSaliency()(torch.zeros(3, 3, 16, 16), **given)


def test_plots_every_intermediate(clip):
    figure = plot_frame(LongTermSaliency().analyse(clip.video), 3)
    drawn = {axes.get_title(): axes for axes in figure.axes}
    assert {"Superpixels", "Flow", "Gradient", "Low-level", "Transferred", "Sparse norms and anchors"} < set(drawn)
    assert fit(torch.tensor(drawn["Saliency"].images[0].get_array().data > 0.5)[None], clip.truth[3:4]) > 0.9


@pytest.mark.skipif(not kernel_status()["cpu_kernels"], reason="no kernels are loaded")
def test_calls_and_read_backs_do_not_grow_with_the_clip():
    probe = count(lambda: (torch.ones(2).sum().item(), torch.ones(2).tolist()))
    assert (probe.calls, probe.read_backs) == (4, 2)
    short, long = (count_forward(frames, (184, 184)) for frames in (80, 160))  # As many pyramid levels as 480p.
    assert short.launches > 0
    assert short.calls + short.launches <= 4828
    assert short.read_backs + short.uploads <= 20
    assert long.calls + long.launches <= 1.1 * (short.calls + short.launches)
    assert long.read_backs <= 1.1 * short.read_backs


@pytest.mark.skipif(not DATA.exists(), reason="needs the DAVIS training clips")
@pytest.mark.parametrize(
    ("build", "floors"), [(LongTermSaliency, {"maxF": 0.88, "J": 0.79}), (KeyObjectTracker, {"boxF": 0.82, "J": 0.73})]
)
def test_accuracy_on_real_clips_that_the_weights_were_fitted_on(build, floors, device):
    """It guards against a regression. docs/accuracy.md has the scores on held-out clips."""
    scores = []
    for name in ("rollerblade", "soccerball", "dog-agility", "bus"):
        _, video, truth = read_clip(DATA, name)
        scores.append(score_clip(*build().to(device)(video.to(device))[:3], truth.to(device)))
    found = summarize(scores)
    assert all(found[name] >= floor for name, floor in floors.items()), found
