"""How a stream reads a source: planes for a device, the scout's glimpses, large frames and damage."""

from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest
import torch

from tests.io.footage import NOISY, packets, pictures, write_folder, write_video
from tests.io.test_aperture import with_aperture
from torchsal import LongTermSaliency, iter_frames, read_video, stream
from torchsal.io import DamageWarning, open_source
from torchsal.io.files import decoding
from torchsal.io.uploading import FrameUploader
from torchsal.streaming import frame_buffer
from torchsal.streaming.frame_buffer import open_frame_buffer

CPU = torch.device("cpu")
COLOURFUL = np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8)


def tagged(**tags):
    def setup(_, video):
        for name, value in tags.items():
            setattr(video.codec_context, name, value)

    return setup


def as_on_a_gpu(path, device):
    """Return the frames as a device converts them, and how many bytes of each it was sent."""
    source = open_source(path)
    frames = [frame.pixels for frame in source.stored_frames()]
    with closing(FrameUploader(source.size, torch.device(device))) as uploader:
        uploader.sends_yuv = True
        return uploader(frames).cpu(), uploader.pack(frames, uploader.upload_format(frames))[0].numel() / (48 * 64)


@pytest.mark.parametrize(
    ("name", "options", "bytes_a_pixel"),
    [
        ("a.mp4", {}, 1.5),
        ("a.mp4", {"setup": tagged(colorspace=1)}, 1.5),
        ("a.mp4", {"setup": tagged(colorspace=9, color_range=2)}, 1.5),
        ("a.mp4", {"options": {"x264-params": "chromaloc=2"}}, 1.5),
        ("a.mp4", {"setup": lambda _, video: video.set_display_rotation(90)}, 1.5),
        ("a.mp4", {"setup": lambda _, video: video.set_display_rotation(180)}, 1.5),
        ("a.mp4", {"pixels": "yuv422p"}, 2),
        ("a.mp4", {"pixels": "yuv444p"}, 3),
        ("a.mp4", {"pixels": "yuv422p10le"}, 4),
        ("a.webm", {}, 1.5),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}, 1.5),
        ("a.mp4", {"setup": tagged(color_trc=16)}, 3),
        ("a.mp4", {"setup": tagged(sample_aspect_ratio=Fraction(2))}, 6),
        ("a.mp4", {"options": {"flags": "+ildct"}}, 3),
    ],
)
def test_a_device_gives_ffmpegs_colours(tmp_path, device, name, options, bytes_a_pixel):
    path = write_video(tmp_path / name, COLOURFUL, **options)
    frames, sent = as_on_a_gpu(path, device)
    error = (frames.int() - read_video(path)).abs()
    assert (sent, error.max() <= 1, error.float().mean() < 0.2) == (bytes_a_pixel, True, True)


def test_a_device_applies_the_aperture(tmp_path, device):
    path = with_aperture(write_video(tmp_path / "a.mov", COLOURFUL), 48, 40, 3, -1)
    assert (as_on_a_gpu(path, device)[0].int() - read_video(path)).abs().max() <= 1


@pytest.fixture
def decoded(monkeypatch):
    """A list that gets an entry for each frame that is decoded."""
    frames, retag = [], decoding._assume_colour_matrix
    monkeypatch.setattr(decoding, "_assume_colour_matrix", lambda frame: frames.append(1) or retag(frame))
    return frames


def long_clip(path, keyframes, **options):
    return write_video(path, pictures(400, 16, 16), options={"g": str(keyframes), "sc_threshold": "0"} | options)


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264"])
def test_glimpses_are_keyframes(tmp_path, decoded, name):
    source, video = open_source(long_clip(tmp_path / name, 25)), read_video(tmp_path / name)
    decoded.clear()
    glimpses = dict(source.sample_frames(32))
    assert list(glimpses) == [25, 75, 125, 175, 225, 275, 325, 375]
    assert all(torch.equal(source.to_rgb(pixels), video[place]) for place, pixels in glimpses.items())
    assert len(decoded) == len(glimpses)


def test_glimpses_reach_the_end_without_a_keyframe(tmp_path):
    source = open_source(long_clip(tmp_path / "a.mp4", 1000))
    places, frames = zip(*source.sample_frames(32), strict=True)
    assert places[-1] == 399
    assert np.diff(places).max() < 50
    assert torch.equal(source.to_rgb(frames[-1]), read_video(source.path)[-1])


def test_a_parts_glimpses_stay_within_it(tmp_path):
    source = open_source(long_clip(tmp_path / "a.mp4", 50), start=4.4, end=8.4)
    assert [place for place, _ in source.sample_frames(32)] == [40, 90]


@pytest.mark.parametrize(
    ("settings", "readings"), [({}, 1), ({"ON_DEVICE": 0}, 1), ({"ON_DEVICE": 0, "MEMORY_SHARE": 0}, 2)]
)
def test_frames_are_decoded_again_only_if_they_do_not_fit(tmp_path, monkeypatch, decoded, device, settings, readings):
    for name, value in settings.items():
        monkeypatch.setattr(frame_buffer._SourceBuffer, name, value)
    video = read_video(path := write_video(tmp_path / "a.mp4", NOISY))
    frames = iter_frames(path)
    decoded.clear()
    next(frames)
    taking = open_frame_buffer(frames, torch.device(device))
    first = torch.cat(list(taking.batches(10, 48)))
    assert torch.equal(torch.cat([taking.take(count) for count in (3, 30, 14)]), first)
    assert (first.cpu().int() - video[1:]).abs().max() <= (first.device != CPU)
    taking.close()
    assert len(decoded) == 48 * readings


def test_a_folder_streams_as_its_tensor_does(tmp_path):
    model, folder = LongTermSaliency(), write_folder(tmp_path / "a", pictures(20))
    found, expected = (list(stream(model, one(folder), window=8, overlap=2)) for one in (iter_frames, read_video))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_damage_is_neither_a_cut_nor_an_object_in_python(tmp_path):
    scene = np.kron(COLOURFUL[0, :12, :16], np.ones((8, 8, 1), np.uint8))
    noisy = (0.9 * scene + np.random.default_rng(0).integers(0, 6, (40, *scene.shape))).astype(np.uint8)
    path = write_video(tmp_path / "a.ts", noisy, options={"g": "12", "bf": "0"})
    data, place = path.read_bytes(), packets(path)[12][0] + 4 * 188
    path.write_bytes(data[:place] + data[place + 188 :])
    with pytest.warns(DamageWarning):
        assert any(one.shot or one.mask.any() for one in stream(LongTermSaliency(), read_video(path)))
    with pytest.warns(DamageWarning):
        results = list(stream(LongTermSaliency(), iter_frames(path)))
    assert [(one.shot, bool(one.mask.any())) for one in results] == [(0, False)] * 40
