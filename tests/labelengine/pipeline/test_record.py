"""What a corpus carries over from one build to the next, without its work directory."""

import json
import shutil

import pytest

from labelengine import Corpus
from labelengine.errors import LabelEngineError
from labelengine.export import export
from labelengine.stages import write
from tests.support.builds import (
    assert_verifies,
    list_shard_paths,
    make_image,
    make_source,
    read_corpus_rows,
    read_image_drops,
    read_index_json,
    save_edit,
    write_video,
    write_yaml,
)
from tests.support.mock_endpoint import serve_mock_endpoint


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def build_uncached(build, corpus):
    def build_after_deleting_cache(targets, settings=None, **options):
        shutil.rmtree(corpus / ".work", ignore_errors=True)
        return build(targets, corpus, settings, **options)

    return build_after_deleting_cache


def list_labels(corpus):
    return [[item["label"] for item in row["objects"]] for row in read_corpus_rows(corpus)]


def zero_block(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(bytes(min(4096, path.stat().st_size // 2)))


def write_corrections(corpus, path, index=0):
    """Exports the corpus, and saves its COCO file with the box at `index` deleted."""
    export(Corpus(corpus), "coco", path.with_suffix(""))
    content = json.loads(next(path.with_suffix("").rglob("*.json")).read_text())
    del content["annotations"][index]
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("is_same_directory", [True, False])
def test_other_images_under_an_old_name_need_replace(
    tmp_path, corpus, build_uncached, is_same_directory
):
    build_uncached(make_source(tmp_path / "card", "flight", 10))
    before = read_corpus_rows(corpus)
    directory = tmp_path / ("card" if is_same_directory else "other")
    shutil.rmtree(directory, ignore_errors=True)
    second_card = make_source(directory, "flight", 3)
    for path in directory.glob("flight/images/*"):
        make_image(("second", path.name)).save(path)
    with pytest.raises(LabelEngineError, match=r"10 of its 10.*--name NAME.*--replace flight"):
        build_uncached(second_card)
    assert read_corpus_rows(corpus) == before

    values = {"sources": [{"source": str(second_card), "name": "flight2"}]}
    build_uncached(write_yaml(tmp_path / "recipe.yaml", values))
    assert read_corpus_rows(corpus)[:10] == before and len(read_corpus_rows(corpus)) == 13
    build_uncached(second_card, remove=["flight2"], replace=["flight"])
    assert len(read_corpus_rows(corpus)) == 3


def test_renamed_and_excluded_files_need_no_replace(tmp_path, corpus, build_uncached):
    source = make_source(tmp_path, "a")
    build_uncached(source)
    for path in list(tmp_path.glob("a/*/*")):
        path.rename(path.with_stem(f"new{path.stem}"))
    assert build_uncached(source).notes == []
    values = {"sources": [{"source": "a.yaml", "images": "images/new000.jpg"}]}
    build_uncached(write_yaml(tmp_path / "recipe.yaml", values))
    assert [row["image_id"] for row in read_corpus_rows(corpus)] == ["a/images/new000.jpg"]


def test_a_correction_is_never_applied_to_another_image(tmp_path, corpus, build_uncached):
    source = make_source(tmp_path, "a", 3)
    build_uncached(source)
    save_edit(corpus, "a/images/000.jpg"), save_edit(corpus, "a/images/001.jpg", "van")
    build_uncached([])
    make_image("other").save(tmp_path / "a/images/000.jpg")
    with pytest.raises(LabelEngineError, match=r"in place of the corrected a/images/000\.jpg"):
        build_uncached(source)
    build_uncached([], replace=["a"])
    assert [labels[2:] for labels in list_labels(corpus)] == [[], ["van"], []]


def test_a_listed_file_does_not_correct_a_later_image_of_that_name(
    tmp_path, corpus, build_uncached
):
    build_uncached(make_source(tmp_path, "a", 3))
    write_corrections(corpus, tmp_path / "fixed.json")
    values = {"sources": ["a.yaml"], "corrections": ["fixed.json"]}
    recipe = write_yaml(tmp_path / "recipe.yaml", values)
    build_uncached(recipe)
    (tmp_path / "a/images/000.jpg").unlink()
    assert "1 of 3 images" in build_uncached(recipe).notes[0]
    make_image("other").save(tmp_path / "a/images/000.jpg")
    with pytest.raises(LabelEngineError, match="in place of the corrected"):
        build_uncached(recipe)
    for replace in (["a"], []):
        result = build_uncached(recipe, replace=replace)
        assert list_labels(corpus) == [["car", "person"]] * 3
    assert result.worked == {}


def test_two_files_with_one_base_name_both_stay(tmp_path, corpus, build_uncached):
    build_uncached(make_source(tmp_path, "a", 2))
    write_corrections(corpus, tmp_path / "first/train.json", 0)
    write_corrections(corpus, tmp_path / "second/train.json", 3)
    for name in ("first", "second"):
        values = {"sources": ["a.yaml"], "corrections": [f"{name}/train.json"]}
        build_uncached(write_yaml(tmp_path / "recipe.yaml", values))
    assert list_labels(corpus) == [["person"], ["car"]]
    build_uncached([], remove=["first/train.json"])
    assert list_labels(corpus) == [["car", "person"], ["car"]]


def test_corrections_stay_until_they_are_removed(tmp_path, corpus, build_uncached):
    source = make_source(tmp_path, "a", 2)
    build_uncached(source)
    write_corrections(corpus, tmp_path / "fixed.json")
    values = {"sources": ["a.yaml"], "corrections": ["fixed.json"]}
    build_uncached(write_yaml(tmp_path / "recipe.yaml", values))
    (tmp_path / "fixed.json").unlink()
    for target in (source, write_yaml(tmp_path / "recipe.yaml", {"sources": ["a.yaml"]})):
        build_uncached(target)
        assert list_labels(corpus) == [["person"], ["car", "person"]]
    build_uncached([], remove=["fixed.json"])
    assert list_labels(corpus) == [["car", "person"]] * 2


@pytest.mark.parametrize("settings", [{}, {"tiles.size": 100, "tiles.above": 64}])
def test_a_source_without_files_takes_and_undoes_edits(tmp_path, corpus, build_uncached, settings):
    build_uncached(make_source(tmp_path, "a", 2), settings)
    before = read_corpus_rows(corpus)
    shutil.rmtree(tmp_path / "a")
    edit_id = save_edit(corpus, "a/images/001.jpg", bbox=(50, 40, 90, 70))
    build_uncached([])
    assert {label for labels in list_labels(corpus) for label in labels} == {
        "car",
        "person",
        "boat",
    }
    assert_verifies(corpus)
    save_edit(corpus, "a/images/001.jpg", id="undo", undoes=edit_id)
    build_uncached([])
    assert read_corpus_rows(corpus) == before and not list(corpus.glob("edits/*"))
    assert_verifies(corpus)


def test_settings_carry_over_and_a_change_is_reported(tmp_path, corpus, build_uncached):
    source = make_source(tmp_path, "a", 12)
    build_uncached(source, {"split.val_share": 0.4})
    splits = [row["split"] for row in read_corpus_rows(corpus)]
    assert set(splits) == {"train", "val"}
    assert build_uncached(source).notes == []
    assert [row["split"] for row in read_corpus_rows(corpus)] == splits
    notes = build_uncached(source, {"split.val_share": 0}).notes
    assert notes == ["split.val_share changed from 0.4 to 0.0."]
    assert {row["split"] for row in read_corpus_rows(corpus)} == {"train"}


@pytest.fixture
def video_source(tmp_path, monkeypatch):
    """Four seconds of video. Its frames become rows without a model, as empty images."""
    from labelengine.stages import read

    def read_as_empty(*arguments, read_entry=read.read_entry):
        samples, drops = read_entry(*arguments)
        for sample in samples:
            sample.find_objects, sample.complete_for = False, ["boat"]
        return samples, drops

    monkeypatch.setattr(read, "read_entry", read_as_empty)
    (tmp_path / "clips").mkdir()
    write_video(tmp_path / "clips/a.mp4", [make_image(index) for index in range(20)], 5)
    return write_yaml(tmp_path / "clips.yaml", {"name": "clips", "dedup": False})


def test_a_corrected_frame_survives_another_frame_rate(video_source, corpus, build_uncached):
    build_uncached(video_source)
    save_edit(corpus, "clips/a.mp4#5")
    build_uncached([])
    for settings in ({"video.fps": 0.5}, {"shards.jpeg_quality": 90}):
        build_uncached(video_source, settings)
        assert [row["frame"] for row in read_corpus_rows(corpus)] == [0, 5, 10]
        assert list_labels(corpus) == [[], ["boat"], []]


def test_an_emptied_frame_is_extracted_again(video_source, corpus, build):
    build(video_source, corpus, until="read")
    next(corpus.glob(".work/frames/*/*")).write_bytes(b"")
    assert build(video_source, corpus).worked == {"read": 1, "write": 4}
    assert_verifies(corpus)


@pytest.mark.parametrize("has_files", [True, False])
def test_copies_of_val_rows_stay_out_of_train(tmp_path, corpus, build_uncached, has_files):
    make_source(tmp_path, "a", 2)
    values = {"sources": ["a.yaml"], "split_map": {"*": "val"}}
    build_uncached(write_yaml(tmp_path / "recipe.yaml", values))
    second = make_source(tmp_path, "b", 3)
    shutil.copy(tmp_path / "a/images/001.jpg", tmp_path / "b/images/002.jpg")
    if not has_files:
        shutil.rmtree(tmp_path / "a")
    build_uncached(second)
    assert read_image_drops(corpus) == {"b/images/002.jpg": ("exact copy", "a/images/001.jpg")}


@pytest.mark.parametrize("has_files", [True, False])
def test_a_stored_holdout_gains_images_and_forgets_none(
    tmp_path, corpus, build_uncached, has_files
):
    source, holdout = make_source(tmp_path, "a", 4), tmp_path / "holdout"
    holdout.mkdir()
    first = shutil.copy(tmp_path / "a/images/000.jpg", holdout)
    build_uncached(source, holdouts=[holdout])
    shutil.copy(tmp_path / "a/images/001.jpg", holdout)
    shutil.move(first, tmp_path)
    if not has_files:
        shutil.rmtree(tmp_path / "a")
    build_uncached([source] * has_files)
    assert set(read_image_drops(corpus)) == {"a/images/000.jpg", "a/images/001.jpg"}

    second = make_source(tmp_path, "b", 3)
    shutil.move(tmp_path / "000.jpg", tmp_path / "b/images/000.jpg")
    shutil.move(holdout / "001.jpg", tmp_path / "b/images/001.jpg")
    holdout.rmdir()
    build_uncached(second)
    assert len(read_image_drops(corpus, "b")) == 2 and len(read_corpus_rows(corpus)) == 3
    assert_verifies(corpus)


def test_a_new_stage_version_runs_that_stage_again(tmp_path, corpus, build, monkeypatch):
    source = make_source(tmp_path, "a")
    build(source, corpus)
    monkeypatch.setattr(write, "VERSION", write.VERSION + 1)
    assert build(source, corpus).worked == {"write": 6}


def test_captions_follow_the_served_model_and_not_the_cache(tmp_path, corpus, build_uncached):
    source, settings = make_source(tmp_path, "a", 3), {"captions.count": 2}
    with serve_mock_endpoint() as server:
        build_uncached(source, settings, endpoint=server.url)
        assert build_uncached(source, settings, endpoint=server.url).worked == {}
        server.models = ["acme/other"]
        assert build_uncached(source, settings, endpoint=server.url).worked["caption"] == 2
    captions = read_corpus_rows(corpus, "uavcap")
    assert read_index_json(corpus)["models"]["captioner"]["id"] == "acme/other"

    shutil.rmtree(corpus / "uavcap")
    assert build_uncached(source, settings).worked == {"write": 2}
    assert read_corpus_rows(corpus, "uavcap") == captions
    with pytest.raises(LabelEngineError, match="was built with an endpoint"):
        build_uncached(source, {"captions.count": 3})


@pytest.mark.parametrize(
    "name", ["shard", "dropped", "vocabulary.json", "record", "results/a", "image_hashes/a"]
)
def test_a_build_repairs_a_damaged_file(tmp_path, corpus, build_uncached, name):
    source = make_source(tmp_path, "a")
    (tmp_path / "a/labels/005.txt").unlink()
    build_uncached(source)
    save_edit(corpus, "a/images/001.jpg")
    build_uncached([])
    index, rows = read_index_json(corpus), read_corpus_rows(corpus)
    paths = {key: item["path"] for key, item in index["attachments"].items()}
    paths |= {
        "shard": list_shard_paths(corpus)[0],
        "dropped": list_shard_paths(corpus, "dropped")[0],
    }
    zero_block(corpus / paths.get(name, name))
    build_uncached([source] * (name == "record"))
    assert read_corpus_rows(corpus) == rows
    assert_verifies(corpus)


def test_only_the_locations_file_holds_paths(tmp_path, corpus, build_uncached, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    seed = write_yaml(tmp_path / "names.yaml", {"things": {"tree": {}}})
    build_uncached(make_source(tmp_path / "alice", "a"), {"vocabulary.seed": str(seed)})
    shutil.rmtree(corpus / ".work")
    files = [path for path in corpus.rglob("*") if path.is_file()]
    assert [path.name for path in files if bytes(tmp_path) in path.read_bytes()] == [
        "locations.json"
    ]
    assert "alice" not in (corpus / "locations.json").read_text()
    assert build_uncached([]).worked == {}


def test_a_dry_run_without_the_work_directory_counts_only_new_work(
    tmp_path, corpus, build_uncached
):
    build_uncached(make_source(tmp_path, "a"))
    estimate = build_uncached(make_source(tmp_path, "b"), dry_run=True).estimate
    assert {line.source for line in estimate.lines} == {"b"} and not (corpus / ".work").exists()
