"""Cutouts and the reframed video, read back by FFmpeg."""

import csv

import av
import numpy as np
import pytest

from tests.cli.support import images, scene
from tests.composites import composite
from tests.io.footage import write_folder, write_video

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
