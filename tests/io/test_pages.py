"""A multi-page image that was cut short is damaged footage, as a video is."""

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from tests.io.footage import NOISY, difference, write_gif
from torchsal.io import DamageWarning, FileError, read_video
from torchsal.io.files.images import image_files

CLEAN = NOISY[:10]
WRITERS = {
    "plain.tif": lambda path: write_gif(path, CLEAN),
    "lzw.tif": lambda path: write_gif(path, CLEAN, compression="tiff_lzw"),
    "big.tif": lambda path: write_gif(path, CLEAN, big_tiff=True),
    "directories-last.tif": lambda path: cv2.imwritemulti(str(path), list(CLEAN[..., ::-1])),
    "deep.tif": lambda path: cv2.imwritemulti(str(path), list(CLEAN[..., ::-1] * np.uint16(257))),
    "float.tif": lambda path: cv2.imwritemulti(
        str(path), list(CLEAN[..., ::-1] / np.float32(255)), [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    ),
    "a.webp": lambda path: write_gif(path, CLEAN, lossless=True, method=0),
}
pytestmark = pytest.mark.filterwarnings("error")


def written(folder, name, share=1):
    if name.endswith(".webp") and share < 1 and "webp_anim" not in av.formats_available:
        pytest.skip("this FFmpeg reads no animated WebP")
    WRITERS[name](path := folder / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    return path


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.15, 0.55, 0.85, 0.95])
def test_the_whole_pages_are_read_with_one_warning(tmp_path, capfd, name, share):
    assert difference(read_video(written(tmp_path, name)), CLEAN) == 0
    path = written(tmp_path, name, share)
    with pytest.warns(DamageWarning, match="truncated") as warned:
        video = read_video(path, partial=share < 0.75)
    assert difference(video, CLEAN[: int(10 * share)]) == 0
    assert (len(warned), capfd.readouterr().err, image_files(tmp_path)) == (1, "", [])


@pytest.mark.parametrize(("share", "cause"), [(0.5, "50% of it is missing"), (0.05, "")])
def test_a_webp_that_lacks_much_is_an_error(tmp_path, share, cause):
    with pytest.raises(FileError, match=f"truncated.*{cause}"):
        read_video(written(tmp_path, "a.webp", share))


def test_a_part_before_the_cut_is_clean(tmp_path):
    assert len(read_video(written(tmp_path, "plain.tif", 0.85), end=0.2)) == 5


@pytest.mark.parametrize("name", ["a.tif", "a.webp"])
def test_a_still_that_is_cut_stays_a_broken_frame(tmp_path, name):
    Image.fromarray(CLEAN[0]).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(FileError, match=name):
        read_video(tmp_path)


@pytest.mark.skipif(".avif" not in Image.registered_extensions(), reason="this Pillow writes no AVIF")
def test_an_animated_avif_is_read_past_its_still_and_is_no_frame_when_cut(tmp_path):
    path = write_gif(tmp_path / "a.avif", CLEAN, speed=10)
    assert len(read_video(path)) == 10
    path.write_bytes(path.read_bytes()[:-200])
    assert image_files(tmp_path) == []
