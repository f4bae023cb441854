"""Complete builds of real drone data, read back with third-party libraries."""

import io
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.support.builds import (
    list_shard_paths,
    make_source,
    read_corpus_rows,
    read_image_drops,
    read_index_json,
    write_yaml,
)

RECIPE_ITEMS = yaml.safe_load(Path(__file__).with_name("sample_data.yaml").read_text())["sources"]
VISDRONE, HIT_UAV, AEROSCAPES, UAV123 = RECIPE_ITEMS[:4]


@pytest.fixture
def build_source(tmp_path, build, data):
    def build_recipe(item, **settings):
        recipe = write_yaml(tmp_path / "recipe.yaml", {"sources": [item]})
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        build(recipe, tmp_path / "corpus", {"relabel.enabled": False} | settings, data_root=data)
        return tmp_path / "corpus"

    return build_recipe


def test_visdrone_keeps_its_objects_regions_and_bytes(build_source, data):
    rows = read_corpus_rows(build_source(VISDRONE, tiles__enabled=False))
    ignored = [item["ignore"] for row in rows for item in row["objects"]]
    assert (ignored.count(False), ignored.count(True)) == (638, 18)
    for row in rows:
        assert row["image"]["bytes"] == (data / "visdrone-det" / row["image"]["path"]).read_bytes()


def test_rotated_boxes_become_the_authors_upright_ones(build_source, data):
    rows = read_corpus_rows(build_source(HIT_UAV, dedup__enabled=False))
    ignored = [item["ignore"] for row in rows for item in row["objects"]]
    assert (len(ignored), sum(ignored)) == (3027, 11)
    for row in rows:
        file = data / "hit-uav/normal_xml/Annotations" / f"{Path(row['image']['path']).stem}.xml"
        expected = [
            [float(box.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax")]
            for box in ElementTree.parse(file).iter("bndbox")
        ]
        expected = np.clip(np.reshape(expected, (-1, 4)), 0, (row["width"], row["height"]) * 2)
        actual = np.reshape([item["bbox"] for item in row["objects"]], (-1, 4))
        assert np.abs(actual - expected).max(initial=0) <= 1.001


def test_masks_give_one_box_an_object_and_none_for_stuff(build_source):
    rows = read_corpus_rows(build_source(AEROSCAPES, dedup__enabled=False))
    labels = {Path(row["image"]["path"]).stem: [o["label"] for o in row["objects"]] for row in rows}
    assert labels["040001_011"].count("bicycle") == 1
    assert {*sum(labels.values(), [])} == {"person", "bicycle", "car", "obstacle"}  # noqa: RUF017


def test_a_slow_flight_is_thinned_and_a_new_threshold_reuses_embeddings(build_source, monkeypatch):
    corpus = build_source(UAV123)
    kept = [row["image_id"] for row in read_corpus_rows(corpus) if row["sequence"] == "wakeboard10"]
    assert 9 <= len(kept) <= 16
    replaced = [
        detail for image, (_, detail) in read_image_drops(corpus).items() if "board10" in image
    ]
    assert len(replaced) + len(kept) == 157
    assert set(replaced) <= set(kept)

    row_count = len(read_corpus_rows(corpus))
    monkeypatch.delattr("labelengine.models.embedder.load_embedder")
    assert 0 < len(read_corpus_rows(build_source(UAV123, dedup__threshold=0.8))) < row_count


def test_a_frame_that_brings_a_new_label_stays(tmp_path, build):
    manifest = make_source(tmp_path, "hover", 4, kind="fop", sequence=r"(?P<frame>\d+)")
    still = Image.open(tmp_path / "hover/images/000.jpg").copy()
    for number, rows in enumerate(["0", "0", "0,1", "1"]):
        still.save(tmp_path / f"hover/images/{number:03}.jpg", quality=90 + number)
        text = "".join(f"{label} 0.5 0.5 0.2 0.2\n" for label in rows.split(","))
        (tmp_path / f"hover/labels/{number:03}.txt").write_text(text)
    build(manifest, tmp_path / "corpus")
    assert [row["frame"] for row in read_corpus_rows(tmp_path / "corpus")] == [0, 2]


def test_a_broken_jpeg_is_dropped_and_a_deep_tiff_keeps_its_contrast(tmp_path, build, data):
    manifest = make_source(tmp_path, "odd", 2, unlabelled="empty")
    for file in ("dji-thermal/XTS/DJI_0001_R.jpg", "geo/tiny_drone_image_multispec.tif"):
        shutil.copy(data / "unlabelled" / file, tmp_path / "odd/images")
    build(manifest, tmp_path / "corpus")
    assert (
        read_image_drops(tmp_path / "corpus")["odd/images/DJI_0001_R.jpg"][0]
        == "image does not decode"
    )
    (deep,) = (
        row for row in read_corpus_rows(tmp_path / "corpus") if row["image_id"].endswith(".tif")
    )
    pixels = np.asarray(Image.open(io.BytesIO(deep["image"]["bytes"])))
    assert pixels.mean() < 200
    assert pixels.std() > 20


def test_datasets_pandas_and_duckdb_read_a_corpus_and_its_rebuild(tmp_path, build, monkeypatch):
    import datasets
    import duckdb
    import pandas as pd

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    corpus = tmp_path / "corpus"
    for name, rows in (("first", 6), ("second", 12)):
        build(make_source(tmp_path, name), corpus)
        loaded = datasets.load_dataset(str(corpus), "uavde", cache_dir=tmp_path / "cache")["train"]
        assert len(loaded) == rows == read_index_json(corpus)["counts"]["rows"]
    assert loaded[0]["image"].size == (160, 120)
    assert len(pd.read_parquet(corpus / "uavde/train")) == 12
    files = [str(corpus / path) for path in list_shard_paths(corpus)]
    query = "SELECT unnest(objects).label AS label FROM read_parquet(?)"
    assert sorted(duckdb.execute(query, [files]).fetchall()) == [("car",)] * 12 + [("person",)] * 12
