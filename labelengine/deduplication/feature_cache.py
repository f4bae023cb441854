"""The local features of source images, computed once for each image."""

from collections.abc import Sequence
from typing import Protocol

from labelengine.core.records import ImageReference
from labelengine.deduplication import features
from labelengine.deduplication.features import ImageFeatures, extract_features, get_feature_size
from labelengine.errors import BadFileError
from labelengine.sources.context import StageContext


class HashedImage(Protocol):
    id: str
    image: ImageReference
    phash: bytes
    width: int
    height: int


def load_features(sample: HashedImage, context: StageContext) -> ImageFeatures:
    """An image that does not decode has no keypoints; the write stage records it."""
    namespace, cache = ("features", features.VERSION), context.inference_cache
    if entry := cache.load(namespace, sample.image.key, ImageFeatures):
        return entry["image"]
    size = get_feature_size(sample.width, sample.height)
    context.check_unchanged(sample.image)
    try:
        extracted = extract_features(context.load_image(sample.image, min(size)), size)
    except BadFileError:
        return ImageFeatures(*size, b"")
    cache.save(namespace, sample.image.key, {"image": extracted})
    return extracted


def cache_features(samples: Sequence[HashedImage], context: StageContext) -> None:
    for sample in samples:
        load_features(sample, context)
