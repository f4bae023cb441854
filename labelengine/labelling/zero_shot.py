"""Zero-shot classification of boxes with SigLIP, over the vocabulary."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelengine.core.boxes import FloatArray, compute_areas
from labelengine.core.records import Box
from labelengine.labelling.crops import compute_coverage, crop_isolated, crop_square
from labelengine.labelling.predictions import ClassPrediction, propagate_to_hypernyms
from labelengine.models.hub import ModelFiles
from labelengine.storage import InferenceCache
from labelengine.vocabulary import Vocabulary


class CropSpec(NamedTuple):
    patches: int  # per side
    context: float  # crop size divided by the box's longer side
    isolated: bool  # pixels outside the box are masked


type Embeddings = NDArray[np.float32]
type CropEmbedder = Callable[[Sequence[Box], CropSpec], Embeddings]

_ISOLATED, _WITH_CONTEXT = CropSpec(5, 1.3, True), CropSpec(5, 1.3, False)
_HIGH_RESOLUTION = CropSpec(9, 1.3, False)
_PROMPT = "an aerial photo of a {}."
_NON_OBJECTS = (
    "background", "texture", "pattern", "line", "marking", "spot", "blur", "noise", "text",
)  # fmt: skip
_SECOND_PASS_CONFIDENCE = 0.15
_PRIORS = {"person": 3.0}  # people are frequent, but have few class names and few pixels
# From the air, these parts are all that is visible of a large building.
_PART_TO_OBJECT = {"roof": "building", "rooftop": "building", "facade": "building"}
_LARGE_AREA = 96**2
_NOISE_CROP_COUNT = 32


class ZeroShotClassifier:
    def __init__(self, files: ModelFiles, vocabulary: Vocabulary, cache: InferenceCache) -> None:
        self._files, self._vocabulary, self._cache = files, vocabulary, cache
        self._classes = vocabulary.names
        self._names = [*self._classes, *vocabulary.stuff, *vocabulary.parts, *_NON_OBJECTS]
        prompts = [_PROMPT.format(name) for name in self._names]
        self._text_embeddings = self._get_shared("text embedding", prompts, self._embed_texts)
        self._log_priors = np.zeros(len(self._names))
        for root, prior in _PRIORS.items():
            is_subclass = [vocabulary.subsumes(root, name) for name in self._classes]
            self._log_priors[np.flatnonzero(is_subclass)] = np.log(prior)

    def classify_boxes(self, boxes: Sequence[Box], embed: CropEmbedder) -> list[ClassPrediction]:
        """Embeds every box isolated, then the likely or large ones again with their context."""
        embeddings = self._embed_debiased(boxes, _ISOLATED, embed)
        is_large = compute_areas(boxes) >= _LARGE_AREA
        confidences = np.array([item.confidence for item in self._predict(boxes, embeddings)])
        is_likely = ~is_large & (confidences >= _SECOND_PASS_CONFIDENCE)
        for spec, mask in (_WITH_CONTEXT, is_likely), (_HIGH_RESOLUTION, is_large):
            if selected := list(compress(boxes, mask)):
                second_pass = self._embed_debiased(selected, spec, embed)
                embeddings[mask] = (embeddings[mask] + second_pass) / 2
        return self._predict(boxes, embeddings)

    def _embed_debiased(
        self, boxes: Sequence[Box], spec: CropSpec, embed: CropEmbedder
    ) -> Embeddings:
        """Some prompts match any blurred crop, so the mean embedding of noise is subtracted."""
        noise = self._get_shared(("noise embedding", _NOISE_CROP_COUNT), [spec], self._embed_noise)
        return embed(boxes, spec) - noise

    def _predict(self, boxes: Sequence[Box], embeddings: Embeddings) -> list[ClassPrediction]:
        logits = embeddings @ self._text_embeddings.T + self._log_priors
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        softmax = weights / weights.sum(axis=1, keepdims=True)
        self._add_parts(softmax, compute_areas(boxes))
        predictions = []
        for row in softmax[:, : len(self._classes)].tolist():
            scores = {name: p for name, p in zip(self._classes, row, strict=True) if p > 1e-4}
            probabilities = propagate_to_hypernyms(scores, self._vocabulary)
            top_class = max(scores, key=scores.__getitem__, default=None)
            predictions.append(ClassPrediction(probabilities, top_class))
        return predictions

    def _add_parts(self, softmax: FloatArray, areas: FloatArray) -> None:
        for part, name in _PART_TO_OBJECT.items():
            if part in self._vocabulary.parts and name in self._classes:
                part_probabilities = softmax[:, self._names.index(part)] * (areas >= _LARGE_AREA)
                softmax[:, self._names.index(name)] += part_probabilities

    def _get_shared[Input](
        self, name: object, inputs: Sequence[Input], embed: Callable[[list[Input]], Embeddings]
    ) -> Embeddings:
        """Embeddings that depend on no image are also cached beside the model, for all corpora."""
        from huggingface_hub import cached_assets_path

        namespace = (name, self._files.identity)

        def compute(uncached: list[Input]) -> list[bytes]:
            return encode_embeddings(embed(uncached))

        def read_shared(uncached: list[Input]) -> list[bytes]:
            with contextlib.suppress(OSError):  # a cluster's model cache may be read-only
                shared = InferenceCache(cached_assets_path("labelengine"))
                return shared.get_or_compute(namespace, "", uncached, compute, bytes)
            return compute(uncached)

        return decode_embeddings(
            self._cache.get_or_compute(namespace, "", inputs, read_shared, bytes)
        )

    def _embed_texts(self, texts: list[str]) -> Embeddings:
        from labelengine.models.siglip import load_siglip

        return load_siglip(self._files).embed_texts(texts)

    def _embed_noise(self, specs: list[CropSpec]) -> Embeddings:
        image, boxes = _make_noise_image()
        return np.stack([embed_boxes(self._files, image, boxes, s).mean(axis=0) for s in specs])


def embed_boxes(
    files: ModelFiles, image: Image.Image, boxes: Sequence[Box], spec: CropSpec
) -> Embeddings:
    from labelengine.models.siglip import load_siglip

    siglip, (patches, context, isolated) = load_siglip(files), spec
    crop_box = crop_isolated if isolated else crop_square
    crops = [crop_box(image, box, patches * siglip.patch_size, context) for box in boxes]
    weights = None if isolated else np.stack([compute_coverage(b, patches, context) for b in boxes])
    return siglip.embed_crops(crops, weights)


def encode_embeddings(embeddings: Embeddings) -> list[bytes]:
    return [row.tobytes() for row in embeddings.astype("<f2")]


def decode_embeddings(rows: list[bytes]) -> Embeddings:
    return np.frombuffer(b"".join(rows), "<f2").reshape(len(rows), -1).astype(np.float32)


def _make_noise_image() -> tuple[Image.Image, list[Box]]:
    """A row of squares of coarse to fine noise, with boxes of several aspect ratios."""
    random = np.random.RandomState(0)  # unlike `default_rng`, stable across NumPy versions
    image, boxes = Image.new("RGB", (96 * _NOISE_CROP_COUNT, 96)), list[Box]()
    for index in range(_NOISE_CROP_COUNT):
        size, radius, x = 6 * 2 ** (index % 4), (30, 22, 15)[index % 3], 96 * index + 48
        luminance = random.uniform(70, 170) + random.normal(0, 40, (size, size, 1))
        pixels = (luminance + random.normal(0, 8, (size, size, 3))).clip(0, 255).astype(np.uint8)
        image.paste(Image.fromarray(pixels).resize((96, 96), Image.Resampling.BICUBIC), (x - 48, 0))
        x_radius, y_radius = (30, radius) if index % 2 else (radius, 30)
        boxes.append((x - x_radius, 48 - y_radius, x + x_radius, 48 + y_radius))
    return image, boxes
