"""Classifies crops with a vision-language model."""

import re
from collections.abc import Sequence

from PIL import Image

from labelengine.models.vlm.base import Vlm, VlmRequest, VlmResponse, is_small_model
from labelengine.vocabulary.words import get_name_key, split_words

_ABSTENTION = "unknown"
_MAX_TOKENS = 16
_TASK = "The picture is cut from a photo taken from the air. Name the object at its centre. "
_FREE_FORM = (
    "Answer with a common English noun of one to three words, in the singular, without colours. "
    "If it shows only background or a part of an object, name that. "
    f"If you cannot tell, answer {_ABSTENTION}."
)
_CHOICE = "Answer with exactly one of these: {}."
_QUESTION = "What is the object?"
# A small model responds with a sentence, whose first words would lower the name's probability.
_PREFILL = "The object is"
_SENTENCE_START = re.compile(r"^\s*(?:(?:the|this) object|it|this|that) is\b", re.IGNORECASE)
CLASSIFICATION_PROMPT = (_TASK, _FREE_FORM, _CHOICE, _QUESTION, _PREFILL, _MAX_TOKENS)


def classify_crops(
    vlm: Vlm, crops: Sequence[Image.Image], choices: Sequence[str] | None
) -> list[tuple[str | None, float]]:
    """Each crop's class name and probability; None for an abstention or a name not in `choices`.

    Decoding is not constrained to `choices`: vLLM and SGLang apply the constraint before computing
    log-probabilities, so a forced choice would score near 1.
    """
    options = _CHOICE.format(", ".join([*choices, _ABSTENTION])) if choices else _FREE_FORM
    prefill = _PREFILL if is_small_model(vlm.id) else ""
    requests = [
        VlmRequest(crop, _QUESTION, _TASK + options, _MAX_TOKENS, prefill, _is_complete)
        for crop in crops
    ]
    choices_by_key = {get_name_key(split_words(choice)): choice for choice in choices or ()}
    return [_parse_name(response, choices_by_key) for response in vlm.generate(requests)]


def _is_complete(text: str) -> bool:
    return text.endswith(".")


def _parse_name(response: VlmResponse, choices: dict[str, str]) -> tuple[str | None, float]:
    text = _SENTENCE_START.sub("", response.text)
    words = split_words(text)
    if response.ending == "cut" or words in ([], [_ABSTENTION]):
        return None, 0.0
    if not choices:
        return text.strip(" \t\r\n.\"'`*"), response.probability
    without_article = words[1:] if words[0] in ("a", "an", "the") else words
    name = choices.get(get_name_key(words)) or choices.get(get_name_key(without_article))
    return name, response.probability if name else 0.0
