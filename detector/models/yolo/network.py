"""YOLO-World-v2: a YOLOv8 backbone, a text-guided path-aggregation neck and a contrastive head."""

from abc import abstractmethod
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detector.data.batch import Batch
from detector.models.base import Network, disable_autocast, get_cell_centres
from detector.models.yolo.blocks import ConvBlock, CrossStage, PyramidPooling
from detector.models.yolo.fusion import Cage, TextCrossStage
from detector.models.yolo.head import BINS, Head
from detector.models.yolo.loss import STRIDES, CellPredictions, compute_yolo_losses

# Channels at strides 2 to 32, and bottlenecks per block.
SCALES = {
    "s": ((32, 64, 128, 256, 512), 1),
    "m": ((48, 96, 192, 384, 576), 2),
    "l": ((64, 128, 256, 512, 512), 3),
}


class YoloNetwork(Network):
    """The neck, heads and loss. A subclass supplies the backbone."""

    @abstractmethod
    def extract_features(self, images: Tensor) -> list[Tensor]:
        """The backbone's feature maps at `STRIDES`."""

    def normalize_text(self, text: Tensor) -> Tensor:
        return F.normalize(text, dim=2)

    def create_neck_and_heads(
        self,
        widths: tuple[int, int, int],
        class_width: int,
        text_width: int,
        create_fusion: Callable[[int, int], nn.Module],
    ) -> None:
        c3, c4, c5 = widths
        self.top_down4, self.top_down3 = create_fusion(c5 + c4, c4), create_fusion(c4 + c3, c3)
        self.shrink3, self.shrink4 = ConvBlock(c3, c3, 3, stride=2), ConvBlock(c4, c4, 3, stride=2)
        self.bottom_up4, self.bottom_up5 = create_fusion(c3 + c4, c4), create_fusion(c4 + c5, c5)
        self.heads = nn.ModuleList(Head(width, class_width, text_width) for width in widths)
        self.bins = nn.Parameter(torch.arange(float(BINS)), requires_grad=False)

    def forward(self, images: Tensor, text: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.predict_cells(images, text, mask)
        return cells.boxes, cells.logits.sigmoid()

    def compute_losses(self, images: Tensor, text: Tensor, batch: Batch) -> dict[str, Tensor]:
        cells = self.predict_cells(images, text, batch.prompt_mask)
        with disable_autocast(images):
            return compute_yolo_losses(cells, batch)

    def fuse(self) -> None:
        for module in list(self.modules()):
            if isinstance(module, ConvBlock):
                module.fuse()

    def predict_cells(self, images: Tensor, text: Tensor, mask: Tensor) -> CellPredictions:
        text = self.normalize_text(text)
        levels = self._compute_pyramid(images, text, mask)
        outputs = [head(level, text) for head, level in zip(self.heads, levels, strict=True)]
        distance_logits, logits = (torch.cat(parts, dim=1) for parts in zip(*outputs, strict=True))
        grids = [get_cell_centres(level) for level in levels]
        strides = torch.cat(
            [torch.full_like(grid[:, :1], step) for grid, step in zip(grids, STRIDES, strict=True)]
        )
        centres = torch.cat(grids) * strides
        distance_logits = distance_logits.reshape(distance_logits.shape[0], -1, 4, BINS)
        distances = (distance_logits.softmax(dim=3) * self.bins).sum(dim=3) * strides
        boxes = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=2)
        return CellPredictions(boxes, logits, distance_logits, centres, strides)

    def _compute_pyramid(self, images: Tensor, text: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        def apply_fusion(block: nn.Module, *maps: Tensor) -> Tensor:
            return block(torch.cat(maps, dim=1), text, mask)

        c3, c4, c5 = self.extract_features(images)
        middle = apply_fusion(self.top_down4, F.interpolate(c5, scale_factor=2.0), c4)
        p3 = apply_fusion(self.top_down3, F.interpolate(middle, scale_factor=2.0), c3)
        p4 = apply_fusion(self.bottom_up4, self.shrink3(p3), middle)
        return p3, p4, apply_fusion(self.bottom_up5, self.shrink4(p4), c5)


class YoloWorld(YoloNetwork):
    backbone: nn.ModuleList

    def __init__(self, scale: str, text_width: int, *, cage: bool) -> None:
        super().__init__()
        (c1, c2, c3, c4, c5), depth = SCALES[scale]

        def create_stage(in_channels: int, out_channels: int, bottlenecks: int) -> list[nn.Module]:
            return [
                ConvBlock(in_channels, out_channels, 3, stride=2),
                CrossStage(out_channels, out_channels, bottlenecks, residual=True),
            ]

        def create_fusion(in_channels: int, out_channels: int) -> nn.Module:
            if cage:
                return Cage(in_channels, out_channels, text_width)
            return TextCrossStage(in_channels, out_channels, depth, text_width)

        stem = ConvBlock(3, c1, 3, stride=2)
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(stem, *create_stage(c1, c2, depth), *create_stage(c2, c3, 2 * depth)),
                nn.Sequential(*create_stage(c3, c4, 2 * depth)),
                nn.Sequential(*create_stage(c4, c5, depth), PyramidPooling(c5)),
            ]
        )
        self.create_neck_and_heads((c3, c4, c5), c3, text_width, create_fusion)

    def extract_features(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self.backbone:
            maps.append(stage(maps[-1]))
        return maps[1:]
