import io
import json
import resource

import numpy as np
import pytest
import yaml
from msgspec.structs import replace
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from labelengine import Corpus
from labelengine.core.records import Instance
from labelengine.corpus.rows import Phrase
from labelengine.errors import LabelEngineError
from labelengine.export import export
from tests.support.builds import make_source
from tests.support.corpora import TILED, make_model_box, make_rows, make_sample, write_corpus

SPECIAL_NAME = 'no: "ü" #1'
OBJECTS = [
    make_model_box(0, (10.123, 20.456, 50.789, 60), "car", 0.25),
    Instance(1, (190, 0, 320, 40), label=SPECIAL_NAME),
    Instance(2, (30, 40, 110, 120), ignore=True),
    Instance(3, (200, 150, 230, 200), label="boat", ignore=True),
]
COLLIDING_PATHS = ["a/0.jpg", "b/0.jpg", "a/0.JPG", "a/0.png", "x" * 250 + "/" + "é" * 120 + ".jpg"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rows = [row for path in COLLIDING_PATHS for row in make_rows(make_sample(path, OBJECTS))]
    rows += make_rows(make_sample("a/0.jpg", OBJECTS[1:], "sea"), TILED, image_format="PNG")
    rows += make_rows(replace(make_sample("empty.jpg", [], "sea"), complete_for=[SPECIAL_NAME]))
    rows += make_rows(
        make_sample("v.jpg", [make_model_box(0, (1, 2, 3, 4), "car", 0.75)], "sea"), split="val"
    )
    captions = [
        replace(rows[0], caption="🚁 A red car.", phrases=[Phrase(4, 11, [0, 2])]),
        replace(rows[1], caption="A field."),
    ]
    return Corpus(write_corpus(tmp_path_factory.mktemp("corpus"), rows, captions))


def get_expected_boxes(row):
    return [(o.label, pytest.approx(o.bbox, abs=0.006)) for o in row.objects if not o.ignore]


def test_pycocotools_reads_back_every_box_and_image(corpus, tmp_path):
    assert export(corpus, "coco", tmp_path) == (8, 12, 11, 0)
    for split in ("train", "val"):
        coco = COCO(tmp_path / f"annotations/instances_{split}.json")
        assert [c["name"] for c in coco.cats.values()] == ["car", SPECIAL_NAME, "boat", "ignore"]
        for row, image in zip(corpus.filter(split=split), coco.imgs.values(), strict=True):
            assert (
                tmp_path / "images" / split / image["file_name"]
            ).read_bytes() == row.image.bytes
            assert (image["corpus_id"], image["width"]) == (row.image_id, row.width)
            for item, box in zip(row.objects, coco.imgToAnns[image["id"]], strict=True):
                x, y, width, height = box["bbox"]
                assert (x, y, x + width, y + height) == pytest.approx(item.bbox, abs=0.006)
                assert coco.cats[box["category_id"]]["name"] == (item.label or "ignore")
                assert box["iscrowd"] == item.ignore
        assert len(coco.anns) == len(coco.dataset["annotations"])


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_supervision_reads_back_the_same_boxes(corpus, tmp_path, format):
    import supervision

    export(corpus, format, tmp_path)
    images, datasets = str(tmp_path / "images/train"), supervision.DetectionDataset
    if format == "coco":
        dataset = datasets.from_coco(images, str(tmp_path / "annotations/instances_train.json"))
    else:
        dataset = datasets.from_yolo(
            images, str(tmp_path / "labels/train"), str(tmp_path / "data.yaml")
        )
    expected = [get_expected_boxes(row) for row in corpus.filter(split="train")]
    for _, _, boxes in dataset:
        crowds = boxes.data.get("iscrowd", [0] * len(boxes))
        read = zip(boxes.class_id, boxes.xyxy.tolist(), crowds, strict=True)
        expected.remove([(dataset.classes[n], tuple(box)) for n, box, crowd in read if not crowd])
    assert expected == []


def test_file_names_are_unique_on_any_file_system(corpus, tmp_path):
    export(corpus, "yolo", tmp_path)
    images = list((tmp_path / "images").glob("*/*"))
    assert len({image.stem.lower() for image in images}) == len(corpus)
    assert all(image.name.isascii() and len(image.name) < 80 for image in images)
    assert {Image.open(image).format for image in images if image.suffix == ".png"} == {"PNG"}
    assert yaml.safe_load((tmp_path / "data.yaml").read_text()) == {
        "train": "images/train",
        "val": "images/val",
        "nc": 2,
        "names": ["car", SPECIAL_NAME],
    }


def test_covering_fills_only_ignored_boxes(corpus, tmp_path):
    export(corpus.filter(source="farm").sample(1), "yolo", tmp_path, cover_ignored=True)
    pixels = np.asarray(Image.open(next((tmp_path / "images/train").iterdir())))
    assert pixels[100, 90] == pytest.approx((114, 114, 114), abs=6)
    assert pixels[50, 40] == pytest.approx((255, 0, 0), abs=6)


def test_odvg_has_detections_and_captions_as_grounding(corpus, cli, tmp_path):
    stdout = cli("export", corpus.path, "--format", "odvg", "--out", tmp_path).stdout
    assert "8 images with 12 boxes and 1 captions" in stdout
    assert "11 are background" in stdout
    names = json.loads((tmp_path / "label_map.json").read_text())
    lines = (tmp_path / "detection_train.jsonl").read_text().splitlines()
    for row, line in zip(corpus.filter(split="train"), map(json.loads, lines), strict=True):
        boxes = line["detection"]["instances"]
        assert [
            (names[str(box["label"])], tuple(box["bbox"])) for box in boxes
        ] == get_expected_boxes(row)
    line = json.loads((tmp_path / "grounding_train.jsonl").read_text())
    assert (tmp_path / "images/train" / line["filename"]).is_file()
    assert line["grounding"] == {
        "caption": "🚁 A red car.",
        "regions": [
            {"bbox": [10.12, 20.46, 50.79, 60], "phrase": "red car", "tokens_positive": [[4, 11]]}
        ],
    }


def test_the_command_selects_images_and_keeps_all_their_boxes(corpus, cli, tmp_path):
    command = "export", corpus.path, "--format", "coco", "--out", tmp_path
    assert "5 images with 10 boxes" in cli(*command, "--max-score", 0.25).stdout
    too_low = cli(*command, "--source=sea", "--max-score=0.5", status=1).stderr
    assert "the lowest score is 0.750" in too_low
    assert "Choose from: farm, sea" in cli(*command, "--source=lake", status=1).stderr


def test_an_unmodified_export_is_replaced(corpus, tmp_path):
    export(corpus, "coco", tmp_path)
    export(corpus.filter(split="val"), "yolo", tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["data.yaml", "images", "labels"]
    assert [path.name for path in (tmp_path / "images").iterdir()] == ["val"]


@pytest.mark.parametrize("name", ["images/notes.txt", "annotations/instances_val.json"])
def test_a_modified_export_is_kept(corpus, tmp_path, name):
    export(corpus, "coco", tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(LabelEngineError, match="added or changed"):
        export(corpus, "coco", tmp_path)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("out", [".", "notes.txt"])
def test_other_files_are_never_overwritten(corpus, tmp_path, out):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(LabelEngineError, match="is not an export"):
        export(corpus, "coco", tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    corpus = Corpus(write_corpus(tmp_path / "corpus", make_rows(make_sample("a.jpg", OBJECTS))))
    export(corpus, "coco", tmp_path / "out")
    before = sorted((tmp_path / "out").rglob("*"))
    (corpus.path / corpus.index.shards[0].path).write_bytes(b"truncated")
    with pytest.raises(LabelEngineError, match="labelengine verify"):
        export(corpus, "yolo", tmp_path / "out")
    assert sorted((tmp_path / "out").rglob("*")) == before


def test_an_export_that_does_not_fit_keeps_the_earlier_one(corpus, tmp_path):
    export(corpus.filter(split="val"), "yolo", tmp_path / "out")
    before = sorted(tmp_path.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for name in ("out", "new"):
            with pytest.raises(LabelEngineError, match=f"{name} does not fit on the disk"):
                export(corpus, "coco", tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.rglob("*")) == before
    export(corpus, "coco", tmp_path / "out")


@pytest.mark.parametrize(
    ("source_ids", "expected_names", "expected_ids"),
    [
        ({0: "van", 1: "bus", 2: "car"}, ["van", "bus", "car"], [2, 0]),
        ({-1: "other", 1: "van", 3: "car"}, ["unused 0", "van", "unused 2", "car"], [3, 1]),
        ({0: "van", 1: "van"}, ["van", "van", "car"], [2, 0]),
        ({0: "van", 10**9: "car"}, ["car", "van"], [0, 1]),
    ],
)
def test_yolo_keeps_the_class_ids_of_one_source(tmp_path, source_ids, expected_names, expected_ids):
    objects = [Instance(0, (1, 2, 3, 4), label="car"), Instance(1, (5, 6, 7, 8), label="van")]
    rows = [*make_rows(make_sample("a.jpg", objects)), *make_rows(make_sample("a", objects, "sea"))]
    class_ids = {"farm": source_ids, "sea": {0: "boat"}}
    corpus = Corpus(write_corpus(tmp_path / "corpus", rows, class_ids=class_ids))

    export(corpus.filter(source="farm"), "yolo", out := tmp_path / "out")
    [label_file] = (out / "labels/train").iterdir()
    assert [int(line.split()[0]) for line in label_file.read_text().splitlines()] == expected_ids
    assert yaml.safe_load((out / "data.yaml").read_text())["names"] == expected_names

    export(corpus, "yolo", out)
    assert yaml.safe_load((out / "data.yaml").read_text())["names"] == ["car", "van"]


@pytest.mark.parametrize("format", ["coco", "yolo", "odvg"])
@pytest.mark.parametrize("settings", [{}, {"metadata": {"keep_location": True}}])
def test_location_tags_are_exported_only_on_request(tmp_path, format, settings):
    [row] = make_rows(make_sample("a.jpg", OBJECTS))
    exif, buffer = Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (48.0, 8.0, 15.0)
    Corpus.image(row).save(buffer, "JPEG", exif=exif)
    row.image.bytes = buffer.getvalue()
    corpus = Corpus(write_corpus(tmp_path / "corpus", [row], settings=settings))
    export(corpus, format, tmp_path / "out")
    [exported] = map(Image.open, (tmp_path / "out/images/train").iterdir())
    assert bool(exported.getexif().get_ifd(ExifTags.IFD.GPSInfo)) == bool(settings)
    assert exported.tobytes() == Corpus.image(row).tobytes()


def test_a_yolo_source_round_trips_with_its_class_ids(tmp_path, build):
    manifest = make_source(tmp_path, "a", 1, classes=["van", "Person", "bus"])
    export(Corpus(build(manifest, tmp_path / "corpus").path), "yolo", out := tmp_path / "out")
    [label_file] = (out / "labels/train").iterdir()
    assert np.loadtxt(label_file) == pytest.approx(np.loadtxt(tmp_path / "a/labels/000.txt"))
    assert yaml.safe_load((out / "data.yaml").read_text())["names"] == ["van", "Person", "bus"]
