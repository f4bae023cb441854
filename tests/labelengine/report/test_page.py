import base64
import io
import json
import re
from datetime import datetime

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import ExifTags, Image
from selenium.webdriver import Keys

from labelengine.core.drop_reasons import CONFLICTING_COPY
from labelengine.core.records import Drop, Instance
from labelengine.corpus import columns
from labelengine.corpus.rows import EncodedImage, Phrase
from labelengine.imaging.decoding import encode_jpeg
from labelengine.report import page as page_module
from labelengine.report import write_report
from tests.support.browser import MARKUP, Page
from tests.support.corpora import make_model_box, make_rows, make_sample, write_corpus

BOX = (10, 20, 60, 70)
RED, GREEN = (255, 0, 0), (0, 128, 0)


def load_image(parent_id):
    return None if "deleted" in parent_id else Image.new("RGB", (64, 40), "blue")


def load_sample(parent_id):
    return make_sample(parent_id, [Instance(0, BOX, label=f"label of {parent_id}")])


def read_report_data(corpus):
    text = write_report(corpus, load_image).read_text()
    return map(json.loads, re.findall(r'type="application/json">(.*?)</script>', text))


def decode_thumbnail(sections, thumbnail):
    return Image.open(io.BytesIO(base64.b64decode(sections["jpegs"][thumbnail["jpeg"]])))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    cars = [make_model_box(n, BOX, "car", score) for n, score in enumerate([0.75, 0.25, 0.5])]
    uncertain = replace(make_model_box(3, (100, 0, 300, 200), "van", 0.125), ignore=True)
    named = [make_model_box(0, BOX, MARKUP, 0.375, MARKUP), make_model_box(1, BOX, "__proto__", 1)]
    samples = [
        make_sample("cars.jpg", [*cars, uncertain]),
        make_sample("cow.jpg", [Instance(0, (0, 0, 100, 100), label="cow")]),
        make_sample(f"{MARKUP}.jpg", [Instance(0, BOX, label="<script>")], "sea"),
        make_sample("b.jpg", [*named, make_model_box(2, BOX, "car", 0.875)], "sea"),
    ]
    rows = [row for sample in samples for row in make_rows(sample)]
    rows[0].altitude_m, rows[0].captured_at = 42, datetime(2024, 5, 6, 7)
    caption = replace(rows[0], caption=f"🚁 Red cars. {MARKUP}", phrases=[Phrase(2, 10, [0, 1])])
    drops = [
        Drop("farm", f"farm/{name}.jpg", None, "dedup", "redundant frame", "farm/cars.jpg")
        for name in ("next", "later", "deleted")
    ]
    drops.append(Drop("sea", "sea/b.jpg", 5, "read", MARKUP, MARKUP))
    drops.append(Drop("sea", "sea/copy.jpg", None, "dedup", CONFLICTING_COPY, "sea/b.jpg"))
    paper = {"images": 1448, "instances": 89642, "categories": 1}
    corpus = tmp_path_factory.mktemp("corpus")
    write_corpus(corpus, rows, [caption], drops, paper, missing_sources=[MARKUP])
    return write_report(corpus, load_image, load_sample).as_uri()


@pytest.fixture
def page(chromium, report):
    yield Page(chromium, report)
    assert chromium.get_log("browser") == []  # no script error, and nothing fetched or blocked


def test_names_stay_text(page):
    page.scroll_to("#cloud")
    page.wait_for_text("#cloud text", "<script>")
    assert {"<script>", MARKUP, "__proto__"} <= set(page.get_texts("#class-bars .truncate"))
    for part in ("#notices", "#source-table", "#origins", "#gallery-class", "#crops", "#captions"):
        assert MARKUP in page.get_texts(part)[0]
    assert (len(page.find_all("script")), page.find_all("img")) == (3, [])
    assert page.browser.title.endswith("corpus report")


def test_source_counts_drops_and_flight_metadata(page):
    farm = page.get_texts("#source-table tr:nth-child(3) td.number")
    assert farm == ["5", "5", "3", "0", "2", "4", "1", "2", "1", "1,448", "89,642", "1"]
    page.find(".toggle").click()
    assert "redundant frame: 3" in page.find(".details").text
    assert "Captured 2024-05-06." in page.find(".details").text
    assert page.get_texts(".details li")[0] == "farm/next.jpg · kept: farm/cars.jpg"
    assert "Known for 1 row" in page.find("#altitude_m").text
    assert not page.find("#gimbal_pitch_deg").is_displayed()


