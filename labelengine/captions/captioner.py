"""Generates UAVCAP's captions. A caption is stored only if it agrees with its image's boxes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

from msgspec.structs import replace

from labelengine.captions.annotations import AnnotationSummary
from labelengine.captions.prompts import (
    PROMPT_VERSION,
    Prompt,
    build_full_prompt,
    build_short_prompt,
)
from labelengine.captions.template import compose_caption
from labelengine.captions.validation import VALIDATION_VERSION, ValidationResult, validate_caption
from labelengine.corpus.rows import Row
from labelengine.imaging.decoding import load_image
from labelengine.models.vlm import (
    VlmRequest,
    VlmResponse,
    get_vlm_id,
    get_vlm_identity,
    is_small_model,
    load_vlm,
)
from labelengine.settings import Settings
from labelengine.settings.models import NO_MODEL
from labelengine.sources.context import StageContext
from labelengine.storage import compute_digest
from labelengine.vocabulary import Vocabulary

TEMPLATE = "template"
_BATCH_SIZE = 64
_MIN_DECODED_SIZE = 1024
_SMALL_MODEL_MAX_CLASSES = 2  # with more, it nearly always omits one


def get_captioner_key(settings: Settings) -> str:
    """Hashes everything that determines a caption besides its row and the vocabulary."""
    model = get_vlm_identity(settings, "captioner") if has_caption_model(settings) else TEMPLATE
    return compute_digest(model, PROMPT_VERSION, VALIDATION_VERSION, is_retry_enabled(settings))


def caption_rows(
    rows: Sequence[Row], context: StageContext, vocabulary: Vocabulary
) -> list[Row | None]:
    """Returns each row with its caption and phrases, or None where no caption was valid."""
    has_model = has_caption_model(context.settings)
    model_id = get_vlm_id(context.settings, "captioner") if has_model else TEMPLATE
    can_retry = is_retry_enabled(context.settings)
    attempts = [
        CaptionAttempt(row, AnnotationSummary(row, vocabulary), is_small_model(model_id))
        for row in rows
    ]
    labelled = [attempt for attempt in attempts if attempt.annotations.groups]
    pending = [attempt for attempt in labelled if can_retry or (has_model and attempt.is_feasible)]
    for _ in range(2 if can_retry else 1):
        for batch in batched(pending, _BATCH_SIZE):
            for attempt, response in zip(batch, _get_responses(batch, context), strict=True):
                attempt.apply_response(response, model_id)
        pending = [attempt for attempt in pending if attempt.result is None]
    for attempt in labelled:
        if attempt.result is None and not can_retry:
            attempt.apply_template()
    return [attempt.result for attempt in attempts]


def has_caption_model(settings: Settings) -> bool:
    return bool(settings.endpoint.url) or settings.models.get_model_name("captioner") != NO_MODEL


def is_retry_enabled(settings: Settings) -> bool:
    default = "template" if settings.models.set == "small" else "retry"
    return has_caption_model(settings) and (settings.captions.on_failure or default) == "retry"


@dataclass
class CaptionAttempt:
    """The state of captioning one row."""

    row: Row
    annotations: AnnotationSummary
    uses_small_model: bool
    violations: tuple[str, ...] = ()  # of the previous response
    result: Row | None = None

    @property
    def is_feasible(self) -> bool:
        return not self.uses_small_model or len(self.annotations.groups) <= _SMALL_MODEL_MAX_CLASSES

    def build_prompt(self) -> Prompt:
        if self.uses_small_model and not self.violations:
            return build_short_prompt(self.annotations)
        return build_full_prompt(self.annotations, self.violations)

    def create_request(self) -> VlmRequest:
        image = load_image(self.row.image.bytes, min_side=_MIN_DECODED_SIZE)
        return VlmRequest(
            image,
            **self.build_prompt()._asdict(),
            should_stop=self.should_stop,
            low_resolution=True,
        )

    def should_stop(self, text: str) -> bool:
        """Stops at a contradiction, or before a small model hallucinates a second sentence."""
        return text.endswith(".") and (
            self.uses_small_model or bool(self._validate_caption(_clean_text(text)).contradictions)
        )

    def apply_response(self, response: VlmResponse, model_id: str) -> None:
        if response.ending == "cut":
            self.violations = ("it was too long",)
            return
        caption = _clean_text(response.text)
        validation = self._validate_caption(caption)
        # A caption that was stopped early had no chance to mention the other classes.
        contradictions = response.ending == "enough" and validation.contradictions
        self.violations = tuple(contradictions or validation.violations)
        self._accept_if_valid(caption, model_id, validation)

    def apply_template(self) -> None:
        caption = compose_caption(self.annotations, self.row.image_id)
        self._accept_if_valid(caption, TEMPLATE, validate_caption(caption, self.annotations))

    def _validate_caption(self, caption: str) -> ValidationResult:
        return validate_caption(caption, self.annotations, strict=self.uses_small_model)

    def _accept_if_valid(self, caption: str, author: str, validation: ValidationResult) -> None:
        if validation.passed:
            phrases = validation.phrases
            self.result = replace(self.row, caption=caption, caption_by=author, phrases=phrases)


def _clean_text(text: str) -> str:
    """Returns `text` on one line, without Markdown or control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", re.sub(r"[*`#]", "", text)).split())


def _get_responses(attempts: Sequence[CaptionAttempt], context: StageContext) -> list[VlmResponse]:
    """Loads the model only if the inference cache lacks a response."""
    cache = context.inference_cache
    namespace = ("caption", get_vlm_identity(context.settings, "captioner"))
    keys = [(attempt.row.sha256, compute_digest(attempt.build_prompt())) for attempt in attempts]
    responses, uncached = {}, {}
    for (image_key, prompt_key), attempt in zip(keys, attempts, strict=True):
        response = cache.load(namespace, image_key, VlmResponse).get(prompt_key)
        # A response that was stopped early is invalid once the boxes give no reason to stop there.
        if response is None or (
            response.ending == "enough" and not attempt.should_stop(response.text)
        ):
            uncached[image_key, prompt_key] = attempt
        else:
            responses[image_key, prompt_key] = response
    if uncached:
        vlm = load_vlm(context.settings, "captioner")
        generated = vlm.generate([attempt.create_request() for attempt in uncached.values()])
        for (image_key, prompt_key), response in zip(uncached, generated, strict=True):
            cached = cache.load(namespace, image_key, VlmResponse)
            cache.save(namespace, image_key, cached | {prompt_key: response})
            responses[image_key, prompt_key] = response
    return [responses[key] for key in keys]
