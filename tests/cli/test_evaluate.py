import json
import re
import shutil

import numpy as np
import py_sod_metrics as sod
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from tests.cli.support import scene
from tests.io.footage import write_folder

_, TRUTH = scene()
PREDICTED = np.roll(TRUTH, 5, 2)
MAPS = gaussian_filter(PREDICTED * 200.0, (0, 2, 2)).astype(np.uint8)
# Of the ten inner frames, nine overlap by 15 of 25 columns and one is rightly empty.
J = 0.64


@pytest.fixture
def dataset(tmp_path):
    for name, maps, masks in (("off", MAPS, PREDICTED), ("exact", TRUTH, TRUTH)):
        write_folder(tmp_path / "truth" / name, TRUTH)
        write_folder(tmp_path / "results" / name / "maps", maps)
        write_folder(tmp_path / "results" / name / "masks", masks)
        lines = [f"{index:05d},0,{4 + 2 * index},10,{14 + 2 * index},30,1\n" for index in range(12)]
        (tmp_path / "results" / name / "boxes.csv").write_text("frame,time,x1,y1,x2,y2,confidence\n" + "".join(lines))


def scores(cli, *arguments):
    result = cli("eval", *arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


@pytest.mark.filterwarnings("ignore:This class will be removed")
def test_scores_of_a_dataset(cli, dataset):
    f, s, mae = sod.Fmeasure(), sod.Smeasure(), sod.MAE()
    for saliency, truth in zip(MAPS[1:-1], TRUTH[1:-1], strict=True):
        for oracle in (f, s, mae):
            oracle.step(saliency, truth.astype(np.uint8) * 255)
    expected = {"maxF": f.get_results()["fm"]["curve"].max(), "S": np.mean(s.sms), "MAE": np.mean(mae.maes)}
    expected |= {"J": J, "boxF": 0.75}
    found = scores(cli, "results", "truth")
    assert {name: found["clips"]["off"][name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert found["J"] == pytest.approx((J + 1) / 2)
    header, *_, mean = (line.split() for line in cli("eval", "results", "truth").out.splitlines())
    assert mean[header.index("J")] == "0.820"


def test_layouts(cli, tmp_path, dataset):
    assert scores(cli, "results/off", "truth/off")["J"] == scores(cli, "results", "truth/off")["J"] == J
    assert scores(cli, "results/off/masks", "truth/off")["J"] == J
    shutil.copytree(tmp_path / "truth", tmp_path / "DAVIS/Annotations/480p")
    (tmp_path / "DAVIS/JPEGImages").mkdir()
    assert (
        scores(cli, "results", "DAVIS")
        == scores(cli, "results", "DAVIS/Annotations")
        == scores(cli, "results", "truth")
    )
    for listed in ("\ufeffoff\r\n\r\n", "/JPEGImages/480p/off/00000.jpg /Annotations/480p/off/00000.png \n" * 2):
        (tmp_path / "val.txt").write_text(listed, encoding="utf-8")
        assert list(scores(cli, "results", "DAVIS", "--clips", "val.txt")["clips"]) == ["off"]


def palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def two_objects(mask):
    return mask * (1 + (np.arange(48)[:, None] > 19))


DAVIS = [(0, 0, 0), (128, 0, 0), (0, 0, 64)] + [(9, 9, 9)] * 252 + [(224, 224, 192)]
STYLES = {
    "zero and one": lambda mask: Image.fromarray(mask.astype(np.uint8)),
    "labels": lambda mask: Image.fromarray(two_objects(mask).astype(np.uint8)),
    "16-bit labels": lambda mask: Image.fromarray(mask.astype(np.uint16)),
    "16-bit": lambda mask: Image.fromarray(mask * np.uint16(65535)),
    "soft": lambda mask: Image.fromarray(gaussian_filter(mask * 255.0, 0.6).astype(np.uint8)),
    "soft palette": lambda mask: STYLES["soft"](mask).convert("RGB").quantize(),
    "davis palette": lambda mask: palette(two_objects(mask), DAVIS),
    "white first": lambda mask: palette(~mask, [(255, 255, 255), (0, 0, 0)]),
    "coloured ground": lambda mask: palette(mask, [(68, 1, 84), (253, 231, 37)]),
    "colours": lambda mask: palette(two_objects(mask), DAVIS).convert("RGB"),
    "grey and alpha": lambda mask: Image.fromarray(mask).convert("LA"),
    "white on clear": lambda mask: Image.fromarray(np.dstack([mask | True, mask]) * np.uint8(255)),
    "black on clear": lambda mask: Image.fromarray(np.dstack([mask & False, mask]) * np.uint8(255)),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_mask_scores_the_same_however_it_is_saved(cli, tmp_path, dataset, style):
    (tmp_path / "other/off").mkdir(parents=True)
    for index, mask in enumerate(TRUTH):
        STYLES[style](mask).save(tmp_path / f"other/off/{index:05d}.png")
    assert scores(cli, "results", "other") == scores(cli, "results", "truth/off")


def test_a_faint_trace_among_soft_masks_is_no_object(cli, tmp_path, dataset):
    Image.fromarray(TRUTH[0] * np.uint8(3)).save(tmp_path / "truth/off/00006.png")
    assert scores(cli, "results", "truth/off")["J"] == J


def test_sparse_labels_pair_by_name(cli, tmp_path, dataset):
    kept = [1, 4, 9, 10]
    write_folder(tmp_path / "sparse/exact", TRUTH[kept], [f"{index:05d}.bmp" for index in kept])
    assert scores(cli, "results", "sparse")["J"] == 1


def test_a_clip_without_an_object_has_no_box_score(cli, tmp_path, dataset):
    write_folder(tmp_path / "truth/off", TRUTH & False)
    found = scores(cli, "results", "truth", "--save", "report")
    assert (found["clips"]["off"]["boxF"], found["boxF"]) == (None, 0.75)


@pytest.mark.parametrize("name", ["off", "off/maps", "off/boxes.csv", "off/masks/00004.png", "off/maps/00011.png"])
def test_a_missing_prediction_is_an_error(cli, tmp_path, dataset, name):
    (tmp_path / "results" / name).rename(tmp_path / "away")
    assert f"results/{name}: missing" in cli("eval", "results", "truth").error()


def test_a_prediction_of_another_size_is_an_error(cli, tmp_path, dataset):
    Image.new("L", (32, 24)).save(tmp_path / "results/off/maps/00003.png")
    assert "00003.png: is 32x24 but" in cli("eval", "results", "truth").error()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("00003,", "extra,", "no row for frame 00003"),
        ("00003,", "00002,", "line 5: a second row"),
        ("00003,0,10", "00003,0,nan", "line 5: nan, 10, 20, 30 is not a box"),
        ("00003,0,10", "00003,0,", "line 5: could not convert"),
        ("x1", "left", "line 1: expected a header"),
    ],
)
def test_a_bad_row_of_boxes_is_named(cli, tmp_path, dataset, old, new, message):
    boxes = tmp_path / "results/off/boxes.csv"
    boxes.write_text(boxes.read_text().replace(old, new))
    assert f"boxes.csv: {message}" in cli("eval", "results", "truth").error()


@pytest.mark.parametrize("separator", ",;\t")
def test_boxes_saved_by_a_spreadsheet(cli, tmp_path, dataset, separator):
    before, boxes = scores(cli, "results", "truth"), tmp_path / "results/off/boxes.csv"
    header, *lines = boxes.read_text().splitlines()
    saved = [header.title(), *(str(index) + line[5:] for index, line in enumerate(lines)), ",,,,,,"]
    text = "\r\n".join(saved).replace(",", separator)
    if separator == ";":  # Such locales also write decimal commas.
        text = re.sub(r";(\d+)(?=;)", r";\1,0", text.replace(".", ","))
    boxes.write_bytes(text.encode("utf-8-sig"))
    assert scores(cli, "results", "truth") == before


def test_the_page_replaces_no_file_unasked(cli, tmp_path, dataset):
    (tmp_path / "page.html").write_text("mine")
    assert "--overwrite" in cli("eval", "results", "truth", "--save", "report", "-o", "page.html").error()
    assert (tmp_path / "page.html").read_text() == "mine"


@pytest.mark.parametrize("colours", [DAVIS, [(0, 0, 0), (128, 0, 0), (0, 128, 0)] + [(255, 255, 255)] * 253])
def test_what_a_result_puts_in_the_void_costs_nothing(cli, tmp_path, dataset, colours):
    (tmp_path / "other/off").mkdir(parents=True)
    for index, (mask, found) in enumerate(zip(TRUTH, PREDICTED, strict=True)):
        palette(np.where(found & ~mask, 255, mask), colours).save(tmp_path / f"other/off/{index:05d}.png")
    assert scores(cli, "results", "other")["J"] == pytest.approx((9 * 15 / 20 + 1) / 10)
