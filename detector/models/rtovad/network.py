"""RT-OVAD: backbone, TG-FE, VG-TR, hybrid encoder, query selection and a text-guided decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from detector.data.batch import Batch
from detector.models import base
from detector.models.base import MASKED_LOGIT, Network, to_maps, to_tokens
from detector.models.rtovad import layers as layers
from detector.models.rtovad.attention import ContrastiveHead, TextGuidance, TextRefinement
from detector.models.rtovad.denoising import DenoisingQueries, sample_denoising_queries
from detector.models.rtovad.loss import Prediction, compute_detr_losses
from detector.settings.training import RtOvadSettings

_ANCHOR_SIZE = 0.05
_ANCHOR_MARGIN = 0.01


class RtOvad(Network):
    empty_prompt: Tensor

    def __init__(self, settings: RtOvadSettings, empty_prompt: Tensor, *, pretrained: bool) -> None:
        """`empty_prompt` is the text encoder's vector for the empty string."""
        super().__init__()
        text_width = len(empty_prompt)
        self.settings = settings
        width, depth = settings.width, range(settings.decoder_layers)
        config = layers.create_config(width)
        self.backbone = layers.create_backbone(settings, pretrained=pretrained)
        channels = self.backbone.feature_info.channels()  # type: ignore[union-attr, operator]
        self.to_encoder = nn.ModuleList(
            layers.create_projection(config, count) for count in channels
        )
        self.encoder = layers.create_hybrid_encoder(config)

        def create_guidance(enabled: bool, gated: bool) -> TextGuidance | None:
            return TextGuidance(width, text_width, gated=gated) if enabled else None

        self.tg_fe = create_guidance(settings.tg_fe, settings.tg_fe_gate)
        self.tg_qe = create_guidance(settings.tg_qe, settings.tg_qe_gate)
        self.vg_tr = TextRefinement(width, text_width) if settings.vg_tr else None
        # An attention sink for tokens that match no prompt.
        self.register_buffer("empty_prompt", empty_prompt)

        self.to_decoder = nn.ModuleList(layers.create_projection(config, width) for _ in channels)
        self.propose = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.proposal_head = ContrastiveHead(width, text_width)
        self.proposal_box = layers.create_box_head(width)
        self.position = layers.BoxMlp(4, 2 * width, width, num_layers=2)
        self.layers = nn.ModuleList(layers.create_decoder_layer(config) for _ in depth)
        self.box_heads = nn.ModuleList(layers.create_box_head(width) for _ in depth)
        self.class_heads = nn.ModuleList(ContrastiveHead(width, text_width) for _ in depth)
        self.hint = nn.Linear(text_width, width)  # a denoising query's content, from its prompt

    def forward(self, images: Tensor, text: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits = self._predict(images, text, mask, None)[-1]
        size = boxes.new_tensor([images.shape[3], images.shape[2]] * 2)
        return box_convert(boxes, "cxcywh", "xyxy") * size, logits.sigmoid()

    def compute_losses(self, images: Tensor, text: Tensor, batch: Batch) -> dict[str, Tensor]:
        target_boxes = batch.boxes / images.shape[2]
        denoising = sample_denoising_queries(batch, target_boxes, self.settings.denoising)
        proposals, *predictions = self._predict(images, text, batch.prompt_mask, denoising)
        with base.disable_autocast(images):
            return compute_detr_losses(proposals, predictions, denoising, batch, target_boxes)

    def fuse(self) -> None:
        layers.fuse_norms(self)

    def _predict(
        self, images: Tensor, text: Tensor, mask: Tensor, denoising: DenoisingQueries | None
    ) -> list[Prediction]:
        """The encoder's proposals, then each layer's prediction; in inference, only the last."""
        slots = torch.cat([text, self.empty_prompt.expand(text.shape[0], 1, -1)], dim=1)
        slot_mask = torch.cat([mask, torch.ones_like(mask[:, :1])], dim=1)
        maps, refined = self._encode(images, slots, slot_mask)
        memory = torch.cat([to_tokens(level) for level in maps], dim=1)
        queries, proposals = self._select_queries(memory, maps, text, mask)
        queries, boxes, attention_mask = queries.detach(), proposals.boxes.detach(), None
        if denoising is not None:
            hints = self.hint(text).take_along_dim(denoising.prompts[..., None], dim=1)
            attention_mask = denoising.get_attention_mask(queries.shape[1])
            queries, boxes = torch.cat([hints, queries], 1), torch.cat([denoising.boxes, boxes], 1)

        guide = self.tg_qe.compute_weights(slots, slot_mask) if self.tg_qe else None
        predictions, previous_boxes = [proposals], boxes
        for index, layer in enumerate(self.layers):
            queries = layer(
                self.tg_qe(queries, guide) if self.tg_qe else queries,
                self.position(boxes),
                reference_points=boxes[:, :, None],
                spatial_shapes_list=[level.shape[2:] for level in maps],
                encoder_hidden_states=memory,
                encoder_attention_mask=attention_mask,
            )
            deltas = self.box_heads[index](queries).float()
            if self.training or layer is self.layers[-1]:
                # `previous_boxes` is not detached, so this loss also trains the previous layer.
                logits = self.class_heads[index](queries, refined, mask)
                predictions.append(Prediction(_refine_boxes(previous_boxes, deltas), logits))
            previous_boxes = _refine_boxes(boxes, deltas)
            boxes = previous_boxes.detach()
        return predictions

    def _encode(self, images: Tensor, slots: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
        """The decoder's three feature maps, and the prompts as VG-TR refines them."""
        maps = [to(level) for to, level in zip(self.to_encoder, self.backbone(images), strict=True)]
        tokens = torch.cat([to_tokens(level) for level in maps], dim=1)
        if self.tg_fe:
            tokens = self.tg_fe(tokens, self.tg_fe.compute_weights(slots, mask))
            levels = tokens.split([level.shape[2] * level.shape[3] for level in maps], dim=1)
            maps = list(map(to_maps, levels, maps))
        refined = self.vg_tr(slots[:, :-1], tokens) if self.vg_tr else slots[:, :-1]
        maps = self.encoder(maps).last_hidden_state
        return [to(level) for to, level in zip(self.to_decoder, maps, strict=True)], refined

    def _select_queries(
        self, memory: Tensor, maps: Sequence[Tensor], text: Tensor, mask: Tensor
    ) -> tuple[Tensor, Prediction]:
        """The tokens most similar to any prompt become the queries."""
        anchors = torch.cat([_create_anchors(level, index) for index, level in enumerate(maps)])
        valid = ((anchors > _ANCHOR_MARGIN) & (anchors < 1 - _ANCHOR_MARGIN)).all(1, keepdim=True)
        features = self.propose(memory * valid)
        logits = self.proposal_head(features, text, mask)
        max_logits = logits.amax(dim=2).masked_fill(~valid[:, 0], MASKED_LOGIT)
        selected = max_logits.topk(min(self.settings.queries, memory.shape[1]), dim=1).indices
        images = torch.arange(memory.shape[0], device=memory.device)[:, None]
        queries = features[images, selected]
        boxes = _refine_boxes(anchors[selected], self.proposal_box(queries).float())
        return queries, Prediction(boxes, logits[images, selected])


def _create_anchors(level: Tensor, index: int) -> Tensor:
    centres = base.get_cell_centres(level)
    centres = centres / centres.new_tensor([level.shape[3], level.shape[2]])
    return torch.cat([centres, torch.full_like(centres, _ANCHOR_SIZE * 2**index)], dim=1)


def _refine_boxes(boxes: Tensor, deltas: Tensor) -> Tensor:
    return torch.sigmoid(torch.logit(boxes, eps=1e-5) + deltas)
