"""segment-anything's own automatic mask generator, from an official checkpoint or the hub."""

import pickle
import re
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from segment_anything import SamAutomaticMaskGenerator, sam_model_registry
from segment_anything.modeling import Sam

from labelengine.core.boxes import FloatArray, to_box_array
from labelengine.errors import LabelEngineError
from labelengine.models.hub import ModelFiles
from labelengine.models.runtime import cache_model, get_device, get_dtype
from labelengine.settings.labelling import GridSettings

_SIZE_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}
# From transformers' names for the weights to segment-anything's, applied in this order.
_RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r".*\.positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"(head|mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r"layer_norm", "norm"),
)


class _Generator(SamAutomaticMaskGenerator):
    def _process_crop(self, *arguments: Any) -> Any:
        masks = super()._process_crop(*arguments)
        # Without a single mask this list has the wrong shape, and merging the crops fails.
        masks["crop_boxes"] = masks["crop_boxes"].reshape(-1, 4)
        return masks


def generate_grid_boxes(
    files: ModelFiles, pixels: NDArray[np.uint8], settings: GridSettings
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The boxes, predicted IoUs and areas of the masks in RGB pixels."""
    generator = _Generator(
        load_sam(files),
        points_per_side=settings.points_per_side,
        points_per_batch=64 if get_device().type == "cuda" else 8,
        pred_iou_thresh=settings.min_iou,
        stability_score_thresh=settings.min_stability,
        crop_n_layers=settings.crop_layers,
        crop_n_points_downscale_factor=settings.crop_downscale,
        min_mask_region_area=settings.min_region_area,
        output_mode="uncompressed_rle",
    )
    masks = generator.generate(pixels)
    boxes = to_box_array([mask["bbox"] for mask in masks])
    boxes[:, 2:] += boxes[:, :2] + 1  # its widths exclude the last pixel
    scores = np.array([min(1.0, mask["predicted_iou"]) for mask in masks])
    return boxes, scores, np.array([float(mask["area"]) for mask in masks])


@cache_model("proposer")
def load_sam(files: ModelFiles) -> Sam:
    try:
        weights = _load_weights(files)
        sam = sam_model_registry[_SIZE_BY_WIDTH[weights["image_encoder.pos_embed"].shape[-1]]]()
        sam.load_state_dict(weights)
    except (LookupError, RuntimeError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise LabelEngineError(
            f"{files.path} does not contain the weights of SAM ViT-B, -L or -H. Set "
            "models.proposer to an official checkpoint such as sam_vit_h_4b8939.pth, or to "
            "facebook/sam-vit-base."
        ) from error
    encoder = sam.to(get_device()).image_encoder.to(get_dtype())
    encoder.register_forward_pre_hook(lambda _, inputs: inputs[0].to(get_dtype()))
    encoder.register_forward_hook(lambda _, __, output: output.float())
    return sam


def _load_weights(files: ModelFiles) -> dict[str, torch.Tensor]:
    if files.path.is_file():
        return torch.load(files.path, map_location="cpu", weights_only=True)
    weights = {}
    for file in sorted(files.path.glob("*.safetensors")):
        for name, tensor in load_file(file).items():
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            weights[name] = tensor
    return weights
