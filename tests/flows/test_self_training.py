"""`build --self-train` with a real, briefly trained detector."""

import shutil

from tests.support.builds import (
    assert_verifies,
    make_source,
    read_corpus_rows,
    read_index_json,
    write_yaml,
)


def test_the_teacher_labels_the_other_source_and_stays_in_the_corpus(tmp_path, cli, build):
    source, corpus = make_source(tmp_path, "human", 6), tmp_path / "corpus"
    make_source(tmp_path, "other", 1)
    other = write_yaml(tmp_path / "other.yaml", {"name": "other", "images": "images/*"})
    training = ["steps=2", "image_size=64", "batch_size=2", "validation.times=0"]
    settings = [
        "captions.count=0",
        "models.proposer=none",
        *(f"self_training.{s}" for s in training),
    ]
    arguments = ["build", source, other, "--out", corpus, "--self-train", "--workers=1"]
    cli(*arguments, *(f"--set={assignment}" for assignment in settings))
    index, rows = read_index_json(corpus), read_corpus_rows(corpus)
    assert index["models"]["detector"]["id"] == "self-trained"
    assert index["sources"][1]["counts"]["images_read"] == 1
    assert_verifies(corpus)

    moved = corpus.rename(tmp_path / "moved")
    shutil.rmtree(moved / ".work")
    assert build([source, other], moved).worked == {}
    assert build([], moved, self_train=True, dry_run=True).estimate.lines == []
    assert read_corpus_rows(moved) == rows
