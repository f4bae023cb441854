"""SigLIP's text and image encoders. The latter also takes crops below its training size."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional
from transformers import AutoTokenizer, SiglipModel

from labelengine.core.boxes import FloatArray
from labelengine.models.hub import ModelFiles
from labelengine.models.runtime import cache_model, get_device, get_dtype, silence_transformers

_REGISTER_NORM = 1.15  # times the median
_MIN_WEIGHT = 1e-3


class Siglip:
    """Embeddings have unit length. A text's is scaled so that dot products are logits."""

    def __init__(self, files: ModelFiles) -> None:
        silence_transformers()
        self._files = files
        model = SiglipModel.from_pretrained(files.path, dtype=get_dtype(), use_safetensors=True)
        self._model = model.to(get_device()).eval()
        processor = json.loads((files.path / "preprocessor_config.json").read_bytes())
        self._mean = torch.tensor(processor["image_mean"], device=get_device()) * 255
        self._std = torch.tensor(processor["image_std"], device=get_device()) * 255
        self._tokens_per_batch = 8192 if get_device().type == "cuda" else 400
        self.patch_size: int = model.config.vision_config.patch_size

    @torch.inference_mode()
    def embed_crops(
        self, crops: Sequence[Image.Image], weights: FloatArray | None = None
    ) -> NDArray[np.float32]:
        """For square crops of one size, a multiple of `patch_size`.

        `weights`, shaped (crop, row, column), weight the patches in the attention pooling.
        """
        tower, head = self._model.vision_model, self._model.vision_model.head
        positions = self._get_positions(crops[0].width // self.patch_size)
        count = len(positions)
        patch_weights = torch.ones(len(crops), count) if weights is None else torch.tensor(weights)
        biases = (patch_weights.flatten(1) + _MIN_WEIGHT).log().to(get_dtype())
        images = self._split_batches(torch.from_numpy(np.array(crops)), count)
        embeddings = []
        for batch, bias in zip(images, self._split_batches(biases, count), strict=True):
            pixels = ((batch - self._mean) / self._std).permute(0, 3, 1, 2).to(get_dtype())
            tokens = tower.embeddings.patch_embedding(pixels).flatten(2).mT + positions
            tokens = tower.encoder(inputs_embeds=tokens.contiguous()).last_hidden_state
            tokens = tower.post_layernorm(tokens)
            probe = head.probe.expand(len(tokens), -1, -1)
            pooled = head.attention(probe, tokens, tokens, key_padding_mask=bias)[0][:, 0]
            embeddings.append(pooled + head.mlp(head.layernorm(pooled)))
        return _normalize_embeddings(embeddings)[: len(crops)]

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        length = self._model.config.text_config.max_position_embeddings
        ids = AutoTokenizer.from_pretrained(self._files.path)(
            [text.lower() for text in texts],
            padding="max_length",
            truncation=True,
            max_length=length,
            return_tensors="pt",
        )["input_ids"]
        tower = self._model.text_model
        embeddings = [
            tower(input_ids=batch).pooler_output for batch in self._split_batches(ids, length)
        ]
        return (
            _normalize_embeddings(embeddings)[: len(texts)]
            * self._model.logit_scale.float().exp().item()
        )

    def _split_batches(self, items: Tensor, tokens_each: int) -> tuple[Tensor, ...]:
        """The last batch is padded: with a fixed shape, results do not depend on the batch."""
        size = max(1, self._tokens_per_batch // tokens_each)
        padding = items[:1].expand(-len(items) % size, *items.shape[1:])
        return torch.cat([items, padding]).to(get_device()).split(size)

    def _get_positions(self, size: int) -> Tensor:
        """Position embeddings for `size` x `size` patches.

        SigLIP uses a few edge positions, those with a large norm, as registers. With few patches
        these attract all attention, so they are excluded when the grid is pooled.
        """
        table = self._model.vision_model.embeddings.position_embedding.weight
        default_size = round(len(table) ** 0.5)
        if size == default_size:
            return table
        grid = table.float().T.reshape(-1, default_size, default_size)
        norms = grid.norm(dim=0, keepdim=True)
        weights = torch.where(norms < _REGISTER_NORM * norms.median(), 1.0, 1e-3)
        pooled = functional.adaptive_avg_pool2d(grid * weights, size)
        return (pooled / functional.adaptive_avg_pool2d(weights, size)).flatten(1).T.to(get_dtype())


load_siglip = cache_model("classifier")(Siglip)


def _normalize_embeddings(batches: list[Tensor]) -> NDArray[np.float32]:
    return functional.normalize(torch.cat(batches).float()).cpu().numpy()
