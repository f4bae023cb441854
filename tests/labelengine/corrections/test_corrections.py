import copy
import json
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from labelengine import Corpus
from labelengine.core.records import Instance
from labelengine.corrections import (
    Correction,
    apply_correction,
    get_correction_key,
    get_source_prefix,
    list_correction_files,
    matching,
    read_corrections,
    update_corrections,
)
from labelengine.corrections.reviews import Review, ReviewedBox
from labelengine.errors import LabelEngineError
from labelengine.export import export
from tests.support.corpora import (
    TILED,
    UNTILED,
    make_model_box,
    make_rows,
    make_sample,
    write_corpus,
)

# In TILED, the windows span x 0-200 and 120-320.
CAR = make_model_box(0, (10.123, 20.456, 50.789, 60), "car", 0.25)
BUS = Instance(1, (140, 100, 180, 150), label="bus", source_label="Bus")  # in both tiles
VAN = make_model_box(2, (190, 10, 250, 40), "van", 0.75)  # a sixth of it is in the left tile
REGION = Instance(3, (260, 150, 310, 190), ignore=True)
IGNORED_CAR = Instance(4, (60, 150, 90, 190), label="car", ignore=True)
SAMPLE = make_sample("day 1/a.jpg", [CAR, BUS, VAN, REGION, IGNORED_CAR])
OTHER_SAMPLE = make_sample("day 2/a.jpg", [CAR])


class ExportedFile:
    """An export, open for editing."""

    def __init__(self, directory, samples=(SAMPLE, OTHER_SAMPLE), tiles=UNTILED, drops=()):
        rows = [row for item in samples for row in make_rows(item, tiles)]
        export(
            Corpus(write_corpus(directory / "corpus", rows, drops=drops)), "coco", directory / "out"
        )
        self.coco = json.loads((directory / "out/annotations/instances_train.json").read_text())
        self.path = directory / "fixed.json"

    def get_box(self, item, image=1):
        boxes = self.coco["annotations"]
        return next(b for b in boxes if (b["image_id"], b.get("object_id")) == (image, item.id))

    def get_category_id(self, name):
        ids = {category["name"]: category["id"] for category in self.coco["categories"]}
        if name not in ids:
            self.coco["categories"].append({"id": len(ids) + 1, "name": name})
        return ids.get(name, len(ids) + 1)

    def add_box(self, bbox, name, image=1):
        box = {"image_id": image, "category_id": self.get_category_id(name), "bbox": bbox}
        self.coco["annotations"].append(box)

    def delete_box(self, item, image=1):
        self.coco["annotations"].remove(self.get_box(item, image))

    def save(self, tool=lambda coco: coco):
        self.path.write_text(json.dumps(tool(copy.deepcopy(self.coco))))
        return self.path


def apply_files(paths, item=SAMPLE):
    corrected, drops = apply_correction(item, read_corrections(paths)[get_correction_key(item.id)])
    return corrected.objects, [drop.object_id for drop in drops]


def move_object(item, bbox):
    return replace(item, bbox=bbox, box_by="correction", box_score=None)


def rename_object(item, label, ignore=False):
    return replace(item, label=label, label_by="correction", label_score=None, ignore=ignore)


def make_drawn_box(bbox, label, id=1_000_000):
    return Instance(id, bbox, label=label, box_by="correction", label_by="correction")


def strip_extra_keys(coco, rename, convert_number):
    """Renumbers, reorders, and drops every non-standard key, and the crowd flags."""
    return {
        "images": [
            {"id": -image["id"], "file_name": rename(image["file_name"]), "width": None}
            for image in reversed(coco["images"])
        ],
        "categories": [{"id": 90 - c["id"], "name": c["name"]} for c in coco["categories"]],
        "annotations": [
            {
                "image_id": -box["image_id"],
                "category_id": 90 - box["category_id"],
                "bbox": [convert_number(value) for value in box["bbox"]],
                "iscrowd": 0,
            }
            for box in reversed(coco["annotations"])
        ],
    }


def imitate_cvat(coco):
    return strip_extra_keys(coco, lambda name: f"train/{name}", lambda value: round(value, 2))


def imitate_label_studio(coco):
    return strip_extra_keys(
        coco, lambda name: f"..\\upload\\4\\cb0618f6-{name}", lambda v: v / 7 * 100 * 0.07
    )


TOOLS = pytest.mark.parametrize("tool", [dict, imitate_cvat, imitate_label_studio])


