"""The two box classifiers: SigLIP over the vocabulary, and a vision-language model's free text."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

from PIL import Image

from labelengine.core.records import Box, ImageReference
from labelengine.labelling.crops import crop_square
from labelengine.labelling.predictions import ClassPrediction, propagate_to_hypernyms
from labelengine.labelling.zero_shot import (
    CropSpec,
    Embeddings,
    ZeroShotClassifier,
    decode_embeddings,
    embed_boxes,
    encode_embeddings,
)
from labelengine.models.architecture import get_model_type
from labelengine.models.hub import ModelFiles, locate_model
from labelengine.models.vlm import classify_crops, get_vlm_identity, load_vlm
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.vocabulary import Vocabulary, extend_vocabulary

_VLM_CROP = (224, 1.5)  # size in pixels, context factor


class Classifier(ABC):
    """Classifies boxes of one image. The pixels and the model are loaded only on a cache miss."""

    def __init__(
        self, image: ImageReference, context: StageContext, vocabulary: Vocabulary
    ) -> None:
        self._image, self._context, self.vocabulary = image, context, vocabulary

    @functools.cached_property
    def _pixels(self) -> Image.Image:
        return self._context.load_image(self._image)

    @functools.cached_property
    def _identity(self) -> tuple[str, ...]:
        return get_classifier_identity(self._context.settings)

    @property
    def model_id(self) -> str:
        return self._identity[0]

    @abstractmethod
    def classify_boxes(
        self, boxes: Sequence[Box], choices: Sequence[str] | None = None
    ) -> list[ClassPrediction]:
        """`choices` are the possible classes, if they are known."""


class SiglipClassifier(Classifier):
    @functools.cached_property
    def _files(self) -> ModelFiles:
        return locate_model(self._context.settings.models.get_model_name("namer"))

    def classify_boxes(
        self, boxes: Sequence[Box], choices: Sequence[str] | None = None
    ) -> list[ClassPrediction]:
        if not boxes:
            return []
        classifier = ZeroShotClassifier(self._files, self.vocabulary, self._context.inference_cache)
        return classifier.classify_boxes(boxes, self._embed_boxes)

    def _embed_boxes(self, boxes: Sequence[Box], spec: CropSpec) -> Embeddings:
        def compute(uncached: list[Box]) -> list[bytes]:
            return encode_embeddings(embed_boxes(self._files, self._pixels, uncached, spec))

        namespace = ("crop embedding", self._files.identity, spec[:2], spec.isolated)
        cache = self._context.inference_cache
        return decode_embeddings(
            cache.get_or_compute(namespace, self._image.key, boxes, compute, bytes)
        )


class VlmClassifier(Classifier):
    def classify_boxes(
        self, boxes: Sequence[Box], choices: Sequence[str] | None = None
    ) -> list[ClassPrediction]:
        def compute(uncached: list[Box]) -> list[tuple[str | None, float]]:
            crops = [crop_square(self._pixels, box, *_VLM_CROP) for box in uncached]
            return classify_crops(load_vlm(self._context.settings, "namer"), crops, choices)

        namespace = ("name", self._identity, _VLM_CROP, choices)
        outputs = self._context.inference_cache.get_or_compute(
            namespace, self._image.key, boxes, compute, tuple[str | None, float]
        )
        return [self._create_prediction(*output) for output in outputs]

    def _create_prediction(self, text: str | None, probability: float) -> ClassPrediction:
        """Each text is normalized alone, so that its spelling does not depend on other boxes."""
        name = text and extend_vocabulary(self.vocabulary, None, (), {text: 1})[1][text]
        probabilities = {name: probability} if name else {}  # background, a part or a non-answer
        return ClassPrediction(propagate_to_hypernyms(probabilities, self.vocabulary), text)


def create_classifier(
    image: ImageReference, context: StageContext, vocabulary: Vocabulary
) -> Classifier:
    classifier_class = SiglipClassifier if uses_siglip(context.settings) else VlmClassifier
    return classifier_class(image, context, vocabulary)


def uses_siglip(settings: Settings) -> bool:
    if settings.endpoint.url:
        return False
    return get_model_type(locate_model(settings.models.get_model_name("namer"))) == "siglip"


def get_classifier_identity(settings: Settings) -> tuple[str, ...]:
    if uses_siglip(settings):
        return locate_model(settings.models.get_model_name("namer")).identity
    return get_vlm_identity(settings, "namer")
