import shutil

import pytest
from PIL import Image

from labelengine.errors import LabelEngineError
from tests.support.builds import (
    make_image,
    make_source,
    read_corpus_rows,
    read_image_drops,
    read_index_json,
    write_video,
    write_yaml,
)
from tests.support.copies import COPY_TRANSFORMS, crop_margins, make_texture

HOLDOUT_COPY = "copy of a hold-out image"


def test_resized_and_recompressed_copies_of_real_images_are_dropped(tmp_path, build, data):
    source, corpus = make_source(tmp_path, "a", 5), tmp_path / "corpus"
    originals = sorted((data / "visdrone-det").glob("*-val/images/*.jpg"))
    shutil.copy(originals[0], tmp_path / "a/images/000.jpg")
    Image.open(originals[1]).save(tmp_path / "a/images/001.jpg", quality=30)
    Image.open(originals[2]).resize((480, 270)).save(tmp_path / "a/images/002.jpg")
    Image.open(originals[3]).resize((3000, 1700)).save(tmp_path / "a/images/003.jpg")
    shutil.copy(
        next((data / "visdrone-det").glob("*-train/images/*")), tmp_path / "a/images/004.jpg"
    )
    build(source, corpus, holdouts=[originals[0].parent])
    assert [row["image_id"] for row in read_corpus_rows(corpus)] == ["a/images/004.jpg"]
    assert read_image_drops(corpus) == {
        f"a/images/00{index}.jpg": (HOLDOUT_COPY, f"images/{original.name}")
        for index, original in enumerate(originals)
    }


def test_every_kind_of_copy_is_dropped_and_no_other_image(tmp_path, build, data):
    originals = sorted((data / "visdrone-det").glob("*-val/images/*.jpg"))
    unrelated = sorted((data / "visdrone-det").glob("*-train/images/*.jpg"))
    count = len(COPY_TRANSFORMS)
    source, expected = make_source(tmp_path, "a", 2 * count), {}
    for index, transform in enumerate(COPY_TRANSFORMS.values()):
        original = originals[index % len(originals)]
        transform(Image.open(original)).save(tmp_path / f"a/images/{index:03}.jpg")
        expected[f"a/images/{index:03}.jpg"] = (HOLDOUT_COPY, f"images/{original.name}")
        other = Image.open(unrelated[index % len(unrelated)])
        transform(other).save(tmp_path / f"a/images/{count + index:03}.jpg")
    build(source, tmp_path / "corpus", holdouts=[originals[0].parent])
    assert read_image_drops(tmp_path / "corpus") == expected


def test_every_frame_of_a_holdout_video_is_dropped(tmp_path, build):
    ground = make_texture(0, (1500, 240))
    frames = [ground.crop((24 * index, 0, 24 * index + 320, 240)) for index in range(48)]
    (tmp_path / "held").mkdir()
    write_video(tmp_path / "held/clip.mp4", frames, rate=24)
    source = make_source(tmp_path, "a", 17)
    for index, frame in enumerate(frames[2::3]):
        (crop_margins(frame) if index % 2 else frame).save(tmp_path / f"a/images/{index:03}.jpg")
    build(source, tmp_path / "corpus", holdouts=[tmp_path / "held"])
    assert [row["image_id"] for row in read_corpus_rows(tmp_path / "corpus")] == [
        "a/images/016.jpg"
    ]


def test_a_holdout_image_without_labels_is_held_out_too(tmp_path, build):
    source, holdout = make_source(tmp_path, "a"), make_source(tmp_path, "test-set")
    shutil.copy(tmp_path / "a/images/003.jpg", tmp_path / "test-set/images/unlabelled.jpg")
    build(source, tmp_path / "corpus", holdouts=[holdout])
    assert list(read_image_drops(tmp_path / "corpus")) == ["a/images/003.jpg"]


def test_holdouts_apply_to_sources_that_came_before_and_after(tmp_path, build):
    corpus = tmp_path / "corpus"
    first, second = make_source(tmp_path, "a"), make_source(tmp_path, "b")
    (tmp_path / "held").mkdir()
    for name in "ab":
        make_image((name, 0), (320, 240)).save(tmp_path / "held" / f"{name}.png")
    build(first, corpus)
    build([], corpus, holdouts=[tmp_path / "held"])
    build(second, corpus)
    assert set(read_image_drops(corpus)) == {"a/images/000.jpg", "b/images/000.jpg"}

    shutil.rmtree(corpus / ".work")
    shutil.rmtree(tmp_path / "held")
    third = make_source(tmp_path, "c")
    crop_margins(make_image(("a", 0), (320, 240))).save(tmp_path / "c/images/001.jpg")
    build(third, corpus)
    assert read_image_drops(corpus, "c") == {"c/images/001.jpg": (HOLDOUT_COPY, "held/a.png")}
    build([first, second], corpus, remove=["held"])
    assert len(read_corpus_rows(corpus)) == 18


def test_a_missing_holdout_stops_the_build_or_marks_the_corpus(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    holdout = write_yaml(tmp_path / "gone.yaml", {"name": "gone"})
    with pytest.raises(LabelEngineError, match=r"gone \(hold-out\)"):
        build(source, corpus, holdouts=[holdout])
    assert not corpus.exists()
    build(source, corpus, holdouts=[holdout], skip_missing=True)
    build(make_source(tmp_path, "b"), corpus)
    assert read_index_json(corpus)["unchecked_holdouts"] == ["gone"]
    assert "Unchecked against the hold-outs gone" in (corpus / "README.md").read_text()


def test_a_build_that_would_empty_the_corpus_leaves_it(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    build(source, corpus)
    with pytest.raises(LabelEngineError, match="drops every image"):
        build(source, corpus, holdouts=[source])
    assert len(read_corpus_rows(corpus)) == 6
