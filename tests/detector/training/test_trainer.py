"""A run's outputs, edge cases and input validation."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from detector import Detector, train
from detector.models.artifact import ModelArtifact
from detector.training.monitor import Monitor
from labelengine.errors import LabelEngineError
from tests.detector.corpora import (
    TINY_RT_OVAD,
    make_random_rows,
    make_row,
    write_corpus,
    zero_block,
)

FAMILIES = pytest.mark.parametrize(
    "family", [{"model": "cage-s"}, TINY_RT_OVAD], ids=["cage-s", "rt-ovad"]
)


@pytest.fixture(scope="module")
def run(corpus, quick_settings, tmp_path_factory):
    return train(
        corpus, "cage-s", out=tmp_path_factory.mktemp("run"), settings=quick_settings
    ).parent


def read_scalars(run):
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    return {tag: [item.value for item in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_run_writes_weights_scalars_and_a_preview(run):
    card = ModelArtifact.load(run).card
    assert (card.sources, card.labels) == ({"a": 6, "b": 2}, ["boat", "car", "person"])
    assert (card.step, card.text_width, card.train_settings.image_size) == (2, 64, 64)
    lengths = {tag: len(values) for tag, values in read_scalars(run).items()}
    losses = dict.fromkeys(("lr", "loss/class", "loss/box", "loss/dfl"), 2)
    assert lengths == losses | {"val/map": 1, "val/ap50": 1}
    assert Image.open(run / "first-batch.jpg").width >= 128
    assert not (run / "checkpoint.pt").exists()


def test_a_finished_run_is_not_modified(run, corpus, quick_settings, capsys):
    written = (run / "model.safetensors").stat().st_mtime_ns
    train(corpus, "cage-s", out=run, settings=quick_settings)
    assert "nothing to do" in capsys.readouterr().err
    assert (run / "model.safetensors").stat().st_mtime_ns == written


def test_fine_tuning_starts_from_the_weights_and_keeps_their_sources(run, tmp_path, capsys):
    corpus = write_corpus(tmp_path / "corpus", make_random_rows(2, ["dog"], source="c"))
    settings = {"steps": 1, "image_size": 64, "batch_size": 2, "optimiser.lr": 1e-6, "seed": 1}
    path = train(corpus, out=tmp_path / "tuned", init=run, settings=settings)
    assert "c: 2 rows" in capsys.readouterr().err
    before, after = ModelArtifact.load(run), ModelArtifact.load(path)
    name = "heads.0.embed.weight"
    assert 0 < (after.weights[name] - before.weights[name]).abs().max() < 1e-5
    assert after.card.sources == {"a": 6, "b": 2, "c": 2}

    shutil.rmtree(corpus)
    assert Detector(path).prompts == ("boat", "car", "dog", "person")
    with pytest.raises(LabelEngineError, match="contains a cage-s, so it cannot start a cage-m"):
        train(corpus, "cage-m", out=tmp_path / "other", init=run)


def make_crowded_rows():
    corners = [(8 * (number % 30), 8 * (number // 30)) for number in range(900)]
    objects = [((x, y, x + 6, y + 6), "car") for x, y in corners]
    return [make_row("crowd.png", objects, size=(240, 240))], {"image_size": 128}


def make_mostly_empty_rows():
    empty = [make_row(f"{number}.png", [], complete_for=["car"]) for number in range(3)]
    return [*empty, *make_random_rows(1, ["car"])], {}


def make_many_class_rows():
    return make_random_rows(17, [f"thing {number}" for number in range(1853)], boxes=109), {}


@FAMILIES
@pytest.mark.parametrize("case", [make_crowded_rows, make_mostly_empty_rows, make_many_class_rows])
def test_extremes_train(family, case, quick_settings, tmp_path):
    """The first two cases have one class; one batch of the second has no box."""
    rows, changes = case()
    no_augmentation = {
        "augment": {"mosaic": 0, "scale": 0, "zoom_out": 0, "iou_crop": 0, "translate": 0}
    }
    corpus = write_corpus(tmp_path / "corpus", rows)
    artifact = ModelArtifact.load(
        train(
            corpus,
            out=tmp_path / "run",
            settings=family | quick_settings | no_augmentation | changes,
        )
    )
    assert len(artifact.card.labels) == (1853 if case is make_many_class_rows else 1)
    assert all(value.isfinite().all() for value in artifact.weights.values())
    assert all(loss > 0 for loss in read_scalars(tmp_path / "run")["loss/class"])


@FAMILIES
def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_batch(
    family, corpus, quick_settings, tmp_path
):
    diverging_settings = {
        "steps": 6,
        "optimiser": {"name": "sgd", "lr": 1e30},
        "machine.save_minutes": 0,
    }
    with pytest.raises(LabelEngineError, match=r"not finite at step 2\..*The batch: [ab]/\S+png"):
        train(corpus, out=tmp_path, settings=family | quick_settings | diverging_settings)
    kept = ModelArtifact.load(tmp_path)
    assert kept.card.step == 1
    assert all(torch.isfinite(value).all() for value in kept.weights.values())


def test_a_run_resumes_only_with_the_same_settings_and_shards(
    run, corpus, quick_settings, tmp_path
):
    run_config = (run / "run.json").read_text()
    with pytest.raises(LabelEngineError, match="steps was 2, now 3"):
        train(corpus, "cage-s", out=run, settings=quick_settings | {"steps": 3})
    other = write_corpus(tmp_path / "other", make_random_rows(3, ["car"]))
    with pytest.raises(LabelEngineError, match="other shards"):
        train(other, "cage-s", out=run, settings=quick_settings)
    assert (run / "run.json").read_text() == run_config

    moved = shutil.copytree(corpus, tmp_path / "moved")
    train(moved, "cage-s", out=run, settings=quick_settings | {"machine.batch": 1})
    assert json.loads((run / "run.json").read_text())["corpus"] == str(moved)


def test_a_foreign_or_locked_directory_is_refused(run, corpus, quick_settings, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(LabelEngineError, match="is not a run"):
        train(corpus, "cage-s", out=tmp_path, settings=quick_settings)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    with FileLock(run / ".lock"), pytest.raises(LabelEngineError, match="Another process"):
        train(corpus, "cage-s", out=run, settings=quick_settings)


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("cage-xl", {}, "'cage-s', 'cage-m'"),
        ("cage-s", {"batchsize": 2}, "Did you mean 'batch_size'"),
        ("cage-s", {"image_size": 100}, "multiple of 32"),
        ("cage-s", {"data.exclude": "boat,car,person"}, "No box is left"),
        ("cage-s", {"machine.processes": 3}, "does not divide among 3"),
    ],
)
def test_invalid_settings_are_refused(model, changes, message, corpus, quick_settings, tmp_path):
    with pytest.raises(LabelEngineError, match=message):
        train(corpus, model, out=tmp_path, settings=quick_settings | changes)


def test_a_replaced_text_encoder_is_refused_by_name(corpus, quick_settings, tmp_path):
    encoder = shutil.copytree(quick_settings["text_encoder"], tmp_path / "encoder")
    settings = quick_settings | {"text_encoder": str(encoder), "steps": 1, "validation.times": 0}
    run = train(corpus, "cage-s", out=tmp_path / "run", settings=settings)
    weights = load_file(encoder / "open_clip_model.safetensors")
    weights["ln_final.bias"] = weights["ln_final.bias"] + 1
    save_file(weights, tmp_path / "changed")
    (tmp_path / "changed").replace(encoder / "open_clip_model.safetensors")
    message = f"The text encoder {encoder} has changed"
    with pytest.raises(LabelEngineError, match=message):
        Detector(run)
    with pytest.raises(LabelEngineError, match=message):
        train(corpus, out=tmp_path / "tuned", init=run, settings=settings)


def test_a_zeroed_block_in_the_weights_is_detected(run, tmp_path):
    zero_block(path := Path(shutil.copy(run / "model.safetensors", tmp_path)))
    with pytest.raises(LabelEngineError, match=r"model.safetensors is damaged.*SHA-256"):
        Detector(path)


def test_a_run_of_the_first_release_resumes(corpus, quick_settings, tmp_path, monkeypatch):
    """Its `run.json` and checkpoint lack the keys that were added later."""
    settings = quick_settings | {"steps": 3, "validation.times": 0}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Monitor, "log_step", lambda *_: signal.raise_signal(signal.SIGINT))
        train(corpus, "cage-s", out=tmp_path, settings=settings)
    state = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    released_keys = "step", "network", "average", "optimiser"
    torch.save({key: state[key] for key in released_keys}, tmp_path / "checkpoint.pt")
    config = json.loads((tmp_path / "run.json").read_text())
    del config["fitted"], config["length"], config["settings"]["augment"]["balance"]
    (tmp_path / "run.json").write_text(json.dumps(config))
    assert (
        ModelArtifact.load(train(corpus, "cage-s", out=tmp_path, settings=settings)).card.step == 3
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU is usable")
def test_a_listed_gpu_that_torch_cannot_use_stops_the_run(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("detector.training.launcher.list_gpus", lambda: ["0"])
    with pytest.raises(LabelEngineError, match="cannot use the GPU"):
        train(corpus, "cage-s", out=tmp_path)
