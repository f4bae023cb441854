"""Tiling, and transformers' real detector classes with small random weights."""

import string
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

from labelengine.core.boxes import compute_containment
from labelengine.labelling.proposers import create_proposers
from labelengine.labelling.proposers.detector import get_views
from labelengine.models.detector import load_detector
from labelengine.models.hub import locate_model
from labelengine.settings import Settings
from tests.support.builds import make_image

ENCODER = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
SWIN = {
    "embed_dim": 8,
    "depths": [1] * 4,
    "num_heads": [1] * 4,
    "out_indices": [2, 3, 4],
    "window_size": 2,
    "image_size": 64,
}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 10}
SQUARE = {"height": 64, "width": 64}
PROMPTS = ["kiang", "st. bernard"]


def make_clip_tokenizer():
    alphabet = sorted(ByteLevel.alphabet())
    tokens = [*alphabet, *(f"{c}</w>" for c in alphabet), "<|startoftext|>", "<|endoftext|>"]
    return hf.CLIPTokenizer(
        vocab={t: i for i, t in enumerate(tokens)}, merges=[], model_max_length=16
    )


def make_owlv2():
    vision = ENCODER | {"image_size": 64, "patch_size": 16}
    config = hf.Owlv2Config(
        text_config=ENCODER | {"vocab_size": 514}, vision_config=vision, projection_dim=32
    )
    processor = hf.Owlv2Processor(hf.Owlv2ImageProcessor(size=SQUARE), make_clip_tokenizer())
    return hf.Owlv2ForObjectDetection(config), processor


def make_grounding_dino():
    letters = [prefix + c for prefix in ("", "##") for c in string.ascii_lowercase]
    # The model has BERT's ids of the special tokens built in.
    special = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    tokens = special | dict(enumerate(letters, 200))
    tokenizer = hf.BertTokenizer(vocab={tokens.get(i, f"[{i}]"): i for i in range(1030)})
    config = hf.GroundingDinoConfig(
        backbone_config=hf.SwinConfig(**SWIN), text_config=ENCODER | {"vocab_size": 1030}, **DECODER
    )
    images = hf.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 256})
    return hf.GroundingDinoForObjectDetection(config), hf.GroundingDinoProcessor(images, tokenizer)


def make_omdet_turbo():
    text = ENCODER | {"model_type": "clip_text_model", "vocab_size": 514, "projection_dim": 32}
    config = hf.OmDetTurboConfig(
        text_config=text,
        image_size=64,
        num_queries=10,
        text_projection_in_dim=32,
        class_embed_dim=32,
        text_projection_out_dim=32,
        decoder_num_layers=1,
    )
    images = hf.DetrImageProcessor(size=SQUARE, do_pad=False)
    return hf.OmDetTurboForObjectDetection(config), hf.OmDetTurboProcessor(
        images, make_clip_tokenizer()
    )


def make_rt_detr():
    backbone = hf.RTDetrResNetConfig(
        hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = hf.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16, 32, 64],
        num_queries=10,
        decoder_layers=1,
        id2label=dict(enumerate(PROMPTS)),
    )
    return hf.RTDetrForObjectDetection(config), hf.RTDetrImageProcessor(size=SQUARE)


@pytest.mark.parametrize(
    "make_model", [make_owlv2, make_grounding_dino, make_omdet_turbo, make_rt_detr]
)
def test_boxes_and_scores_equal_those_of_the_stock_post_processing(make_model, tmp_path):
    torch.manual_seed(0)
    model, processor = make_model()
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    image, detector = make_image(0, (96, 64)), load_detector(locate_model(str(tmp_path)))
    outputs = []
    detector._model.register_forward_hook(lambda _, __, output: outputs.append(output))
    boxes, scores, names = detector.detect_objects(image, PROMPTS)
    assert names == PROMPTS and scores.shape == (len(boxes), 2)

    options = {"threshold": -1, "target_sizes": [(64, 96)]}
    if make_model is make_rt_detr:
        [expected] = processor.post_process_object_detection(outputs[0], **options)
    else:
        [expected] = processor.post_process_grounded_object_detection(outputs[0], **options)
    expected_boxes = expected["boxes"].numpy().clip(0, (96, 64, 96, 64))
    distances = abs(expected_boxes[:, None] - boxes * (96, 64, 96, 64)).max(axis=2)
    assert distances.min(axis=1).max() < 0.01
    if make_model is make_grounding_dino:  # [CLS] k i a n g . s t b e r n a r d . [SEP]
        tokens = outputs[0].logits[0].sigmoid().numpy()
        np.testing.assert_allclose(
            scores.T, [tokens[:, 1:6].mean(1), tokens[:, 7:16].mean(1)], atol=1e-5
        )
    else:
        assert scores.max() == pytest.approx(expected["scores"].max().item(), abs=1e-5)

    [proposer] = create_proposers(Settings(models={"proposer": "none", "detector": str(tmp_path)}))
    uses_prompts = proposer.get_cache_key(PROMPTS) != proposer.get_cache_key(["car"])
    assert uses_prompts == proposer.is_general_purpose == (make_model is not make_rt_detr)


@given(st.integers(1, 30_000), st.integers(1, 30_000), st.floats(0, 1), st.floats(0, 1))
def test_a_small_object_lies_inside_some_tile(width, height, x, y):
    views = get_views(width, height, 2.8)
    tiles = list(views)[1:] or list(views)
    size = min(90 / views[tiles[0]], width, height)
    left, top = x * (width - size), y * (height - size)
    assert compute_containment((left, top, left + size, top + size), tiles).max() > 0.999
    assert len(tiles) < 150


def test_tile_boxes_are_mapped_to_the_image_and_truncated_ones_dropped(monkeypatch):
    def detect_white(image, prompts):
        box = image.point(lambda value: 255 * (value > 127)).getbbox()
        boxes = np.reshape(box or (), (-1, 4)) / np.tile(image.size, 2)
        return boxes, np.full((len(boxes), 1), 0.9), ["car"]

    detector = SimpleNamespace(detect_objects=detect_white)
    monkeypatch.setattr("labelengine.models.detector.load_detector", lambda _: detector)
    image, box = Image.new("RGB", (1920, 1080)), (520, 500, 580, 530)  # crosses the edge of a tile
    image.paste("white", box)
    [proposals] = create_proposers(Settings(), detectors_only=True)[0].propose_boxes([image], ())
    np.testing.assert_allclose([proposal.box for proposal in proposals], [box] * 2, atol=2)
