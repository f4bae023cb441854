"""A small corpus with tiles, model boxes, a caption and duplicates, for the web app's tests."""

from msgspec.structs import replace

from labelengine.core.records import Drop, Instance
from labelengine.corpus.rows import Phrase
from tests.support.browser import MARKUP
from tests.support.corpora import TILED, make_model_box, make_rows, make_sample, write_corpus

# In TILED, the windows span x 0-200 and 120-320.
TILED_SAMPLE = make_sample(
    "tiled.jpg",
    [
        make_model_box(0, (10, 20, 50, 60), "car", 0.25),
        make_model_box(1, (190, 10, 250, 40), "van", 0.75),
        replace(make_model_box(2, (140, 100, 180, 150), "car", 0.125), ignore=True),
    ],
)
HUMAN_SAMPLE = make_sample("human.jpg", [Instance(0, (100, 50, 220, 150), label="cow")])
MARKUP_SAMPLE = make_sample(f"{MARKUP}.jpg", [make_model_box(0, (1, 1, 9, 9), MARKUP, 0.5)], "sea")


def write_web_corpus(directory):
    rows = make_rows(TILED_SAMPLE, TILED) + make_rows(HUMAN_SAMPLE, split="val")
    rows += make_rows(MARKUP_SAMPLE)
    caption = replace(rows[2], caption=f"🚁 A cow. {MARKUP}", phrases=[Phrase(4, 7, [0])])
    drops = [Drop("farm", "farm/copy.jpg", None, "dedup", "exact copy", HUMAN_SAMPLE.id)]
    return write_corpus(directory, rows, [caption], drops)
