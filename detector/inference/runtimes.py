"""Runs a trained network: its weights in PyTorch, or its export in ONNX Runtime."""

import base64
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from detector.data.image_hashes import ARRAY_NAMES, TrainingImages
from detector.models import build_network, precision
from detector.models.artifact import CARD_KEY, ModelArtifact, ModelCard
from detector.models.base import Network, to_network_input
from labelengine.core.extras import import_extra
from labelengine.errors import LabelEngineError
from labelengine.models import runtime

PROMPTS_KEY = "prompts"


def load_fused_network(artifact: ModelArtifact) -> Network:
    """The network on the CPU, ready for inference only."""
    card = artifact.card
    network = build_network(card.train_settings, card.text_width, pretrained=False)
    network.load_state_dict(artifact.weights)
    network.eval().requires_grad_(False)
    network.fuse()
    return network


class TorchRuntime:
    fixed_prompts: tuple[str, ...] | None = None

    def __init__(self, artifact: ModelArtifact, device: torch.device | None = None) -> None:
        self.card, self.training_images = artifact.card, artifact.training_images
        self._device = device or runtime.get_device()
        precision.configure_backend(self._device)
        self._network = load_fused_network(artifact).to(self._device)

    @torch.inference_mode()
    def __call__(self, pixels: Tensor, text: Tensor | None) -> tuple[Tensor, Tensor]:
        """uint8 (batch, height, width, 3) and (prompts, width) to the network's outputs."""
        assert text is not None
        text = text.to(self._device).expand(len(pixels), -1, -1)
        mask = torch.ones(text.shape[:2], dtype=torch.bool, device=self._device)
        # CPUs use float32, so that the detections equal those of an ONNX export.
        with precision.enable_mixed_precision(self._device, enabled=self._device.type != "cpu"):
            return self._network(to_network_input(pixels.to(self._device)), text, mask)


class OnnxRuntime:
    def __init__(self, path: Path) -> None:
        ort = import_extra("onnxruntime", "onnx")
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Spinning threads would compete with image decoding and NMS.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
            metadata = self._session.get_modelmeta().custom_metadata_map
            card = metadata[CARD_KEY]
            arrays = {
                name: np.frombuffer(base64.b64decode(text), np.uint8)
                for name, text in metadata.items()
                if name in ARRAY_NAMES
            }
            self.training_images = TrainingImages.from_arrays(arrays)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise LabelEngineError(
                f"{path} cannot be loaded ({error}). Write it with `labelengine export-model`."
            ) from error
        self.card = ModelCard.decode(card, path)

        prompts = metadata.get(PROMPTS_KEY)
        self.fixed_prompts = tuple(msgspec.json.decode(prompts)) if prompts else None

    def __call__(self, pixels: Tensor, text: Tensor | None) -> tuple[Tensor, Tensor]:
        text_input = {} if text is None else {"text": text.numpy()}
        outputs = [
            self._session.run(None, {"image": to_network_input(image[None]).numpy()} | text_input)
            for image in pixels
        ]
        boxes, scores = (torch.cat([*map(torch.from_numpy, x)]) for x in zip(*outputs, strict=True))
        return boxes, scores


Runtime = TorchRuntime | OnnxRuntime


def open_runtime(run: str | Path) -> Runtime:
    is_onnx = Path(run).suffix.lower() == ".onnx"
    return OnnxRuntime(Path(run)) if is_onnx else TorchRuntime(ModelArtifact.load(run))
