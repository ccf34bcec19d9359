"""HDR, and the colour matrices and primaries that FFmpeg does not convert."""

import av
import numpy as np
import pytest

from tests.io.footage import difference, pictures
from torchsal.io import read_video

PQ, HLG = 16, 18
TO_YUV = [[0.2627, 0.678, 0.0593], [-0.13963, -0.36037, 0.5], [0.5, -0.45979, -0.04021]]


def write_planes(path, planes, matrix, transfer=1, primaries=1):
    """Store `(T, 3, H, W)` luma in [0, 1] and chroma about 0, at full range and without loss."""
    codes = (1023 * planes + np.array([0, 512, 512])[:, None, None]).round().clip(0, 1023).astype(np.uint16)
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 25, width=codes.shape[3], height=codes.shape[2], pix_fmt="yuv444p10le")
        context = stream.codec_context
        context.colorspace, context.color_trc, context.color_primaries = matrix, transfer, primaries
        context.color_range = 2
        for picture in codes:
            frame = av.VideoFrame(stream.width, stream.height, "yuv444p10le")
            for plane, values in zip(frame.planes, picture, strict=True):
                plane.update(np.pad(values, [(0, 0), (0, plane.line_size // 2 - stream.width)]))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def pq(nits):
    power = (nits / 10000) ** (2610 / 16384)
    return ((3424 + 18.8515625 * 4096 * power) / (4096 + 18.6875 * 4096 * power)) ** (2523 / 32)


def mixed(rows, planes):
    return np.einsum("ij,tjhw->tihw", np.array(rows), planes)


def test_ycgco(tmp_path):
    planes = mixed([[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0, -0.5]], pictures(2).transpose(0, 3, 1, 2) / 255)
    assert difference(read_video(write_planes(tmp_path / "a.mkv", planes, 8)), pictures(2)) < 1


def test_ictcp_shows_what_the_usual_matrix_does(tmp_path):
    nits = 20 + 150.0 * pictures(2).transpose(0, 3, 1, 2) / 255
    usual = mixed(TO_YUV, pq(nits))
    cones = pq(mixed([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]], nits / 4096))
    ictcp = mixed([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]], cones / 4096)
    expected = read_video(write_planes(tmp_path / "a.mkv", usual, 9, PQ, 9)).permute(0, 2, 3, 1).numpy()
    assert expected.std() > 30
    assert difference(read_video(write_planes(tmp_path / "b.mkv", ictcp, 14, PQ, 9)), expected) < 2


@pytest.mark.parametrize(
    ("transfer", "codes"), [(PQ, pq(np.array([20, 203, 400, 600, 1000]))), (HLG, [0.37, 0.75, 0.86, 0.92, 1])]
)
def test_a_bright_object_that_comes_late_keeps_its_texture_and_changes_no_other_tone(tmp_path, transfer, codes):
    planes = np.zeros((30, 3, 16, 80))
    planes[:, 0], planes[20:, 0] = codes[0], np.repeat(codes, 16)
    path = write_planes(tmp_path / "a.mkv", planes, 9, transfer, 9)
    video = read_video(path)[:, 1, 8, 8::16].int()
    assert (video[-1].diff() > 12).all()
    assert video[:, 0].unique().tolist() == [read_video(path, end=0.1)[0, 1, 0, 0]]


# Linear BT.709 in the wider primaries: from BT.2087, and from SMPTE EG 432-1.
FROM_BT709 = {
    9: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]],
    12: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
    6: np.eye(3),
}


@pytest.mark.parametrize(("primaries", "transfer", "gamma"), [(9, 14, 2.4), (9, 1, 2.4), (12, 4, 2.2), (6, 6, 2.4)])
def test_sdr_in_wider_primaries_shows_the_same_colours(tmp_path, primaries, transfer, gamma):
    wide = mixed(FROM_BT709[primaries], (pictures(2).transpose(0, 3, 1, 2) / 255) ** gamma) ** (1 / gamma)
    path = write_planes(tmp_path / "a.mkv", mixed(TO_YUV, wide), 9, transfer, primaries)
    assert difference(read_video(path), pictures(2)) < 1.2


def test_hdr_in_p3_shows_what_it_does_in_bt2020(tmp_path):
    nits = 20 + 150.0 * pictures(2).transpose(0, 3, 1, 2) / 255
    p3, usual = (
        read_video(write_planes(tmp_path / "a.mkv", mixed(TO_YUV, pq(mixed(FROM_BT709[one], nits))), 9, PQ, one))
        for one in (12, 9)
    )
    assert difference(p3, usual.permute(0, 2, 3, 1).numpy()) < 1
