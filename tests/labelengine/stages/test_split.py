import shutil

import pytest
from PIL import ImageOps

from tests.support.builds import (
    make_source,
    read_corpus_rows,
)
from tests.support.copies import COPY_TRANSFORMS, crop_margins, make_texture


def read_splits(corpus):
    return {row["image_id"]: row["split"] for row in read_corpus_rows(corpus)}


def test_a_sequence_never_straddles_train_and_val(tmp_path, build):
    source = make_source(tmp_path, "a", 100, sequence=r"(?P<sequence>\d\d)(?P<frame>\d)")
    build(source, tmp_path / "corpus", {"split.val_share": 0.4})
    pairs = {(row["sequence"], row["split"]) for row in read_corpus_rows(tmp_path / "corpus")}
    assert len(pairs) == 10 and {split for _, split in pairs} == {"train", "val"}


def test_near_duplicates_share_a_split_across_sources(tmp_path, build):
    first, second = make_source(tmp_path, "a", 18), make_source(tmp_path, "b", 18)
    for index, transform in enumerate(
        2
        * [
            ImageOps.mirror,
            *(COPY_TRANSFORMS[kind] for kind in ("cropped", "tiled", "letterboxed", "tilted")),
        ]
    ):
        make_texture(index).save(tmp_path / f"a/images/{index:03}.jpg")
        transform(make_texture(index)).save(tmp_path / f"b/images/{index:03}.jpg")
    build([first, second], tmp_path / "corpus", {"split.val_share": 0.5})
    splits = read_splits(tmp_path / "corpus")
    pairs = {tuple(splits[f"{name}/images/{index:03}.jpg"] for name in "ab") for index in range(10)}
    assert pairs == {("train", "train"), ("val", "val")}


def test_each_scene_of_a_hovering_camera_has_one_split(tmp_path, build, data):
    source, scenes = make_source(tmp_path, "a", 24), {}
    paths = [
        path
        for scene in "0123"
        for path in sorted((data / "cats-vehicles/images").glob(f"{scene}_*"))[::8][:6]
    ]
    for index, path in enumerate(paths):
        shutil.copy(path, tmp_path / f"a/images/{index:03}.jpg")
        scenes[f"a/images/{index:03}.jpg"] = path.name[0]
    build(source, tmp_path / "corpus", {"split.val_share": 0.2})
    pairs = {(scenes[key], split) for key, split in read_splits(tmp_path / "corpus").items()}
    assert len(pairs) == 4
    assert {split for _, split in pairs} == {"train", "val"}


@pytest.fixture
def read_planned_splits(tmp_path, monkeypatch, build):
    """Returns the splits after the split stage, so that no labelling model has to run."""
    from labelengine.stages.split import SplitStage

    plan_jobs, splits = SplitStage.plan_jobs, {}

    def record_splits(stage, state):
        yield from plan_jobs(stage, state)
        splits.update(
            {item.id: source.get_split(item) for source in state.sources for item in source.samples}
        )

    def run(source, settings=None):
        build(source, tmp_path / "corpus", settings, until="dedup")
        return splits

    monkeypatch.setattr(SplitStage, "plan_jobs", record_splits)
    return run


def test_unlabelled_images_and_their_near_duplicates_stay_in_train(tmp_path, read_planned_splits):
    source = make_source(tmp_path, "a", 12, unlabelled="cod")
    for index in range(8):
        image = make_texture(index)
        image.save(tmp_path / f"a/images/{index:03}.jpg")
        crop_margins(image).save(tmp_path / f"a/images/unlabelled-{index}.jpg")
    splits = read_planned_splits(source, {"split.val_share": 0.6})
    val_ids = {image_id for image_id, split in splits.items() if split == "val"}
    assert len(splits) == 20
    assert set() < val_ids <= {f"a/images/{index:03}.jpg" for index in range(8, 12)}


@pytest.mark.parametrize(
    ("labelled_count", "expected"),
    [(2, {"000": "val", "001": "val"}), (0, dict.fromkeys(["000", "001", "002"], "train"))],
)
def test_a_declared_val_split_has_no_unlabelled_image(
    tmp_path, read_planned_splits, labelled_count, expected
):
    labels = {} if labelled_count else {"labels": [], "kind": "cod"}
    source = make_source(tmp_path, "a", 3, unlabelled="cod", images="{split}/*.jpg", **labels)
    (tmp_path / "a/images").rename(tmp_path / "a/val")
    for path in sorted((tmp_path / "a/labels").iterdir())[labelled_count:]:
        path.unlink()
    assert read_planned_splits(source) == {f"a/val/{stem}.jpg": expected[stem] for stem in expected}


def test_near_duplicates_follow_the_rows_of_a_source_whose_files_are_gone(tmp_path, build):
    first, second = make_source(tmp_path, "a", 8), make_source(tmp_path, "b", 8)
    for index in range(8):
        make_texture(index).save(tmp_path / f"a/images/{index:03}.jpg")
        crop_margins(make_texture(index)).save(tmp_path / f"b/images/{index:03}.jpg")
    corpus = tmp_path / "corpus"
    build(first, corpus, {"split.val_share": 0.5})
    expected = read_splits(corpus)
    shutil.rmtree(tmp_path / "a")
    shutil.rmtree(corpus / ".work")
    build(second, corpus)
    assert set(expected.values()) == {"train", "val"}
    assert read_splits(corpus) == expected | {f"b{key[1:]}": expected[key] for key in expected}
