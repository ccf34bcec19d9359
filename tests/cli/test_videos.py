"""What the videos keep of their source. FFmpeg's own programs make the inputs and read the outputs."""

import json
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

from tests.cli.support import scene
from tests.io.footage import write_folder, write_video
from tests.io.test_aperture import with_aperture
from torchsal.results.videos.timing import advance_timecode

pytestmark = pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffmpeg and ffprobe on PATH")

SAVE = "--save=overlay,cutout,prores,reframe"
VIDEOS = ["out/overlay.mp4", "out/reframe.mp4", "out/cutout.mov", "out/cutout.webm"]
NTSC = "30000/1001"


def ffmpeg(arguments):
    return subprocess.check_output(["ffmpeg", "-v", "error", *arguments.split()])


def render(name, options, rate="25", seconds=0.4, sounds=(), picture="testsrc2=s=64x48:"):
    """Write a test picture, with a track for each expression of the time in `sounds`."""
    graphs = [f"{picture}r={rate}:d={seconds}", *(f"aevalsrc='{one}':s=48000:d={seconds}" for one in sounds)]
    inputs = "".join(f"-f lavfi -i {graph} " for graph in graphs)
    ffmpeg(f"{inputs} {' '.join(f'-map {index}' for index in range(len(graphs)))} {options} {name}")
    return name


def probe(path):
    """Return the video stream, the audio streams, and the video's packets."""
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_packets", path]
    found = json.loads(subprocess.check_output(command))
    video, audio = ([one for one in found["streams"] if one["codec_type"] == kind] for kind in ("video", "audio"))
    return video[0], audio, [one for one in found["packets"] if one["codec_type"] == "video"]


def timecode(video):
    return {name.lower(): value for name, value in video.get("tags", {}).items()}.get("timecode")


def sound(path, count=1):
    """Return the `(count, n)` samples of the first tracks, at 48 kHz."""
    merge = f"-filter_complex amerge=inputs={count}" if count > 1 else "-map 0:a:0 -ac 1"
    return np.frombuffer(ffmpeg(f"-i {path} {merge} -ar 48000 -f f32le -"), np.float32).reshape(-1, count).T


def test_a_cameras_file_keeps_its_timecode_and_every_track(cli):
    tones = ["0", "sin(2*PI*440*t)/2", "sin(2*PI*880*t)/2"]
    render("a.mxf", "-c:v mpeg2video -c:a pcm_s24le -timecode 10:20:30:12", sounds=tones)
    assert cli("run", "a.mxf", "-o", "out", SAVE).code == 0
    for path in VIDEOS:
        video, audio, _ = probe(path)
        assert (timecode(video), [one["disposition"]["default"] for one in audio]) == ("10:20:30:12", [0, 1, 0])
        assert abs(np.fft.rfft(sound(path, 3), 48000))[1:].argmax(1).tolist() == [440, 880]
    assert np.array_equal(sound("out/cutout.mov", 3), sound("a.mxf", 3))


def test_tracks_keep_their_channels_languages_and_default(cli):
    labels = "-metadata:s:a:0 language=fra -metadata:s:a:1 language=ita -disposition:a:0 0 -disposition:a:1 default"
    render("a.mov", f"-c:a pcm_s24be {labels}", sounds=["|".join(["sin(900*t)/9"] * 6), "sin(900*t)"])
    assert cli("run", "a.mov", "-o", "out", "--save", "overlay,prores").code == 0
    for path, channels in (("out/overlay.mp4", 2), ("out/cutout.mov", 6)):
        found = [(one["channels"], one["tags"]["language"], one["disposition"]["default"]) for one in probe(path)[1]]
        assert found == [(channels, "fra", 0), (1, "ita", 1)]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.mov", "-c:a aac -timecode 00:00:59;15", "00:01:00;17"),
        ("a.mkv", "-c:a libopus", "00:00:01:00"),
    ],
)
def test_a_part_starts_at_zero_and_its_timecode_says_where(cli, name, options, expected):
    render(name, options, NTSC, 2, ["sin(2*PI*440*t)*gte(t,1.101)"])
    assert cli("run", name, "-o", "out", SAVE, "--start", "0:01", "--end", "00:00:01.2").code == 0
    for path in VIDEOS:
        video, _, packets = probe(path)
        assert (float(packets[0]["pts_time"]), len(packets), timecode(video)) == (0, 6, expected)
        samples = sound(path)[0]
        assert (abs(samples) > 0.3).argmax() / 48000 == pytest.approx(0.1, abs=0.008)
        assert len(samples) / 48000 == pytest.approx(0.2002, abs=0.001 if path.endswith(".mov") else 0.025)


def test_a_timecode_track_holds_the_first_frames_number_at_an_odd_rate(cli):
    assert cli("run", render("a.mp4", "", "25/2", 2.2), "-o", "out", "--start", 2).code == 0
    assert int.from_bytes(ffmpeg("-i out/overlay.mp4 -map 0:d -c copy -f data -")) == 25


