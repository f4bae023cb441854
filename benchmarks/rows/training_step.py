"""One optimiser step from random weights: forward, loss, backward, clipping and SGD.

Both get the same pixels, VisDrone's boxes and 80 random text vectors. Ours also updates its
averaged weights. On a GPU both use mixed precision.
"""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import iterate_visdrone_boxes
from labelengine.imaging.decoding import load_image
from labelengine.models import runtime

IMAGE_SIZE, PROMPTS, STEPS = 640, 80, 5
DEVICE = runtime.get_device()
BATCH = 32 if DEVICE.type == "cuda" else 2
LR, CLIP = 0.002, 10


def make_inputs() -> tuple[np.ndarray, list[np.ndarray], Tensor]:
    """Pixels, each image's rows of class, centre and size, and the text."""
    files = sorted((DATA_DIRECTORY / "au-air/images").iterdir())[:BATCH]
    pixels = np.stack([load_image(file).resize((IMAGE_SIZE, IMAGE_SIZE)) for file in files])
    rows = [np.array(boxes, np.float32) for boxes in islice(iterate_visdrone_boxes(), BATCH)]
    torch.manual_seed(0)
    return pixels, rows, nn.functional.normalize(torch.randn(PROMPTS, 512))


def measure(step: Callable[[], Tensor], network: nn.Module, timer: Timer) -> Metrics:
    losses = [float(step())]
    for _ in range(STEPS):
        with timer:
            losses.append(float(step()))
    return {"losses": losses, "parameters": sum(item.numel() for item in network.parameters())}


def run_product(model: str, timer: Timer) -> Metrics:
    from detector.data.batch import NEGATIVE, POSITIVE, TrainingSample, collate_samples
    from detector.models import build_network, precision
    from detector.settings.training import resolve_train_settings
    from detector.training.distributed import DistributedContext
    from detector.training.optimiser import ModelEma, Schedule
    from detector.training.step import TrainingStep

    pixels, rows, text = make_inputs()
    prompts = np.arange(PROMPTS)
    background = (
        np.array([[0, 0, IMAGE_SIZE, IMAGE_SIZE]], np.float32),
        np.ones((1, PROMPTS), np.float32),
    )
    samples = []
    for image, image_rows in zip(pixels, rows, strict=True):
        boxes = box_convert(
            torch.from_numpy(image_rows[:, 1:]) * IMAGE_SIZE, "cxcywh", "xyxy"
        ).numpy()
        roles = np.where(image_rows[:, :1] == prompts, POSITIVE, NEGATIVE).astype(np.int8)
        samples.append(TrainingSample([], image, prompts, boxes, roles, *background))
    batch = collate_samples(samples)

    precision.configure_backend(DEVICE)
    optimiser = {"name": "sgd", "lr": LR, "clip": CLIP}
    settings = resolve_train_settings({"model": model, "batch_size": BATCH, "optimiser": optimiser})
    network = build_network(settings, text.shape[1], pretrained=False).to(DEVICE).train()
    schedule = Schedule(network, settings, steps=1, row_count=BATCH, label_count=PROMPTS)
    schedule.prepare_step(0)
    ema = ModelEma(network, settings.optimiser.ema)
    training_step = TrainingStep(network, text, settings, DistributedContext(0, 1, DEVICE))

    def step() -> Tensor:
        losses = training_step.backward([batch])
        nn.utils.clip_grad_norm_(network.parameters(), CLIP)
        schedule.optimiser.step()
        schedule.optimiser.zero_grad()
        ema.update(1)
        return torch.stack([*losses.values()]).sum()

    return measure(step, network, timer)


def run_ultralytics(directory: Path, timer: Timer) -> Metrics:
    os.environ |= {
        "YOLO_CONFIG_DIR": str(directory),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
    }
    from ultralytics import YOLOWorld, settings
    from ultralytics.cfg import get_cfg

    settings.update({"sync": False})
    pixels, rows, text = make_inputs()
    network = YOLOWorld("yolov8s-worldv2.yaml").model.to(DEVICE).train()
    network.args = get_cfg()
    optimiser = torch.optim.SGD(network.parameters(), LR, momentum=0.9, nesterov=True)
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()
    objects = torch.from_numpy(np.vstack(rows))
    image_indices = torch.repeat_interleave(
        torch.tensor([len(image_rows) for image_rows in rows])
    ).float()
    batch = {"batch_idx": image_indices, "cls": objects[:, :1], "bboxes": objects[:, 1:]}
    batch["txt_feats"] = text.repeat(BATCH, 1, 1).to(DEVICE)

    def step() -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda"):
            loss = network.loss(batch | {"img": images.to(DEVICE) / 255})[0].sum()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), CLIP)
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach() / BATCH

    return measure(step, network, timer)


def check_results(metrics: dict[str, Metrics]) -> str:
    parameter_count, peer = (
        metrics["yolo-world-s"]["parameters"],
        metrics["ultralytics"]["parameters"],
    )
    assert parameter_count == peer, (
        f"our YOLO-World has {parameter_count:,} parameters, and the peer's {peer:,}"
    )
    loss_ranges = {
        candidate: (item["losses"][0], item["losses"][-1]) for candidate, item in metrics.items()
    }
    assert all(last < first for first, last in loss_ranges.values()), (
        f"a loss did not fall: {loss_ranges}"
    )
    summary = ", ".join(
        f"{candidate} {first:.1f} to {last:.1f}" for candidate, (first, last) in loss_ranges.items()
    )
    return f"Both YOLO-Worlds have {parameter_count:,} parameters. Every loss falls: {summary}."


PRECISION = str(runtime.get_dtype()).removeprefix("torch.")
ROW = Benchmark(
    "training-step",
    f"A training step: {BATCH} images of {IMAGE_SIZE} px, {PROMPTS} prompts, on the {DEVICE.type}",
    {
        "cage-s": Candidate(
            f"`cage-s`, PyTorch {PRECISION}", lambda _, timer: run_product("cage-s", timer)
        ),
        "yolo-world-s": Candidate(
            f"Our `yolo-world-s`, PyTorch {PRECISION}",
            lambda _, timer: run_product("yolo-world-s", timer),
        ),
        "ultralytics": Candidate("Ultralytics YOLO-World-v2-S, PyTorch", run_ultralytics, target=2),
    },
    check_results,
    needs_data=True,
)
