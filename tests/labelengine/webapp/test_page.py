"""The page in Chromium."""

import sys

import pytest
from selenium.webdriver import ActionChains, Keys

from labelengine import Corpus
from labelengine.corrections import read_pending_edits
from labelengine.corrections.suspects import Suspect, save_suspects
from tests.support.browser import MARKUP, Page
from tests.support.builds import make_source
from tests.support.web_corpus import HUMAN_SAMPLE, TILED_SAMPLE, write_web_corpus

RED, GREEN = (255, 0, 0), (0, 128, 0)


@pytest.fixture
def corpus(tmp_path):
    return write_web_corpus(tmp_path / "corpus")


@pytest.fixture
def open_page(chromium, serve):
    yield lambda client, query="", **options: Page(chromium, f"{client.base_url}{query}", **options)
    chromium.get("about:blank")
    # Failed requests are expected for missing source files and refused edits.
    assert [entry for entry in chromium.get_log("browser") if entry["source"] != "network"] == []


def drag_pointer(page, start, end, size=(160, 120)):
    """Drags between two points of an image of `size` that fits the canvas."""
    canvas = page.find("#canvas")
    scale = min(canvas.rect["width"] / size[0], canvas.rect["height"] / size[1])
    start, end = (
        [round((value - length / 2) * scale) for value, length in zip(point, size, strict=True)]
        for point in (start, end)
    )
    actions = ActionChains(page.browser, 0).move_to_element_with_offset(canvas, *start)
    actions.click_and_hold().move_to_element_with_offset(canvas, *end).release().perform()


def answer_prompt(page, text):
    page.wait_until(page.find("#prompt").is_displayed)
    page.press_keys(text + Keys.ENTER)


def wait_for_saves(page, corpus, count):
    page.wait_until(lambda: len({edit.id for edit in read_pending_edits(corpus)}) == count)
    page.wait_until(lambda: page.find("#save-status").text == "Saved")


def test_browsing_filters_and_back(open_page, serve, corpus):
    page = open_page(serve(corpus))
    page.wait_for_text("#total", "of 3")
    page.select_option("source", "farm")
    page.wait_for_text("#total", "of 2")
    page.find("#items a").click()
    page.wait_for_color(RED, 0.7, 0.2)  # the van, in the second tile
    page.press_keys(Keys.ARROW_RIGHT)
    page.wait_for_text("#image-title", HUMAN_SAMPLE.id)
    assert page.get_texts("aside mark") == ["cow"]
    assert "exact copy: farm/copy.jpg" in page.find(".duplicates").text
    page.browser.refresh()
    page.wait_for_color(RED)
    for _ in range(3):
        page.browser.back()
    page.wait_for_text("#total", "of 3")
    assert page.find("#source").get_property("value") == ""


@pytest.mark.parametrize("size", [(1400, 1000), (380, 800)])
def test_every_view_shows_names_as_text_and_fits_the_window(open_page, serve, corpus, size):
    client = serve(corpus)
    for query in ("?view=images", "?view=crops", "?view=captions", f"?image={HUMAN_SAMPLE.id}"):
        page = open_page(client, query, size=size)
        page.wait_for_text("#items, aside", MARKUP)
        assert (len(page.find_all("script")), page.find_all("img[onerror]")) == (1, [])
        assert page.run_script("return document.documentElement.scrollWidth") <= size[0]


def test_bulk_actions_on_the_least_confident_crops(open_page, serve, corpus):
    client = serve(corpus)
    page = open_page(client, "?view=crops&origin=model&ignored=no&sort=score")
    page.wait_for_text("#total", "of 3")
    page.press_keys(Keys.ARROW_RIGHT + Keys.SPACE + Keys.ARROW_RIGHT + Keys.SPACE + "c")
    answer_prompt(page, "boat")
    page.wait_for_text("#total", "of 1")
    page.press_keys(Keys.DELETE)
    page.wait_for_text("#items", "Nothing matches")
    assert [box["label"] for box in client.get_image(TILED_SAMPLE.id)["boxes"]] == ["boat", "car"]
    page.press_keys("zz", Keys.CONTROL)
    page.wait_for_text("#total", "of 3")
    page.press_keys("y", Keys.CONTROL)
    page.wait_for_text("#total", "of 1")
    page.find("#build").click()
    page.wait_for_text("#messages", "no space left")


def test_a_conflict_is_shown_and_the_box_is_reloaded(open_page, serve, corpus):
    client = serve(corpus)
    page = open_page(client, f"?image={HUMAN_SAMPLE.id}&box=0")
    page.wait_for_text("#box-details", "cow")
    client.list_items()
    page.wait_for_text("aside", "Dropped duplicates")
    [cow] = client.get_image(HUMAN_SAMPLE.id)["boxes"]
    client.post_edit(HUMAN_SAMPLE.id, {"kind": "update", "box": cow, "label": "horse"})
    page.press_keys(Keys.DELETE)
    page.wait_for_text("#save-status", "Not saved")
    assert "another tab" in page.find("#messages").text
    assert page.find("#box-details").text.startswith("horse")


def test_a_suggestion_resolves_its_suspect(open_page, serve, corpus):
    client, bbox = serve(corpus), (5, 5, 40, 40)
    image_id = HUMAN_SAMPLE.id
    suspect = Suspect(image_id, "missing", bbox, 0.9, None, None, image_id, bbox, "cow", bbox)
    save_suspects(corpus, [suspect])
    page = open_page(client, "?view=suspects")
    page.find("#items a").click()
    page.wait_for_text("#suspect", "Suspected: missing")
    page.press_keys("s")
    wait_for_saves(page, corpus, 1)
    assert client.get_image(image_id)["boxes"][1]["bbox"] == list(bbox)
    assert client.list_items(view="suspects") == []


def test_pointer_and_keyboard_edits_reach_the_rebuilt_shards(open_page, serve, build, tmp_path):
    corpus = tmp_path / "corpus"
    build([make_source(tmp_path, "farm", 2)], corpus)
    command = [sys.executable, "-c", "from flows.cli.app import main; main()", "build"]
    page = open_page(serve(corpus, [*command, "--out", corpus]), "?image=farm/images/000.jpg")
    page.wait_for_text("aside", "Boxes: 2")
    drag_pointer(page, (80, 60), (80, 60))  # selects the car at 64, 48, 96, 72
    drag_pointer(page, (80, 60), (90, 50))
    drag_pointer(page, (106, 62), (120, 70))
    page.press_keys("]" + Keys.DELETE + "n")
    drag_pointer(page, (10, 80), (40, 110))
    answer_prompt(page, "boat")
    page.wait_for_text("#box-details", "boat")
    page.press_keys(Keys.ARROW_RIGHT * 2 + "i")
    wait_for_saves(page, corpus, 7)
    page.browser.refresh()
    page.wait_for_text("aside", "ignored: boat")
    page.press_keys("z", Keys.CONTROL)
    page.wait_until(lambda: "ignored: boat" not in page.find("aside").text)
    page.press_keys("r")
    answer_prompt(page, "")
    page.wait_for_text("#review", "Reviewed")
    page.find("#build").click()
    page.wait_for_text("#save-status", "Build finished")

    row = Corpus(corpus)[0]
    assert [(item.label, item.bbox, item.ignore) for item in row.objects] == [
        ("car", pytest.approx((74, 38, 120, 70), abs=0.5), False),
        ("boat", pytest.approx((12, 80, 42, 110), abs=0.5), False),
    ]
    assert sorted(row.complete_for) == ["boat", "car", "person"]
    assert not page.find("#build").is_displayed()
