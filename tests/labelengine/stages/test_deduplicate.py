import shutil

import pytest
from PIL import ImageDraw

from labelengine.core.records import ImageReference, Sample
from labelengine.deduplication.frames import find_same_frames
from labelengine.errors import LabelEngineError
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.storage import hash_file
from tests.support.builds import (
    make_image,
    make_source,
    read_corpus_rows,
    read_image_drops,
    write_video,
    write_yaml,
)
from tests.support.copies import make_texture


def test_the_best_labelled_copy_wins_and_a_conflict_is_reported(tmp_path, build):
    partial, complete = make_source(tmp_path, "a", kind="fop"), make_source(tmp_path, "b")
    for stem in ("000", "001"):
        shutil.copy(tmp_path / f"b/images/{stem}.jpg", tmp_path / f"a/images/{stem}.jpg")
    (tmp_path / "a/labels/001.txt").write_text("0 0.1 0.1 0.1 0.1\n")
    build([partial, complete], tmp_path / "corpus")
    assert read_image_drops(tmp_path / "corpus") == {
        "a/images/000.jpg": ("exact copy", "b/images/000.jpg"),
        "a/images/001.jpg": ("exact copy with different labels", "b/images/001.jpg"),
    }


def test_a_labelled_frame_wins_over_its_copy_in_the_video(tmp_path, build):
    manifest = make_source(tmp_path, "flight", count=2, videos="*.mp4")
    write_video(tmp_path / "flight/clip.mp4", [make_image(("flight", n)) for n in range(2)], rate=1)
    build(manifest, tmp_path / "corpus")
    assert read_image_drops(tmp_path / "corpus") == {
        f"flight/clip.mp4#{n}": ("copy of a labelled image", f"flight/images/00{n}.jpg")
        for n in range(2)
    }


def test_a_video_frame_with_other_objects_is_no_copy_of_a_labelled_image(tmp_path):
    samples, context = [], StageContext(tmp_path, tmp_path, Settings())
    for index, x in enumerate((100, 100, 200)):
        image, path = make_texture(0), tmp_path / f"{index}.jpg"
        ImageDraw.Draw(image).rectangle((x, 50, x + 16, 58), "white")
        image.save(path, quality=80 + index)
        reference = ImageReference(path.name, hash_file(path))
        samples.append(Sample(str(index), "a", path.name, reference, *image.size))
    pairs = [(frame, samples[0]) for frame in samples[1:]]
    assert find_same_frames(pairs, context) == {"1": "0"}


def test_the_card_says_whether_the_corpus_may_be_shared(tmp_path, build):
    open_source = make_source(
        tmp_path, "a", license="CC0-1.0", commercial=True, redistribution=True
    )
    restricted = make_source(tmp_path, "b", license="<b>Research|only", redistribution=False)
    build(open_source, tmp_path / "corpus")
    assert "This corpus may be shared" in (tmp_path / "corpus/README.md").read_text()
    build(restricted, tmp_path / "corpus")
    card = (tmp_path / "corpus/README.md").read_text()
    assert "may not be shared:** the terms of b" in card and r"\<b\>Research\|only" in card

    commercial = {"licenses.commercial_only": True}
    notes = build([open_source, restricted], tmp_path / "commercial", commercial).notes
    assert {row["source"] for row in read_corpus_rows(tmp_path / "commercial")} == {"a"}
    assert notes[0].endswith("commercial use: b")
    with pytest.raises(LabelEngineError, match="--remove b"):
        build(open_source, tmp_path / "corpus", commercial)


def test_selected_frames_of_a_hovering_camera_keep_every_box(tmp_path, build, data):
    manifest = {
        "name": "junction",
        "kind": "fop",
        "root": str(data / "cats-vehicles"),
        "images": "images/{sequence:0}_{frame}.jpg",
        "labels": {"format": "yolo", "path": "labels/{stem}.txt"},
        "classes": ["car"],
    }
    build(write_yaml(tmp_path / "junction.yaml", manifest), tmp_path / "corpus")
    frame_count = len(list((data / "cats-vehicles/images").glob("0_*")))
    assert len(read_corpus_rows(tmp_path / "corpus")) == frame_count > 50
