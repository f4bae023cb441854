"""Layers from timm and from transformers' RT-DETR, configured for RT-OVAD."""

import math

import timm
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval
from transformers.models.rt_detr import modeling_rt_detr as rt_detr

from detector.settings.training import RtOvadSettings
from labelengine.errors import LabelEngineError
from labelengine.models.hub import locate_model

LEVELS = 3
BoxMlp = rt_detr.RTDetrMLPPredictionHead


def create_backbone(settings: RtOvadSettings, *, pretrained: bool) -> nn.Module:
    """Uses timm directly: transformers' wrapper would drop the ReLUs inside its batch norms."""
    weights = settings.backbone_weights if pretrained else None
    file = locate_model(weights).path / "model.safetensors" if weights else None
    try:
        return timm.create_model(
            settings.backbone,
            pretrained=file is not None,
            pretrained_cfg_overlay={"file": str(file)} if file else None,
            features_only=True,
            out_indices=(-3, -2, -1),
        )
    except RuntimeError as error:
        raise LabelEngineError(
            f"timm cannot create the backbone '{settings.backbone}' with the weights {weights} "
            f"({str(error)[:200]}). Check rt_ovad.backbone and rt_ovad.backbone_weights."
        ) from error


def create_config(width: int) -> rt_detr.RTDetrConfig:
    sizes = {"d_model": width, "encoder_hidden_dim": width}
    sizes |= {"encoder_ffn_dim": 4 * width, "decoder_ffn_dim": 4 * width}
    return rt_detr.RTDetrConfig(**sizes, disable_custom_kernels=True, attn_implementation="sdpa")


def create_projection(config: rt_detr.RTDetrConfig, in_channels: int) -> nn.Module:
    return rt_detr.RTDetrConvNormLayer(config, in_channels, config.d_model, 1, 1)


def create_hybrid_encoder(config: rt_detr.RTDetrConfig) -> nn.Module:
    encoder = rt_detr.RTDetrHybridEncoder(config)
    # transformers initialises even the norms' scales from N(0, 0.01), expecting loaded weights.
    for module in encoder.modules():
        if isinstance(module, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
            module.reset_parameters()
    return encoder


def create_decoder_layer(config: rt_detr.RTDetrConfig) -> nn.Module:
    """Each deformable attention head initially samples along a different direction."""
    layer = rt_detr.RTDetrDecoderLayer(config)
    attention = layer.encoder_attn
    angles = torch.arange(attention.n_heads) * (2 * math.pi / attention.n_heads)
    rays = F.normalize(torch.stack([angles.cos(), angles.sin()], dim=1), p=math.inf)
    distances = torch.arange(1, attention.n_points + 1).repeat(LEVELS)
    for linear in (attention.sampling_offsets, attention.attention_weights):
        zero_initialize(linear)
    attention.sampling_offsets.bias.data = (rays[:, None] * distances[:, None]).flatten()
    for linear in (attention.value_proj, attention.output_proj):
        nn.init.xavier_uniform_(zero_initialize(linear).weight)
    return layer


def create_box_head(width: int) -> nn.Module:
    head = BoxMlp(width, width, 4, num_layers=3)
    zero_initialize(head.layers[-1])
    return head


def zero_initialize(linear: nn.Linear) -> nn.Linear:
    nn.init.zeros_(linear.weight)
    nn.init.zeros_(linear.bias)
    return linear


def fuse_norms(network: nn.Module) -> None:
    """Folds each batch norm into its convolution, and each RepVGG pair into one 3x3."""
    for module in list(network.modules()):
        if isinstance(module, rt_detr.RTDetrConvNormLayer):
            module.conv, module.norm = fuse_conv_bn_eval(module.conv, module.norm), nn.Identity()
        elif isinstance(module, timm.layers.ConvNormAct) and hasattr(module.bn, "running_mean"):
            module.conv, module.bn = fuse_conv_bn_eval(module.conv, module.bn), module.bn.act
    for module in list(network.modules()):
        for name, block in list(module.named_children()):
            if isinstance(block, rt_detr.RTDetrRepVggBlock):
                wide, narrow = block.conv1.conv, block.conv2.conv
                wide.weight += F.pad(narrow.weight, (1, 1, 1, 1))
                wide.bias += narrow.bias
                setattr(module, name, nn.Sequential(wide, block.activation))
