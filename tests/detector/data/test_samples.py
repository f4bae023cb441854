"""Samples are pure, boxes follow their pixels, and processes get equal sample counts."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from detector import CorpusDataset
from detector.data.placement import render_input
from detector.data.sampler import SampleKey, StepBatchSampler, get_mosaic_block
from detector.settings.training import resolve_train_settings
from labelengine.errors import LabelEngineError
from tests.detector.corpora import (
    NO_AUGMENTATION,
    make_random_rows,
    make_row,
    make_training_set,
    write_corpus,
    zero_block,
)

AUGMENTATIONS = {
    "mosaic": {},
    "turned": {"augment": {"mosaic": 0, "turn": 1}},
    "windows": {"augment": {"window": 64, "mosaic": 0.5}},
    "rt-ovad": {"model": "rt-ovad"},
}


def are_samples_equal(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_a_sample_depends_on_seed_epoch_and_row_alone(tmp_path, name):
    rows = make_random_rows(6, ["car", "person", "boat", "dog"])
    first, again, reseeded = (
        make_training_set(tmp_path, rows, AUGMENTATIONS[name], {"seed": seed}) for seed in (0, 0, 1)
    )
    keys = [SampleKey(epoch, row, 96) for epoch in range(2) for row in range(6)]
    samples = {key: first[key] for key in keys}
    assert all(are_samples_equal(again[key], samples[key]) for key in reversed(keys))
    assert not any(are_samples_equal(reseeded[key], samples[key]) for key in keys)
    assert not are_samples_equal(samples[keys[0]], samples[keys[6]])


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_boxes_stay_on_their_objects(tmp_path, name):
    rows = make_random_rows(7, ["car"], boxes=1)
    rows.append(make_row("large.png", [((301, 97, 555, 333), "car")], size=(777, 501)))
    samples = make_training_set(tmp_path, rows, AUGMENTATIONS[name], {"augment.colour": 0})
    checked = 0
    for key in (SampleKey(epoch, row, 128) for epoch in range(5) for row in range(8)):
        sample = samples[key]
        white = sample.pixels[..., 0] > 200
        for x0, y0, x1, y1 in sample.boxes.round().astype(int):
            assert white[y0 + 2 : y1 - 2, x0 + 2 : x1 - 2].all()
            checked += 1
        ignored = sample.regions[(sample.region_weights == 0).any(axis=1)]
        for x0, y0, x1, y1 in np.vstack([sample.boxes, ignored]):
            white[int(y0) : int(np.ceil(y1)), int(x0) : int(np.ceil(x1))] = False
        assert not white.any()
    assert checked > 20


@pytest.mark.parametrize("model", ["cage-s", "rt-ovad"])
def test_without_augmentation_training_sees_what_detection_sees(tmp_path, model):
    samples = make_training_set(
        tmp_path, make_random_rows(1, ["car"]), NO_AUGMENTATION, {"model": model}
    )
    image = samples.corpus.read_example(0).decode_image()
    view, _ = render_input(
        image, image.size, (0, 0, *image.size), 192, samples.settings.stretches_images
    )
    assert np.array_equal(samples[SampleKey(0, 0, 192)].pixels[: len(view)], view)


def test_each_image_is_decoded_once_an_epoch_and_meets_new_partners(tmp_path, monkeypatch):
    samples, decoded = (
        make_training_set(tmp_path, make_random_rows(64, ["car"]), {"batch_size": 64}),
        [],
    )
    read = samples.corpus.read_example
    monkeypatch.setattr(
        samples.corpus, "read_example", lambda row: decoded.append(row) or read(row)
    )
    first, second = StepBatchSampler(samples.settings, 64, range(2))
    assert {len(samples[key._replace(image_size=64)].image_ids) for key in first} == {4}
    assert sorted(decoded) == list(range(64))
    blocks = [set(get_mosaic_block(0, SampleKey(epoch, 0, 64), 64)) for epoch in (0, 1)]
    assert 0 in blocks[0] & blocks[1]
    assert 5 < len(blocks[0] & blocks[1]) < 27
    assert blocks[1] in ({key.row for key in second[:32]}, {key.row for key in second[32:]})


def test_mosaics_stop_for_the_last_epochs(tmp_path):
    samples = make_training_set(tmp_path, make_random_rows(4, ["car"]))
    assert [len(samples[SampleKey(e, 0, 64)].image_ids) for e in (0, 89, 90, 99)] == [4, 4, 1, 1]


@given(rows=st.integers(1, 40), world_size=st.integers(1, 4), micro_batch_count=st.integers(1, 3))
def test_processes_split_each_step_equally_and_see_every_row_once_an_epoch(
    rows, world_size, micro_batch_count
):
    settings = resolve_train_settings({"model": "rt-ovad", "batch_size": 12})
    rank_batches = [
        list(StepBatchSampler(settings, rows, range(8), rank, world_size, micro_batch_count))
        for rank in range(world_size)
    ]
    assert {len(batches) for batches in rank_batches} == {8 * micro_batch_count}
    for step, step_keys in enumerate(StepBatchSampler(settings, rows, range(8))):
        step_batches = [
            batches[step * micro_batch_count + index]
            for batches in rank_batches
            for index in range(micro_batch_count)
        ]
        assert sorted(key for keys in step_batches for key in keys) == sorted(step_keys)
        assert len({key.image_size for key in step_keys}) == 1
    keys = [key for batches in rank_batches for batch in batches for key in batch]
    assert sorted(key.row for key in keys if key.epoch == 1) == list(range(rows))
    resumed = StepBatchSampler(settings, rows, range(5, 8), 0, world_size, micro_batch_count)
    assert list(resumed) == rank_batches[0][5 * micro_batch_count :]


def test_rt_ovad_varies_its_size_from_640_to_960():
    order = StepBatchSampler(resolve_train_settings({"model": "rt-ovad"}), 8, range(300))
    assert {keys[0].image_size for keys in order} == set(range(640, 961, 32))


def test_the_dataset_finds_each_row_across_shards_and_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr("labelengine.corpus.shards.ROW_GROUP_BYTES", 1200)
    rows = make_random_rows(9, ["car", "dog"]) + make_random_rows(5, ["boat"], seed=1, source="b")
    dataset = CorpusDataset(write_corpus(tmp_path, [*rows, make_row("v.png", [], split="val")]))
    assert len(dataset) == len(rows)
    for item, row in zip(dataset, rows, strict=True):
        assert item["image_id"] == row.image_id
        assert item["image"].shape == (3, 64, 96)
        assert item["boxes"].tolist() == [list(detections.bbox) for detections in row.objects]
        assert item["labels"] == [detections.label for detections in row.objects]


def test_a_missing_shard_is_named(tmp_path):
    dataset = CorpusDataset(write_corpus(tmp_path, make_random_rows(2, ["car"])))
    (tmp_path / dataset.shards[0].path).unlink()
    with pytest.raises(LabelEngineError, match=r"parquet "):
        dataset[0]


def test_a_zeroed_block_in_a_shard_stops_the_loader(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    dataset = CorpusDataset(write_corpus(tmp_path, [make_row("a.png", [], image=noise)]))
    zero_block(tmp_path / dataset.shards[0].path)
    with pytest.raises(LabelEngineError, match=dataset.shards[0].path):
        dataset.read_example(0)


def test_the_image_cache_changes_no_sample_and_respects_its_limit(tmp_path, monkeypatch):
    rows, settings = make_random_rows(40, ["car"]), {"augment.window": 64, "image_size": 96}
    cached, uncached = (make_training_set(tmp_path, rows, settings) for _ in range(2))
    cached.preload(2**20)
    uncached.preload(2**19)
    for samples in (cached, uncached):
        monkeypatch.setattr(samples.corpus, "read_example", Mock(wraps=samples.corpus.read_example))
    keys = [SampleKey(0, row, 96) for row in range(10)]
    assert all(are_samples_equal(cached[key], uncached[key]) for key in keys)
    assert not cached.corpus.read_example.called and uncached.corpus.read_example.called


def test_balanced_windows_favour_a_rare_class(tmp_path):
    objects = [((10, 10, 20, 20), "car")] * 9 + [((900, 10, 910, 20), "boat")]
    row, counts = make_row("a.png", objects, size=(960, 64)), []
    for balance in (0, 1):
        augment = {"augment": {"window": 64, "balance": balance}}
        samples = make_training_set(tmp_path, [row], NO_AUGMENTATION, augment)
        counts.append(sum(len(samples[SampleKey(e, 0, 960)].boxes) == 1 for e in range(200)))
    assert counts[0] < 35 and counts[1] > 55  # about 7% and 35%, and a few random windows


@pytest.mark.parametrize(
    ("size", "shape", "is_padded"),
    [((640, 490), (480, 640), False), ((640, 100), (128, 640), True)],
)
def test_an_input_avoids_padding_unless_that_distorts_it(size, shape, is_padded):
    image = Image.new("RGB", size, "white")
    canvas, zoom = render_input(image, size, (0, 0, *size), 640, False, avoid_padding=True)
    assert canvas.shape[:2] == shape and (canvas.min() < 255) == is_padded
    assert zoom == pytest.approx((1, 1 if is_padded else 480 / 490))
