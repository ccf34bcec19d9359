"""Writes the video files and frame folders that the tests read, with PyAV and Pillow alone."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

CODECS = {".webm": "libvpx-vp9", ".avi": "mpeg4", ".flv": "flv", ".ogv": "libvpx", ".wmv": "wmv2", ".y4m": "rawvideo"}
OPTIONS = {
    "libx264": {"crf": "8", "preset": "veryfast"},
    "libvpx-vp9": {"crf": "8", "b": "0", "cpu-used": "8"},
    "mpeg4": {"qmax": "2"},
}


def pictures(count=12, height=48, width=64):
    """Return `(T, H, W, 3)` smooth, strongly coloured frames that differ under any turn, flip or reordering."""
    t, y, x = np.meshgrid(np.arange(count), np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    return np.stack([20 + 215 * x, 235 - 215 * y, 128 + 100 * np.sin(0.7 * t + 2 * x)], -1).round().astype(np.uint8)


NOISY = (pictures(48) * 0.8 + np.random.default_rng(0).integers(0, 50, (48, 48, 64, 3))).astype(np.uint8)


def difference(video, expected):
    """Return the worst frame's mean absolute difference between a `(T, 3, H, W)` tensor and `pictures`."""
    video = video.permute(0, 2, 3, 1).numpy()
    assert video.shape == expected.shape
    return np.abs(video.astype(float) - expected).mean((1, 2, 3)).max()


def write_video(
    path,
    frames,
    *,
    codec=None,
    pixels="yuv420p",
    times=None,
    audio=None,
    setup=None,
    colour=None,
    options=None,
    muxer=None,
    file=None,
):
    """Encode `frames` at 25 a second or at `times` in milliseconds, with a tone in the codec `audio` if given.

    `setup(container, stream)` runs before encoding, `colour` goes to `reformat`, and `file` stands in for the path.
    """
    codec = codec or CODECS.get(path.suffix, "libx264")
    with av.open(file or str(path), "w", options=muxer) as container:
        stream = container.add_stream(codec, 25, OPTIONS.get(codec, {}) | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        base = stream.codec_context.time_base = Fraction(1, 25 if times is None else 1000)
        if setup:
            setup(container, stream)
        if audio:
            add_tone(container, audio, len(frames) / 25 if times is None else times[-1] / 1000)
        for index, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgba" if picture.shape[2] == 4 else "rgb24")
            frame = frame.reformat(format=pixels, **colour or {})
            frame.pts, frame.time_base = index if times is None else times[index], base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def packets(path, **stream):
    """Return the place and size of each packet of the video, or of another `stream`."""
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(**stream or {"video": 0}) if packet.size]


def remux(source, path, keep):
    """Copy the video packets whose numbers pass `keep`."""
    with av.open(source) as reader, av.open(path, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for number, packet in enumerate(reader.demux(video=0)):
            if packet.size and keep(number):
                packet.stream = stream
                writer.mux(packet)
    return path


def add_tone(container, codec, seconds):
    """Add an audio track that is silent for 0.2 s and then holds 440 Hz."""
    rate = 48000 if codec == "libopus" else 44100
    stream = container.add_stream(codec, rate, layout="mono")
    time = np.arange(int(seconds * rate)) / rate
    samples = (12000 * np.sin(2 * np.pi * 440 * time) * (time >= 0.2)).astype(np.int16)
    for start in range(0, len(samples), 1024):
        frame = av.AudioFrame.from_ndarray(samples[None, start : start + 1024], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
        container.mux(stream.encode(frame))
    container.mux(stream.encode())


class Pipe:
    """A file that cannot seek, so that a muxer leaves its sizes and frame counts unwritten."""

    def __init__(self, path):
        self.name, self.data = str(path), b""

    def write(self, data):
        self.data += data


def write_piped(path, frames, **arguments):
    pipe = Pipe(path)
    write_video(path, frames, file=pipe, **arguments)
    path.write_bytes(pipe.data)
    return path


def write_gif(path, frames, **arguments):
    first, *rest = (Image.fromarray(frame) for frame in frames)
    first.save(path, save_all=True, append_images=rest, **{"duration": 40} | arguments)
    return path


def write_folder(path, frames, names=None):
    path.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(path / (names[index] if names else f"{index:05d}.png"))
    return path
