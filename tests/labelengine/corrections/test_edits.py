"""Web app edits, applied to boxes that differ from those that the user saw."""

import pytest
from msgspec.structs import replace

from labelengine.core.records import Instance
from labelengine.corrections import (
    apply_correction,
    delete_applied_edits,
    read_pending_edits,
    update_corrections,
)
from labelengine.corrections.edits import save_edits
from labelengine.corrections.reviews import BoxChange, Edit
from labelengine.errors import LabelEngineError
from tests.support.corpora import make_model_box, make_sample

CAR = make_model_box(0, (10, 10, 50, 50), "car", 0.5)
DUPLICATE = make_model_box(1, (14, 14, 54, 54), "car", 0.25)
ACCEPTED = Instance(0, CAR.bbox, label="car", box_by="correction", label_by="correction")
# The same car, and another object, as other models detect them.
NEW_CAR = make_model_box(7, (11, 11, 51, 51), "van", 0.75, "other")
NEW_BOAT = make_model_box(8, (200, 100, 240, 140), "boat", 0.75, "other")


def make_edit(*changes, id="1", parent_id="farm/a.jpg", **fields):
    return Edit(id, parent_id, (320, 200), [BoxChange(*change) for change in changes], **fields)


def apply_edits(objects, *edits):
    [correction] = update_corrections({}, {}, edits)[0].values()
    return apply_correction(make_sample("a.jpg", objects), correction)[0]


@pytest.mark.parametrize("before", [CAR, None])
def test_an_accepted_or_drawn_box_replaces_its_new_detection_and_no_other(before):
    sample = apply_edits([NEW_CAR, NEW_BOAT], make_edit((before, ACCEPTED)))
    assert (sample.objects, sample.complete_for) == ([replace(ACCEPTED, id=7), NEW_BOAT], [])


def test_an_accepted_box_stays_if_no_model_detects_it():
    objects = apply_edits([NEW_BOAT], make_edit((CAR, ACCEPTED))).objects
    assert objects == [NEW_BOAT, replace(ACCEPTED, id=1_000_000)]


def test_a_rejection_follows_the_object_but_spares_its_neighbour():
    assert apply_edits([NEW_CAR], make_edit((CAR, None))).objects == []
    edit = make_edit((DUPLICATE, None), neighbours=[CAR])
    assert apply_edits([NEW_CAR], edit).objects == [NEW_CAR]


def test_a_rejected_model_box_never_deletes_a_box_of_the_source():
    human = Instance(0, NEW_CAR.bbox, label="car")
    assert apply_edits([human], make_edit((CAR, None))).objects == [human]


def test_models_add_nothing_to_a_reviewed_image():
    sample = apply_edits([NEW_CAR, NEW_BOAT], make_edit((CAR, ACCEPTED), complete_for=["car"]))
    assert (sample.objects, sample.complete_for) == ([replace(ACCEPTED, id=7)], ["car"])


def test_replaying_edit_files_changes_nothing():
    edits = [make_edit((CAR, None)), make_edit(id="2"), make_edit(id="3", undoes="2")]
    stored, _ = update_corrections({}, {}, edits)
    assert [correction.rounds for correction in stored.values()] == [edits[:1]]
    for start in range(3):
        assert update_corrections(stored, {}, edits[start:])[0] == stored


def test_a_file_is_deleted_only_when_all_its_edits_are_applied(tmp_path):
    edits = [make_edit((CAR, None), parent_id=name) for name in ("farm/a.jpg", "sea/a.jpg")]
    save_edits(tmp_path, edits)
    delete_applied_edits(tmp_path, edits[:1])
    assert read_pending_edits(tmp_path) == edits
    delete_applied_edits(tmp_path, edits)
    assert read_pending_edits(tmp_path) == []
    (tmp_path / "edits/4.json").write_text("[{")
    with pytest.raises(LabelEngineError, match=r"4\.json is not a valid edit file"):
        read_pending_edits(tmp_path)