@pytest.mark.parametrize(
    ("name", "rate", "scale"),
    [("a.mkv", NTSC, 30000), ("a.mkv", "60000/1001", 60000), ("a.flv", "24", 24000), ("frames", NTSC, 30000)],
)
def test_a_constant_rate_stays_constant(cli, tmp_path, name, rate, scale):
    write_folder(tmp_path / name, scene()[0]) if name == "frames" else render(name, "-c:v libx264", rate)
    assert cli("run", name, "-o", "out", "--save", "overlay,prores", "--fps", 29.97).code == 0
    for path in ("out/overlay.mp4", "out/cutout.mov"):
        video, _, packets = probe(path)
        assert Fraction(video["r_frame_rate"]) == Fraction(video["avg_frame_rate"]) == Fraction(rate)
        assert (video["time_base"], timecode(video)) == (f"1/{scale}", None)
        assert set(np.diff([one["pts"] for one in packets])) == {scale / Fraction(rate)}


@pytest.mark.parametrize(
    ("name", "options", "top"),
    [
        ("a.ts", "-vf setfield=tff -c:v mpeg2video -q:v 1 -flags +ildct+ilme", 1),
        ("a.mov", "-vf setfield=bff -c:v prores_ks -flags +ildct", 0),
        ("a.mkv", "-c:v ffv1 -vf setfield=tff -field_order tt", 1),
    ],
)
def test_fields_keep_their_order_and_their_own_colours(cli, name, options, top):
    stripes = "geq=lum=128:cb=128:cr='if(mod(Y,2),160,220)'"  # All of it is red enough to be the object.
    ffmpeg(f"-f lavfi -i color=s=64x48:d=0.2,format=yuv422p,{stripes} {options} -pix_fmt yuv422p {name}")
    assert cli("run", name, "-o", "out", SAVE).code == 0
    for path in VIDEOS[:3]:
        assert probe(path)[0]["field_order"] in (("tt", "tb") if top else ("bb", "bt"))
        command = ["ffprobe", "-v", "error", "-of", "json", "-show_frames", path]
        frames = json.loads(subprocess.check_output(command))["frames"]
        assert {(one["interlaced_frame"], one["top_field_first"]) for one in frames} == {(1, top)}
    red = np.frombuffer(ffmpeg("-i out/reframe.mp4 -frames 1 -vf extractplanes=v -f rawvideo -"), np.uint8)
    assert red.reshape(24, -1)[0::2].mean() - red.reshape(24, -1)[1::2].mean() > 45


@pytest.mark.parametrize(("degrees", "order"), [(90, "progressive"), (180, "bb")])
def test_fields_turn_with_the_picture(cli, tmp_path, degrees, order):
    def setup(_, stream):
        stream.codec_context.field_order = 2  # Top first.
        stream.set_display_rotation(degrees)

    write_video(tmp_path / "a.mov", scene(2)[0], codec="png", pixels="rgb24", setup=setup)
    assert cli("run", "a.mov", "-o", "out").code == 0
    assert probe("out/overlay.mp4")[0]["field_order"] == order


@pytest.mark.parametrize(("down", "order"), [(0, "bb"), (1, "tt")])
def test_an_odd_top_margin_puts_the_other_field_on_top(cli, tmp_path, down, order):
    path = write_video(tmp_path / "a.mov", scene(2)[0], options={"flags": "+ildct", "x264-params": "bff=1"})
    assert cli("run", with_aperture(path, 64, 40, 0, down), "-o", "out").code == 0
    assert probe("out/overlay.mp4")[0]["field_order"] == order


def test_dv_has_its_rate_order_and_timecode_only_in_its_frames(cli):
    options = "-vf setfield=bff -pix_fmt yuv411p -timecode 01:02:03;04"
    assert cli("run", render("a.dv", options, NTSC, 0.1, picture="color=s=720x480:"), "-o", "out").code == 0
    video = probe("out/overlay.mp4")[0]
    assert (video["r_frame_rate"], video["field_order"], timecode(video)) == (NTSC, "bb", "01:02:03;04")


def test_a_lost_packet_moves_no_later_sound(cli, tmp_path):
    render("whole.ts", "-c:a mp2", seconds=1, sounds=["sin(2*PI*440*t)*gte(t,0.8)"])
    data = (tmp_path / "whole.ts").read_bytes()
    places = [at for at in range(0, len(data), 188) if data[at + 1] & 31 == 1 and data[at + 2] == 1]
    for place in places[len(places) // 3 :][:16:5]:
        (tmp_path / "a.ts").write_bytes(data[:place] + data[place + 188 :])
        assert cli("run", "a.ts", "-o", "out", SAVE, "--overwrite").code == 0
        for path in ("out/overlay.mp4", "out/cutout.mov"):
            onset = 0.6 + (abs(sound(path)[0, 28800:]) > 0.3).argmax() / 48000
            assert onset - float(probe(path)[2][0]["pts_time"]) == pytest.approx(0.8, abs=0.004)


@pytest.mark.parametrize(("rate", "start"), [(NTSC, "00:08:59;20"), ("60000/1001", "23:59:00;04"), (25, "00:59:30:24")])
def test_timecodes_count_as_ffmpegs_do(tmp_path, rate, start):
    # The MPEG-2 encoder labels each group of pictures.
    options = f"-c:v mpeg2video -g 1 -timecode {start}"
    path = render(tmp_path / "a.m2v", options, rate, 61, picture="color=s=16x16:")
    command = ["ffprobe", "-v", "error", "-of", "csv=p=0", "-show_entries", "frame_tags=timecode", path]
    labels = [line.strip(",") for line in subprocess.check_output(command, text=True).split() if ":" in line]
    assert len(labels) > 1500
    assert [advance_timecode(labels[0], index, Fraction(rate)) for index in range(len(labels))] == labels
