"""Which training rows are held out for validation."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detector.data.corpus import RowMetadata
from detector.data.holdout import choose_holdout
from detector.data.image_hashes import ImageIdentity


def make_metadata(index, sequence=None, labels=("car",), scene=None, is_human_labelled=True):
    """Rows with equal `scene` are near-duplicates."""
    name, size = f"a/{index}", (640, 480)
    phash = np.random.default_rng(index if scene is None else scene).bytes(32)
    counts, identity = dict.fromkeys(labels, 2), ImageIdentity([name], [phash])
    group = sequence or name
    return RowMetadata(
        name, name, "a", group, index, size, size, counts, is_human_labelled, identity
    )


@given(st.integers(0, 2**32))
def test_no_sequence_or_near_duplicate_straddles_the_split(seed):
    rng = np.random.default_rng(seed)
    scenes = rng.integers(1000, 1400, 120).tolist()
    rows = [make_metadata(index, f"s{index // 4}", scene=scenes[index]) for index in range(120)]
    training, validation = choose_holdout(rows, 0.1, 500)
    assert 1 <= len(validation) <= 18 and len(training) >= 102
    assert not {rows[i].group for i in training} & {rows[i].group for i in validation}
    assert not {scenes[i] for i in training} & {scenes[i] for i in validation}


def test_a_rare_class_is_covered_unless_training_would_lose_it():
    rows = [make_metadata(index) for index in range(100)]
    rows += [make_metadata(100 + index, labels=["boat"]) for index in range(4)]
    rows.append(make_metadata(104, labels=["dog"]))
    _, validation = choose_holdout(rows, 0.1, 500)
    assert {label for i in validation for label in rows[i].label_counts} == {"car", "boat"}
    assert len(validation) == 10


def test_long_sequences_give_their_last_frames():
    rows = [make_metadata(index, f"flight {index // 50}") for index in range(100)]
    assert choose_holdout(rows, 0.1, 500).validation == [*range(45, 50), *range(95, 100)]


def test_roboflow_copies_of_one_original_stay_together():
    names = [f"a/{index // 3}_jpg.rf.{index}.jpg" for index in range(90)]
    rows = [make_metadata(i)._replace(parent_id=name, group=name) for i, name in enumerate(names)]
    training, validation = choose_holdout(rows, 0.1, 500)
    assert len(validation) == 9
    assert not {index // 3 for index in training} & {index // 3 for index in validation}


def test_model_labelled_rows_are_never_held_out():
    rows = [make_metadata(index, is_human_labelled=index < 20) for index in range(100)]
    _, validation = choose_holdout(rows, 0.1, 500)
    assert len(validation) == 10 and max(validation) < 20


def test_near_duplicates_only_give_no_validation_and_lose_no_row():
    rows = [make_metadata(index, scene=0) for index in range(30)]
    assert choose_holdout(rows, 0.1, 500) == (list(range(30)), [])
