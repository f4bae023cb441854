import io

import pytest
from PIL import Image

from labelengine import Corpus
from labelengine.webapp.images import SourceImage
from tests.support.corpora import TILED, make_rows
from tests.support.web_corpus import HUMAN_SAMPLE, MARKUP_SAMPLE, TILED_SAMPLE, write_web_corpus

TILED_ID, HUMAN_ID, MARKUP_ID = TILED_SAMPLE.id, HUMAN_SAMPLE.id, MARKUP_SAMPLE.id


@pytest.fixture
def corpus(tmp_path):
    return write_web_corpus(tmp_path / "corpus")


@pytest.fixture
def client(serve, corpus):
    return serve(corpus)


def test_requests_need_the_token_a_loopback_host_and_the_same_origin(client):
    origin = str(client.base_url.join("/")).rstrip("/")
    assert client.get("", headers={"Origin": origin}).status_code == 200
    for path in ("/", "/api/corpus", "/wrong/api/corpus", "/é/", "/webapp/assets/main.js"):
        assert client.get(origin + path).status_code == 403
    for headers in ({"Host": "localhost.example"}, {"Origin": "null"}, {"Origin": f"{origin}0"}):
        assert client.get("api/corpus", headers=headers).status_code == 403
        assert client.post("api/build", headers=headers).status_code == 403
    assert client.get("api/corpus").json()["build"]["state"] == "idle"
    assert "default-src 'none'" in client.get("").headers["content-security-policy"]


def test_the_launch_token_works_once(client):
    url = client.base_url.join(f"/{client.guard.launch_token}/")
    assert client.get(url).headers["location"] == client.base_url.path
    assert client.get(url).status_code == 403


def test_no_other_file_is_served(client, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "private.jpg")
    for name in ("../private.jpg", "farm/../../private.jpg", str(tmp_path / "private.jpg")):
        for source in (False, True):
            assert (
                client.get("api/pixels", params={"id": name, "source": source}).status_code == 404
            )
    assert client.get("webapp/assets/main.js").status_code == 200
    assert client.get("webapp/assets/%2e%2e/app.py").status_code == 404


def test_filters_sorting_and_paging(client):
    expected_ids = [
        ({}, [TILED_ID, HUMAN_ID, MARKUP_ID]),
        ({"source": "sea"}, [MARKUP_ID]),
        ({"split": "val"}, [HUMAN_ID]),
        ({"search": "HUMAN"}, [HUMAN_ID]),
        ({"origin": "human"}, [HUMAN_ID]),
        ({"origin": "proposer"}, [TILED_ID, MARKUP_ID]),
        ({"label": "van", "max_score": 0.5}, []),
        ({"label": "unknown"}, []),
        ({"min_size": 100}, [HUMAN_ID]),
        ({"sort": "size"}, [MARKUP_ID, TILED_ID, HUMAN_ID]),
        ({"sort": "score", "offset": 1, "limit": 2}, [MARKUP_ID, HUMAN_ID]),
        ({"view": "captions"}, [HUMAN_ID]),
        ({"view": "dropped", "reason": "exact copy"}, ["farm/copy.jpg"]),
    ]
    for query, expected in expected_ids:
        assert [item["id"] for item in client.list_items(**query)] == expected, query
    crops = client.list_items(view="crops", origin="model", ignored="no", sort="score")
    assert [crop["boxes"][0][10] for crop in crops] == [0.25, 0.5, 0.75]
    assert crops[2]["boxes"][0][1] == [190, 10, 250, 40]  # joined from two tiles
    assert client.get("api/items", params={"limit": 0}).status_code == 422


def test_tiles_are_served_unchanged_and_joined_into_one_image(client, corpus):
    image = client.get_image(TILED_ID)
    assert [(tuple(box["bbox"]), box["ignore"]) for box in image["boxes"]] == [
        (item.bbox, item.ignore) for item in TILED_SAMPLE.objects
    ]
    tile = client.get("api/pixels", params={"id": TILED_ID, "window": "120,0,320,200"})
    assert tile.content == Corpus(corpus)[1].image.bytes
    content = client.get("api/pixels", params={"id": TILED_ID, "size": 160}).content
    thumbnail = Image.open(io.BytesIO(content))
    assert thumbnail.size == (160, 100)
    for point in ((15, 20), (115, 12)):
        assert thumbnail.getpixel(point) == pytest.approx((255, 0, 0), abs=25)
    assert client.get_image(HUMAN_ID)["duplicates"][0]["image_id"] == "farm/copy.jpg"


