"""The files of objects, read back by other tools, and the options for hints and parts."""

import csv
import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from tests.cli import double
from tests.cli.support import contents, images, rows, scene
from tests.everyday import film, pixel_f
from tests.io.footage import packets, write_folder, write_video
from tests.objects.scenes import along
from torchsal.cli.options.hints import parse_hints
from torchsal.results.overlay import id_colour
from torchsal.results.png_files import PALETTE

FRAMES, TRUTH = scene()
IDS = (TRUTH * (1 + np.arange(12) // 8)[:, None, None]).astype(np.uint8)
ALL = "objects,tracks,events,mot,coco"


def table(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def write_ids(path, ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette([*PALETTE[:-3], 224, 224, 192])
    image.save(path)


@pytest.fixture
def out(cli, tmp_path):
    assert cli("run", write_folder(tmp_path / "clip", FRAMES), "-o", "out", "--save", ALL, "--fps", 10).code == 0
    return tmp_path / "out"


def test_pictures_and_tables(out):
    assert (images(out / "objects") == IDS).all()
    assert Image.open(out / "objects/00000.png").getpalette()[:12] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]
    tracks = table(out / "tracks.csv")
    assert ",".join(tracks[0]) == "frame,time,shot,id,x1,y1,x2,y2,area,confidence"
    assert (len(tracks), ",".join(tracks[-1])) == (12, "00011,1.100000,1,2,26,10,46,30,400,0.2500")
    assert [",".join(row) for row in table(out / "events.csv")] == [
        "start,end,first_frame,last_frame,objects",
        "0.000000,0.600000,00000,00005,1",
        "0.700000,1.200000,00007,00011,2",
    ]


def test_pycocotools_reads_coco(out):
    coco, ids = COCO(out / "coco.json"), np.zeros_like(IDS)
    for one in coco.anns.values():
        ids[one["image_id"] - 1] += one["track_id"] * coco.annToMask(one)
    assert (ids == IDS).all()
    assert (len(coco.imgs), coco.anns[1]["bbox"]) == (12, [4, 10, 20, 20])
    assert [one["attributes"] for one in coco.anns.values()] == [{"track_id": 1}] * 7 + [{"track_id": 2}] * 4


def test_coco_names_the_frames_own_files(cli, tmp_path):
    names = ["a.1.jpg", "b.JPEG", "c.png"]
    assert cli("run", write_folder(tmp_path / "in", FRAMES[:3], names), "-o", "out", "--save", "coco").code == 0
    assert [one["file_name"] for one in COCO(tmp_path / "out/coco.json").imgs.values()] == names


def test_mot_counts_pixels_from_1_and_has_a_class(out):
    assert ",".join(table(out / "mot.txt")[0]) == "1,1,5,11,20,20,1.0000,1,1,-1"
    assert json.loads((out / "torchsal.json").read_text())["format"] == 3


def test_trackeval_reads_mot(out, tmp_path):
    trackeval = pytest.importorskip("trackeval", reason="pip install --no-deps trackeval")
    for folder in ("truth/clip/gt", "results/ours/data"):
        (tmp_path / folder).mkdir(parents=True)
    lines = [f"{t + 1},{1 + t // 8},{5 + 2 * t},11,20,20,1,1,1\n" for t in range(12) if t != 6]
    (tmp_path / "truth/clip/gt/gt.txt").write_text("".join(lines))
    shutil.copy(out / "mot.txt", tmp_path / "results/ours/data/clip.txt")
    places = {"GT_FOLDER": "truth", "TRACKERS_FOLDER": "results", "SEQ_INFO": {"clip": 12}, "SKIP_SPLIT_FOL": True}
    dataset = trackeval.datasets.MotChallenge2DBox(places | {"PRINT_CONFIG": False})
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("ours", "clip"), "pedestrian")
    assert trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].min() == 1


def test_an_id_past_254_makes_that_frame_16_bit(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(double, "FIRST_ID", 254)
    cli("run", write_folder(tmp_path / "frames", FRAMES), "-o", "out", "--save", "objects")
    first, last = (Image.open(tmp_path / f"out/objects/{index:05d}.png") for index in (0, 11))
    assert [(one.mode, np.asarray(one).max()) for one in (first, last)] == [("P", 254), ("I;16", 255)]


def test_the_overlay_gives_each_id_a_colour(cli, tmp_path, clip):
    cli("run", clip, "-o", "out", "--save", "overlay")
    with av.open(tmp_path / "out/overlay.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for index, number in ((2, 1), (10, 2)):
        expected = 0.65 * FRAMES[index, 22, 14 + 2 * index] + 0.35 * np.array(id_colour(number))
        assert frames[index][22, 14 + 2 * index] == pytest.approx(expected, abs=10)


def test_eval_scores_ids_and_passes_over_void(cli, out, tmp_path):
    for index, mask in enumerate(TRUTH):
        write_ids(tmp_path / f"truth/{index:05d}.png", (255 if index == 0 else 3) * mask)
    scores = json.loads(cli("eval", out, "truth", "--json").out)
    assert (scores["J"], scores["idJ"], scores["extraIds"]) == (1, 0.6, 1)


def test_the_forms_of_hints(tmp_path):
    write_ids(tmp_path / "two.png", np.array([[0, 1], [3, 255]]))
    Image.fromarray(np.array([[0, 255], [255, 40]], np.uint8)).save(tmp_path / "one.png")
    keep = ["4:5,6", f"0:{tmp_path}/two.png", "5=7:1,2,3.5,4", f"2:{tmp_path}/one.png"]
    hints = parse_hints(keep, [f"9:{tmp_path}/two.png"], ["0,0,8,8"])
    assert [(hint.id, hint.frame) for hint in hints] == [(2, 4), (1, 0), (3, 0), (5, 7), (4, 2), (0, 9), (0, None)]
    assert [hint.mask.flatten().nonzero().flatten().tolist() for hint in hints if hint.mask is not None] == [
        [1],
        [2],
        [1, 2],
        [1, 2],
    ]
    assert (hints[0].point, hints[3].box) == ((5, 6), (1, 2, 3.5, 4))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--keep=12:5,5", "frame 12 lies outside the clip, which ends at frame 11"),
        ("--keep=2:64,5", "point 64,5 lies outside the frame of 64x48"),
        ("--keep=5,5", "expected [ID=]FRAME:"),
        ("--keep=0=1:5,5", "ids start from 1"),
        ("--drop=1:1,2,3", "expected a hint's box as"),
        ("--drop=1:gone.png", "gone.png"),
        ("--ignore=small.png", "mask is 8x8, but the frame is 64x48"),
        ("--ignore=3,4", "a box or a mask"),
        ("--start=9", "has no frame from 9 s on"),
    ],
)
def test_a_bad_hint_or_part_is_one_line(cli, tmp_path, clip, option, message):
    Image.new("L", (8, 8), 255).save(tmp_path / "small.png")
    assert message in cli("run", clip, "-o", "out", option).error()
    assert not (tmp_path / "out").exists()


def test_a_click_counts_the_frames_of_the_source(real_cli, tmp_path):
    video, truth = film(
        24, (0.15, along((0, -0.5, -0.25), (24, 0.2, -0.25))), (0.15, along((0, 0.5, 0.25), (24, 0, 0.25)))
    )
    write_folder(tmp_path / "clip", video.permute(0, 2, 3, 1).numpy())
    assert real_cli("run", "clip", "-o", "out", "--start", 0.5, "--keep", "3=20:88,24", "--save", "objects").code == 0
    assert pixel_f(truth.new_tensor(images(tmp_path / "out/objects")) == 3, truth[12:] == 1) > 0.85


@pytest.mark.parametrize(("option", "left"), [("--min-size=1", 2), ("--min-size=24", 1), ("--min-seconds=0.9", 1)])
def test_a_small_or_brief_object_is_dropped(real_cli, tmp_path, option, left):
    video, truth = film(24, (0.18, along((0, -0.5, -0.2), (24, 0.2, -0.2))), (0.08, along((8, 1.1, 0.3), (24, 0, 0.3))))
    write_folder(tmp_path / "clip", video.permute(0, 2, 3, 1).numpy())
    assert real_cli("run", "clip", "-o", "out", option, "--save", "objects").code == 0
    ids = truth.new_tensor(images(tmp_path / "out/objects"))
    assert (len(ids.unique()) - 1, pixel_f(ids > 0, (truth > 0) & (truth <= left)) > 0.8) == (left, True)


@pytest.mark.parametrize("option", ["--ignore=0,0,9,9", "--keep=1:9,9", "--start=0.1", "--end=0.2"])
def test_batch_compares_hints_and_parts_also_with_format_1(cli, tmp_path, clip, option):
    cli("batch", clip, "-o", "out")
    path = tmp_path / "out/clip/torchsal.json"
    manifest = json.loads(path.read_text())
    assert manifest["format"] == 1
    manifest["settings"] = {"method": "longterm"}
    path.write_text(json.dumps(manifest))
    assert "other options" in cli("batch", clip, "-o", "out", option).err
    assert "1 done" in cli("batch", clip, "-o", "out", option, "--overwrite").err
    assert json.loads(path.read_text())["format"] == 2
    assert "1 skipped" in cli("batch", clip, "-o", "out", option).err


@pytest.mark.parametrize("audio", ["aac", "pcm_s16le"])
def test_a_parts_tables_keep_the_sources_names_and_times(cli, tmp_path, audio):
    write_video(tmp_path / "a.mov", np.concatenate([FRAMES] * 4), audio=audio)
    assert cli("run", "a.mov", "-o", "out", "--start", 1, "--end", 1.6, "--save", "boxes,overlay,report,mot").code == 0
    assert [(row["frame"], float(row["time"])) for row in rows(tmp_path / "out")] == [
        (f"{n:05d}", n / 25) for n in range(25, 40)
    ]
    assert table(tmp_path / "out/mot.txt")[0][0] == "26"
    for kind in ("video", "audio"):
        with av.open(tmp_path / "out/overlay.mp4") as container:
            times = [frame.time for frame in container.decode(**{kind: 0})]
        assert (times[0], times[-1]) == pytest.approx((0, 0.58), abs=0.05)


@pytest.mark.parametrize("kind", ["video", "audio"])
def test_damage_is_one_line_and_a_list_in_the_manifest(cli, tmp_path, kind):
    noisy = FRAMES + np.random.default_rng(0).integers(0, 40, FRAMES.shape, np.uint8)
    path = write_video(tmp_path / "a.ts", noisy, audio="aac")
    data, place = path.read_bytes(), packets(path, **{kind: 0})[5 * (kind == "video")][0] + 188
    path.write_bytes(data[:place] + data[place + 188 :])
    result = cli("run", path, "-o", "out", "--save", "overlay,cutout")
    damage = json.loads(contents(tmp_path / "out")["torchsal.json"])["damage"]
    assert (result.code, result.err.count("\n"), "damaged" in result.err) == (0, 1 + len(damage), kind == "video")
    assert [one["kind"] for one in damage] == ["patched"] * (kind == "video")
