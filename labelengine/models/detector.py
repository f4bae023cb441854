"""transformers' object detectors, closed-set and zero-shot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
)

from labelengine.core.boxes import FloatArray
from labelengine.errors import LabelEngineError
from labelengine.models.architecture import get_detector_type, get_model_type
from labelengine.models.hub import ModelFiles
from labelengine.models.runtime import cache_model, get_device, silence_transformers

# Model types that are trained at many input sizes. The others get their processor's size.
_VARIABLE_SIZE_TYPES = ("detr", "conditional_detr", "deformable_detr", "dab-detr")
_PROMPTS_PER_PASS = 32  # Grounding DINO reads at most 256 tokens


class TransformersDetector:
    """Runs in float32: bfloat16 would quantize the normalized box coordinates to several pixels."""

    def __init__(self, files: ModelFiles) -> None:
        silence_transformers()
        self._model_type = get_model_type(files)
        self._is_zero_shot = get_detector_type(files) == "zero-shot"
        processor_class: Any = AutoProcessor if self._is_zero_shot else AutoImageProcessor
        model_class: Any = (
            AutoModelForZeroShotObjectDetection
            if self._is_zero_shot
            else AutoModelForObjectDetection
        )
        try:
            self._processor = processor_class.from_pretrained(files.path)
            model = model_class.from_pretrained(
                files.path, dtype=torch.float32, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise LabelEngineError(
                f"'{files.id}' does not load as a detector ({str(error).strip().splitlines()[0]}). "
                "It needs safetensors weights and its processor's files."
            ) from error
        self._model = model.to(get_device(), memory_format=torch.channels_last).eval()

    @torch.inference_mode()
    def detect_objects(
        self, image: Image.Image, prompts: Sequence[str]
    ) -> tuple[FloatArray, FloatArray, list[str]]:
        """Boxes as fractions of the image, probabilities shaped (box, class), and class names."""
        if self._is_zero_shot:
            names = list(prompts)
            step = _PROMPTS_PER_PASS if self._model_type.endswith("grounding-dino") else len(names)
            passes = [
                self._run_zero_shot(image, names[i : i + step]) for i in range(0, len(names), step)
            ]
            boxes = torch.cat([pass_boxes for pass_boxes, _ in passes])
            scores = torch.block_diag(*(pass_scores for _, pass_scores in passes))
        else:
            names = [name for _, name in sorted(self._model.config.id2label.items())]
            boxes, scores = self._run_closed_set(image, len(names))
        centres, sizes = boxes.cpu().numpy().astype(float).reshape(-1, 2, 2).swapaxes(0, 1)
        corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
        if self._model_type == "owlv2":  # its processor pads the image to a square
            corners *= max(image.size) / np.tile(image.size, 2)
        return corners.clip(0, 1), scores.cpu().numpy().astype(float), names

    def _run_closed_set(self, image: Image.Image, class_count: int) -> tuple[Tensor, Tensor]:
        options = {"do_resize": False} if self._model_type in _VARIABLE_SIZE_TYPES else {}
        inputs = self._processor(images=image, return_tensors="pt", **options)
        outputs = self._model(**inputs.to(get_device()))
        logits = outputs.logits[0]
        has_background_class = logits.shape[1] > class_count
        scores = logits.softmax(-1)[:, :class_count] if has_background_class else logits.sigmoid()
        return outputs.pred_boxes[0], scores

    def _run_zero_shot(self, image: Image.Image, names: list[str]) -> tuple[Tensor, Tensor]:
        texts = [name.replace(".", " ") for name in names]  # a period separates two prompts
        inputs = self._processor(images=image, text=[texts], return_tensors="pt", truncation=True)
        outputs = self._model(**inputs.to(get_device()))
        if self._model_type == "omdet-turbo":
            logits = outputs.decoder_class_logits[0, :, : len(names)]
            return outputs.decoder_coord_logits[0], logits.sigmoid()
        scores = outputs.logits[0].sigmoid()
        if self._model_type.endswith("grounding-dino"):
            scores = self._pool_token_scores(scores, inputs["input_ids"][0], len(names))
        return outputs.pred_boxes[0], scores

    def _pool_token_scores(self, scores: Tensor, token_ids: Tensor, class_count: int) -> Tensor:
        """Grounding DINO scores each token of `a. b c.`; a class gets the mean of its tokens."""
        tokenizer = self._processor.tokenizer
        token_ids = token_ids[: scores.shape[1]]
        is_period = token_ids == tokenizer.convert_tokens_to_ids(".")
        is_word = ~is_period & (token_ids != tokenizer.cls_token_id)
        classes = torch.arange(class_count, device=token_ids.device)
        membership = ((is_period.cumsum(0)[:, None] == classes) & is_word[:, None]).float()
        return scores[:, : len(token_ids)] @ membership / membership.sum(0).clamp(min=1)


load_detector = cache_model("proposer")(TransformersDetector)
