"""Cached DINOv2 embeddings of whole frames."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelengine.deduplication.motion import Thumbnail
from labelengine.models.hub import locate_model
from labelengine.settings import Settings
from labelengine.sources.context import StageContext

VERSION = 3

# A third of the stock 256 patches is enough, since small changes are detected in the pixels.
_PATCH_COUNT, _PATCH_SIZE = 84, 14

type Embedding = NDArray[np.float32]


def get_embedder_namespace(settings: Settings) -> object:
    return "embedder", VERSION, locate_model(settings.models.get_model_name("embedder")).identity


def embed_thumbnails(
    thumbnails: Mapping[str, Thumbnail], context: StageContext
) -> dict[str, Embedding]:
    """Embeds thumbnails of equal size. Both mappings are keyed by `ImageReference.key`."""
    namespace, cache = get_embedder_namespace(context.settings), context.inference_cache
    entries = {key: cache.load(namespace, key, bytes) for key in thumbnails}
    if missing := [key for key, entry in entries.items() if not entry]:
        from labelengine.models.embedder import load_embedder

        embedder = load_embedder(locate_model(context.settings.models.get_model_name("embedder")))
        vectors = embedder.embed_frames([_resize_thumbnail(thumbnails[key]) for key in missing])
        for key, vector in zip(missing, vectors, strict=True):
            entries[key] = {"frame": vector.tobytes()}
            cache.save(namespace, key, entries[key])
    return {key: np.frombuffer(entry["frame"], np.float32) for key, entry in entries.items()}


def _resize_thumbnail(thumbnail: Thumbnail) -> NDArray[np.uint8]:
    image = Image.fromarray(thumbnail.half_size)
    scale = np.sqrt(_PATCH_COUNT / (image.width * image.height))
    width, height = (max(1, round(edge * scale)) * _PATCH_SIZE for edge in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
