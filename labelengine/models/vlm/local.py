"""A vision-language model in this process: Qwen2.5-VL, SmolVLM, or another transformers model."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from PIL import Image
from qwen_vl_utils import smart_resize
from transformers import (
    AutoModelForImageTextToText,
    AutoProcessor,
    LogitsProcessorList,
    StoppingCriteriaList,
)

from labelengine.errors import LabelEngineError
from labelengine.models.hub import ModelFiles
from labelengine.models.runtime import (
    cache_model,
    create_memory_error,
    get_device,
    get_dtype,
    silence_transformers,
)
from labelengine.models.vlm.base import (
    MAX_PIXELS,
    TOP_LOGPROB_COUNT,
    VlmRequest,
    VlmResponse,
    compute_sequence_probability,
    fit_image,
)

_MIN_PIXELS = 224 * 224
# Compared with 512 px, SmolVLM takes half the time and captions as well, but classifies worse.
_LOW_RESOLUTION_SIZE = 384
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 16, 64
# Model types whose output is tested to be unchanged by a shared prefix cache.
_PREFIX_CACHE_MODELS = ("qwen2_5_vl", "idefics3")
_THINK_START, _THINK_END = "<think>", "\n</think>\n\n"


class LocalVlm:
    def __init__(self, files: ModelFiles) -> None:
        silence_transformers()
        self.id = files.id
        try:
            self.processor = AutoProcessor.from_pretrained(files.path, padding_side="left")
            model = AutoModelForImageTextToText.from_pretrained(
                files.path, dtype=get_dtype(), use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise LabelEngineError(
                f"'{files.id}' does not load as a vision-language model "
                f"({str(error).strip().splitlines()[0]}). Choose another under `models`."
            ) from error
        self.model = model.to(get_device()).eval()
        self.tokenizer = self.processor.tokenizer
        self._image_token_count = getattr(self.processor, "image_seq_len", 0)
        eos_ids = self.model.generation_config.eos_token_id
        self._eos_ids = set(eos_ids if isinstance(eos_ids, list) else [eos_ids])
        self._prefix: tuple[list[int], Any] = ([], None)  # token ids and their KV cache
        self.batch_size = _GPU_BATCH_SIZE if get_device().type == "cuda" else _CPU_BATCH_SIZE

    def generate(self, requests: Sequence[VlmRequest]) -> Iterator[VlmResponse]:
        start = 0
        while batch := requests[start : start + self.batch_size]:
            try:
                yield from self._generate_batch(batch)
                start += len(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise create_memory_error(self.id) from error
                self.batch_size = len(batch) // 2

    def prepare_inputs(self, requests: Sequence[VlmRequest]) -> Any:
        """The processor's tensors for one left-padded batch."""
        images, options = self._resize_images(requests)
        return self.processor(
            text=[self.build_prompt(request) for request in requests],
            images=[[image] for image in images],
            padding=True,
            return_tensors="pt",
            **options,
        ).to(self.model.device, self.model.dtype)

    def build_prompt(self, request: VlmRequest) -> str:
        preamble = [{"type": "text", "text": _escape_tokens(request.preamble)}]
        content = [{"type": "image"}, {"type": "text", "text": _escape_tokens(request.text)}]
        message = {"role": "user", "content": preamble + content if request.preamble else content}
        prompt = self.processor.apply_chat_template(
            [message], add_generation_prompt=True, enable_thinking=False
        )
        if prompt.rstrip().endswith(_THINK_START):  # the template has no switch for thinking
            prompt += _THINK_END
        separator = " " if request.prefill and not prompt[-1].isspace() else ""
        return prompt + separator + _escape_tokens(request.prefill)

    def _resize_images(
        self, requests: Sequence[VlmRequest]
    ) -> tuple[list[Image.Image], dict[str, Any]]:
        """The images, and the processor options that keep their size."""
        images = [fit_image(request.image) for request in requests]
        image_processor = self.processor.image_processor
        if hasattr(image_processor, "merge_size"):  # Qwen takes any size on its patch grid
            factor = image_processor.patch_size * image_processor.merge_size
            sizes = (
                smart_resize(i.height, i.width, factor, _MIN_PIXELS, MAX_PIXELS) for i in images
            )
            resized = [i.resize(size[::-1]) for i, size in zip(images, sizes, strict=True)]
            return resized, {"do_resize": False}
        if hasattr(image_processor, "max_image_size"):  # SmolVLM would split it into 17 crops
            size = default_size = image_processor.max_image_size["longest_edge"]
            if all(request.low_resolution for request in requests):
                size = min(size, _LOW_RESOLUTION_SIZE)
            # The processor ignores this value when it is passed as an argument.
            self.processor.image_seq_len = self._image_token_count * size**2 // default_size**2
            resized = [image.resize((size, size), Image.Resampling.LANCZOS) for image in images]
            options = {"do_image_splitting": False, "max_image_size": {"longest_edge": size}}
            return resized, {"do_resize": False} | options
        return images, {}

    @torch.inference_mode()
    def _generate_batch(self, requests: Sequence[VlmRequest]) -> list[VlmResponse]:
        inputs = self.prepare_inputs(requests)
        state = _DecodingState(requests, self.tokenizer, self._eos_ids)
        sequences = self.model.generate(
            **inputs,
            cache=self._get_prefix_cache(inputs) if requests[0].preamble else None,
            do_sample=False,
            repetition_penalty=1.0,  # a penalty would distort the probabilities
            max_new_tokens=max(request.max_tokens for request in requests),
            logits_processor=LogitsProcessorList([state.record_logprobs]),
            stopping_criteria=StoppingCriteriaList([state.check_finished]),
        )
        generated = self.tokenizer.batch_decode(sequences[:, inputs["input_ids"].shape[1] :])
        if any(text.lstrip().startswith(_THINK_START) for text in generated):
            raise LabelEngineError(
                f"'{self.id}' is a thinking model whose chat template cannot disable thinking. "
                "Choose its instruct variant under `models`."
            )
        return [response for response in state.responses if response is not None]

    def _get_prefix_cache(self, inputs: Any) -> Any:
        """The KV cache of the tokens before the image, if all rows share them."""
        config, ids = self.model.config, inputs["input_ids"]
        if config.model_type not in _PREFIX_CACHE_MODELS:
            return None
        length = ids[0].tolist().index(config.image_token_id)
        if not (inputs["attention_mask"].all() and (ids[:, :length] == ids[0, :length]).all()):
            return None
        if self._prefix[0] != ids[0, :length].tolist():
            output = self.model.get_decoder()(input_ids=ids[:1, :length], use_cache=True)
            self._prefix = ids[0, :length].tolist(), output.cache
        cache = copy.deepcopy(self._prefix[1])
        cache.batch_repeat_interleave(len(ids))
        return cache


