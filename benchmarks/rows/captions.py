"""Classification and captioning with SmolVLM, against one stock transformers call per item.

Both candidates get the same prompts. Times are per item, without loading the model. By default the
stock processor splits an image into up to 17 crops; the baseline disables that, to be faster.
"""

import pickle
import random
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml
from PIL import Image

from benchmarks.harness import (
    DATA_DIRECTORY,
    ROOT,
    Benchmark,
    Candidate,
    Metrics,
    Timer,
    run_labelengine,
)
from labelengine.captions.annotations import AnnotationSummary
from labelengine.captions.captioner import CaptionAttempt, caption_rows
from labelengine.corpus.index import read_index
from labelengine.corpus.rows import Row
from labelengine.corpus.shards import read_shard
from labelengine.imaging.decoding import load_image
from labelengine.labelling.crops import crop_square
from labelengine.models.hub import locate_model
from labelengine.models.vlm import VlmRequest, VlmResponse, classify_crops, load_vlm
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.vocabulary import Vocabulary

CLASSES = ["person", "car", "bicycle"]
CROPS_PER_CLASS = 2
IMAGE_COUNT = 6
MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SETTINGS = Settings(models={"captioner": MODEL})
RECIPE = {
    "sources": [str(ROOT / "examples/training/sources/cats.yaml"), "aeroscapes"],
    "settings": {"dedup.enabled": False, "relabel.enabled": False, "captions.count": 0},
}


def prepare_items(directory: Path) -> None:
    """Images with one or two classes, the only ones that SmolVLM captions, and true boxes."""
    (directory / "recipe.yaml").write_text(yaml.safe_dump(RECIPE))
    corpus = directory / "corpus"
    run_labelengine(
        "build", directory / "recipe.yaml", "--data-root", DATA_DIRECTORY, "--out", corpus
    )
    shards = [shard for shard in read_index(corpus).shards if shard.dataset == "uavde"]
    rows = [row for s in shards for row in read_shard(corpus, s)]
    random.Random(0).shuffle(rows)
    crops = []
    for label in CLASSES:
        boxes = ((row, item.bbox) for row in rows for item in row.objects if item.label == label)
        for row, box in random.Random(0).sample(list(boxes), CROPS_PER_CLASS):
            crops.append((crop_square(load_image(row.image.bytes), box, 224, 1.5), label))
    images = [row for row in rows if 0 < len({item.label for item in row.objects}) <= 2][
        :IMAGE_COUNT
    ]
    (directory / "items").write_bytes(pickle.dumps((crops, images)))


def load_items(directory: Path) -> tuple[list[tuple[Image.Image, str]], list[Row]]:
    return pickle.loads((directory / "items").read_bytes())


class StockVlm:
    id = MODEL

    def __init__(self) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        from labelengine.models.runtime import get_device, get_dtype

        path = locate_model(MODEL).path
        self.processor = AutoProcessor.from_pretrained(path, do_image_splitting=False)
        self.model = AutoModelForImageTextToText.from_pretrained(path, dtype=get_dtype()).to(
            get_device()
        )

    def generate(self, requests):
        return map(self._generate_response, requests)

    def _generate_response(self, request: VlmRequest) -> VlmResponse:
        content = [{"type": "text", "text": request.preamble}] if request.preamble else []
        content += [{"type": "image"}, {"type": "text", "text": request.text}]
        messages = [{"role": "user", "content": content}]
        prompt = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = self.processor(
            text=f"{prompt} {request.prefill}", images=[request.image], return_tensors="pt"
        ).to(self.model.device, self.model.dtype)
        output = self.model.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)
        new_tokens = output[0, inputs["input_ids"].shape[1] :]
        sentence, stop, _ = self.processor.decode(new_tokens, skip_special_tokens=True).partition(
            "."
        )
        return VlmResponse(request.prefill + sentence + stop, 1.0, "whole" if stop else "cut")


def load_engine_vlm():
    return load_vlm(SETTINGS, "captioner")


def classify_boxes(load_model: Callable, directory: Path, timer: Timer) -> Metrics:
    vlm, (crops, _) = load_model(), load_items(directory)
    with timer:
        names = classify_crops(vlm, [crop for crop, _ in crops], CLASSES)
    timer.seconds[-1] /= len(crops)
    correct_count = sum(name == label for (name, _), (_, label) in zip(names, crops, strict=True))
    return {"correct": correct_count, "total": len(crops)}


def caption_with_engine(directory: Path, timer: Timer) -> Metrics:
    load_engine_vlm()
    (_, rows), seed = load_items(directory), Vocabulary.load_seed()
    with tempfile.TemporaryDirectory() as work, timer:
        captioned = caption_rows(rows, StageContext(directory, Path(work), SETTINGS), seed)
    timer.seconds[-1] /= len(rows)
    return {"correct": sum(row.caption_by == MODEL for row in captioned), "total": len(rows)}


def caption_with_stock(directory: Path, timer: Timer) -> Metrics:
    vlm, seed = StockVlm(), Vocabulary.load_seed()
    attempts = [
        CaptionAttempt(row, AnnotationSummary(row, seed), True) for row in load_items(directory)[1]
    ]
    with timer:
        for attempt in attempts:
            attempt.apply_response(next(vlm.generate([attempt.create_request()])), MODEL)
    timer.seconds[-1] /= len(attempts)
    return {
        "correct": sum(attempt.result is not None for attempt in attempts),
        "total": len(attempts),
    }


def check_accuracy(metric_name: str, metrics: dict[str, Metrics]) -> str:
    summary = f"{metric_name}: " + ", ".join(
        f"{k} {m['correct']} of {m['total']}" for k, m in metrics.items()
    )
    assert metrics["ours"]["correct"] >= metrics["stock"]["correct"], summary
    return f"{summary}."


STOCK = "transformers, one 512 px view, the same precision"
ROWS = [
    Benchmark(
        "naming",
        f"Naming with SmolVLM-256M, per crop ({CROPS_PER_CLASS * len(CLASSES)} true boxes)",
        {
            "ours": Candidate(
                "Ours: batched, shared preamble, 512 px, PyTorch",
                partial(classify_boxes, load_engine_vlm),
            ),
            "stock": Candidate(STOCK, partial(classify_boxes, StockVlm), 2),
        },
        partial(check_accuracy, "Correct classes"),
        prepare_items,
        needs_data=True,
    ),
    Benchmark(
        "captioning",
        f"Captioning with SmolVLM-256M, per image ({IMAGE_COUNT} images)",
        {
            "ours": Candidate("Ours: batched, 384 px, PyTorch", caption_with_engine),
            "stock": Candidate(STOCK, caption_with_stock, 2),
        },
        partial(check_accuracy, "Model captions that pass the check"),
        prepare_items,
        needs_data=True,
    ),
]
