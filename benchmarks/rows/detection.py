"""From a JPEG file to boxes, one image at a time, with 80 prompts or classes.

Every model has random weights and finds nothing, so none spends time on NMS. The peer's
exports have the one shape that these 16:9 images need. Its OpenVINO export is left out, because
OpenVINO sends telemetry.
"""

import contextlib
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer

PROMPTS = [f"vehicle of type {number}" for number in range(80)]
IMAGE_DIRECTORIES = (  # 1920, 1280 and 640 px wide
    "au-air/images",
    "uav123-10fps/data_seq/UAV123_10fps/wakeboard7",
    "unlabelled/dac-sdc-frames",
)
PEER = "yolov8s-worldv2.yaml"


def list_images(count_per_directory: int) -> list[Path]:
    return [
        file
        for name in IMAGE_DIRECTORIES
        for file in sorted((DATA_DIRECTORY / name).glob("*.jpg"))[:count_per_directory]
    ]


def measure(detect: Callable[[Path], object], count_per_directory: int, timer: Timer) -> Metrics:
    detect(list_images(1)[0])
    for file in list_images(count_per_directory):
        with timer:
            detect(file)
    return {"median": statistics.median(timer.seconds)}


def prepare_product(model: str, directory: Path) -> None:
    """Writes a run, its 8-bit export, and the unoptimised network's answer for one input."""

    import torch

    from detector.data.placement import render_input
    from detector.inference.export import export_onnx
    from detector.models import build_network
    from detector.models.artifact import WEIGHTS_FILE, ModelArtifact, ModelCard
    from detector.models.base import to_network_input
    from detector.settings.training import resolve_train_settings
    from detector.text import embed
    from labelengine.imaging.decoding import load_image

    torch.manual_seed(0)
    settings = resolve_train_settings({"model": model})
    text = embed(settings.text_encoder, PROMPTS)
    network = build_network(settings, text.shape[1], pretrained=False)
    image = load_image(list_images(1)[0])
    canvas, _ = render_input(image, image.size, (0, 0, *image.size), 640, settings.stretches_images)
    pixels = torch.from_numpy(canvas)[None]
    inputs = to_network_input(pixels), text[None], torch.ones(1, len(text), dtype=torch.bool)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0  # so that one pass gives the layers' outputs a usual size
    with torch.no_grad():
        network(*inputs)
        _, scores = network.eval()(*inputs)
    torch.save((pixels, text, scores), directory / "plain.pt")
    fields = settings.model_dump(mode="json"), settings.text_encoder, text.shape[1], {}, PROMPTS, []
    card = ModelCard(*fields, step=0, steps=0)
    ModelArtifact(card, network.state_dict()).save(directory / WEIGHTS_FILE)
    export_onnx(directory, directory / "int8.onnx", prompts=PROMPTS, int8=list_images(1)[0])


def run_product(count_per_directory: int, directory: Path, timer: Timer) -> Metrics:
    import torch

    from detector.inference.predictor import Detector
    from detector.inference.runtimes import open_runtime

    runtime = open_runtime(directory)
    metrics = measure(Detector(runtime).detect, count_per_directory, timer)
    pixels, text, plain = torch.load(directory / "plain.pt", weights_only=True)
    fast = runtime(pixels, text)[1].cpu()
    # RT-OVAD's queries of nearly equal score may be reordered.
    first, second = (scores.logit().flatten().sort().values for scores in (plain, fast))
    return metrics | {"error": float((first - second).abs().mean() / first.std())}


def run_product_int8(count_per_directory: int, directory: Path, timer: Timer) -> Metrics:
    from detector.inference.predictor import Detector

    return measure(Detector(directory / "int8.onnx").detect, count_per_directory, timer)


def import_ultralytics_offline(directory: Path) -> Any:
    """With its analytics, installs and downloads off. From here on, this process has no network."""

    def refuse_network(event: str, _: object) -> None:
        if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
            raise OSError("The benchmark keeps its peer offline.")

    sys.addaudithook(refuse_network)
    os.environ |= {
        "YOLO_CONFIG_DIR": str(directory),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
    }
    import ultralytics

    ultralytics.settings.update({"sync": False})
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or it would fetch one to check a dataset
        (Path(ultralytics.settings.file).parent / font).touch()
    return ultralytics


