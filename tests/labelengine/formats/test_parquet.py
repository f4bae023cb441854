"""Hugging Face datasets, and a corpus as a source."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from labelengine.discovery import infer_manifest
from labelengine.errors import LabelEngineError
from labelengine.recipes.check import check_target
from tests.support.builds import list_shard_paths, make_image, read_corpus_rows
from tests.support.exports import (
    BOXES,
    DATA_YAML,
    UNIQUE_IMAGE,
    YOLO,
    get_boxes,
    make_coco,
    read_samples,
    write_files,
)

XYWH = [[x0, y0, x1 - x0, y1 - y0] for _, (x0, y0, x1, y1) in BOXES]
CORNERS = [list(box) for _, box in BOXES]
NAMES = ["car", "person"]
SIZE = {"width": 160, "height": 120}
IMAGE_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
CARD = """---
dataset_info:
  features:
  - name: weather
    dtype: {class_label: {names: [sun, rain]}}
  - name: objects
    sequence:
    - name: category
      dtype:
        class_label:
          names:
            '0': car
            '1': person
---
"""


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def encode_image(seed):
    stream = io.BytesIO()
    make_image(seed).save(stream, "JPEG")
    return stream.getvalue()


@pytest.mark.parametrize(
    "record",
    [
        {"objects": {"bbox": XYWH, "categories": [0, 1]}},
        {"objects": [{"bbox": box, "label": name} for box, name in zip(XYWH, NAMES, strict=True)]},
        {"bboxes": XYWH, "labels": NAMES},
        {"objects": {"bbox": CORNERS, "category": NAMES}, **SIZE},
        {"objects": {"bbox": CORNERS, "category": NAMES, "area": [1440, 576]}},
        {"objects": {"bbox": [[0.1, 0.25, 0.3, 0.25], [0.6, 0.6, 0.1, 0.3]], "label": NAMES}},
    ],
    ids=["ids", "records", "columns", "corners", "corners by area", "fractions"],
)
def test_imagefolder_layouts(root, record):
    files = {"README.md": CARD}
    for split in ("train", "test"):
        line = json.dumps({"file_name": "day 1/a.jpg", **record})
        files |= {f"{split}/day 1/a.jpg": UNIQUE_IMAGE, f"{split}/metadata.jsonl": f"{line}\n\n"}
    samples = read_samples(write_files(root, files)).values()
    assert [(s.source_split, get_boxes(s)) for s in samples] == [("test", BOXES), ("train", BOXES)]


def test_ambiguous_fractions_are_rejected(root):
    record = {"file_name": "a.jpg", "objects": {"bbox": [[0.5, 0.5, 0.1, 0.1]], "label": ["car"]}}
    write_files(root, {"a.jpg": UNIQUE_IMAGE, "metadata.jsonl": record})
    with pytest.raises(LabelEngineError, match=r"labels\.columns"):
        infer_manifest(root)


@pytest.mark.parametrize(
    "column", [{"file_name": ["a.jpg"]}, {"image": pa.array([(None, "/old/a.jpg")], IMAGE_TYPE)}]
)
def test_parquet_beside_images(root, column):
    table = pa.table(column | {"objects": [{"bbox": XYWH, "label": NAMES}]})
    pq.write_table(table, write_files(root, {"a.jpg": UNIQUE_IMAGE}) / "metadata.parquet")
    assert get_boxes(read_samples(root)["a.jpg"]) == BOXES


def test_shards_written_by_the_datasets_library(root, build, cli, tmp_path):
    import datasets

    objects = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"), length=4)),
        "category": datasets.List(datasets.ClassLabel(names=NAMES)),
    }
    features = datasets.Features({"image": datasets.Image(), "objects": objects})
    shards = {
        "train-00000-of-00002": ["a.jpg", None, "../b.jpg"],
        "train-00001-of-00002": ["c.jpg"],
        "validation-00000-of-00001": ["a.jpg"],
    }
    contents = {}
    for shard, paths in shards.items():
        images = [{"bytes": encode_image(f"{shard}{path}"), "path": path} for path in paths]
        columns = {"image": images, "objects": [{"bbox": XYWH, "category": [0, 1]}] * len(paths)}
        dataset = datasets.Dataset.from_dict(columns, features)
        dataset.to_parquet(root / f"data/{shard}.parquet", batch_size=2)
        contents |= {image["bytes"]: shard[:3] for image in images}
    assert infer_manifest(root).labels[0].path == ("data/{split:train,validation}-*.parquet",)
    (result,) = check_target(str(root), None)
    assert (result.images, result.labels, result.problems) == (5, {"car": 5, "person": 5}, [])
    cli("add", root, cwd=tmp_path)
    assert Image.open(tmp_path / "set.preview.jpg").width > 1000
    build(tmp_path / "set.yaml", tmp_path / "corpus", {"dedup.enabled": False})
    rows = read_corpus_rows(tmp_path / "corpus")
    assert {row["image"]["bytes"]: row["split"][:3] for row in rows} == contents
    assert len({row["image_id"] for row in rows}) == 5
    assert not any(".." in row["image_id"] for row in rows)
    for row in rows:
        assert [(item["label"], tuple(item["bbox"])) for item in row["objects"]] == BOXES


def test_truncated_parquet_file_is_named(root):
    write_files(root, {"train.parquet": b"PAR1\x15\x04"})
    with pytest.raises(LabelEngineError, match=r"train\.parquet: it is not a readable Parquet"):
        infer_manifest(root)


def test_corpus_as_a_source_keeps_rows_and_provenance(build, tmp_path):
    document = json.loads(make_coco(["a.jpg"]))
    document["annotations"][0]["iscrowd"] = 1
    human = write_files(tmp_path / "human", {"val/a.jpg": UNIQUE_IMAGE, "val/a.json": document})
    files = {"b.jpg": UNIQUE_IMAGE, "b.txt": YOLO.replace("\n", " 0.875\n"), "data.yaml": DATA_YAML}
    first, second = tmp_path / "first", tmp_path / "second"
    build([human, write_files(tmp_path / "model", files)], first, {"dedup.enabled": False})
    build(first, second, {"dedup.enabled": False})

    def summarize_rows(corpus):
        keys = ("label", "bbox", "ignore", "box_by", "label_by", "label_score")
        return {
            row["sha256"]: (
                row["split"],
                row["complete_for"],
                [[item[key] for key in keys] for item in row["objects"]],
            )
            for row in read_corpus_rows(corpus)
        }

    assert len(summarize_rows(first)) == 2
    assert summarize_rows(second) == summarize_rows(first)

    shard = first / list_shard_paths(first, source="human")[0]
    table = pq.read_table(shard)
    checksums = pa.array(["0" * 64])
    pq.write_table(table.set_column(table.column_names.index("sha256"), "sha256", checksums), shard)
    with pytest.raises(LabelEngineError, match="does not match its checksum"):
        read_samples(first)
