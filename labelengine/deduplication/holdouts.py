"""Finds the images that have pixels in common with a hold-out image or video."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

from msgspec import Struct
from PIL import Image, ImageOps

from labelengine.core.records import Sample, make_sample_id
from labelengine.deduplication.feature_cache import HashedImage, load_features
from labelengine.deduplication.features import ImageFeatures, extract_features, get_feature_size
from labelengine.deduplication.matching import FeatureIndex
from labelengine.errors import BadFileError
from labelengine.imaging.perceptual_hash import compute_perceptual_hash, find_nearest_hashes
from labelengine.imaging.suffixes import VIDEO_SUFFIXES, get_suffix
from labelengine.sources.context import StageContext
from labelengine.storage import ResultStore

VERSION = 1

_REFERENCE_SIZE = 1536  # larger than for a source image, so that small tiles have enough keypoints
_SQUARE_SIZE = 512
_MIN_KEYPOINTS = 200  # an image with fewer, such as fog or calm water, also gets more hashes
_MAX_INDEX_BYTES = 2**25  # of keypoints; bounds a worker's memory and the hash tables' load
# Frames between a video's keyframes: the minimum while the hash changes, otherwise the maximum.
_MIN_KEYFRAME_INTERVAL, _MAX_KEYFRAME_INTERVAL = 4, 24
_KEYFRAME_BITS = 32


class _HoldoutHashes(Struct):
    hashes: list[tuple[str, str, bytes]] = []  # image id, SHA-256 or "", perceptual hash


class HoldoutDescriptors(_HoldoutHashes):
    """All that a comparison needs of hold-out images. It contains no pixels."""

    features: list[tuple[str, ImageFeatures]] = []


def describe_holdouts(
    samples: Iterable[Sample], context: StageContext, has_files: bool
) -> HoldoutDescriptors:
    """Without `has_files`, returns only the hashes that the read stage stored."""
    descriptors = HoldoutDescriptors()
    video_paths = set()
    for sample in samples:
        descriptors.hashes.append((sample.id, sample.image.sha256, sample.phash))
        if not has_files or sample.path in video_paths:
            continue
        with suppress(BadFileError):  # the read stage has recorded a truncated video
            if get_suffix(sample.path) in VIDEO_SUFFIXES:
                video_paths.add(sample.path)
                _describe_video(sample, context, descriptors)
            else:
                context.check_unchanged(sample.image)
                size = get_feature_size(sample.width, sample.height, _REFERENCE_SIZE)
                image = context.load_image(sample.image, min(size))
                _describe_image(sample.id, image, size, descriptors)
    return descriptors


def _describe_video(sample: Sample, context: StageContext, descriptors: HoldoutDescriptors) -> None:
    """Covers every frame, whatever `video.fps` is."""
    from labelengine.imaging.video import sample_frames

    keyframe_number, keyframe_hash = -_MAX_KEYFRAME_INTERVAL, 0
    for number, frame in sample_frames(context.root / sample.path, math.inf):
        image = ImageOps.crop(frame, sample.image.border).convert("L")
        image_id = make_sample_id(sample.source, sample.path, number)
        phash = compute_perceptual_hash(image)
        descriptors.hashes.append((image_id, "", phash))
        has_changed = (int.from_bytes(phash) ^ keyframe_hash).bit_count() > _KEYFRAME_BITS
        interval = _MIN_KEYFRAME_INTERVAL if has_changed else _MAX_KEYFRAME_INTERVAL
        if number - keyframe_number >= interval:
            keyframe_number, keyframe_hash = number, int.from_bytes(phash)
            _describe_image(image_id, image, get_feature_size(*image.size), descriptors)


def _describe_image(
    image_id: str, image: Image.Image, size: tuple[int, int], descriptors: HoldoutDescriptors
) -> None:
    grey = image.convert("L")
    features = extract_features(grey, size)
    descriptors.features.append((image_id, features))
    if max(size) > 1.1 * min(size):
        # Features are not invariant to stretching, and many exports stretch images to a square.
        descriptors.features.append((image_id, extract_features(grey, (_SQUARE_SIZE,) * 2)))
    if len(features.keypoints) < _MIN_KEYPOINTS:
        variants = _list_common_variants(grey.resize(size))
        descriptors.hashes += [(image_id, "", compute_perceptual_hash(item)) for item in variants]


def _list_common_variants(image: Image.Image) -> Iterator[Image.Image]:
    """Yields the letterboxed image, its centre crops and its quadrants."""
    width, height = image.size
    yield ImageOps.pad(image, (max(image.size),) * 2, color=114)
    for percent in range(1, 13):
        x, y = width * percent // 100, height * percent // 100
        yield image.crop((x, y, width - x, height - y))
    for x, y in product((0, width // 2), (0, height // 2)):
        yield image.crop((x, y, x + (width + 1) // 2, y + (height + 1) // 2))


def find_holdout_copies(
    samples: Sequence[HashedImage], context: StageContext, keys: Sequence[str], max_bits: int
) -> dict[str, str]:
    """Maps each copy's id to a hold-out image's id. `keys` name stored `HoldoutDescriptors`."""
    store = ResultStore(context.work_dir)
    hashes = [entry for key in keys for entry in store.read(key, _HoldoutHashes).hashes]
    matches = find_nearest_hashes(
        [sample.phash for sample in samples],
        [phash for _, _, phash in hashes],
        max_bits,
        any_orientation=True,
    )
    copies = {samples[index].id: hashes[match][0] for index, match, _ in matches}
    ids_by_sha256 = {sha256: image_id for image_id, sha256, _ in hashes}
    for sample in samples:
        if sample.image.sha256 in ids_by_sha256:
            copies[sample.id] = ids_by_sha256[sample.image.sha256]
    queries = {item.id: load_features(item, context) for item in samples if item.id not in copies}
    for references in _batch_references(store, keys) if queries else ():
        index = FeatureIndex([features for _, features in references])
        for image_id, features in queries.items():
            if image_id not in copies and (match := index.find_copy(features)) is not None:
                copies[image_id] = references[match][0]
    return copies


def _batch_references(
    store: ResultStore, keys: Sequence[str]
) -> Iterator[list[tuple[str, ImageFeatures]]]:
    batch, byte_count = [], 0
    for key in keys:
        for image_id, features in store.read(key, HoldoutDescriptors).features:
            batch.append((image_id, features))
            if (byte_count := byte_count + len(features.data)) >= _MAX_INDEX_BYTES:
                yield batch
                batch, byte_count = [], 0
    if batch:
        yield batch