def prepare_cage(directory: Path) -> None:
    prepare_product("cage-s", directory)
    ultralytics = import_ultralytics_offline(directory)
    (directory / "images").mkdir()
    shutil.copy(list_images(1)[0], directory / "images")
    (directory / "data.yaml").write_text(f"path: {directory}\ntrain: images\nval: images\nnc: 80\n")
    with contextlib.chdir(directory):
        for name, options in (("float32", {}), ("int8", {"int8": True, "data": "data.yaml"})):
            model = ultralytics.YOLOWorld(PEER)
            written = model.export(format="onnx", imgsz=(384, 640), device="cpu", **options)
            Path(written).rename(f"peer-{name}.onnx")


def run_peer_yolo(export: str | None, directory: Path, timer: Timer) -> Metrics:
    ultralytics = import_ultralytics_offline(directory)
    if export is None:
        return measure(ultralytics.YOLOWorld(PEER).predict, 5, timer)
    model = ultralytics.YOLO(directory / f"peer-{export}.onnx", task="detect")
    return measure(partial(model.predict, imgsz=(384, 640), device="cpu"), 5, timer)


def run_peer_rt_detr(_: Path, timer: Timer) -> Metrics:
    import torch
    from PIL import Image
    from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrImageProcessor

    from labelengine.models.runtime import get_device

    config = RTDetrConfig(num_labels=len(PROMPTS), num_queries=500)
    model = RTDetrForObjectDetection(config).eval().to(get_device())
    processor = RTDetrImageProcessor(size={"height": 800, "width": 800})

    @torch.inference_mode()
    def detect(file: Path) -> object:
        image = Image.open(file)
        outputs = model(**processor(images=image, return_tensors="pt").to(get_device()))
        return processor.post_process_object_detection(outputs, 0.25, [image.size[::-1]])

    return measure(detect, 1, timer)


def check_results(metrics: dict[str, Metrics]) -> str:
    error = metrics["ours"]["error"]
    assert error < 0.02, f"the fast network's logits are off by {error:.1%} of their spread"
    ratios = ", ".join(
        f"{item['median'] / metrics['ours-int8']['median']:.2f}x {candidate}"
        for candidate, item in metrics.items()
        if candidate.startswith("peer")
    )
    return (
        f"The default's logits differ from the plain network's by {error:.0e} of their spread. "
        f"Our 8-bit export is {ratios}; docs/detection.md gives what it costs in accuracy."
    )


ROWS = [
    Benchmark(
        "cage-detection",
        "`cage-s` detection at 640 px, file to boxes",
        {
            "ours": Candidate("`cage-s`, PyTorch (float32 on a CPU)", partial(run_product, 5)),
            "ours-int8": Candidate("`cage-s`, ONNX Runtime int8", partial(run_product_int8, 5)),
            "peer in PyTorch": Candidate(
                "Ultralytics YOLO-World-v2-S, PyTorch float32",
                partial(run_peer_yolo, None),
                target=2,
            ),
            "peer in ONNX float32": Candidate(
                "The same, ONNX Runtime float32", partial(run_peer_yolo, "float32"), target=2
            ),
            "peer in ONNX int8": Candidate(
                "The same, ONNX Runtime int8", partial(run_peer_yolo, "int8"), target=2
            ),
        },
        check_results,
        prepare_cage,
        needs_data=True,
    ),
    Benchmark(
        "rt-ovad-detection",
        "RT-OVAD detection at 800 px with 500 queries, file to boxes",
        {
            "ours": Candidate("RT-OVAD, PyTorch (float32 on a CPU)", partial(run_product, 1)),
            "ours-int8": Candidate("RT-OVAD, ONNX Runtime int8", partial(run_product_int8, 1)),
            "peer": Candidate(
                "transformers' RT-DETR-R50, PyTorch float32", run_peer_rt_detr, target=2
            ),
        },
        check_results,
        partial(prepare_product, "rt-ovad"),
        needs_data=True,
    ),
]
