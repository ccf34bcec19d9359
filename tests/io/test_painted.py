"""Masks as people paint and save them."""

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from torchsal.errors import HintWarning
from torchsal.io import FileError
from torchsal.io.labels.painted import read_painted_mask
from torchsal.results.png_files import PALETTE

pytestmark = pytest.mark.filterwarnings("error")
Y, X = np.mgrid[:96, :160]
DISC, BESIDE, APART = (np.hypot(X - x, Y - 40) < 16 for x in (50, 70, 120))
BLACK, WHITE, RED, NAVY, GREY = (0, 0, 0), (255, 255, 255), (237, 28, 36), (0, 0, 128), (128, 128, 128)
FRAME = (128 + 400 * gaussian_filter(np.random.default_rng(0).normal(size=(96, 160, 3)), (3, 3, 0))).clip(0, 255)
BRUSHES = {
    "hard": DISC * 1.0,
    "antialiased": gaussian_filter(DISC * 1.0, 0.6),
    "soft": gaussian_filter(DISC * 1.0, 4),
    "faint": DISC * 0.3,
    "soft and faint": gaussian_filter(DISC * 0.4, 3),
}
FORMATS = {
    "a.png": lambda image, path: image.save(path),
    "grey.png": lambda image, path: image.convert("L").save(path),
    "a.jpg": lambda image, path: image.save(path, quality=60),
    "grey.jpg": lambda image, path: image.convert("L").save(path, quality=60),
    "a.gif": lambda image, path: image.save(path),
    "a.webp": lambda image, path: image.save(path),
}


def painted(canvas, paint, cover):
    cover = cover[..., None]
    return (1 - cover) * np.array(canvas) + cover * np.array(paint)


def saved(folder, pixels, name="a.png"):
    FORMATS[name](Image.fromarray(np.round(pixels).astype(np.uint8)), folder / name)
    return folder / name


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def one_object(path, frame=FRAME, **options):
    painting = read_painted_mask(path, **options)
    assert len(np.unique(painting.ids[painting.ids > 0])) == 1
    return (
        painting.ids > 0
        if painting.possible_frame is None
        else painting.compare_with_frame(frame.astype(np.uint8).transpose(2, 0, 1))
    )


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("canvas", "paint"), [(BLACK, WHITE), (BLACK, RED), (WHITE, BLACK), (WHITE, RED), (GREY, NAVY), (NAVY, WHITE)]
)
def test_any_brush_on_any_canvas(tmp_path, name, canvas, paint):
    for brush, cover in BRUSHES.items():
        assert overlap(one_object(saved(tmp_path, painted(canvas, paint, cover), name)), DISC) > 0.88, brush


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
@pytest.mark.parametrize("paint", [WHITE, BLACK, RED, FRAME], ids=["white", "black", "red", "cutout"])
def test_a_transparent_layer(tmp_path, name, paint):
    for brush, cover in BRUSHES.items():
        layer = np.dstack([np.broadcast_to(paint, FRAME.shape), 255 * cover])
        assert overlap(one_object(saved(tmp_path, layer, name)), DISC) > 0.88, brush


def test_sixteen_bits_and_a_palette_with_alpha(tmp_path):
    for brush, cover in BRUSHES.items():
        Image.fromarray((65535 * cover).astype(np.uint16)).save(tmp_path / "deep.png")
        Image.fromarray(np.dstack([0 * FRAME, 255 * cover]).astype(np.uint8)).quantize().save(tmp_path / "small.png")
        assert min(overlap(one_object(tmp_path / name), DISC) for name in ("deep.png", "small.png")) > 0.8, brush


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("paint", "opacity"), [(WHITE, 1), (WHITE, 0.4), (RED, 1), (NAVY, 1)])
@pytest.mark.parametrize("stroke", [BESIDE, APART], ids=["beside", "apart"])
def test_adding_to_a_saved_mask(tmp_path, name, paint, opacity, stroke):
    picture = painted(painted(BLACK, WHITE, DISC), paint, gaussian_filter(stroke * float(opacity), 1))
    assert overlap(one_object(saved(tmp_path, picture, name)), DISC | stroke) > 0.85


def test_erasing_from_a_saved_mask(tmp_path):
    mask = painted(BLACK, WHITE, DISC)
    for picture in (painted(mask, BLACK, gaussian_filter(BESIDE * 1.0, 1)), np.dstack([mask, 255 * ~BESIDE])):
        assert overlap(one_object(saved(tmp_path, picture)), DISC & ~BESIDE) > 0.95


@pytest.mark.parametrize("name", ["grey.png", "a.gif"])
def test_faint_strokes_that_overlap_are_one_object(tmp_path, name):
    picture = painted(painted(BLACK, WHITE, 0.2 * DISC), WHITE, 0.2 * BESIDE)
    assert (one_object(saved(tmp_path, picture, name)) == DISC | BESIDE).all()


