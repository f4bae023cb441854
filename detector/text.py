"""Prompt embeddings from a frozen CLIP text encoder, cached on disk."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from itertools import batched

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from detector.settings.training import normalize_prompt
from labelengine.errors import LabelEngineError
from labelengine.models.hub import ModelFiles, locate_model
from labelengine.storage import compute_digest, get_cache_directory, write_atomically

_CONFIG_FILE = "open_clip_config.json"
_WEIGHTS_FILE = "open_clip_model.safetensors"
_BATCH_SIZE = 128


def embed(encoder: str, texts: Sequence[str]) -> Tensor:
    """One row per text, not normalised."""
    model = locate_model(encoder)
    # The stored vectors end in a checksum, so a damaged file is a cache miss.
    directory = get_cache_directory() / "text_embeddings" / compute_digest(model.identity)
    files = {text: directory / compute_digest(text) for text in map(normalize_prompt, texts)}
    vectors = {}
    for text, file in files.items():
        content = file.read_bytes() if file.exists() else b""
        if content[-32:] == hashlib.sha256(content[:-32]).digest():
            vectors[text] = np.frombuffer(content[:-32], np.float32)
    missing = sorted(files.keys() - vectors.keys(), key=lambda text: (len(text), text))
    for batch in batched(missing, _BATCH_SIZE):
        for text, vector in zip(batch, _load_text_encoder(model)(batch).numpy(), strict=True):
            vectors[text] = vector
            write_atomically(files[text], vector.tobytes() + hashlib.sha256(vector).digest())
    return torch.from_numpy(np.stack([vectors[normalize_prompt(text)] for text in texts]))


@functools.lru_cache(maxsize=1)
def _load_text_encoder(files: ModelFiles) -> Callable[[Sequence[str]], Tensor]:
    """Loads only the text encoder's tensors, which are under half of the file."""
    directory = files.path
    if not ((directory / _CONFIG_FILE).is_file() and (directory / _WEIGHTS_FILE).is_file()):
        raise LabelEngineError(
            f"{directory} lacks {_CONFIG_FILE} or {_WEIGHTS_FILE}. "
            "Set text_encoder to an OpenCLIP model."
        )
    import open_clip

    config = json.loads((directory / _CONFIG_FILE).read_bytes())["model_cfg"]
    model = open_clip.model._build_text_tower(
        config["embed_dim"], config["text_cfg"], config.get("quick_gelu", False)
    ).eval()
    with safe_open(directory / _WEIGHTS_FILE, "pt") as file:
        prefix = "" if "ln_final.weight" in file.keys() else "text."  # noqa: SIM118
        model.load_state_dict({key: file.get_tensor(prefix + key) for key in model.state_dict()})
    tokenizer = open_clip.get_tokenizer(f"local-dir:{directory}")
    is_causal = model.attn_mask is not None and model.pool_type == "argmax"

    @torch.no_grad()
    def encode(texts: Sequence[str]) -> Tensor:
        tokens = tokenizer(list(texts))
        if is_causal:  # padding does not affect the output, and is most of the 77 tokens
            tokens = tokens[:, : int(tokens.argmax(dim=1).max()) + 1]
        return model(tokens)

    return encode