def test_gaps_are_the_parts_without_a_stored_tile():
    rows = make_rows(TILED_SAMPLE, TILED)
    assert SourceImage("", (320, 200), [], [], rows).find_gaps() == []
    assert SourceImage("", (320, 200), [], [], rows[:1]).find_gaps() == [(200, 0, 320, 200)]


def test_edits_show_in_lists_and_in_a_second_server(client, serve, corpus):
    car, van, ignored = client.get_image(TILED_ID)["boxes"]
    client.post_edit(
        TILED_ID,
        {"kind": "delete", "box": car},
        {"kind": "update", "box": van, "label": " COW "},
        {"kind": "accept", "box": ignored},
        {"kind": "draw", "bbox": [300, 180, 400, 300], "label": "boat"},
    )
    for reader in (client, serve(corpus)):
        boxes = reader.get_image(TILED_ID)["boxes"]
        assert [(b["label"], b["box_by"], b["label_by"], b["ignore"]) for b in boxes] == [
            ("cow", "proposer", "correction", False),
            ("car", "correction", "correction", False),
            ("boat", "correction", "correction", False),
        ]
        assert boxes[2]["bbox"] == [300, 180, 320, 200]
        assert len(reader.list_items(view="crops", label="cow")) == 2
        assert [item["id"] for item in reader.list_items(status="edited")] == [TILED_ID]


def test_a_stale_edit_is_refused_and_other_boxes_stay_editable(client, serve, corpus):
    other = serve(corpus)
    image = other.get_image(TILED_ID)
    car, van, _ = image["boxes"]
    first = client.post_edit(TILED_ID, {"kind": "update", "box": car, "bbox": [0, 0, 30, 30]})
    other.post_edit(TILED_ID, {"kind": "delete", "box": car}, status=409)
    other.post_edit(TILED_ID, complete_for=["car"], revision=image["revision"], status=409)
    other.post_edit(TILED_ID, {"kind": "delete", "box": van})
    undo = client.post("api/undo", json={"edit_id": first["editId"], "image_ids": [TILED_ID]})
    assert undo.status_code == 409
    assert [box["bbox"][0] for box in client.get_image(TILED_ID)["boxes"]] == [0, 140]


def test_undo_restores_origins_and_scores(client):
    expected = client.get_image(TILED_ID), client.list_items(view="crops")
    edit_id = client.mark_reviewed(TILED_ID, ["car"])["editId"]
    assert [item["id"] for item in client.list_items(status="reviewed")] == [TILED_ID]
    assert [item["id"] for item in client.list_items(origin="model")] == [MARKUP_ID]
    client.post("api/undo", json={"edit_id": edit_id, "image_ids": [TILED_ID]}).raise_for_status()
    assert (client.get_image(TILED_ID), client.list_items(view="crops")) == expected


def test_invalid_requests_save_nothing(client, corpus):
    for action in (
        {"kind": "draw", "bbox": [0, 0, 9, 9], "label": "  "},
        {"kind": "draw", "bbox": [0, 0, 9, 9], "label": "x" * 201},
        {"kind": "draw", "bbox": [400, 0, 409, 9], "label": "car"},
        {"kind": "draw", "bbox": [9, 9, 0, 0], "label": "car"},
        {"kind": "draw", "label": "car"},
        {"kind": "rotate"},
    ):
        assert client.post_edit(TILED_ID, action, status=422)["error"]
    client.post_edit("farm/unknown.jpg", status=404)
    assert client.post("api/edits", content=b"[" * 100_000).status_code == 422
    assert not (corpus / "edits").exists()


def test_a_read_only_corpus_opens_read_only(serve, corpus):
    corpus.chmod(0o555)
    client = serve(corpus)
    assert client.get("api/corpus").json()["isReadOnly"]
    client.post_edit(TILED_ID, {"kind": "draw", "bbox": [0, 0, 9, 9], "label": "car"}, status=403)
    assert client.post("api/build").status_code == 403
    assert len(client.list_items()) == 3
    corpus.chmod(0o755)


def test_a_damaged_shard_is_reported_and_the_others_are_shown(serve, corpus):
    (corpus / Corpus(corpus).index.shards[0].path).write_bytes(b"damaged")
    client = serve(corpus)
    assert [item["id"] for item in client.list_items()] == [HUMAN_ID, MARKUP_ID]
    assert "damaged" in client.get("api/corpus").json()["errors"][0]
