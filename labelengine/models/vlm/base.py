"""The request and response types of both backends."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct
from PIL import Image

TOP_LOGPROB_COUNT = 5
MAX_PIXELS = 1280 * 28 * 28  # 1,280 image tokens, the maximum that Qwen's authors recommend
_MIN_SIZE = 56
_MAX_ASPECT_RATIO = 4
_PADDING_COLOR = (128, 128, 128)


@dataclass(frozen=True)
class VlmRequest:
    """The prompt is `preamble`, the image, then `text`. An endpoint ignores the last 3 fields."""

    image: Image.Image
    text: str
    preamble: str = ""
    max_tokens: int = 16
    prefill: str = ""  # the start of the response, which the model continues
    should_stop: Callable[[str], bool] | None = None  # called with the text generated so far
    low_resolution: bool = False  # lets SmolVLM downscale the image


class VlmResponse(Struct, frozen=True):
    """Stored in the inference cache, so the field names and `ending` values are fixed."""

    text: str
    probability: float
    # whole: end of sequence; enough: `should_stop`; cut: `max_tokens` or a refusal
    ending: Literal["whole", "enough", "cut"] = "whole"


class Vlm(Protocol):
    id: str

    def generate(self, requests: Sequence[VlmRequest]) -> Iterator[VlmResponse]:
        """Yields responses in order as they arrive, so that they can be cached before a failure."""


def is_small_model(model_id: str) -> bool:
    """SmolVLM follows few instructions and hallucinates, so it gets simpler prompts."""
    return "smolvlm" in model_id.lower()


def compute_sequence_probability(
    steps: Iterable[tuple[str, float, Sequence[tuple[str, float]]]],
) -> float:
    """Multiplies token probabilities. A step is a token, its logprob and the top logprobs.

    Variants such as `Car` and ` car` are summed, and punctuation is skipped.
    """
    probability = 1.0
    for token, logprob, top_logprobs in steps:
        if normalized := _normalize_token(token):
            variants = (v for other, v in top_logprobs if _normalize_token(other) == normalized)
            probability *= min(1.0, max(sum(map(math.exp, variants)), math.exp(logprob)))
    return probability


def _normalize_token(token: str) -> str:
    return "".join(filter(str.isalnum, token.casefold()))


def fit_image(image: Image.Image) -> Image.Image:
    """Pads and scales an image into the sizes and aspect ratios that Qwen's processor accepts."""
    width, height = image.size
    min_size = max(1, math.ceil(max(width, height) / _MAX_ASPECT_RATIO))
    padded = max(width, min_size), max(height, min_size)
    scale = max(_MIN_SIZE / min(padded), min(1.0, math.sqrt(MAX_PIXELS / math.prod(padded))))
    canvas = Image.new("RGB", (round(padded[0] * scale), round(padded[1] * scale)), _PADDING_COLOR)
    if width and height:
        size = max(1, round(width * scale)), max(1, round(height * scale))
        offset = (canvas.width - size[0]) // 2, (canvas.height - size[1]) // 2
        canvas.paste(image.resize(size, Image.Resampling.BICUBIC), offset)
    return canvas
