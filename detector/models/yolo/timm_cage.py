"""The default model: a pretrained timm backbone under a narrow CAGE neck and contrastive head."""

import json
import logging
from pathlib import Path
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detector.models.yolo.blocks import ConvBlock
from detector.models.yolo.fusion import Cage
from detector.models.yolo.loss import STRIDES
from detector.models.yolo.network import YoloNetwork
from detector.settings.pretrained import DEFAULT_BACKBONE
from detector.settings.training import TrainSettings
from labelengine.errors import LabelEngineError
from labelengine.models.hub import locate_model

NECK_WIDTHS = (64, 128, 128)
CLASS_WIDTH = 64
CLASS_BIAS, LOG_SCALE = -7.0, -0.5  # a short schedule cannot afford the papers' -10 and -1
_PROBE_SHAPE = (2, 3, 64, 96)


def locate_backbone(name: str) -> tuple[Path, dict[str, Any]]:
    """The weights file and the config of a timm model name, hub id or directory."""
    if "/" not in name and not Path(name).expanduser().exists():
        try:
            config = timm.models.get_pretrained_cfg(name)
        except RuntimeError:  # an unknown tag
            config = None
        if not (config and config.hf_hub_id):
            raise LabelEngineError(
                f"backbone: '{name}' is not a directory or a pretrained timm model. "
                f"Use a name such as {DEFAULT_BACKBONE}."
            )
        name = config.hf_hub_id
    directory = locate_model(name).path
    if not (directory / "config.json").exists():  # timm itself caches only the weights
        directory = locate_model(name, update=True).path
    weights = directory / "model.safetensors"
    try:
        values = json.loads((directory / "config.json").read_bytes())
    except (OSError, ValueError):
        values = {}
    if "architecture" not in values or not weights.is_file():
        raise LabelEngineError(
            f"backbone: {name} is not a timm model, which has model.safetensors and a config.json "
            f"with `architecture`. Use a name such as {DEFAULT_BACKBONE}."
        )
    return weights, values


class TimmBackbone(nn.Module):
    """Returns the feature maps at `STRIDES` for images in the range 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: str, weights_name: str | None) -> None:
        super().__init__()
        file, config = locate_backbone(weights_name) if weights_name else (None, {})
        logging.getLogger("timm").setLevel(logging.ERROR)  # it lists the classifier's unused keys
        try:
            self.model = timm.create_model(
                architecture,
                pretrained=file is not None,
                pretrained_cfg_overlay={"file": str(file)} if file else None,
                features_only=True,
            ).eval()
            # A forward pass also rejects fixed input sizes and channels-last outputs.
            with torch.no_grad():
                maps = self.model(torch.zeros(_PROBE_SHAPE))
            by_shape = {tuple(item.shape[2:]): index for index, item in enumerate(maps)}
            height, width = _PROBE_SHAPE[2:]
            self._indices = [by_shape[height // stride, width // stride] for stride in STRIDES]
        except (RuntimeError, AssertionError, KeyError) as error:
            raise LabelEngineError(
                f"backbone: '{architecture}' has no feature maps at strides 8, 16 and 32 for "
                f"images of any size ({type(error).__name__}: {str(error)[:200]}). "
                f"Use a convolutional model, such as {DEFAULT_BACKBONE}."
            ) from error
        self.channels = [maps[index].shape[1] for index in self._indices]
        statistics = self.model.pretrained_cfg | config.get("pretrained_cfg", {})
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(statistics[name]).view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.model((images - self.mean) / self.std)
        return [maps[index] for index in self._indices]

    def freeze(self, max_stride: int) -> None:
        """Freezes the layers up to the feature map at `max_stride`, and those that are unused."""
        parameters = list(self.model.parameters())
        maps = self.model.eval()(torch.zeros(_PROBE_SHAPE))

        def find_dependencies(outputs: list[Tensor]) -> list[bool]:
            if not outputs:
                return [False] * len(parameters)
            total = torch.stack([item.sum() for item in outputs]).sum()
            gradients = torch.autograd.grad(total, parameters, retain_graph=True, allow_unused=True)
            return [gradient is not None for gradient in gradients]

        early = find_dependencies([m for m in maps if _PROBE_SHAPE[2] // m.shape[2] <= max_stride])
        used = find_dependencies([maps[index] for index in self._indices])
        for parameter, is_early, is_used in zip(parameters, early, used, strict=True):
            parameter.requires_grad_(is_used and not is_early)

    def train(self, mode: bool = True) -> Self:
        """A frozen batch norm keeps its statistics."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and not module.weight.requires_grad:
                module.eval()
        return self


class TimmCage(YoloNetwork):
    backbone: TimmBackbone
    text_mean: Tensor

    def __init__(self, settings: TrainSettings, text_width: int, *, pretrained: bool) -> None:
        super().__init__()
        assert settings.backbone_architecture
        weights_name = settings.backbone if pretrained else None
        self.backbone = TimmBackbone(settings.backbone_architecture, weights_name)
        self.lateral = nn.ModuleList(map(ConvBlock, self.backbone.channels, NECK_WIDTHS))
        self.create_neck_and_heads(
            NECK_WIDTHS, CLASS_WIDTH, text_width, lambda i, o: Cage(i, o, text_width)
        )
        for head in self.heads:
            nn.init.constant_(head.get_parameter("bias"), CLASS_BIAS)
            nn.init.constant_(head.get_parameter("log_scale"), LOG_SCALE)
        self.register_buffer("text_mean", torch.zeros(text_width))

    def centre_text(self, embeddings: Tensor) -> None:
        """CLIP's embeddings of class names share one direction, which slows classification."""
        self.text_mean.copy_(F.normalize(embeddings).mean(dim=0))

    def normalize_text(self, text: Tensor) -> Tensor:
        return F.normalize(F.normalize(text, dim=2) - self.text_mean, dim=2)

    def extract_features(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(images)
        return [lateral(item) for lateral, item in zip(self.lateral, maps, strict=True)]
