"""A MOV's clean aperture."""

import struct
from fractions import Fraction

import av
import pytest
import torch

from tests.io.footage import pictures, write_video
from torchsal.io import open_source, read_video


def with_aperture(path, width, height, right=0, down=0):
    """Add a `clap` atom, whose offsets are from the picture's centre, to a MOV whose index comes last."""
    data, atom = (
        bytearray(path.read_bytes()),
        struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, right, 1, down, 1),
    )
    place = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        place = data.index(name, place)
        size = int.from_bytes(data[place - 4 : place])
        data[place - 4 : place] = (size + len(atom)).to_bytes(4)
    data[place - 4 + size : place - 4 + size] = atom
    path.write_bytes(data)
    return path


def turned(_, stream):
    stream.set_display_rotation(90)


def stretched(_, stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


@pytest.mark.parametrize(
    ("setup", "rows", "columns"),
    [(None, (2, 42), (11, 59)), (turned, (5, 53), (2, 42)), (stretched, (2, 42), (22, 118))],
)
def test_only_the_clean_aperture_is_shown(tmp_path, capfd, setup, rows, columns):
    path = write_video(tmp_path / "a.mov", pictures(3), setup=setup)
    expected = read_video(path)[:, :, slice(*rows), slice(*columns)]
    assert torch.equal(read_video(with_aperture(path, 48, 40, 3, -2)), expected)
    assert open_source(path).size == expected.shape[2:]
    assert (av.logging.get_level(), capfd.readouterr().err) == (None, "")


def test_an_aperture_beyond_the_picture_is_ignored(tmp_path):
    assert read_video(with_aperture(write_video(tmp_path / "a.mov", pictures(3)), 640, 480)).shape[2:] == (48, 64)
