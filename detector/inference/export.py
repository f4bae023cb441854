"""Writes a trained network as ONNX, with everything that `Detector` needs in its metadata."""

import base64
import logging
import math
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import Tensor, nn

from detector.data.placement import render_input
from detector.inference.media import list_media_files
from detector.inference.runtimes import PROMPTS_KEY, load_fused_network
from detector.models.artifact import CARD_KEY, FORMAT_VERSION, ModelArtifact
from detector.models.base import Network, to_network_input
from detector.settings.training import MAX_STRIDE, parse_prompts, validate_image_size
from detector.text import embed
from labelengine.core.extras import import_extra
from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.imaging.suffixes import IMAGE_SUFFIXES
from labelengine.storage import parse_local_path, write_atomically

if TYPE_CHECKING:
    from onnx import ModelProto

_OPSET = 18
_CALIBRATION_IMAGES = 32
# Attention, the heads' last layers and the boxes' arithmetic stay in float32.
_INT8_MODULES = re.compile(r"network\.backbone|ConvBlock|ConvNormLayer|CSPRepLayer")
_INT8_OPERATORS = "Conv Sigmoid Mul Add Relu Concat Slice MaxPool AveragePool"


class _SingleImageModel(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(image, text[None], torch.ones_like(text[None, :, 0], dtype=torch.bool))


def export_onnx(
    run: Path,
    out: Path,
    *,
    prompts: str | Sequence[str] | None = None,
    size: int | None = None,
    int8: Path | None = None,
) -> None:
    """With `prompts`, their vectors are a constant of the model; without, they are an input.

    `int8` is a directory of representative images, which calibrate 8-bit convolutions.
    """
    out = parse_local_path(out, "--out")
    if out.suffix.lower() != ".onnx":
        raise LabelEngineError(f"{out} must end in .onnx. Choose another --out.")
    if out.exists():
        raise LabelEngineError(f"{out} exists. Delete it, or choose another --out.")
    onnx, _, _ = (import_extra(name, "onnx") for name in ("onnx", "onnxscript", "onnxruntime"))
    images = _select_calibration_images(int8) if int8 else []
    artifact = ModelArtifact.load(run)
    card, stretch = artifact.card, artifact.card.train_settings.stretches_images
    image_size = validate_image_size(card.train_settings.image_size if size is None else size)
    fixed_prompts = None if prompts is None else parse_prompts(prompts)
    card.check_text_encoder()
    encoder = card.text_encoder
    text = embed(encoder, fixed_prompts).numpy() if fixed_prompts else None

    with _suppress_warnings():
        model = _trace_network(load_fused_network(artifact), image_size, stretch, card.text_width)
        if text is not None:
            _inline_text_input(model, text)
        if images:
            inputs = (_load_calibration_input(file, image_size, stretch) for file in images)
            extra = {} if fixed_prompts else {"text": embed(encoder, card.labels[:80]).numpy()}
            model = _quantize_model(model, (item | extra for item in inputs))
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        item.ClearField("metadata_props")  # stack traces, which contain local paths
    card = replace(
        card, format_version=FORMAT_VERSION, settings=card.settings | {"image_size": image_size}
    )
    arrays = artifact.training_images.to_arrays()
    metadata = {name: base64.b64encode(array.data) for name, array in arrays.items()}
    metadata[CARD_KEY] = msgspec.json.encode(card)
    metadata |= {PROMPTS_KEY: msgspec.json.encode(fixed_prompts)} if fixed_prompts else {}
    onnx.helper.set_model_props(model, {key: value.decode() for key, value in metadata.items()})
    write_atomically(out, model.SerializeToString(), sync=True)


def _trace_network(
    network: Network, image_size: int, stretch: bool, text_width: int
) -> "ModelProto":
    rows, columns = (torch.export.Dim(name, min=2, max=128) for name in ("rows", "columns"))
    dynamic_axes = {} if stretch else {2: MAX_STRIDE * rows, 3: MAX_STRIDE * columns}
    program = torch.onnx.export(
        _SingleImageModel(network).eval(),
        (torch.zeros(1, 3, image_size, image_size), torch.ones(3, text_width)),
        input_names=["image", "text"],
        output_names=["boxes", "scores"],
        dynamic_shapes=(dynamic_axes, {0: torch.export.Dim("prompts")}),
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def _inline_text_input(model: "ModelProto", text: NDArray) -> None:
    """Lets a runtime constant-fold everything that depends only on the prompts."""
    from onnx import numpy_helper

    del model.graph.input[1]
    model.graph.initializer.append(numpy_helper.from_array(text, "text"))
    model.graph.output[1].type.tensor_type.shape.dim[2].dim_value = len(text)


def _select_calibration_images(directory: Path) -> list[Path]:
    images = [file for file in list_media_files(directory) if file.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise LabelEngineError(f"{directory} contains no image. Pass --int8 a directory of images.")
    return images[:: math.ceil(len(images) / _CALIBRATION_IMAGES)]


def _load_calibration_input(file: Path, image_size: int, stretch: bool) -> dict[str, NDArray]:
    image = load_image(file, min_side=image_size)
    canvas, _ = render_input(image, image.size, (0, 0, *image.size), image_size, stretch)
    return {"image": to_network_input(torch.from_numpy(canvas)[None]).numpy()}


def _quantize_model(model: "ModelProto", inputs: Iterator[dict[str, NDArray]]) -> "ModelProto":
    import onnx
    from onnxruntime import quantization

    class CalibrationReader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, NDArray] | None:
            return next(inputs, None)

    nodes = [
        node.name
        for node in model.graph.node
        if any(p.key == "namespace" and _INT8_MODULES.search(p.value) for p in node.metadata_props)
    ]
    with tempfile.TemporaryDirectory() as temporary_path:
        quantization.quantize_static(
            model,
            Path(temporary_path, "int8.onnx"),
            CalibrationReader(),
            op_types_to_quantize=_INT8_OPERATORS.split(),
            nodes_to_quantize=nodes,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # prevents overflow on CPUs without VNNI
        )
        return onnx.load(Path(temporary_path, "int8.onnx"))


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """The exporters' warnings are not actionable for users."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
