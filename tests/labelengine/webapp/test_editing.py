"""Edits through the API, and their effect on the shards of later builds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from labelengine import Corpus
from labelengine.corpus.verify import verify_corpus
from labelengine.corrections import read_pending_edits, update_corrections
from labelengine.export import export
from labelengine.pipeline.record import load_build_record
from labelengine.storage import parse_location
from labelengine.webapp.images import stitch_rows
from tests.support.builds import make_source, write_yaml

IMAGE_ID = "farm/images/000.jpg"
DRAW = {"kind": "draw", "bbox": [100, 80, 150, 110], "label": "Boat"}
TILES = {"tiles.size": 96, "tiles.above": 96}


@pytest.fixture
def corpus(tmp_path, build):
    build([make_source(tmp_path, "farm", 3)], tmp_path / "corpus")
    return tmp_path / "corpus"


def read_stored_image(corpus, image_id=IMAGE_ID):
    return stitch_rows([row for row in Corpus(corpus) if row.parent_id == image_id])


def get_stored_labels(corpus):
    return sorted(item.label for item in read_stored_image(corpus).objects)


def test_edits_survive_a_killed_server_other_tiles_and_a_lost_work_directory(
    corpus, build, client_class
):
    command = [Path(sys.executable).with_name("labelengine"), "view", corpus, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("http://127.0.0.1:"))
            with client_class(base_url=url.strip(), timeout=60, trust_env=False) as client:
                car, person = client.get_image(IMAGE_ID)["boxes"]
                move = {"kind": "update", "box": car, "bbox": [60, 40, 100, 70]}
                client.post_edit(IMAGE_ID, move, {"kind": "delete", "box": person}, DRAW)
        finally:
            server.kill()
    for settings in ({}, TILES):
        build([corpus.parent / "farm.yaml"], corpus, settings)
        image = read_stored_image(corpus)
        assert {(item.label, item.bbox, item.box_by) for item in image.objects} == {
            ("car", (60, 40, 100, 70), "correction"),
            ("Boat", (100, 80, 150, 110), "correction"),
        }
        assert (len(image.rows) > 1, read_pending_edits(corpus)) == (bool(settings), [])
        shutil.rmtree(corpus / ".work")
    assert "Boat" in Corpus(corpus).vocabulary.names
    assert list(verify_corpus(corpus, Corpus(corpus).index)) == []


def test_an_edit_during_a_build_stays_pending(corpus, build, serve, monkeypatch):
    from labelengine.pipeline import finalization

    client, publish_corpus = serve(corpus), finalization.publish_corpus

    def edit_and_publish(*arguments):
        client.post_edit(IMAGE_ID, DRAW | {"bbox": [1, 1, 20, 20], "label": "late"})
        publish_corpus(*arguments)

    client.post_edit(IMAGE_ID, DRAW)
    with monkeypatch.context() as patch:
        patch.setattr(finalization, "publish_corpus", edit_and_publish)
        build([], corpus)
    assert get_stored_labels(corpus) == ["Boat", "car", "person"]
    shown = [box["label"] for box in client.get_image(IMAGE_ID)["boxes"]]
    assert shown == ["car", "person", "Boat", "late"]
    build([], corpus)
    assert get_stored_labels(corpus) == sorted(shown)
    assert client.get("api/corpus").json()["pendingImageCount"] == 0


def test_undo_after_a_build_restores_the_shards(corpus, build, serve):
    client, expected = serve(corpus), list(Corpus(corpus))
    car, _ = client.get_image(IMAGE_ID)["boxes"]
    edit_id = client.post_edit(IMAGE_ID, {"kind": "delete", "box": car})["editId"]
    build([], corpus)
    assert get_stored_labels(corpus) == ["person"]
    client.post("api/undo", json={"edit_id": edit_id, "image_ids": [IMAGE_ID]}).raise_for_status()
    assert len(client.get_image(IMAGE_ID)["boxes"]) == 2
    build([], corpus)
    assert list(Corpus(corpus)) == expected


def test_an_unlabelled_source_is_labelled_from_nothing(tmp_path, build, serve):
    manifest = make_source(tmp_path, "farm", 3, labels=None, classes=[])
    corpus = tmp_path / "corpus"
    build([manifest], corpus, {"models.proposer": "none", "models.detector": "none"})
    client = serve(corpus)
    first, second, _ = (item["id"] for item in client.list_items(view="dropped"))
    assert client.get("api/pixels", params={"id": first}).content.startswith(b"\xff\xd8")
    client.post_edit(first, DRAW)
    for image_id in (first, second):
        client.mark_reviewed(image_id, ["boat", "buoy"])
    build([], corpus)
    assert [(row.parent_id, len(row.objects), row.complete_for) for row in Corpus(corpus)] == [
        (first, 1, ["Boat", "buoy"]),
        (second, 0, ["Boat", "buoy"]),
    ]


@pytest.mark.parametrize("has_source", [True, False])
def test_a_review_ignores_only_what_could_not_be_shown(tmp_path, build, serve, has_source):
    corpus = tmp_path / "corpus"
    build([make_source(tmp_path, "farm", 1, (480, 96))], corpus, TILES | {"tiles.empty_share": 0})
    if not has_source:
        (tmp_path / "farm").rename(tmp_path / "unplugged")
    client = serve(corpus)
    client.mark_reviewed(IMAGE_ID, ["boat"])
    image = client.get_image(IMAGE_ID)
    assert image["usesSource"] == has_source
    right_edges = [box["bbox"][2] for box in image["boxes"] if box["ignore"]]
    assert right_edges[-1:] == ([] if has_source else [480])


def test_a_corpus_on_s3_is_editable(tmp_path, build, serve, bucket):
    build([make_source(tmp_path, "farm", 1)], bucket)
    client = serve(parse_location(bucket))
    assert client.get("api/pixels", params={"id": IMAGE_ID}).content.startswith(b"\xff\xd8")
    client.post_edit(IMAGE_ID, DRAW)
    build([], bucket)
    assert get_stored_labels(bucket) == ["Boat", "car", "person"]
    assert len(client.get_image(IMAGE_ID)["boxes"]) == 3
    assert read_pending_edits(parse_location(bucket)) == []


def test_a_later_file_is_merged_with_the_edits_or_reports_that_it_replaces_them(
    corpus, build, serve, tmp_path
):
    def export_without_cars(name):
        export(Corpus(corpus).filter(image_id=IMAGE_ID), "coco", tmp_path / name)
        coco = json.loads((tmp_path / name / "annotations/instances_train.json").read_text())
        [car] = (item["id"] for item in coco["categories"] if item["name"] == "car")
        coco["annotations"] = [box for box in coco["annotations"] if box["category_id"] != car]
        (tmp_path / f"{name}.json").write_text(json.dumps(coco))
        return tmp_path / f"{name}.json"

    before_edit = export_without_cars("before")
    serve(corpus).post_edit(IMAGE_ID, DRAW)
    build([], corpus)
    stored = load_build_record(corpus).sources[0].corrections
    _, [note] = update_corrections(stored, {"after.json": export_without_cars("after")})
    assert "replaces the boxes of 1 images that were edited" in note
    recipe = {"sources": ["farm.yaml"], "corrections": [before_edit.name]}
    build([write_yaml(tmp_path / "recipe.yaml", recipe)], corpus)
    assert get_stored_labels(corpus) == ["Boat", "person"]
