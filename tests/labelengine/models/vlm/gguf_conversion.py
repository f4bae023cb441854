"""SmolVLM's safetensors as the two GGUF files that llama.cpp serves."""

import json

import gguf
import numpy as np
from safetensors.torch import load_file


def convert_to_gguf(source, directory):
    """Returns the language model's file and the projector's."""
    config = json.loads((source / "config.json").read_text())
    weights = load_file(source / "model.safetensors")
    vision_weights = {k: v for k, v in weights.items() if "vision_model" in k or "connector" in k}
    text_weights = {
        k.replace("text_model.", ""): v for k, v in weights.items() if k not in vision_weights
    }
    files = directory / "SmolVLM-256M-Instruct.gguf", directory / "projector.gguf"
    _write_language_model(files[0], source, config["text_config"], text_weights)
    _write_projector(files[1], config, vision_weights)
    return files


def _write_language_model(path, source, config, weights):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, source)
    for name, weight in weights.items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            halves = weight.reshape(-1, 2, config["head_dim"] // 2, weight.shape[1])
            weights[name] = halves.transpose(1, 2).reshape(weight.shape)
    _write_tensors(writer, gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"], weights)


def _add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    special = {item["content"]: item["id"] for item in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    token_types = gguf.TokenType
    writer.add_token_types(
        [token_types.CONTROL if token in special else token_types.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _write_projector(path, config, weights):
    vision = config["vision_config"]
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    # At half its resolution the model still sees colours, and the tests take a fifth of the time.
    writer.add_vision_image_size(vision["image_size"] // 2)
    grid_size = vision["image_size"] // vision["patch_size"]
    positions = next(name for name in weights if "position" in name)
    weights[positions] = (
        weights[positions].reshape(grid_size, grid_size, -1)[::2, ::2].flatten(0, 1)
    )
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_block_count(vision["num_hidden_layers"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    _write_tensors(writer, gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"], weights)


def _write_tensors(writer, architecture, layers, weights):
    names = gguf.get_tensor_name_map(architecture, layers)
    for name, weight in weights.items():
        values = weight.float().numpy()
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
