"""The default model: fitted settings, the time budget, best weights and stored defaults."""

import json
import signal

import pytest
import timm
import torch
from msgspec.structs import replace
from PIL import Image
from safetensors.torch import load_file, save_file

from detector import CorpusDataset, Detector, train
from detector.models.artifact import ModelArtifact
from detector.settings.training import resolve_train_settings
from detector.training import validation
from detector.training.budget import fit_length
from detector.training.data import TrainingData
from detector.training.fitting import fit_settings, fit_tiling
from detector.training.monitor import Monitor
from detector.training.run import RunLength
from labelengine.errors import LabelEngineError
from tests.detector.corpora import make_random_rows, make_row, write_corpus


def write_backbone(directory, architecture):
    torch.manual_seed(0)
    save_file(timm.create_model(architecture).state_dict(), directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps({"architecture": architecture}))
    return str(directory)


@pytest.fixture(scope="module")
def settings(small_encoder, tmp_path_factory):
    backbone = write_backbone(tmp_path_factory.mktemp("backbone"), "test_resnet")
    return {"text_encoder": small_encoder, "backbone": backbone, "image_size": 96, "batch_size": 4}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """It has no `val` split, and one image with a dog."""
    rows = [*make_random_rows(30, ["car"]), *make_random_rows(1, ["dog"], seed=1)]
    return write_corpus(tmp_path_factory.mktemp("corpus"), rows)


def test_the_default_model_learns_and_stores_its_defaults(corpus, settings, run_command, tmp_path):
    options = [f"--set={key}={value}" for key, value in (settings | {"steps": 70}).items()]
    log = run_command("train", corpus, "--out", "run", "--set=validation.times=2", *options).err
    assert "Validating on 3 rows held out of `train`" in log
    assert "No validation example of: dog." in log
    assert "70 steps of 4 images at 96 px, in windows of 96 px" in log

    artifact = ModelArtifact.load(tmp_path / "run")
    assert artifact.card.sources == {"a": 28}
    assert artifact.card.inference.thresholds.keys() == {"car", "dog"}
    assert Image.open(tmp_path / "run/curves.png").width > 500
    pretrained = load_file(f"{settings['backbone']}/model.safetensors")
    for name, is_frozen in [
        ("conv1.0.weight", True),
        ("bn1.running_var", True),
        ("layer2.0.conv1.weight", False),
    ]:
        assert (
            torch.equal(artifact.weights[f"backbone.model.{name}"], pretrained[name]) == is_frozen
        )

    unseen = write_corpus(tmp_path / "unseen", make_random_rows(8, ["car"], seed=9, source="b"))
    report = json.loads(run_command("eval", "run", "--on", unseen, "--json").out)
    assert report["ap50"] > 0.5 and report["trained_on"]["images"] == 0
    assert (
        json.loads(run_command("eval", "run", "--on", corpus, "--json").out)["trained_on"]["images"]
        == 28
    )
    assert Detector(tmp_path / "run", "Car").thresholds == {
        "Car": artifact.card.inference.thresholds["car"]
    }


def test_a_budgeted_run_resumes_exactly_with_its_stored_length_and_best_weights(
    corpus, settings, tmp_path, monkeypatch
):
    """The first validation is made the best, and the run is stopped at the second."""
    settings = settings | {"max_minutes": 0.5, "batch_size": 8, "validation.times": 3}
    with monkeypatch.context() as patch:
        patch.setattr("detector.training.trainer._MAX_TIMED_STEPS", 4)
        patch.setattr("detector.training.trainer.fit_length", lambda *_: RunLength(9, 3, 1.0))
        log_step, score_results = Monitor.log_step, validation.score_results

        def stop_at_step_six(monitor, step, *arguments):
            log_step(monitor, step, *arguments)
            if step == 5:  # the signal takes effect after the next step
                signal.raise_signal(signal.SIGINT)

        def make_scorer(*values):
            values = iter(values)

            def score(*arguments):
                scores = score_results(*arguments)
                return replace(
                    scores, classes={"car": replace(scores.classes["car"], map=next(values))}
                )

            return score

        patch.setattr(validation, "score_results", make_scorer(9, 0, 0, 9))
        expected = ModelArtifact.load(train(corpus, out=tmp_path / "a", settings=settings))
        patch.setattr(Monitor, "log_step", stop_at_step_six)
        with pytest.raises(SystemExit):
            train(corpus, out=tmp_path / "b", settings=settings)
    assert json.loads((tmp_path / "b/run.json").read_text())["length"]["steps"] == 9

    monkeypatch.setattr(validation, "score_results", make_scorer(0, 0))
    actual = ModelArtifact.load(train(corpus, out=tmp_path / "b", settings=settings))
    assert (actual.card.step, actual.card.best_step) == (9, 3)
    assert actual.card == expected.card
    torch.testing.assert_close(actual.weights, expected.weights, rtol=0, atol=0)
    assert (tmp_path / "a/curves.png").read_bytes() == (tmp_path / "b/curves.png").read_bytes()


