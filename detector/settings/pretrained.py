"""The pretrained models that training starts from. Imports no model library."""

CLIP_VIT_B32 = "timm/vit_base_patch32_clip_224.openai"  # text for YOLO-World and CAGE
CLIP_RN50 = "timm/resnet50_clip.openai"  # both towers of RT-OVAD
DEFAULT_BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"

PRETRAINED_MODELS = (CLIP_VIT_B32, CLIP_RN50, DEFAULT_BACKBONE)
