"""Which rows reach the teacher, and when it must be trained again."""

import shutil

import pytest

from labelengine.errors import LabelEngineError
from labelengine.execution.jobs import execute_job
from labelengine.pipeline.build import open_build
from labelengine.pipeline.request import create_build_request
from labelengine.pipeline.self_training import create_teacher_request, prepare_teacher
from tests.support.builds import make_image, make_source, read_corpus_rows, save_edit, write_yaml


def run_first_pass(targets, corpus, **options):
    request = create_build_request(targets, corpus, **options)
    with open_build(create_teacher_request(request)) as first_pass:
        for group in first_pass.iter_job_groups():
            for job in group.jobs:
                execute_job(job, first_pass.store)
        first_pass.publish()
        teacher, _ = prepare_teacher(first_pass, request)
    return teacher, teacher.get_directory(request.work_dir) / "corpus"


@pytest.fixture
def unlabelled(tmp_path):
    (tmp_path / "unlabelled").mkdir()
    make_image("unlabelled").save(tmp_path / "unlabelled/0.jpg")
    return write_yaml(tmp_path / "unlabelled.yaml", {"name": "unlabelled"})


def test_only_human_labelled_training_images_reach_the_teacher(tmp_path, unlabelled):
    for name in ("human", "evaluation", "predicted"):
        make_source(tmp_path, name, 3)
    for path in tmp_path.glob("predicted/labels/*"):
        path.write_text("0 0.5 0.5 0.2 0.2 0.9\n")
    holdout = shutil.copy(tmp_path / "human/images/002.jpg", tmp_path / "holdout.jpg")
    evaluation = {"source": "evaluation.yaml", "split_map": {"*": "val"}}
    values = {"sources": ["human.yaml", evaluation, "predicted.yaml", "unlabelled.yaml"]}
    recipe = write_yaml(tmp_path / "recipe.yaml", values)
    teacher, directory = run_first_pass(recipe, tmp_path / "corpus", holdouts=[holdout])
    image_ids = [row["image_id"] for row in read_corpus_rows(directory)]
    assert image_ids == ["human/images/000.jpg", "human/images/001.jpg"]
    assert teacher.classes == ["car", "person"] and not (tmp_path / "corpus/corpus.json").exists()


def test_the_teacher_changes_with_human_labels_and_training_settings(tmp_path, build, unlabelled):
    source, corpus = make_source(tmp_path, "human", 3), tmp_path / "corpus"
    build(source, corpus)
    first, _ = run_first_pass(source, corpus)
    machine = {"self_training.machine.workers": 1}
    assert run_first_pass([source, unlabelled], corpus, settings=machine)[0].key == first.key
    assert run_first_pass(source, corpus, settings={"self_training.steps": 5})[0].key != first.key
    save_edit(corpus, "human/images/000.jpg")
    corrected, _ = run_first_pass([], corpus)
    assert corrected.key != first.key and corrected.classes == ["boat", "car", "person"]


def test_a_dry_run_shows_the_training(tmp_path, build, unlabelled):
    targets, settings = (
        [make_source(tmp_path, "human"), unlabelled],
        {"self_training.max_minutes": 7},
    )
    result = build(targets, tmp_path / "corpus", settings, self_train=True, dry_run=True)
    lines = {line.stage: (line.images, line.seconds) for line in result.estimate.lines}
    assert lines["train"] == (6, 420) and list(lines)[:3] == ["read", "train", "propose"]
    assert not (tmp_path / "corpus").exists()


def test_self_training_needs_human_labels_and_valid_settings(tmp_path, build, unlabelled):
    with pytest.raises(LabelEngineError, match="needs human-labelled images"):
        run_first_pass(unlabelled, tmp_path / "corpus")
    with pytest.raises(LabelEngineError, match="Did you mean 'max_minutes'"):
        build(unlabelled, tmp_path / "corpus", {"self_training.minutes": 1}, self_train=True)
    assert not (tmp_path / "corpus/.work/results").exists()
