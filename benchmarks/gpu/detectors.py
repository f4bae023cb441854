"""Trains, interrupts and resumes both detector families, and compares bfloat16 with float32."""

import json
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.harness import Metrics

COLOURS = {"car": "red", "boat": "blue"}
TINY_RT_OVAD = {"backbone": "test_resnet", "width": 64, "decoder_layers": 1, "queries": 20}
MIN_RECALL = 0.8


def save_random_text_encoder(directory: Path) -> str:
    import torch
    from open_clip.transformer import TextTransformer
    from safetensors.torch import save_file

    directory.mkdir()
    sizes = {"width": 64, "heads": 2, "layers": 1}
    torch.manual_seed(0)
    weights = TextTransformer(**sizes, output_dim=512).state_dict()
    save_file(weights, directory / "open_clip_model.safetensors")
    config = {"model_cfg": {"embed_dim": 512, "text_cfg": sizes}}
    (directory / "open_clip_config.json").write_text(json.dumps(config))
    return str(directory)


def draw_scene(seed: int, size: int) -> tuple[Image.Image, list[tuple[tuple[int, ...], str]]]:
    """Noise with one rectangle in each quadrant, whose colour gives its class."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(90, 160, (size, size, 3), np.uint8))
    objects = []
    for corner in np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * size // 2:
        start = corner + rng.integers(0, size // 4, 2)
        box = (*start.tolist(), *(start + rng.integers(size // 10, size // 4, 2)).tolist())
        label = str(rng.choice(list(COLOURS)))
        ImageDraw.Draw(image).rectangle(box, COLOURS[label])
        objects.append((box, label))
    return image, objects


def measure_recall(run: Path, size: int) -> float:
    """Of the objects in unseen scenes, among each image's eight best detections."""
    from detector import Detector
    from labelengine.core.boxes import compute_ious

    detector, matches = Detector(run, list(COLOURS)), []
    for seed in range(1000, 1016):
        image, objects = draw_scene(seed, size)
        detections = detector.detect(image, threshold=0.001)[:8]
        for box, label in objects:
            overlaps = compute_ious([box], detections.boxes)[0] >= 0.5
            matches.append((overlaps & (np.array(detections.labels) == label)).any())
    return float(np.mean(matches))


def interrupt_after(checkpoint: Path) -> None:
    while not checkpoint.exists():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGTERM)


def check_training(model: str, directory: Path, tiny: bool) -> Metrics:
    from detector import train
    from tests.detector.corpora import make_row, write_corpus

    size = 64 if tiny else 256
    scenes = (draw_scene(seed, size) for seed in range(4 if tiny else 256))
    rows = [
        make_row(f"{index}.png", objects, image=image, complete_for=sorted(COLOURS))
        for index, (image, objects) in enumerate(scenes)
    ]
    corpus = write_corpus(directory / "corpus", rows)
    settings: dict[str, Any] = {
        "text_encoder": save_random_text_encoder(directory / "encoder"),
        "steps": 4 if tiny else 250,
        "batch_size": 2 if tiny else 16,
        "image_size": size,
        "prompts.closed_set": True,
        "augment": {"colour": 0, "multi_scale": 0, "zoom_out": 0, "iou_crop": 0},
        "optimiser": {"name": "adamw", "lr": 1e-3 if model == "cage-s" else 3e-4, "ema": 0.9},
        "machine.workers": 0 if tiny else 4,
    }
    if model == "rt-ovad":
        settings["optimiser"] |= {"backbone_lr": 1}
        settings["rt_ovad"] = {"backbone_weights": None} | (TINY_RT_OVAD if tiny else {})

    run = directory / "bfloat16"
    threading.Thread(target=interrupt_after, args=(run / "checkpoint.pt",), daemon=True).start()
    try:
        train(corpus, model, out=run, settings=settings | {"machine.save_minutes": 0})
    except SystemExit:
        assert (run / "checkpoint.pt").exists(), "the interrupted run saved no checkpoint"
    else:
        raise AssertionError("SIGTERM did not interrupt the run")

    metrics = {}
    for precision in ("bfloat16", "float32"):
        start_time = time.monotonic()
        override = {"machine.mixed_precision": precision == "bfloat16"}
        train(corpus, model, out=directory / precision, settings=settings | override)
        metrics[f"{precision}_seconds"] = time.monotonic() - start_time
        metrics[f"{precision}_recall"] = measure_recall(directory / precision, size)
    recall = min(metrics["bfloat16_recall"], metrics["float32_recall"])
    assert tiny or recall >= MIN_RECALL, f"recall is below {MIN_RECALL}: {metrics}"
    return metrics


CHECKS = {model: partial(check_training, model) for model in ("cage-s", "rt-ovad")}