load_local_vlm = cache_model("vlm")(LocalVlm)


def _escape_tokens(text: str) -> str:
    """A class named `<image>` must not become a control token."""
    return text.replace("<", "(").replace(">", ")")


class _DecodingState:
    """Tracks greedy decoding, and ends each row by its own request's stopping criteria."""

    def __init__(self, requests: Sequence[VlmRequest], tokenizer: Any, eos_ids: set[int]) -> None:
        self.responses: list[VlmResponse | None] = [None] * len(requests)
        self._requests, self._tokenizer, self._eos_ids = requests, tokenizer, eos_ids
        self._tokens: list[list[int]] = [[] for _ in requests]
        self._top_logprobs: list[list[list[tuple[int, float]]]] = [[] for _ in requests]

    def record_logprobs(self, _: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        logprobs, tokens = scores.float().log_softmax(-1).topk(TOP_LOGPROB_COUNT)
        rows = zip(self._top_logprobs, tokens.tolist(), logprobs.tolist(), strict=True)
        for steps, ids, values in rows:
            steps.append(list(zip(ids, values, strict=True)))
        return scores

    def check_finished(self, sequences: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        for row, token in enumerate(sequences[:, -1].tolist()):
            if self.responses[row] is None:
                self.responses[row] = self._append_token(row, token)
        return torch.tensor([item is not None for item in self.responses], device=sequences.device)

    def _append_token(self, row: int, token: int) -> VlmResponse | None:
        request, tokens = self._requests[row], self._tokens[row]
        if token not in self._eos_ids:
            tokens.append(token)
        text = (request.prefill + self._decode_tokens(tokens)).strip()
        if token in self._eos_ids:
            return VlmResponse(text, self._compute_probability(row))
        if request.should_stop and request.should_stop(text):
            return VlmResponse(text, self._compute_probability(row), "enough")
        return VlmResponse(text, 0.0, "cut") if len(tokens) >= request.max_tokens else None

    def _compute_probability(self, row: int) -> float:
        steps = self._top_logprobs[row][: len(self._tokens[row])]
        decoded = [[(self._decode_tokens([token]), v) for token, v in top] for top in steps]
        return compute_sequence_probability((*top[0], top) for top in decoded)

    def _decode_tokens(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True)
