"""Every setting of a training run. The defaults are the papers', and differ by model family."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from detector.settings.pretrained import CLIP_RN50, CLIP_VIT_B32, DEFAULT_BACKBONE
from labelengine.errors import LabelEngineError
from labelengine.settings.base import Section, merge_settings, validate_model

ModelName = Literal[
    "cage-timm",
    "rt-ovad",
    "cage-s",
    "cage-m",
    "cage-l",
    "yolo-world-s",
    "yolo-world-m",
    "yolo-world-l",
]
DEFAULT_MODEL = "cage-timm"
MAX_STRIDE = 32


def split_names(value: object) -> object:
    """Parses the string `a, b` as the list `[a, b]`."""
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
ImageSize = Annotated[int, Field(ge=64, le=4096, multiple_of=MAX_STRIDE)]


class DataSettings(Section):
    sources: Names = Field((), description="Sources to train on; empty for all")
    captions: bool = Field(True, description="Also train on UAVCAP, with its phrases as prompts")
    exclude: Names = Field(
        (), description="Classes removed, with their aliases, from boxes, negatives and phrases"
    )


class PromptSettings(Section):
    count: int = Field(80, ge=1, description="Maximum prompts per image")
    synonyms: float = Field(
        0.3, ge=0, le=1, description="Probability that an alias replaces a name"
    )
    shorten: float = Field(
        0.3, ge=0, le=1, description="Probability of a list with fewer negatives"
    )
    unsure_weight: float = Field(
        0.25, gt=0, le=1, description="Background weight of a prompt not in `complete_for`"
    )
    exclusive: bool = Field(
        False, description="Treat the labels as unrelated, even where the vocabulary relates them"
    )
    closed_set: bool = Field(
        False, description="Prompt every image with all labels, and treat them as unrelated"
    )


class AugmentSettings(Section):
    mosaic: float = Field(1.0, ge=0, le=1, description="Probability of a four-image mosaic")
    mosaic_until: float = Field(0.9, ge=0, le=1, description="Fraction of the epochs with mosaics")
    scale: float = Field(0.5, ge=0, lt=1, description="Maximum relative change of scale")
    translate: float = Field(
        0.1, ge=0, le=0.5, description="Maximum shift, as a fraction of the image size"
    )
    zoom_out: float = Field(
        0.0, ge=0, le=1, description="Probability of zooming out by up to 2 times"
    )
    iou_crop: float = Field(0.0, ge=0, le=1, description="Probability of SSD's minimum-IoU crop")
    multi_scale: float = Field(
        0.0, ge=0, le=0.5, description="Maximum relative change of a batch's image size"
    )
    window: ImageSize | None = Field(
        None, description="Train on crops of this size, mostly around objects"
    )
    balance: float = Field(
        0.0,
        ge=0,
        le=1,
        description="Exponent of the inverse class frequency by which windows choose objects",
    )
    flip: float = Field(0.5, ge=0, le=1, description="Probability of a left-right flip")
    turn: float = Field(
        0.0, ge=0, le=1, description="Probability of a rotation by a multiple of 90 degrees"
    )
    colour: float = Field(1.0, ge=0, le=1, description="Probability of colour jitter")
    hue: float = Field(0.015, ge=0, le=0.5, description="Maximum hue shift, in turns")
    saturation: float = Field(0.7, ge=0, le=1, description="Maximum change of saturation")
    brightness: float = Field(0.4, ge=0, le=1, description="Maximum change of brightness")
    contrast: float = Field(0.0, ge=0, le=1, description="Maximum change of contrast")


class OptimiserSettings(Section):
    name: Literal["auto", "sgd", "adamw"] = Field(
        "auto", description="`auto` is SGD for runs of over 10,000 steps, else AdamW"
    )
    lr: float | None = Field(
        None, gt=0, description="Default: 0.01 for SGD, 0.01 / (4 + prompts) for AdamW"
    )
    final_lr: float = Field(
        0.01, ge=0, le=1, description="Fraction of `lr` at the end of the linear decay"
    )
    backbone_lr: float = Field(1.0, ge=0, description="Multiplier of `lr` for the backbone")
    frozen_stride: Literal[0, 2, 4, 8, 16, 32] = Field(
        4, description="`cage-timm`: freeze the backbone up to this stride"
    )
    weight_decay: float | None = Field(None, ge=0, description="Default: 0.0005 x batch_size / 64")
    warmup_epochs: float = Field(3, ge=0, description="Warm-up, in epochs")
    warmup_steps: int = Field(100, ge=0, description="Minimum warm-up; at most a tenth of the run")
    clip: float = Field(10.0, gt=0, description="Maximum gradient norm")
    ema: float = Field(0.9999, ge=0, lt=1, description="Decay of the weights' moving average")


class RtOvadSettings(Section):
    backbone: str = Field("resnet50_clip", description="A timm architecture")
    backbone_weights: str | None = Field(
        CLIP_RN50, description="Hub id or directory of the backbone's timm weights; null for random"
    )
    width: int = Field(256, ge=32, multiple_of=32, description="Width of encoder and decoder")
    decoder_layers: int = Field(6, ge=1, description="Number of decoder layers")
    queries: int = Field(500, ge=1, description="Number of object queries")
    denoising: int = Field(100, ge=0, description="Denoising queries per image; 0 for none")
    tg_fe: bool = Field(True, description="Text-guided feature enhancement")
    vg_tr: bool = Field(True, description="Visual-guided text refinement")
    tg_qe: bool = Field(True, description="Text-guided query enhancement")
    tg_fe_gate: bool = Field(True, description="Background suppression in TG-FE")
    tg_qe_gate: bool = Field(True, description="Background suppression in TG-QE")


class MachineSettings(Section):
    """How a run uses the hardware. These may change when it resumes."""

    processes: int | None = Field(None, ge=1, description="Default: one per GPU, or one on a CPU")
    batch: int | None = Field(
        None, ge=1, description="Maximum micro-batch size; default: what fits in memory"
    )
    workers: int | None = Field(
        None, ge=0, description="Loader workers per process; default: 0 on a CPU, up to 12"
    )
    mixed_precision: bool = Field(True, description="Use bfloat16 where the hardware has it")
    cache_gib: float = Field(
        3, ge=0, description="Memory per process for decoded images, with `augment.window`"
    )
    save_minutes: float = Field(10, ge=0, description="Time between checkpoints")


class ValidationSettings(Section):
    times: int = Field(20, ge=0, description="Evaluations on `val` per run, at most one per epoch")
    images: int = Field(2000, ge=1, description="Maximum images scored, evenly spaced")
    holdout: float = Field(
        0.0,
        ge=0,
        le=0.3,
        description="Fraction of `train` held out if the corpus has no `val` split",
    )
    keep_best: bool = Field(
        False, description="Save the best weights on `val`, and fit per-class thresholds"
    )


class TrainSettings(Section):
    model: ModelName = Field("cage-timm", description="The architecture")
    backbone: str | None = Field(
        None, description="`cage-timm`: a timm model name, hub id or directory"
    )
    backbone_architecture: str | None = Field(
        None, description="`cage-timm`: default: from the backbone's config.json"
    )
    text_encoder: str = Field(CLIP_VIT_B32, description="Hub id or directory of an OpenCLIP model")
    epochs: int = Field(100, ge=1, description="Passes over the corpus")
    steps: int | None = Field(None, ge=1, description="Optimiser steps; overrides `epochs`")
    max_minutes: float | None = Field(
        None, gt=0, description="Time budget; the step count is lowered to fit it"
    )
    batch_size: int = Field(128, ge=1, description="Images per step, over all processes")
    image_size: ImageSize = Field(640, description="Longer side of an image, in pixels")
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes initial weights, order and samples")
    data: DataSettings = Field(default_factory=DataSettings)
    prompts: PromptSettings = Field(default_factory=PromptSettings)
    augment: AugmentSettings = Field(default_factory=AugmentSettings)
    optimiser: OptimiserSettings = Field(default_factory=OptimiserSettings)
    rt_ovad: RtOvadSettings = Field(default_factory=RtOvadSettings)
    validation: ValidationSettings = Field(default_factory=ValidationSettings)
    machine: MachineSettings = Field(default_factory=MachineSettings)

    @property
    def stretches_images(self) -> bool:
        """RT-OVAD resizes every image to a square; the others keep its aspect ratio."""
        return self.model == "rt-ovad"


RT_OVAD_DEFAULTS: dict[str, Any] = {
    "text_encoder": CLIP_RN50,
    "epochs": 80,
    "batch_size": 8,
    "image_size": 800,
    "prompts": {"count": 48},
    "augment": {
        "mosaic": 0,
        "scale": 0,
        "translate": 0,
        "zoom_out": 0.5,
        "iou_crop": 0.8,
        "multi_scale": 0.2,
        "colour": 0.5,
        "hue": 0.05,
        "saturation": 0.5,
        "brightness": 0.125,
        "contrast": 0.5,
    },
    "optimiser": {
        "name": "adamw",
        "lr": 1e-4,
        "final_lr": 1,
        "backbone_lr": 0.1,
        "weight_decay": 1e-4,
        "warmup_epochs": 0,
        "warmup_steps": 2000,
        "clip": 0.1,
    },
}


# `training.fitting` adds the values that depend on the corpus and the hardware.
CAGE_TIMM_DEFAULTS: dict[str, Any] = {
    "backbone": DEFAULT_BACKBONE,
    "data": {"captions": False},
    "prompts": {"synonyms": 0.1},
    "augment": {"mosaic": 0.5, "scale": 0.4, "balance": 0.5, "contrast": 0.3, "saturation": 0.5},
    "optimiser": {
        "name": "adamw",
        "backbone_lr": 0.5,
        "weight_decay": 0.02,
        "warmup_epochs": 0,
        "warmup_steps": 50,
        "ema": 0.99,
    },
    "validation": {"times": 10, "images": 500, "holdout": 0.1, "keep_best": True},
}
MODEL_DEFAULTS = {"rt-ovad": RT_OVAD_DEFAULTS, DEFAULT_MODEL: CAGE_TIMM_DEFAULTS}


def resolve_train_settings(*layers: Mapping[str, Any]) -> TrainSettings:
    """The defaults of the model that `layers` name, overridden by `layers` in order."""
    overrides = merge_settings(*layers)
    defaults = MODEL_DEFAULTS.get(str(overrides.get("model", DEFAULT_MODEL)), {})
    values = merge_settings(defaults, overrides)
    settings = validate_model(TrainSettings, values, "Training settings")
    if (settings.model == DEFAULT_MODEL) != (settings.backbone is not None):
        raise LabelEngineError(
            f"backbone={settings.backbone} does not fit model={settings.model}. Only "
            f"{DEFAULT_MODEL}, the default model, has a backbone setting, and it requires one."
        )
    return settings


def validate_image_size(size: int) -> int:
    if size % MAX_STRIDE or not 64 <= size <= 4096:
        raise LabelEngineError(f"The size {size} must be a multiple of 32, from 64 to 4096.")
    return size


def normalize_prompt(text: str) -> str:
    """The text encoder's input: `Small-Vehicle` and `small_vehicle` become `small vehicle`."""
    return " ".join(text.replace("-", " ").replace("_", " ").lower().split())


def parse_prompts(prompts: str | Sequence[str]) -> tuple[str, ...]:
    """Removes empty and duplicate prompts, and keeps the order."""
    texts = prompts.split(",") if isinstance(prompts, str) else prompts
    if distinct := tuple(dict.fromkeys(filter(None, map(str.strip, texts)))):
        return distinct
    raise LabelEngineError('There is no prompt. Pass class names, such as "car,boat".')
