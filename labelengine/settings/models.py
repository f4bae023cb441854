"""The model of each role."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from labelengine.settings.base import Section

ModelSet = Literal["small", "paper"]
Role = Literal["embedder", "proposer", "detector", "namer", "captioner"]
NO_MODEL = "none"

MODEL_SETS: dict[ModelSet, dict[Role, str]] = {
    "small": {
        "embedder": "facebook/dinov2-small",
        "proposer": "facebook/sam2.1-hiera-tiny",
        "detector": "facebook/detr-resnet-50",
        "namer": "google/siglip2-base-patch16-224",
        "captioner": NO_MODEL,
    },
    "paper": {
        "embedder": "facebook/dinov2-small",
        "proposer": "facebook/sam-vit-huge",
        "detector": NO_MODEL,
        "namer": "Qwen/Qwen2.5-VL-7B-Instruct",
        "captioner": "Qwen/Qwen2.5-VL-7B-Instruct",
    },
}


class ModelSettings(Section):
    """A model set. A role can be overridden by a hub id (`id` or `id@revision`) or a directory."""

    set: ModelSet = Field("small", description="`small` runs on a CPU; `paper` needs a GPU")
    embedder: str | None = Field(None, description="DINOv2, for deduplication; default: the set's")
    proposer: str | None = Field(None, description="SAM, SAM 2 or `none`; default: the set's")
    detector: str | tuple[str, ...] | None = Field(
        None,
        description="A transformers detector, a training run, a list of them, or `none`; "
        "default: the set's",
    )
    namer: str | None = Field(
        None,
        description="The box classifier: SigLIP or a vision-language model; default: the set's",
    )
    captioner: str | None = Field(
        None,
        description="A vision-language model, or `none` to compose captions from the boxes; "
        "default: the set's",
    )

    def get_model_name(self, role: Role) -> str:
        if role == "detector":
            return next(iter(self.get_detector_names()), NO_MODEL)
        return getattr(self, role) or MODEL_SETS[self.set][role]

    def get_detector_names(self) -> list[str]:
        value = MODEL_SETS[self.set]["detector"] if self.detector is None else self.detector
        names = [value] if isinstance(value, str) else value
        return [name for name in dict.fromkeys(names) if name.lower() not in ("", NO_MODEL)]

    def get_names_by_role(self) -> dict[str, str]:
        """The roles that have a model. Further detectors are `detector 2`, `detector 3` ..."""
        names: dict[str, str] = {role: self.get_model_name(role) for role in MODEL_SETS[self.set]}
        names |= {f"detector {n}": name for n, name in enumerate(self.get_detector_names()[1:], 2)}
        return {role: name for role, name in names.items() if name != NO_MODEL}

    def list_model_names(self) -> list[str]:
        return list(dict.fromkeys(self.get_names_by_role().values()))

    def map_names(self, function: Callable[[str], object]) -> dict[str, Any]:
        """The settings as a dict, with `function` applied to each overridden model name."""
        values = self.model_dump(mode="json")
        for role, value in self.model_dump(mode="json", exclude={"set"}, exclude_none=True).items():
            values[role] = (
                list(map(function, value)) if isinstance(value, list) else function(value)
            )
        return values
