"""SAM and SAM 2 as a box proposer whose decoder sees only a small window around each point.

The stock decoder attends to the whole 64x64 embedding for every point. A window of 6x6 cells gives
small objects the same box at 2% of the cost.
"""

import functools
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers import Sam2Model, SamModel
from transformers.models.sam2.modeling_sam2 import Sam2MultiScaleAttention, do_pool

from labelengine.core.boxes import FloatArray
from labelengine.models.architecture import get_model_type
from labelengine.models.hub import ModelFiles
from labelengine.models.masks import CELL_SIZE, Masks
from labelengine.models.runtime import cache_model, get_device, get_dtype, silence_transformers

_INPUT_SIZE = 1024  # size of the images that SAM was trained on
_MARGIN = 32  # context that the encoder gets around each tile of a larger image
_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Features:
    maps: list[Tensor]  # (height, width, channels), finest first; the last has one cell per CELL px


class Segmenter:
    def __init__(self, files: ModelFiles) -> None:
        silence_transformers()
        self._is_sam2 = get_model_type(files) != "sam"
        model = (Sam2Model if self._is_sam2 else SamModel).from_pretrained(
            files.path, dtype=torch.float32, use_safetensors=True
        )
        self._model = model.to(get_device()).eval()
        for module in model.modules():
            if isinstance(module, Sam2MultiScaleAttention):
                module.forward = functools.partial(_compute_attention, module)
        # Prompts and masks stay in float32: bfloat16 cannot resolve single pixels.
        self._model.vision_encoder.to(get_dtype())
        self._positions = self._model.get_image_wide_positional_embeddings().detach()
        self._cells_per_batch = 2**18 if get_device().type == "cuda" else 2**11

    @torch.inference_mode()
    def encode_image(self, pixels: NDArray[np.uint8]) -> Features:
        """Embeds RGB pixels whose sides are multiples of 32, in tiles of at most 1024 px."""
        rows = []
        for top, bottom in _split_length(pixels.shape[0]):
            tiles = []
            for left, right in _split_length(pixels.shape[1]):
                y, x = max(0, top - _MARGIN), max(0, left - _MARGIN)
                maps = self._encode_tile(pixels[y : bottom + _MARGIN, x : right + _MARGIN])
                tiles.append(
                    [
                        part[(top - y) // step : (bottom - y) // step][
                            :, (left - x) // step : (right - x) // step
                        ]
                        for step, part in maps.items()
                    ]
                )
            rows.append([torch.cat(level, dim=1) for level in zip(*tiles, strict=True)])
        return Features([torch.cat(level) for level in zip(*rows, strict=True)])

    def _encode_tile(self, pixels: NDArray[np.uint8]) -> dict[int, Tensor]:
        """Feature maps by their stride."""
        image = torch.tensor(pixels, device=get_device())
        image = (image - torch.tensor(_MEAN).to(get_device())) / torch.tensor(_STD).to(get_device())
        batch = image.permute(2, 0, 1)[None].to(get_dtype())
        if self._is_sam2:
            fine, middle, coarse = self._model.vision_encoder(batch).fpn_hidden_states
            maps = {
                4: self._model.mask_decoder.conv_s0(fine.float()),
                8: self._model.mask_decoder.conv_s1(middle.float()),
                CELL_SIZE: coarse.float() + self._model.no_memory_embedding.view(-1, 1, 1),
            }
        else:
            padded = functional.pad(
                batch, (0, _INPUT_SIZE - image.shape[1], 0, _INPUT_SIZE - len(image))
            )
            maps = {CELL_SIZE: self._model.vision_encoder(padded).last_hidden_state.float()}
        return {step: level[0].permute(1, 2, 0) for step, level in maps.items()}

    @torch.inference_mode()
    def predict_masks(self, features: Features, points: FloatArray, cells: int) -> Masks:
        """Three masks for each of one or more points, each decoded in `cells` x `cells` cells."""
        height, width = features.maps[-1].shape[:2]
        window = torch.tensor([min(cells, width), min(cells, height)], device=get_device())
        size = torch.tensor([width, height], device=get_device())
        batches = []
        prompts = torch.tensor(points, dtype=torch.float32, device=get_device())
        for batch in prompts.split(max(1, self._cells_per_batch // cells**2)):
            corners = (
                (batch / CELL_SIZE - window / 2).round().long().clamp(min=0).minimum(size - window)
            )
            logits, scores = self._decode_masks(
                features, batch - corners * CELL_SIZE, corners, window
            )
            boxes, stability = _compute_boxes(logits)
            image_boxes = boxes + (corners * CELL_SIZE).repeat(1, 2)[:, None]
            is_truncated = (boxes[..., :2] == 0) & (image_boxes[..., :2] > 0)
            is_truncated |= (boxes[..., 2:] == window * CELL_SIZE) & (
                image_boxes[..., 2:] < size * CELL_SIZE
            )
            batches.append((image_boxes.float(), scores * stability, is_truncated.any(-1)))
        return Masks(*(torch.cat(field).cpu().numpy() for field in zip(*batches, strict=True)))

    def _decode_masks(
        self, features: Features, points: Tensor, corners: Tensor, window: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Mask logits (points, 3, height, width) at a stride of 4 px, and their predicted IoUs."""
        width_cells, height_cells = window.tolist()
        *fine, coarse = (
            _gather_windows(
                level, corners, width_cells, height_cells, len(level) // len(features.maps[-1])
            )
            for level in features.maps
        )
        # Every window is presented as the middle of an image, so images can have any size.
        start = (_INPUT_SIZE // CELL_SIZE - window) // 2
        x, y = start.tolist()
        positions = self._positions[..., y : y + height_cells, x : x + width_cells]
        encoder = self._model.prompt_encoder
        labels = torch.ones(len(points), 1, 1, dtype=torch.long, device=get_device())
        sparse, _ = encoder((points + start * CELL_SIZE - 0.5)[:, None, None], labels, None, None)
        logits, scores, *_ = self._model.mask_decoder(
            image_embeddings=coarse,
            image_positional_embeddings=positions.expand(len(points), -1, -1, -1),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=encoder.no_mask_embed.weight.view(1, -1, 1, 1),
            multimask_output=True,
            **({"high_resolution_features": fine} if self._is_sam2 else {}),
        )
        return logits[:, 0], scores[:, 0].clamp(0, 1)


load_segmenter = cache_model("proposer")(Segmenter)


def _compute_attention(
    layer: Sam2MultiScaleAttention, hidden_states: Tensor, **_: object
) -> Tensor:
    """transformers' own version also computes the full attention matrix, which is unused."""
    query, key, value = layer.qkv(hidden_states).chunk(3, dim=-1)
    query = do_pool(query, layer.query_stride)
    heads = (
        part.flatten(1, 2).unflatten(-1, (layer.num_attention_heads, -1)).transpose(1, 2)
        for part in (query, key, value)
    )
    attended = functional.scaled_dot_product_attention(*heads)
    return layer.proj(attended.transpose(1, 2).reshape(query.shape))


def _split_length(length: int) -> list[tuple[int, int]]:
    """Equal intervals that fit the encoder together with their margins."""
    steps, max_steps = length // 32, (_INPUT_SIZE - 2 * _MARGIN) // 32
    count = 1 if length <= _INPUT_SIZE else -(-steps // max_steps)
    return list(pairwise(32 * (steps * part // count) for part in range(count + 1)))


def _gather_windows(
    level: Tensor, corners: Tensor, width_cells: int, height_cells: int, scale: int
) -> Tensor:
    xs = corners[:, :1] * scale + torch.arange(width_cells * scale, device=level.device)
    ys = corners[:, 1:] * scale + torch.arange(height_cells * scale, device=level.device)
    return level[ys[:, :, None], xs[:, None, :]].permute(0, 3, 1, 2)


def _compute_boxes(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each mask's box in pixels, and its stability under a change of the logit threshold.

    Only the maxima along each axis are upsampled, not the masks.
    """
    columns = functional.interpolate(logits.amax(-2), scale_factor=4, mode="linear")
    rows = functional.interpolate(logits.amax(-1), scale_factor=4, mode="linear")
    thresholds = torch.tensor([0.0, 1.0, -1.0], device=logits.device).view(3, 1, 1, 1)
    (x0, x1), (y0, y1) = (
        _find_peak_interval(columns, thresholds),
        _find_peak_interval(rows, thresholds),
    )
    _, tight, loose = (x1 - x0) * (y1 - y0)
    stability = torch.where(columns.amax(-1) > 1, tight / loose, 0)
    return torch.stack([x0[0], y0[0], x1[0], y1[0]], dim=-1), stability


def _find_peak_interval(profile: Tensor, thresholds: Tensor) -> tuple[Tensor, Tensor]:
    """The interval above each threshold that contains the maximum; this excludes outliers."""
    length = profile.shape[-1]
    index = torch.arange(length, dtype=torch.int16, device=profile.device)
    peak, is_below = profile.argmax(-1, keepdim=True), profile <= thresholds
    start = torch.where(is_below & (index < peak), index, -1).amax(-1) + 1
    return start.long(), torch.where(is_below & (index > peak), index, length).amin(-1).long()