def test_gallery_filters_and_back_restores_them(page):
    assert len(page.find_all("#gallery figure")) == 4
    page.select_option("source", "farm")
    page.select_option("gallery-origin", "label by namer")
    assert page.get_texts("#gallery figcaption") == ["farm · cars.jpg"]
    page.find("#gallery .open").click()
    page.browser.back()
    page.wait_until(lambda: not page.find("#viewer").is_displayed())
    assert page.get_texts("#gallery figcaption") == ["farm · cars.jpg"]
    page.browser.back()
    page.wait_until(lambda: len(page.find_all("#gallery figure")) == 2)
    assert page.find("#gallery-origin").get_property("value") == ""
    page.select_option("gallery-class", "cow")
    page.browser.get("about:blank")
    page.browser.back()
    assert page.find("#source").get_property("value") == "farm"
    assert page.get_texts("#gallery figcaption") == ["farm · cow.jpg"]


def test_viewer_works_by_keyboard_and_keeps_the_image_in_view(page):
    page.select_option("gallery-class", "cow")
    page.find("#gallery .open").send_keys(Keys.ENTER)
    page.wait_for_color(GREEN)
    page.press_keys("]")
    assert page.find("#viewer-box").text.startswith("cow · 100×100 px")  # noqa: RUF001
    page.press_keys("++++++")
    page.press_keys(Keys.ARROW_LEFT * 60 + Keys.ARROW_UP * 60, Keys.SHIFT)
    page.wait_for_color(RED, 0.2, 0.2)
    page.wait_for_color(RED, 0.9, 0.9)
    page.press_keys("0")
    page.wait_for_color(GREEN, 0.8, 0.8)


def test_pinch_zooms(page):
    page.select_option("gallery-class", "cow")
    page.find("#gallery .open").click()
    page.wait_for_color(GREEN)
    for kind, x in (("touchStart", 240), ("touchMove", 400), ("touchMove", 900), ("touchEnd", 0)):
        points = [{"x": 200, "y": 250, "id": 0}, {"x": x, "y": 250, "id": 1}] if x else []
        event = {"type": kind, "touchPoints": points}
        page.browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)
    page.wait_for_color(RED)


def test_review_lists_weak_and_ignored_boxes_and_a_crop_opens_its_image(page):
    assert "labelengine view CORPUS" in page.find("#review").text
    assert page.get_texts("#weakest figcaption")[:3] == ["car 0.25", f"{MARKUP} 0.38", "car 0.50"]
    assert page.get_texts("#ignored figcaption") == ["van 0.13"]
    page.find("#weakest .open").click()
    page.wait_for_text("#viewer-box", "car · score 0.25")
    page.find("#viewer-fit").click()
    page.wait_for_color(RED, 0.7, 0.5)  # the ignored van, outside the crop


def test_selecting_a_class_moves_the_focus_and_keeps_the_source(page):
    page.find("#class-bars button").send_keys(Keys.ENTER)
    assert page.get_texts("#crops figcaption") == ["0.25", "0.50", "0.75", "0.88"]
    assert page.browser.switch_to.active_element == page.find("#crop-class")
    page.scroll_to("#clouds")
    page.find("#clouds .card:last-child text")
    words = page.find_all("#clouds .card:last-child text")
    next(word for word in words if word.get_property("textContent").startswith("car")).click()
    assert page.get_texts("#crops figcaption") == ["0.88"]


def test_focus_in_the_top_bar_does_not_scroll(page):
    page.scroll_to("#crops")
    position = page.run_script("return scrollY")
    page.run_script("arguments[0].focus()", page.find("#source"))
    assert page.run_script("return scrollY") == position > 0


def test_duplicates_name_the_kept_image_and_show_conflicting_labels(page):
    captions = page.get_texts("#duplicates figcaption")
    assert captions[:3] == ["Kept cars.jpg", "Dropped next.jpg", "Dropped deleted.jpg"]
    assert len(page.find_all("#duplicates .missing")) == 1
    assert len(page.find_all("#duplicates .box")) == 2
    page.find_all("#duplicates .open")[-1].click()
    page.press_keys("]")
    assert "label of sea/copy.jpg" in page.find("#viewer-box").text
    summary = page.find("#viewer-summary").text
    assert "kept: sea/b.jpg" in summary and "shown at 20% resolution" in summary


def test_caption_phrases_link_to_boxes_and_stay_in_the_viewer(page):
    page.find("#captions mark").click()
    assert len(page.find_all("#captions .box.highlighted")) == 2
    page.find("#captions .open").click()
    assert page.get_texts("#viewer mark") == ["Red cars"]


