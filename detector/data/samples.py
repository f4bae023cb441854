"""Augmented training samples. Each is a pure function of the seed, the epoch and its row."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch.utils.data import Dataset

from detector.data.augment import flip_and_rotate, jitter_colours, sample_placements
from detector.data.batch import POSITIVE, TrainingSample
from detector.data.corpus import CorpusDataset, Example
from detector.data.placement import (
    ImagePyramid,
    Pixels,
    Placement,
    create_canvas,
    get_resized_size,
    render_image,
)
from detector.data.prompts import BoolArray, PromptSampler
from detector.data.sampler import MOSAIC_BLOCK_SIZE, SampleKey, get_mosaic_block
from detector.settings.training import TrainSettings

# A box that exceeds one of these limits after augmentation becomes an ignore region.
_MIN_BOX_SIZE, _MIN_VISIBLE_FRACTION, _MAX_ASPECT_RATIO = 2, 0.1, 100


class MosaicTile(NamedTuple):
    """A row, and the function that renders its pixels."""

    example: Example
    render: Callable[[Pixels, Placement], None]
    byte_count: int = 0


class _VisibleObjects(NamedTuple):
    """The objects visible on a canvas."""

    boxes: NDArray[np.float32]
    labels: NDArray[np.object_]
    usable: BoolArray
    phrases: list[tuple[str, BoolArray]]


class TrainingSet(Dataset[TrainingSample]):
    def __init__(
        self, corpus: CorpusDataset, prompt_sampler: PromptSampler, settings: TrainSettings
    ) -> None:
        self.corpus, self.prompt_sampler, self.settings = corpus, prompt_sampler, settings
        self._mosaic_epochs = math.ceil(settings.epochs * settings.augment.mosaic_until)
        self._tile_cache: OrderedDict[tuple[int, int], MosaicTile] = OrderedDict()
        self._cache_size = MOSAIC_BLOCK_SIZE

    def set_step_count(self, step_count: int) -> None:
        epochs = step_count * self.settings.batch_size / len(self.corpus)
        self._mosaic_epochs = math.ceil(epochs * self.settings.augment.mosaic_until)

    def preload(self, max_bytes: int) -> None:
        """Decodes every image once, if all fit in `max_bytes`. Forked workers share the result."""
        byte_count, row_count = 0, len(self.corpus)
        self._cache_size = row_count + MOSAIC_BLOCK_SIZE
        for row in range(row_count):
            byte_count += self._load_cached_tile(row, self.settings.image_size).byte_count
            if byte_count / max(row + 1, min(row_count, 16)) * row_count > max_bytes:
                self._cache_size = MOSAIC_BLOCK_SIZE
                self._tile_cache.clear()
                return

    def __getitem__(self, key: SampleKey) -> TrainingSample:
        rng = np.random.default_rng([self.settings.seed, key.epoch, key.row])
        if key.epoch < self._mosaic_epochs and rng.random() < self.settings.augment.mosaic:
            partners = rng.choice(get_mosaic_block(self.settings.seed, key, len(self.corpus)), 3)
            rows = rng.permutation([key.row, *partners]).tolist()
            tiles = [self._load_cached_tile(row, key.image_size) for row in rows]
            return self.compose_sample(tiles, key.image_size, rng)
        if self.settings.augment.window:
            tile = self._load_cached_tile(key.row, key.image_size)
            return self.compose_sample([tile], key.image_size, rng)
        example = self.corpus.read_example(key.row)

        def render_once(canvas: Pixels, placement: Placement) -> None:
            min_side = placement.get_min_side(example.size)
            render_image(canvas, example.decode_image(min_side), placement)

        return self.compose_sample([MosaicTile(example, render_once)], key.image_size, rng)

    def _load_cached_tile(self, row: int, image_size: int) -> MosaicTile:
        """Decoded for the maximum zoom, and cached for the other mosaics of its block."""
        if (row, image_size) not in self._tile_cache:
            example = self.corpus.read_example(row)

            max_size = math.ceil(image_size * (1 + self.settings.augment.scale))
            resized = get_resized_size(example.size, max_size, self.settings.stretches_images)
            min_side = Placement(0, 0, *resized, (0, 0, 0, 0)).get_min_side(example.size)
            pyramid = ImagePyramid(example.decode_image(min_side), min_side)
            self._tile_cache[row, image_size] = MosaicTile(
                replace(example, encoded=b""), pyramid.render, pyramid.byte_count
            )
            if len(self._tile_cache) > self._cache_size:
                self._tile_cache.popitem(last=False)
        self._tile_cache.move_to_end((row, image_size))
        return self._tile_cache[row, image_size]

    def compose_sample(
        self, tiles: Sequence[MosaicTile], size: int, rng: Generator
    ) -> TrainingSample:
        """A sample from one image, or from the four of a mosaic."""
        augment, examples = self.settings.augment, [tile.example for tile in tiles]
        stretch, label_counts = self.settings.stretches_images, self.prompt_sampler.label_counts
        placements = sample_placements(examples, size, stretch, augment, label_counts, rng)
        canvas_size = augment.window or size
        pixels = create_canvas(canvas_size, canvas_size)
        for tile, placement in zip(tiles, placements, strict=True):
            tile.render(pixels, placement)

        boxes, labels, usable, phrases = self._transform_objects(examples, placements)
        phrases = [(text, box_mask[usable]) for text, box_mask in phrases]
        sampler, sources = self.prompt_sampler, [example.source for example in examples]
        prompts = sampler.sample_prompts(labels[usable], phrases, sources, rng)
        prompted = (prompts.roles == POSITIVE).any(axis=1)  # False beyond prompts.count
        kept = usable.copy()
        kept[usable] = prompted

        visible_windows = np.array([placement.visible or (0, 0, 0, 0) for placement in placements])
        regions = np.vstack([visible_windows, boxes[~kept]], dtype=np.float32)
        background = [sampler.get_background_weights(example.complete_for) for example in examples]
        unrelated = ~sampler.get_related_mask(labels[~kept])
        weights = np.vstack([background, unrelated], dtype=np.float32)[:, prompts.concept_ids]
        boxes = boxes[kept]
        pixels = jitter_colours(pixels, augment, rng)
        pixels = flip_and_rotate(pixels, [boxes, regions], augment, rng)
        ids = [example.image_id for example in examples]
        roles = prompts.roles[prompted]
        return TrainingSample(ids, pixels, prompts.texts, boxes, roles, regions, weights)

    def _transform_objects(
        self, examples: Sequence[Example], placements: Sequence[Placement]
    ) -> _VisibleObjects:
        counts = [len(example.boxes) for example in examples]
        pairs = zip(examples, placements, strict=True)
        unclipped = np.vstack([item.transform_boxes(row.boxes, row.size) for row, item in pairs])
        windows = np.array([placement.window for placement in placements], np.float32)
        windows = windows.repeat(counts, axis=0)
        boxes = unclipped.clip(windows[:, [0, 1, 0, 1]], windows[:, [2, 3, 2, 3]])
        labels = np.concatenate([example.labels for example in examples])
        sizes = boxes[:, 2:] - boxes[:, :2]
        is_visible = (sizes > 0).all(axis=1) & ~np.isin(labels, self.prompt_sampler.excluded)
        unclipped_areas = (unclipped[:, 2:] - unclipped[:, :2]).prod(axis=1)
        usable = (
            ~np.concatenate([example.ignore for example in examples])
            & (labels != "")
            & (sizes > _MIN_BOX_SIZE).all(axis=1)
            & (sizes.prod(axis=1) > _MIN_VISIBLE_FRACTION * unclipped_areas)
            & (sizes.max(axis=1) < _MAX_ASPECT_RATIO * sizes.min(axis=1))
        )
        starts = np.cumsum([0, *counts])
        phrases = [
            (text, np.pad(box_mask, (start, len(labels) - start - len(box_mask)))[is_visible])
            for example, start in zip(examples, starts, strict=False)
            for text, box_mask in example.phrases
        ]
        return _VisibleObjects(boxes[is_visible], labels[is_visible], usable[is_visible], phrases)