@TOOLS
@pytest.mark.parametrize("tiles", [UNTILED, TILED])
def test_a_file_without_edits_corrects_nothing(tmp_path, tool, tiles):
    assert read_corrections([ExportedFile(tmp_path, tiles=tiles).save(tool)]) == {}


@TOOLS
def test_moved_renamed_added_and_deleted_boxes(tmp_path, tool):
    review = ExportedFile(tmp_path)
    review.get_box(CAR)["bbox"] = [12, 22, 40, 40]
    review.get_box(BUS)["category_id"] = review.get_category_id("tram")
    review.delete_box(VAN)
    review.add_box([100, 10, 20, 30], " Car")
    path = review.save(tool)

    objects, dropped = apply_files([path])
    assert objects[1:4] == [rename_object(BUS, "tram"), REGION, IGNORED_CAR]
    assert objects[0] == move_object(CAR, pytest.approx((12, 22, 52, 62)))
    assert objects[4:] == [make_drawn_box(pytest.approx((100, 10, 120, 40)), "car")]
    assert dropped == [VAN.id]
    [(key, correction)] = read_corrections([path]).items()
    assert key.startswith(get_source_prefix("farm"))
    assert correction.labels == ["car", "tram"]


def test_a_tool_that_rounds_to_pixels_changes_no_box(tmp_path):
    path = ExportedFile(tmp_path).save(lambda coco: strip_extra_keys(coco, str, round))
    assert apply_files([path]) == (SAMPLE.objects, [])


def test_a_box_moved_without_overlap_keeps_its_identity(tmp_path):
    review = ExportedFile(tmp_path)
    review.get_box(BUS)["bbox"] = [10, 80, 40, 50]
    assert apply_files([review.save()])[0][1] == move_object(BUS, (10, 80, 50, 130))


def test_one_edit_among_many_boxes_of_one_size(tmp_path):
    corners = [(x, y) for x in range(0, 310, 8) for y in range(0, 190, 8)]
    cows = [Instance(n, (x, y, x + 6, y + 6), label="cow") for n, (x, y) in enumerate(corners)]
    sample = replace(SAMPLE, objects=cows)
    review = ExportedFile(tmp_path, [sample])
    review.delete_box(cows[7])
    assert apply_files([review.save()], sample) == (cows[:7] + cows[8:], [7])


def test_ignoring_and_counting_by_class_or_by_flag(tmp_path):
    review = ExportedFile(tmp_path)
    review.get_box(CAR)["iscrowd"] = 1
    review.get_box(BUS)["category_id"] = review.get_category_id("ignore")
    review.get_box(REGION)["category_id"] = review.get_category_id("van")
    review.get_box(IGNORED_CAR)["iscrowd"] = 0.0
    assert apply_files([review.save()])[0] == [
        rename_object(CAR, "car", ignore=True),
        rename_object(BUS, None, ignore=True),
        VAN,
        rename_object(REGION, "van"),
        rename_object(IGNORED_CAR, "car"),
    ]


@pytest.mark.parametrize("keeps_export_keys", [True, False])
def test_a_changed_flag_alone_is_an_edit(tmp_path, keeps_export_keys):
    review = ExportedFile(tmp_path)
    review.get_box(CAR)["iscrowd"] = 1
    for box in [] if keeps_export_keys else review.coco["annotations"]:
        del box["box_by"]
    assert apply_files([review.save()])[0] == [
        rename_object(CAR, "car", ignore=True),
        *SAMPLE.objects[1:],
    ]


def test_rotated_boxes_and_masks_from_cvat(tmp_path):
    review = ExportedFile(tmp_path, [OTHER_SAMPLE])
    review.add_box([100, 100, 40, 20], "boat")
    review.coco["annotations"][-1]["attributes"] = {"rotation": 90.0, "occluded": False}
    review.add_box([200, 100, 40, 20], "boat")
    review.coco["annotations"][-1] |= {"iscrowd": 1, "segmentation": {"counts": [], "size": []}}
    assert apply_files([review.save()], OTHER_SAMPLE)[0][1:] == [
        make_drawn_box(pytest.approx((110, 90, 130, 130)), "boat"),
        make_drawn_box((200, 100, 240, 120), "boat", 1_000_001),
    ]


def test_deleting_the_last_box_as_fiftyone_saves_it(tmp_path):
    review = ExportedFile(tmp_path, [OTHER_SAMPLE])
    del review.coco["annotations"]
    assert apply_files([review.save()], OTHER_SAMPLE) == ([], [CAR.id])