@pytest.mark.parametrize("ids", [(1, 2), (38, 75), (300, 4000)])
def test_labels_stay_apart(tmp_path, ids):
    labels = np.where(DISC, ids[0], BESIDE * ids[1]).astype(np.uint8 if ids[1] < 256 else np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), labels)
    assert (read_painted_mask(tmp_path / "a.png").ids == labels).all()


def test_painting_within_the_palette_of_saved_objects(tmp_path):
    (objects := Image.fromarray(DISC.astype(np.uint8))).putpalette(PALETTE)

    def repainted(paint, cover):
        picture = Image.fromarray(painted(np.array(objects.convert("RGB")), paint, cover).astype(np.uint8))
        picture.quantize(palette=objects, dither=Image.Dither.NONE).save(tmp_path / "a.png")
        return one_object(tmp_path / "a.png")

    assert overlap(repainted(WHITE, gaussian_filter(APART * 1.0, 1.5)), DISC | APART) > 0.85
    with pytest.warns(HintWarning, match="white paint"):
        assert (repainted(WHITE, APART) == DISC).all()


def test_the_colours_of_a_palette_stay_apart(tmp_path):
    image = Image.fromarray(labels := (DISC + 2 * APART).astype(np.uint8))
    image.putpalette([*BLACK, *RED, *NAVY])
    image.save(tmp_path / "a.png")
    assert (read_painted_mask(tmp_path / "a.png").ids == labels).all()


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("paint", "opacity"), [((0, 255, 0), 1), (WHITE, 1), (BLACK, 1), ((255, 0, 255), 0.6)])
@pytest.mark.parametrize("frame", [FRAME, painted(GREY, NAVY, APART)], ids=["photo", "cartoon"])
def test_paint_on_the_frame_itself(tmp_path, name, paint, opacity, frame):
    assert overlap(one_object(saved(tmp_path, painted(frame, paint, opacity * DISC), name), frame), DISC) > 0.88


def test_pictures_that_mark_nothing_say_why(tmp_path):
    for picture, options, cause in (
        (FRAME, {}, "no paint on it"),
        (painted(FRAME[::-1], RED, DISC), {}, "is not the hinted frame"),
        (painted(FRAME, RED, DISC), {"is_object": False}, "no plain canvas"),
        (0 * FRAME, {}, "empty"),
        (0 * FRAME + 255, {}, "empty"),
        (np.zeros((96, 160, 4)), {}, "empty"),
    ):
        with pytest.raises(FileError, match=f"a.png: .*{cause}"):
            one_object(saved(tmp_path, picture), **options)


@pytest.mark.parametrize(("white", "is_object"), [(~DISC, False), (Y > 30, True)])
def test_where_either_colour_could_be_the_canvas_white_is_marked_with_a_warning(tmp_path, white, is_object):
    with pytest.warns(HintWarning, match=f"not black is taken as marked, which is {white.mean():.0%}"):
        assert (one_object(saved(tmp_path, painted(BLACK, WHITE, white)), is_object=is_object) == white).all()


@pytest.mark.parametrize("name", ["grey.png", "grey.jpg", "a.png"])
@pytest.mark.parametrize("paint", [WHITE, BLACK])
@pytest.mark.parametrize("floor", [Y > 50, (Y > 20) & (X > 20), ~APART], ids=["half", "most", "nearly all"])
def test_paint_on_a_grey_frame_with_a_plain_floor(tmp_path, name, paint, floor):
    frame = painted(FRAME[..., [0, 0, 0]], (170, 170, 170), floor)
    assert overlap(one_object(saved(tmp_path, painted(frame, paint, DISC), name), frame), DISC) > 0.88


@pytest.mark.parametrize("name", ["grey.png", "grey.jpg"])
def test_a_mask_that_resembles_its_frame_is_still_a_mask(tmp_path, name):
    warm_body = painted(BLACK, WHITE, DISC)
    for brush, cover in BRUSHES.items():
        assert overlap(one_object(saved(tmp_path, painted(BLACK, WHITE, cover), name), warm_body), DISC) > 0.88, brush


@pytest.mark.parametrize(
    "alpha", [255 - DISC, 255 * ~APART, 255 * (X > 2), 0 * X + 250], ids=["brush", "erased", "margin", "faded"]
)
def test_paint_on_a_frame_that_is_not_quite_opaque(tmp_path, alpha):
    picture = painted(FRAME, RED, DISC) * (alpha > 0)[..., None]
    assert overlap(one_object(saved(tmp_path, np.dstack([picture, alpha]))), DISC) > 0.95


@pytest.mark.parametrize(("canvas", "paint"), [(WHITE, BLACK), (BLACK, WHITE), (GREY, WHITE)])
def test_an_object_that_fills_most_of_the_picture(tmp_path, canvas, paint):
    large = (abs(X - 80) < 70) & (abs(Y - 48) < 40)
    assert (one_object(saved(tmp_path, painted(canvas, paint, large))) == large).all()


def test_blue_paint_that_is_saved_in_grey(tmp_path):
    picture = painted(painted(BLACK, WHITE, DISC), (0, 0, 255), APART)
    assert ((read_painted_mask(saved(tmp_path, picture, "grey.png")).ids > 0) == DISC | APART).all()