def test_a_narrow_window_clips_nothing(chromium, report):
    page = Page(chromium, report, (380, 800))
    script = """return [...document.querySelectorAll("html, .scroll, figcaption")]
        .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.tagName)"""
    assert page.run_script(script) == []


def test_a_corpus_without_rows_has_a_page(chromium, tmp_path):
    corpus = write_corpus(tmp_path, [], drops=[Drop("a", "a/a.jpg", None, "tile", "no object")])
    page = Page(chromium, write_report(corpus, load_image).as_uri())
    assert "no object: 1" in page.find(".details").text
    assert chromium.get_log("browser") == []


def test_counts_and_weakest_labels_are_exact_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "_BATCH_ROWS", 7)
    scores = np.random.default_rng(0).permutation(1000).reshape(100, 10) / 1000
    [row] = make_rows(make_sample("a.jpg", [Instance(0, BOX, label="car")]))
    labels = ["car", "cow"] * 5
    rows = [
        replace(row, objects=list(map(make_model_box, range(10), [BOX] * 10, labels, row_scores)))
        for row_scores in scores.tolist()
    ]
    overview, sections = read_report_data(write_corpus(tmp_path, rows))
    [source] = overview["sources"]
    assert source["labels"] == [["car", 500], ["cow", 500]]
    assert source["origins"] == [["proposer", "namer", 1000]]
    assert source["histograms"]["size"] == [0, 0, 0, 0, 1000, 0, 0, 0, 0, 0]
    crop_scores = sorted(crop["boxes"][0][10] for crop in sections["crops"])
    assert crop_scores[:24] == sorted(scores.flat)[:24]


def test_every_class_has_a_crop(tmp_path):
    [row] = make_rows(make_sample("a.jpg", [Instance(0, BOX, label="car")]))
    labels = ["car"] * 100 + [f"rare {number}" for number in range(200)]
    rows = [replace(row, objects=[make_model_box(0, BOX, label, 0.5)]) for label in labels]
    _, sections = read_report_data(write_corpus(tmp_path, rows))
    assert {crop["boxes"][0][4] for crop in sections["crops"]} == set(labels)


@pytest.mark.parametrize(("box_size", "expected_width"), [(12, 2000), (40, 1000), (90, 720)])
def test_images_are_downscaled_only_while_boxes_stay_visible(tmp_path, box_size, expected_width):
    box = Instance(0, (1500, 700, 1500 + box_size, 700 + box_size), label="car")
    rows = make_rows(make_sample("a.png", [box], size=(2000, 1000)), image_format="PNG")
    _, sections = read_report_data(write_corpus(tmp_path, rows))
    image, crop = (decode_thumbnail(sections, item) for item in sections["crops"][0]["thumbnails"])
    assert (image.width, sections["gallery"][0]["scale"]) == (expected_width, expected_width / 2000)
    assert crop.getpixel((crop.width // 2, crop.height // 2)) == pytest.approx(RED, abs=20)
    assert crop.getpixel((2, 2)) == pytest.approx(GREEN, abs=9)


def test_the_page_stays_within_its_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_BYTES", 400_000)
    noise = np.random.default_rng(0).integers(256, size=(12, 200, 320, 3), dtype=np.uint8)
    rows = [
        replace(row, image=EncodedImage(encode_jpeg(Image.fromarray(pixels)), "a.jpg"))
        for number, pixels in enumerate(noise)
        for row in make_rows(make_sample(f"{number}.jpg", [Instance(0, BOX, label="car")]))
    ]
    _, sections = read_report_data(write_corpus(tmp_path, rows))
    assert 0 < len(sections["gallery"]) < 12
    assert (tmp_path / "report.html").stat().st_size <= 400_000


def test_embedded_images_have_no_location(tmp_path):
    [row] = make_rows(make_sample("a.jpg", [Instance(0, BOX, label="car")]))
    photo, exif, file = Image.open(io.BytesIO(row.image.bytes)), Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret"
    photo.save(file, "MPO", exif=exif, comment="GPS secret", save_all=True, append_images=[photo])
    row.image.bytes = file.getvalue()
    _, sections = read_report_data(write_corpus(tmp_path, [row]))
    assert b"secret" in row.image.bytes
    assert b"secret" not in base64.b64decode(sections["jpegs"][0])
    embedded = decode_thumbnail(sections, sections["gallery"][0]["thumbnails"][0])
    assert embedded.tobytes() == Image.open(file).tobytes()
