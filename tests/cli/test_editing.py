"""Cutouts and the reframed video, read back by FFmpeg."""

import csv
import json

import av
import numpy as np
import pytest
import torch
from PIL import Image

from tests.cli.support import images, scene
from tests.composites import composite
from tests.io.footage import write_folder, write_video
from torchsal import Matting
from torchsal.results.videos.reframing import resize_fields

BT709 = 1


def test_cutouts_composite_over_another_background(cli, tmp_path):
    _, alpha, colours, _ = composite(3, (240, 320), blur=5, noise=0)
    alpha, colours = alpha.numpy()[..., None], np.array([200, 60, 50])
    write_folder(tmp_path / "in", (alpha * colours + (1 - alpha) * [40, 160, 90]).round().astype(np.uint8))
    assert cli("run", "in", "-o", "out", "--save", "rgba,prores").code == 0
    with av.open(tmp_path / "out/cutout.mov") as container:
        frames, context = list(container.decode(video=0)), container.streams.video[0].codec_context
        assert (context.name, context.profile, context.format.name[:7]) == ("prores", "4444", "yuva444")
    assert {(frame.colorspace, frame.color_primaries, frame.color_trc) for frame in frames} == {(BT709,) * 3}
    edge, frames_in = (alpha[..., 0] > 0) & (alpha[..., 0] < 1), images(tmp_path / "in")
    hard = np.where(frames_in[..., :1] > frames_in[..., 1:2], frames_in, 255)
    for rgba in (images(tmp_path / "out/rgba"), np.stack([frame.to_ndarray(format="rgba") for frame in frames])):
        cover = rgba[..., 3:] / 255
        error = np.abs(cover * rgba[..., :3] + (1 - cover) * 255 - alpha * colours - (1 - alpha) * 255)
        assert error[edge].mean() < np.abs(hard - alpha * colours - (1 - alpha) * 255)[edge].mean() / 3
        assert error.mean() < 1
        assert rgba[:, :4].max() < 3


@pytest.mark.parametrize("audio", ["aac", "flac"])
def test_timing_and_sound_stay(cli, tmp_path, audio):
    times = [0, 30, 100, 140, 150, 200, 260, 300, 340, 400, 420, 500]
    write_video(tmp_path / "a.mkv", scene()[0], audio=audio, times=times)
    assert cli("run", "a.mkv", "-o", "out", "--save", "prores,reframe", "--aspect", "2:3").code == 0
    for name in ("cutout.mov", "reframe.mp4"):
        with av.open(tmp_path / "out" / name) as container:
            assert [1000 * frame.time for frame in container.decode(video=0)] == pytest.approx(times, abs=0.5)
        with av.open(tmp_path / "out" / name) as container:
            assert sum(frame.samples / frame.rate for frame in container.decode(audio=0)) == pytest.approx(
                0.5, abs=0.06
            )


def test_the_reframed_video_shows_the_crops_in_its_table(cli, tmp_path):
    frames, truth = scene(24, 48, 96)
    write_folder(tmp_path / "in", frames)
    assert cli("run", "in", "-o", "out", "--save", "reframe").code == 0
    with (tmp_path / "out/reframe.csv").open() as file:
        header, *rows = csv.reader(file)
    assert ",".join(header) == "frame,time,x1,y1,x2,y2"
    with av.open(tmp_path / "out/reframe.mp4") as container:
        shown = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for row, image, frame, mask in zip(rows, shown, frames, truth, strict=True):
        x1, y1, x2, y2 = (round(float(cell)) for cell in row[2:])
        assert np.abs(image.astype(int) - frame[y1:y2, x1:x2]).mean() < 7  # Chroma has half the size.
        assert mask[y1:y2, x1:x2].sum() >= 0.9 * mask.sum()


@pytest.mark.parametrize(
    ("size", "aspect", "crop"),
    [((90, 160), [], (28, 48)), ((90, 160), ["--aspect", "9:16"], (28, 48)), ((40, 40), [], (48, 48))],
)
def test_a_size_gives_the_crop_its_shape_and_scales_it(cli, tmp_path, size, aspect, crop):
    frames, _ = scene(12, 48, 96)
    write_folder(tmp_path / "in", frames)
    assert cli("run", "in", "-o", "out", "--save", "reframe", "--size", "{}x{}".format(*size), *aspect).code == 0
    with (tmp_path / "out/reframe.csv").open() as file, av.open(tmp_path / "out/reframe.mp4") as container:
        for row, frame, shown in zip(list(csv.reader(file))[1:], frames, container.decode(video=0), strict=True):
            x1, y1, x2, y2 = box = tuple(map(float, row[2:]))
            assert (x2 - x1, y2 - y1) == pytest.approx(crop)
            expected = np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC, box))
            assert np.abs(shown.to_ndarray(format="rgb24").astype(int) - expected).mean() < 6
    manifest = json.loads((tmp_path / "out/torchsal.json").read_text())
    assert (manifest["format"], manifest["settings"]["size"]) == (4, list(size))


def test_a_batch_knows_the_size_that_it_has_written(cli, clip, tmp_path):
    def run(size):
        assert cli("batch", clip, "-o", "out", "--save", "reframe", "--size", size).code == 0
        (path,) = (tmp_path / "out").rglob("reframe.mp4")
        return path.stat().st_mtime_ns

    assert run("36x64") == run("36x64")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--size 1080", "a width and a height"),
        ("--size 0x16", "from 2 to 8192"),
        ("--size 9000x16000", "from 2 to 8192"),
        ("--size 607x1080", "even sides, such as 608x1080"),
        ("--size 2x400", "from 1:20 to 20:1"),
        ("--size 64x64 --aspect 9:16", "not that of --aspect 9:16"),
        ("--size 64x64 --save masks", "add reframe to --save"),
    ],
)
def test_a_size_that_cannot_be_written(cli, clip, tmp_path, options, message):
    result = cli("run", clip, "-o", "out", "--save", "reframe", *options.split())
    assert result.code != 0
    assert message in result.err
    assert not (tmp_path / "out").exists()


def test_scaling_keeps_two_fields_apart():
    rows = torch.tensor([10, 200], dtype=torch.uint8).repeat(8).view(1, 1, 16, 1).expand(2, 3, 16, 8)
    assert resize_fields(rows, (28, 14), 2).flatten(0, 1).unique(dim=0)[0, :, 0].tolist() == [10, 200] * 14


def test_alpha_is_steadied_across_batches_but_not_across_a_cut(cli, tmp_path):
    """The double gives one frame at a time, and says that frame 8 follows a cut, though it looks the same."""
    _, alpha, *_ = composite(12, (96, 128), step=0, blur=7)
    alpha, noise = alpha.numpy()[..., None], np.random.default_rng(0).normal(0, 2, (12, 96, 128, 3))
    frames = (alpha * [150, 90, 50] + (1 - alpha) * [90, 150, 90] + noise).round().astype(np.uint8)
    write_folder(tmp_path / "in", frames)
    assert cli("run", "in", "-o", "out", "--save", "rgba").code == 0
    shots = torch.from_numpy(frames).permute(0, 3, 1, 2).split(8)
    expected = torch.cat([Matting()(shot, shot[:, 0] > shot[:, 1]).alpha for shot in shots])
    assert np.abs(images(tmp_path / "out/rgba")[..., 3] - 255 * expected.numpy()).max() < 1