@TOOLS
def test_an_edit_in_one_tile_overrides_the_other_tile(tmp_path, tool):
    review = ExportedFile(tmp_path, tiles=TILED)
    review.get_box(BUS, image=2)["category_id"] = review.get_category_id("tram")
    review.get_box(BUS, image=1)["bbox"] = [141, 100, 39, 50]
    review.delete_box(VAN, image=1)  # the fragment
    objects, dropped = apply_files([review.save(tool)])
    bus = rename_object(move_object(BUS, pytest.approx((141, 100, 180, 150))), "tram")
    assert (objects, dropped) == ([CAR, bus, VAN, REGION, IGNORED_CAR], [])


def test_a_tile_deletes_only_what_it_showed(tmp_path):
    review = ExportedFile(tmp_path, tiles=TILED)
    review.coco["images"], review.coco["annotations"] = review.coco["images"][:1], []
    assert apply_files([review.save()]) == ([VAN, REGION], [CAR.id, BUS.id, IGNORED_CAR.id])


def test_moving_a_clipped_box_keeps_its_part_outside_the_tile(tmp_path):
    review = ExportedFile(tmp_path, tiles=TILED)
    review.get_box(VAN, image=1)["bbox"] = [188, 10, 12, 30]
    assert apply_files([review.save()])[0][2] == move_object(VAN, (188, 10, 250, 40))


def test_a_box_drawn_in_two_tiles_is_added_once(tmp_path):
    review = ExportedFile(tmp_path, tiles=TILED)
    review.add_box([100, 60, 100, 20], "train", image=1)
    review.add_box([0, 61, 130, 20], "train", image=2)
    assert apply_files([review.save()])[0][5:] == [make_drawn_box((100, 61, 250, 81), "train")]


@TOOLS
def test_corrections_win_over_other_models(tmp_path, tool):
    review = ExportedFile(tmp_path, tiles=TILED)
    review.delete_box(BUS, image=1)
    review.get_box(CAR, image=1)["category_id"] = review.get_category_id("boat")
    outside_box = make_model_box(9, (280, 60, 300, 80), "cow", 0.5, "other")
    new_boxes = [
        make_model_box(7, (12, 22, 50, 61), "car", 1, "other"),
        make_model_box(8, BUS.bbox, "cow", 1, "other"),
    ]
    objects, dropped = apply_files(
        [review.save(tool)], replace(SAMPLE, objects=[*new_boxes, outside_box])
    )
    assert objects[0] == rename_object(
        move_object(new_boxes[0], pytest.approx(CAR.bbox, abs=0.01)), "boat"
    )
    assert objects[1] == outside_box
    assert dropped == [8]


def test_two_reviewers_can_share_one_export(tmp_path):
    first, second = ExportedFile(tmp_path / "1"), ExportedFile(tmp_path / "2")
    first.delete_box(BUS)
    second.delete_box(CAR, image=2)
    paths = [first.save(), second.save()]
    assert (apply_files(paths)[1], apply_files(paths, OTHER_SAMPLE)[1]) == ([BUS.id], [CAR.id])


def test_a_second_round_includes_the_first_and_can_undo_it(tmp_path):
    first = ExportedFile(tmp_path / "1")
    first.delete_box(BUS)
    [correction] = read_corrections([first.save()]).values()
    corrected, drops = apply_correction(SAMPLE, correction)

    second = ExportedFile(tmp_path / "2", [corrected], drops=drops)
    assert apply_files([second.save()]) == (corrected.objects, [BUS.id])
    second.add_box([140, 100, 40, 50], "bus")
    assert apply_files([first.path, second.save()])[0][-1] == make_drawn_box(BUS.bbox, "bus")


def test_an_image_of_another_size_is_refused(tmp_path):
    review = ExportedFile(tmp_path)
    review.delete_box(BUS)
    with pytest.raises(LabelEngineError, match=r"is 640x200 pixels.*made at 320x200"):
        apply_files([review.save()], replace(SAMPLE, width=640))


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("images", {"file_name": "a.jpg"}, "'a.jpg' is not the name of an exported image"),
        ("images", {"width": 640}, "without resizing"),
        ("images", {"id": 2}, "two images the same id"),
        ("annotations", {"image_id": 7}, r"annotations\[0\] has image_id 7"),
        ("annotations", {"category_id": 0}, "Give the box a class"),
        ("annotations", {"bbox": [1, 2, -3, 4]}, "Draw the box again"),
        ("annotations", {"bbox": [1, 2, float("nan"), 4]}, "Draw the box again"),
        ("annotations", {"bbox": [1, 2, 3]}, r"annotations\[0\].bbox"),
    ],
)
def test_an_invalid_file_is_reported_with_the_cause(tmp_path, part, change, message):
    review = ExportedFile(tmp_path)
    review.coco[part][0] |= change
    with pytest.raises(LabelEngineError, match=rf"fixed\.json.*{message}"):
        read_corrections([review.save()])


