"""The real Qwen2.5-VL classes and processor, with small random weights."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.models.vlm import VlmRequest, classify_crops, get_vlm_identity, load_vlm
from labelengine.settings import Settings

SPECIAL = [
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>",
    "<|image_pad|>", "<|video_pad|>",
]  # fmt: skip
CHAT = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)


def save_small_qwen(directory):
    import torch
    import transformers as hf
    from tokenizers.pre_tokenizers import ByteLevel

    ids = {token: index for index, token in enumerate([*sorted(ByteLevel.alphabet()), *SPECIAL])}
    tokenizer = hf.Qwen2Tokenizer(vocab=ids, merges=[], extra_special_tokens=SPECIAL[1:])
    images, videos = hf.Qwen2VLImageProcessor(), hf.Qwen2VLVideoProcessor()
    hf.Qwen2_5_VLProcessor(images, tokenizer, videos, chat_template=CHAT).save_pretrained(directory)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.3}
    text = {"vocab_size": len(ids), "num_hidden_layers": 2, "num_attention_heads": 2}
    text |= {"num_key_value_heads": 1, "bos_token_id": None, "eos_token_id": ids["<|im_end|>"]}
    text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 3, 3]}
    vision = {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "fullatt_block_indexes": [1]}
    config = hf.Qwen2_5_VLConfig(
        text_config=sizes | text,
        vision_config=sizes | vision,
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
    )
    torch.manual_seed(0)
    model = hf.Qwen2_5_VLForConditionalGeneration(config)
    # The published checkpoints sample, which must be disabled.
    model.generation_config.update(do_sample=True, temperature=2.0, repetition_penalty=1.05)
    model.generation_config.pad_token_id = ids["<|endoftext|>"]
    model.save_pretrained(directory)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    directory = tmp_path_factory.mktemp("qwen")
    save_small_qwen(directory)
    settings = Settings(models={"namer": str(directory), "captioner": str(directory)})
    model = load_vlm(settings, "namer")
    assert model is load_vlm(settings, "captioner")
    assert model.id == get_vlm_identity(settings, "namer")[0] == directory.name
    model.model.float()  # bfloat16, where the processor has it, rounds by batch shape
    return model


def make_noise(width, height, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return Image.fromarray(pixels)


def make_request(image, text, preamble=""):
    """Random weights never emit EOS, so generation is stopped after 6 characters."""
    return VlmRequest(image, text, preamble, max_tokens=40, should_stop=lambda text: len(text) >= 6)


def generate_all(qwen, requests):
    return list(qwen.generate(requests))


def assert_same(responses, expected):
    assert [response.text for response in responses] == [response.text for response in expected]
    probabilities = [response.probability for response in expected]
    assert [response.probability for response in responses] == pytest.approx(
        probabilities, rel=0.01
    )


def test_padded_batches_equal_single_requests(qwen):
    requests = [
        make_request(make_noise(224, 224), "Name it."),
        make_request(make_noise(500, 300), "A much longer question about a larger image."),
        make_request(make_noise(9, 30), "?", preamble="Look."),
    ]
    mask = qwen.prepare_inputs(requests)["attention_mask"]
    assert mask[:, -1].all() and not mask[0, 0]
    alone = [generate_all(qwen, [item])[0] for item in requests]
    assert len({response.text for response in alone}) == 3
    assert_same(generate_all(qwen, requests), alone)
    assert_same(generate_all(qwen, requests[::-1]), alone[::-1])


def test_a_shared_preamble_changes_no_response(qwen):
    requests = [
        make_request(make_noise(224, 224, seed), "What?", "Name the object.") for seed in range(3)
    ]
    # A row of another length makes the batch padded, so that nothing is shared.
    unshared = generate_all(qwen, [*requests, replace(requests[0], text="What is it?")])[:3]
    assert len({response.text for response in unshared}) == 3
    lengths = []
    hook = (
        qwen.model.get_decoder()
        .layers[0]
        .register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].shape[1]))
    )
    for _ in range(2):
        assert_same(generate_all(qwen, requests), unshared)
    hook.remove()
    total_length = qwen.prepare_inputs(requests)["input_ids"].shape[1]
    preamble, suffix, second_suffix = [length for length in lengths if length > 1]
    assert (preamble + suffix, second_suffix) == (total_length, suffix)


@pytest.mark.parametrize(
    "size", [(1, 1), (8, 8), (332, 27), (31, 639), (4000, 3), (0, 5), (3840, 2160)]
)
def test_tiny_thin_and_huge_images_fit_the_processor(qwen, size):
    grid = qwen.prepare_inputs([VlmRequest(Image.new("RGB", size), "?")])["image_grid_thw"]
    assert 64 <= grid.prod() // 4 <= 1280


def test_a_response_that_reaches_max_tokens_is_rejected(qwen):
    assert (
        generate_all(qwen, [VlmRequest(make_noise(50, 50), "?", max_tokens=3)])[0].ending == "cut"
    )
    assert classify_crops(qwen, [make_noise(50, 50)], None) == [(None, 0.0)]


def test_a_class_name_cannot_become_a_control_token(qwen):
    assert classify_crops(qwen, [make_noise(50, 50)], ["<|image_pad|>", "<|im_end|>"]) == [
        (None, 0.0)
    ]


def test_a_directory_without_a_model_is_rejected(tmp_path):
    with pytest.raises(LabelEngineError, match="does not load as a vision-language model"):
        load_vlm(Settings(models={"namer": str(tmp_path)}), "namer")


@pytest.mark.parametrize(
    "suffix",
    [
        "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",  # hybrid
        "{{ '<think>\n' }}",  # always thinks
    ],
)
def test_a_thinking_template_is_closed_before_generation(qwen, suffix, monkeypatch):
    monkeypatch.setattr(qwen.processor, "chat_template", CHAT + suffix)
    prompt = qwen.build_prompt(VlmRequest(make_noise(50, 50), "?"))
    assert prompt.endswith("assistant\n<think>\n\n</think>\n\n")


def test_a_model_that_still_thinks_is_rejected(qwen, monkeypatch):
    import torch

    thought = qwen.tokenizer(["<think>The image"], return_tensors="pt")["input_ids"]
    monkeypatch.setattr(qwen.model, "generate", lambda **k: torch.cat([k["input_ids"], thought], 1))
    with pytest.raises(LabelEngineError, match="thinking model"):
        classify_crops(qwen, [make_noise(50, 50)], None)
