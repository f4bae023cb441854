import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from labelengine import Corpus
from labelengine.core.records import Drop, Instance
from labelengine.corpus import columns, shards
from labelengine.errors import LabelEngineError
from tests.support.corpora import make_model_box, make_rows, make_sample, write_corpus

BOX = (10, 20, 110, 120)


@pytest.fixture(scope="module")
def rows():
    samples = [
        make_sample("0.jpg", [Instance(0, BOX, label="car"), make_model_box(1, BOX, "cow", 0.3)]),
        replace(make_sample("1.jpg", []), complete_for=["car"]),
        make_sample(
            "2.jpg",
            [make_model_box(0, BOX, "car", 0.75), Instance(1, BOX, label="cow", ignore=True)],
        ),
        make_sample("3.jpg", [make_model_box(0, BOX, "car", 0.25), Instance(1, BOX, ignore=True)]),
    ]
    boat = make_sample("4.jpg", [Instance(0, BOX, label="boat")], "sea")
    return [row for item in samples for row in make_rows(item)] + make_rows(boat, split="val")


@pytest.fixture
def corpus(rows, tmp_path, monkeypatch):
    """Has several row groups and batches per shard, like a large corpus."""
    monkeypatch.setattr(shards, "ROW_GROUP_BYTES", 3000)
    monkeypatch.setattr(columns, "_BATCH_ROWS", 3)
    drops = [Drop("farm", "farm/9.jpg", None, "read", "image does not decode")]
    return Corpus(write_corpus(tmp_path, rows, [replace(rows[2], caption="A car.")], drops))


def get_indices(corpus):
    return [int(row.image.path[0]) for row in corpus]


def test_rows_are_read_in_stored_order(corpus, rows):
    assert (len(corpus), corpus.sources, corpus.splits) == (5, ["farm", "sea"], ["train", "val"])
    assert list(corpus)[1:] == rows[1:]
    assert (corpus[3], corpus[-1]) == (rows[3], rows[4])
    assert get_indices(corpus[2:][1:]) == [3, 4]
    assert [row.caption for row in Corpus(corpus.path, "uavcap")] == ["A car."]
    with pytest.raises(IndexError):
        corpus[5]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"source": "sea"}, [4]),
        ({"split": ["train", "test"]}, [0, 1, 2, 3]),
        ({"image_id": ["sea/4.jpg", "farm/3.jpg", "farm/none.jpg"]}, [3, 4]),
        ({"label": "cow"}, [0]),
        ({"label": ["cow", "boat"]}, [0, 4]),
        ({"label": "cat"}, []),
        ({"max_score": 0.3}, [0, 3]),
        ({"label": "car", "max_score": 0.3}, [3]),
        ({"label": "car", "label_by": "namer"}, [2, 3]),
        ({"box_by": "source"}, [0, 4]),
    ],
)
def test_filter(corpus, conditions, expected):
    assert get_indices(corpus.filter(**conditions)) == expected


def test_selections_chain_and_count(corpus):
    selection = corpus.filter(label="car").filter(max_score=0.3)
    assert get_indices(selection) == [0, 3]
    assert selection.label_counts() == {"car": 2, "cow": 1}
    assert corpus.label_counts(ignored=True) == {"cow": 1, None: 1}
    assert len(corpus) == 5


def test_an_unknown_source_is_named(corpus):
    with pytest.raises(LabelEngineError, match=r"no source named 'fram'.*farm, sea"):
        corpus.filter(source="fram")


def test_sampling_is_deterministic_per_seed(corpus):
    samples = [tuple(get_indices(corpus.sample(2, seed))) for seed in (0, 0, 1, 2, 3)]
    assert samples[0] == samples[1]
    assert len(set(samples)) > 1
    assert get_indices(corpus.filter(label="car").sample(99)) == [0, 2, 3]


def test_data_frames(corpus):
    boxes = corpus.filter(label="cow").to_pandas()
    column_names = ["image_id", "object_id", "x0", "y0", "x1", "y1", "label"]
    assert boxes[column_names].values.tolist() == [
        ["farm/0.jpg", 0, *BOX, "car"],
        ["farm/0.jpg", 1, *BOX, "cow"],
    ]
    images = corpus.to_pandas("image")
    assert images["objects"].tolist() == [2, 0, 2, 2, 1]
    assert images["path"].tolist() == [f"{index}.jpg" for index in range(5)]
    assert list(corpus.filter(label="cat").to_pandas().columns) == list(boxes.columns)
    assert corpus.dropped()["reason"].tolist() == ["image does not decode"]


def test_images_and_contact_sheets(corpus):
    image, annotated = corpus.image(corpus[4]), corpus.image(corpus[4], boxes=True)
    assert image.size == annotated.size == (320, 200)
    assert image.getpixel((10, 70)) != annotated.getpixel((10, 70))
    assert image.getpixel((60, 70)) == annotated.getpixel((60, 70))
    assert corpus.draw(4, side=160).size == (3 * 164, 2 * 104)


def test_importing_the_package_imports_no_library():
    code = "import sys, labelengine; assert not {'numpy', 'pyarrow', 'PIL'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def flight_corpus(rows, tmp_path):
    values = [
        (datetime(2024, 6, 1, 8), 30.1, -90.0),
        (datetime(2024, 6, 30, 23, 59, 59, 500), 120.0, -45.0),
        (datetime(2024, 7, 1), None, 0.0),
        (None, None, None),
    ]
    names = "captured_at", "altitude_m", "gimbal_pitch_deg"
    flight_rows = [
        replace(row, **dict(zip(names, row_values, strict=True)))
        for row, row_values in zip(rows, values, strict=False)
    ]
    return Corpus(write_corpus(tmp_path, flight_rows))


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"altitude_m": (30.1, 120)}, [0, 1]),
        ({"altitude_m": (None, None)}, [0, 1]),
        ({"gimbal_pitch_deg": (None, -80)}, [0]),
        ({"gimbal_pitch_deg": (0, None)}, [2]),
        ({"captured_at": ("2024-06-01", date(2024, 6, 30))}, [0, 1]),
        ({"captured_at": ("2024-06-01T08:00:01", None)}, [1, 2]),
        ({"captured_at": (None, datetime(2024, 7, 1)), "label": "car"}, [0, 2]),
    ],
)
def test_filter_by_flight_metadata(flight_corpus, conditions, expected):
    assert get_indices(flight_corpus.filter(**conditions)) == expected


@pytest.mark.parametrize(
    "conditions",
    [
        {"altitude_m": 30},
        {"gimbal_pitch_deg": (-45, -90)},
        {"captured_at": ("June", None)},
        {"captured_at": (datetime(2024, 1, 1, tzinfo=UTC), None)},
    ],
)
def test_an_invalid_range_is_named(flight_corpus, conditions):
    with pytest.raises(LabelEngineError, match=f"{next(iter(conditions))}=.* is not a range"):
        flight_corpus.filter(**conditions)


def test_flight_metadata_is_in_rows_and_data_frames(flight_corpus):
    assert flight_corpus[1].captured_at == datetime(2024, 6, 30, 23, 59, 59, 500)
    assert flight_corpus.to_pandas("image").altitude_m.dropna().tolist() == [30.1, 120]


def test_format_1_has_null_flight_metadata():
    corpus = Corpus(Path(__file__).parents[2] / "fixtures/corpus-v1", "uavcap")
    assert {row.captured_at for row in corpus} == {None}
    assert len(corpus.filter(altitude_m=(None, None))) == 0
    assert corpus.to_pandas("image").altitude_m.isna().sum() == len(corpus) > 0