@pytest.mark.parametrize("content", [b"", b"[]", b"PK\x03\x04\xff", b"[" * 100_000, None], ids=type)
def test_a_file_that_is_not_coco_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "fixed.json").write_bytes(content)
    with pytest.raises(LabelEngineError, match=r"fixed\.json"):
        read_corrections([tmp_path / "fixed.json"])


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "fixed.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(LabelEngineError, match="larger than 1 GiB"):
        read_corrections([tmp_path / "fixed.json"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    review = ExportedFile(tmp_path)
    review.delete_box(BUS)
    review.path.write_text(json.dumps(review.coco, indent=2), encoding, newline="\r\n")
    assert apply_files([review.path])[1] == [BUS.id]


def _make_box(x, y, width, height):
    return x, y, min(320, x + width), min(200, y + height)


BOXES = st.builds(
    _make_box, st.floats(0, 310), st.floats(0, 190), st.floats(2, 300), st.floats(2, 90)
)
OBJECTS = st.lists(st.tuples(BOXES, st.sampled_from(["car", "bus"]), st.booleans()), max_size=12)


@settings(max_examples=40)
@given(OBJECTS, st.sampled_from([dict, imitate_cvat, imitate_label_studio]))
def test_editing_every_tile_leaves_all_other_boxes_as_they_were(tmp_path_factory, boxes, tool):
    objects = [
        Instance(n, b, label=name, ignore=ignore) for n, (b, name, ignore) in enumerate(boxes)
    ]
    sample = replace(SAMPLE, objects=objects, complete_for=["car"])
    review = ExportedFile(tmp_path_factory.mktemp("review"), [sample], TILED)
    for image in review.coco["images"]:
        review.add_box([1, 199, 1, 1], "pebble", image["id"])
    result, dropped = apply_files([review.save(tool)], sample)
    assert (result[: len(objects)], dropped) == (objects, [])
    assert [item.label for item in result[len(objects) :]] == ["pebble", "pebble"]


@pytest.mark.parametrize("item", [REGION, IGNORED_CAR])
@pytest.mark.parametrize("keeps_id", [True, False])
def test_a_renamed_and_moved_ignore_box_counts(tmp_path, item, keeps_id):
    review = ExportedFile(tmp_path)
    box = review.get_box(item)
    box["category_id"] = review.get_category_id("boat")
    box["bbox"] = [5, 70, 12, 14] if keeps_id else [5, 70, *box["bbox"][2:]]
    if not keeps_id:
        del box["object_id"]
    objects, dropped = apply_files([review.save()])
    bbox = (5, 70, 5 + box["bbox"][2], 70 + box["bbox"][3])
    assert (objects[item.id], dropped) == (rename_object(move_object(item, bbox), "boat"), [])


def test_a_new_crowd_box_stays_ignored_when_an_ignore_box_is_deleted(tmp_path):
    review = ExportedFile(tmp_path)
    review.delete_box(REGION)
    review.add_box([5, 70, 12, 14], "boat")
    review.coco["annotations"][-1]["iscrowd"] = 1
    objects, dropped = apply_files([review.save()])
    assert (objects[-1].label, objects[-1].ignore, dropped) == ("boat", True, [REGION.id])


@pytest.mark.parametrize(("newest_x", "expected_x"), [(30, 30), (None, CAR.bbox[0])])
def test_the_newest_label_studio_annotation_wins(tmp_path, newest_x, expected_x):
    review = ExportedFile(tmp_path, [OTHER_SAMPLE])
    [image], [box] = review.coco["images"], review.coco["annotations"]
    review.coco["images"].append(image | {"id": 2})
    review.coco["annotations"].append(box | {"image_id": 2, "bbox": [60, 20, 40, 40]})
    box["bbox"][0] = newest_x or box["bbox"][0]
    corrections = read_corrections([review.save()]).values()
    sample = apply_correction(OTHER_SAMPLE, *corrections)[0] if corrections else OTHER_SAMPLE
    assert [item.bbox[0] for item in sample.objects] == [expected_x]


@pytest.mark.parametrize("has_size", [True, False])
def test_an_unannotated_label_studio_task_changes_nothing(tmp_path, has_size):
    review = ExportedFile(tmp_path)
    review.delete_box(CAR, image=2)
    if has_size:
        review.coco["info"] = {"contributor": "Label Studio"}
    path = review.save(dict if has_size else imitate_label_studio)
    corrections, [note] = update_corrections({}, {"result.json": path})
    assert corrections == {}
    assert "result.json: 1 images" in note


def get_deleted_ids(corrections, sample=SAMPLE):
    correction = corrections.get(get_correction_key(sample.id))
    return (
        [drop.object_id for drop in apply_correction(sample, correction)[1]] if correction else []
    )


def test_stored_corrections_persist_until_removed(tmp_path):
    review = ExportedFile(tmp_path)
    review.delete_box(BUS)
    files = {"fixed.json": review.save()}
    stored, _ = update_corrections({}, files)
    stored = msgspec.json.decode(msgspec.json.encode(stored), type=dict[str, Correction])
    assert update_corrections(stored, files) == update_corrections(stored, {}) == (stored, [])
    assert (get_deleted_ids(stored), list_correction_files(stored)) == ([BUS.id], {"fixed.json"})
    assert update_corrections(stored, {}, remove=["fixed.json"])[0] == {}
    with pytest.raises(LabelEngineError, match="still lists it"):
        update_corrections(stored, files, remove=["fixed.json"])


def test_a_saved_again_file_replaces_only_the_images_that_it_lists(tmp_path):
    first = ExportedFile(tmp_path / "1")
    first.delete_box(BUS)
    first.delete_box(CAR, image=2)
    stored, _ = update_corrections({}, {"fixed.json": first.save()})
    reverted = ExportedFile(tmp_path / "2", [SAMPLE])
    stored, _ = update_corrections(stored, {"fixed.json": reverted.save()})
    assert (get_deleted_ids(stored), get_deleted_ids(stored, OTHER_SAMPLE)) == ([], [CAR.id])


def test_the_later_file_wins_whatever_the_order_of_import(tmp_path):
    first, second = ExportedFile(tmp_path / "1"), ExportedFile(tmp_path / "2")
    first.delete_box(BUS)
    second.delete_box(VAN)
    files = {"1.json": first.save(), "2.json": second.save()}
    expected, _ = update_corrections({}, files)
    for earlier in ({"2.json": second.path}, dict(reversed(files.items()))):
        stored, _ = update_corrections({}, earlier)
        assert update_corrections(stored, files)[0] == expected


def test_a_format_1_round_is_adopted_by_its_file(tmp_path):
    review = ExportedFile(tmp_path)
    review.delete_box(BUS)
    files = {"fixed.json": review.save()}
    expected, _ = update_corrections({}, files)
    [(key, correction)] = expected.items()
    [[tile]] = correction.rounds
    boxes = [{"bbox": b.bbox, "category": b.category, "crowd": b.crowd} for b in tile.boxes]
    fields = {"name": correction.name, "size": correction.size}
    fields["rounds"] = [[{"window": tile.window, "boxes": boxes}]]
    assert update_corrections({key: msgspec.convert(fields, Correction)}, files)[0] == expected


@pytest.mark.parametrize("shift", [2, 5000])
def test_comparisons_grow_linearly_with_moved_boxes(monkeypatch, shift):
    calls = []
    for name in ("_compute_iou", "_is_close"):
        function = getattr(matching, name)
        monkeypatch.setattr(matching, name, lambda a, b, f=function: calls.append(1) or f(a, b))
    generator = random.Random(0)
    corners = [(4 * (n % 999), 4 * (n // 999)) for n in generator.sample(range(999**2), 1000)]
    objects = [Instance(n, (x, y, x + 9, y + 9), label="cow") for n, (x, y) in enumerate(corners)]
    boxes = [ReviewedBox((x + shift, y, x + shift + 9, y + 9), "cow", None) for x, y in corners]
    sample = make_sample("a.jpg", objects, size=(10_000, 5000))
    correction = Correction("a", (10_000, 5000), [[Review((0, 0, 10_000, 5000), boxes)]])
    result, drops = apply_correction(sample, correction)
    assert (sorted(item.bbox for item in result.objects), drops) == (
        sorted(b.bbox for b in boxes),
        [],
    )
    assert 1000 < len(calls) < 60 * len(objects)