@pytest.mark.parametrize(
    ("overrides", "validation_seconds", "steps", "validations"),
    [
        ({}, 2, 1092, 10),
        ({}, 100, 932, 1),
        ({"steps": 50}, 2, 50, 1),
        ({"max_minutes": 0.01}, 2, 1, 1),
    ],
)
def test_the_length_fits_the_budget(overrides, validation_seconds, steps, validations):
    settings = resolve_train_settings({"max_minutes": 10, "batch_size": 8}, overrides)
    length = fit_length(settings, 300, 10, 0.5, validation_seconds)
    assert (length.steps, length.validations) == (steps, validations)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has larger windows")
@pytest.mark.parametrize(
    ("box_size", "image_size", "window"), [(4, 1600, 256), (20, 1024, 256), (400, 256, 256)]
)
def test_sizes_follow_the_objects(settings, tmp_path, box_size, image_size, window):
    objects = [((0, 0, box_size, box_size), "car")] * 2
    rows = [make_row(f"{index}.png", objects, size=(640, 480)) for index in range(5)]
    overrides = {"backbone": settings["backbone"]}
    dataset = CorpusDataset(write_corpus(tmp_path, rows))
    values = fit_settings(dataset, resolve_train_settings(overrides), overrides, 2)
    assert (values["image_size"], values["augment.window"]) == (image_size, window)
    assert (values["batch_size"], values["max_minutes"]) == (16, 5)


def test_inference_tiles_images_as_the_corpus_did(tmp_path):
    rows = [replace(row, parent_width=150) for row in make_random_rows(2, ["car"])]
    defaults = fit_tiling(CorpusDataset(write_corpus(tmp_path, rows)).read_row_metadata())
    assert (defaults.tile_size, defaults.tile_above) == (96, 149)


def test_a_held_out_image_leaves_uavcap_too(tmp_path):
    rows = make_random_rows(20, ["car"])
    rows += [replace(row, caption="Cars.", caption_by="test") for row in rows]
    data = TrainingData(
        write_corpus(tmp_path, rows), resolve_train_settings({"data.captions": True})
    )
    training_ids = [data.dataset.read_example(index).image_id for index in range(len(data.dataset))]
    assert len(training_ids) == 36 and len(data.validation) == 2
    assert not {row.image_id for row in data.validation} & set(training_ids)


def test_unusable_inputs_are_named(corpus, settings, tmp_path_factory):
    small = write_corpus(tmp_path_factory.mktemp("small"), make_random_rows(2, ["car"]))
    transformer = write_backbone(tmp_path_factory.mktemp("vit"), "test_vit")
    for directory, overrides, message in [
        (small, {}, "too small to train on.*2 images with 6 boxes"),
        (
            corpus,
            {"backbone": transformer},
            "'test_vit' has no feature maps at strides 8, 16 and 32",
        ),
        (corpus, {"backbone": "resnet17"}, "not a directory or a pretrained timm model"),
        (corpus, {"backbone": settings["text_encoder"]}, "is not a timm model"),
        (corpus, {"model": "cage-s"}, "does not fit model=cage-s"),
    ]:
        with pytest.raises(LabelEngineError, match=message):
            train(directory, out=tmp_path_factory.mktemp("run"), settings=settings | overrides)
