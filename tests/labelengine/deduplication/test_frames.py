"""Which frames of a sequence are redundant, with the real embedder."""

from collections import defaultdict
from itertools import count

import numpy as np
import pytest
from PIL import ImageDraw

from labelengine.core.records import ImageReference, Instance, Sample
from labelengine.deduplication.frames import find_redundant_frames
from labelengine.deduplication.tracking import Tracks
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.storage import hash_file
from tests.support.copies import make_texture

SIZE = (640, 360)
GROUND = make_texture(0, SIZE)
PARKED = [(40 + 60 * index, 300, 70 + 60 * index, 320) for index in range(8)]


def draw_boxes(boxes, image=GROUND):
    image = image.copy()
    for box in boxes:
        ImageDraw.Draw(image).rectangle(box, "white")
    return image


def make_car(x):
    return x, 100, x + 40, 120


@pytest.fixture
def list_kept(tmp_path):
    def run(images, boxes=None, step=1, threshold=0.9):
        """Returns the kept frames' indices. An image of None does not decode."""
        samples = []
        for index, image in enumerate(images):
            path = tmp_path / f"{index}.bmp"
            image.save(path) if image else path.write_text("truncated")
            reference = ImageReference(path.name, hash_file(path))
            sample = Sample(str(index), "source", path.name, reference, *(image or GROUND).size)
            sample.frame, sample.labelled, sample.find_objects = (
                index * step,
                bool(boxes),
                not boxes,
            )
            sample.objects = (
                [Instance(0, box, label="car") for box in boxes[index]] if boxes else []
            )
            samples.append(sample)
        settings = Settings.model_validate({"dedup": {"threshold": threshold}})
        redundant = find_redundant_frames(samples, StageContext(tmp_path, tmp_path, settings))
        assert not redundant.keys() & redundant.values()
        return [index for index in range(len(images)) if str(index) not in redundant]

    return run


def test_a_static_scene_keeps_one_frame(list_kept):
    assert list_kept([GROUND] * 20) == [0]
    assert list_kept([GROUND] * 4, step=30) == [0]


def test_camera_drift_is_not_local_change(list_kept):
    ground = make_texture(1, (700, 400))
    assert list_kept([ground.crop((x, x, x + 640, x + 360)) for x in (0, 6, 12)], step=30) == [0]


def test_a_low_similarity_keeps_a_frame(list_kept):
    images = [GROUND, GROUND.point(lambda value: value + 4)]
    assert list_kept(images) == [0]
    assert list_kept(images, threshold=1) == [0, 1]


@pytest.mark.parametrize("boxes", [None, [PARKED] * 4])
def test_a_change_outside_the_centre_is_kept(list_kept, boxes):
    changed = make_texture(1, SIZE)
    changed.paste(GROUND.crop((160, 0, 480, 360)), (160, 0))
    assert list_kept([GROUND, GROUND, changed, changed], boxes) == [0, 2]


@pytest.mark.parametrize("boxes", [None, [PARKED] * 16])
@pytest.mark.parametrize("last_index", [3, 14])
def test_a_transient_object_is_kept(list_kept, boxes, last_index):
    images = [draw_boxes([make_car(20)] if 3 <= i <= last_index else []) for i in range(16)]
    assert list_kept(images, boxes) == [0, 3, last_index + 1]


def test_sampled_video_of_traffic_keeps_every_frame_with_motion(list_kept):
    images = [draw_boxes([(x, 100, x + 10, 105)]) for x in (50, 150, 150, 250)]
    assert list_kept(images, step=24) == [0, 1, 3]


def test_dense_unlabelled_traffic_keeps_every_tenth_frame(list_kept):
    assert list_kept([draw_boxes([make_car(2 * i)]) for i in range(25)]) == [0, 10, 20]


def test_dense_labelled_traffic_keeps_a_frame_per_box_length(list_kept):
    boxes = [[*PARKED, make_car(4.3 * index)] for index in range(25)]
    assert list_kept(list(map(draw_boxes, boxes)), boxes) == [0, 10, 20]


def test_a_new_box_is_kept_without_any_change_in_the_pixels(list_kept):
    boxes = [PARKED, PARKED, [*PARKED, make_car(0)], PARKED, PARKED]
    assert list_kept([GROUND] * 5, boxes) == [0, 2]


def test_selected_frames_are_all_kept(list_kept):
    assert list_kept([GROUND] * 3, [PARKED] * 3, step=50) == [0, 1, 2]
    for positions in (0, 5, 10), (0, 200, 200, 400, 100) * 4:  # numbered from 0 in steps of 1
        boxes = [[*PARKED, make_car(x)] for x in positions]
        assert list_kept(list(map(draw_boxes, boxes)), boxes) == list(range(len(positions)))


def test_frames_that_do_not_decode_or_change_size_are_kept(list_kept):
    images = [None, GROUND, None, GROUND, GROUND.resize((90, 360)), GROUND.resize((90, 360))]
    assert list_kept(images) == [0, 1, 2, 4]


def test_uavdt_labels_thin_to_about_a_tenth_and_keep_every_identity(data):
    frame_count = kept_count = 0
    for path in (data / "uavdt-labels/GT").glob("*_whole.txt"):
        frames = defaultdict(list)
        for number, identity, x, y, width, height in np.loadtxt(path, delimiter=",")[:, :6]:
            frames[number].append(Instance(identity, (x, y, x + width, y + height), label="car"))
        new_ids, kept_identities, kept, previous = count(), set(), None, None
        for _, objects in sorted(frames.items()):
            tracks = Tracks.from_objects(objects, 1024, new_ids)
            if not (
                kept
                and tracks.link_tracks(previous, np.eye(2, 3))
                and tracks.is_covered_by(kept, 1.0)
            ):
                kept, kept_count = tracks, kept_count + 1
                kept_identities |= {item.id for item in objects}
            previous, frame_count = tracks, frame_count + 1
        assert kept_identities == {item.id for objects in frames.values() for item in objects}
    assert 0.05 < kept_count / frame_count < 0.15
