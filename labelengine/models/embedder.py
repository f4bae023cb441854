"""Whole-frame embeddings from DINOv2, for detecting redundant frames."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from labelengine.models.hub import ModelFiles
from labelengine.models.runtime import cache_model, get_device, get_dtype, silence_transformers

_CPU_BATCH_SIZE = 8  # larger batches are a fifth slower on a CPU


class ImageEmbedder:
    def __init__(self, files: ModelFiles) -> None:
        silence_transformers()
        model = AutoModel.from_pretrained(files.path, dtype=get_dtype(), use_safetensors=True)
        self._model = model.to(get_device()).eval()
        # Importing the image processors takes seconds, and only two values are needed.
        processor = json.loads((files.path / "preprocessor_config.json").read_bytes())
        self._mean = torch.tensor(processor["image_mean"], device=get_device()).view(3, 1, 1) * 255
        self._std = torch.tensor(processor["image_std"], device=get_device()).view(3, 1, 1) * 255

    @torch.inference_mode()
    def embed_frames(self, frames: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """Returns the normalized class tokens of RGB frames of equal size."""
        pixels = torch.from_numpy(np.stack(frames)).to(get_device()).permute(0, 3, 1, 2)
        pixels = ((pixels - self._mean) / self._std).to(get_dtype())
        batches = pixels.split(_CPU_BATCH_SIZE) if pixels.is_cpu else [pixels]
        tokens = torch.cat([self._model(pixel_values=b).last_hidden_state[:, 0] for b in batches])
        return torch.nn.functional.normalize(tokens.float()).cpu().numpy()


load_embedder = cache_model("embedder")(ImageEmbedder)
