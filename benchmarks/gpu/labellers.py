"""Memory and throughput of SAM ViT-H and Qwen2.5-VL-7B, at their real sizes with random weights."""

import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.gpu.detectors import draw_scene
from benchmarks.harness import Metrics

SPECIAL_TOKENS = [
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>",
    "<|image_pad|>", "<|video_pad|>",
]  # fmt: skip
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)


def time_warm_call(function: Callable[[], object]) -> float:
    function()
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def check_sam(directory: Path, tiny: bool) -> Metrics:
    import torch
    from transformers import SamConfig, SamModel

    from labelengine.labelling.proposers.grid import propose_from_grid
    from labelengine.labelling.proposers.seeded import propose_from_seeds
    from labelengine.models.hub import locate_model
    from labelengine.models.runtime import get_device
    from labelengine.settings.labelling import ProposalSettings

    vision = {"hidden_size": 1280, "num_hidden_layers": 32, "num_attention_heads": 16}
    vision |= {"global_attn_indexes": [7, 15, 23, 31], "initializer_range": 0.02}
    if tiny:
        vision |= {"hidden_size": 32, "num_hidden_layers": 1, "global_attn_indexes": []}
    with torch.device(get_device()):
        SamModel(SamConfig(vision_config=vision)).save_pretrained(directory / "sam")
    reset_peak_memory()
    files = locate_model(str(directory / "sam"))
    image = draw_scene(0, 1920)[0].crop((0, 0, 64, 64) if tiny else (0, 0, 1920, 1080))
    # segment-anything builds only the three released sizes.
    proposers = {"seeded": propose_from_seeds} | ({} if tiny else {"grid": propose_from_grid})
    return {
        f"{name}_seconds_per_image": time_warm_call(
            lambda propose=propose: propose(image, files, ProposalSettings(), 400)
        )
        for name, propose in proposers.items()
    }


def save_random_qwen(directory: Path, tiny: bool) -> None:
    """With a byte-level tokenizer, so a prompt has about four times its real token count."""
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    from labelengine.models.runtime import get_device, get_dtype

    tokens = [*sorted(ByteLevel.alphabet()), *SPECIAL_TOKENS]
    ids = {token: index for index, token in enumerate(tokens)}
    transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        transformers.Qwen2Tokenizer(vocab=ids, merges=[], extra_special_tokens=SPECIAL_TOKENS[1:]),
        transformers.Qwen2VLVideoProcessor(),
        chat_template=CHAT_TEMPLATE,
    ).save_pretrained(directory)
    text = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
    text |= {"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064}
    text |= {"bos_token_id": None, "eos_token_id": ids["<|im_end|>"]}
    text["rope_parameters"] = {"rope_type": "default", "mrope_section": [16, 24, 24]}
    vision = {"hidden_size": 1280, "intermediate_size": 3420, "depth": 32, "num_heads": 16}
    if tiny:
        text |= {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 1}
        text |= {"num_attention_heads": 1, "num_key_value_heads": 1, "vocab_size": 512}
        vision = {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2}
    config = transformers.Qwen2_5_VLConfig(
        text_config=text,
        vision_config=vision | {"out_hidden_size": text["hidden_size"]},
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
    )
    with torch.device(get_device()):
        model = transformers.AutoModelForImageTextToText.from_config(config, dtype=get_dtype())
    model.generation_config.pad_token_id = ids["<|endoftext|>"]
    model.save_pretrained(directory)


def check_qwen(directory: Path, tiny: bool) -> Metrics:
    """Random weights never stop early, so every response runs to its token limit."""
    from labelengine.models.hub import ModelFiles
    from labelengine.models.vlm.base import VlmRequest
    from labelengine.models.vlm.classification import classify_crops
    from labelengine.models.vlm.local import LocalVlm

    save_random_qwen(directory / "qwen", tiny)
    reset_peak_memory()
    vlm = LocalVlm(ModelFiles("qwen", "random", directory / "qwen"))
    crops = [draw_scene(seed, 96)[0] for seed in range(2 if tiny else 128)]
    image = draw_scene(0, 64 if tiny else 1024)[0]
    requests = [VlmRequest(image, "Describe it.", max_tokens=4 if tiny else 96)] * (len(crops) // 2)
    crop_seconds = time_warm_call(lambda: classify_crops(vlm, crops, None))
    start_time = time.perf_counter()
    assert len(list(vlm.generate(requests))) == len(requests)
    return {
        "billion_parameters": sum(item.numel() for item in vlm.model.parameters()) / 1e9,
        "crops_per_second": len(crops) / crop_seconds,
        "captions_per_second": len(requests) / (time.perf_counter() - start_time),
    }


def reset_peak_memory() -> None:
    import gc

    import torch

    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


CHECKS = {"sam": check_sam, "qwen": check_qwen}
