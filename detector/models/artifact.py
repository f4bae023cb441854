"""`model.safetensors`: the weights, and the metadata that inference and evaluation need.

Reading only the metadata does not import torch.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from safetensors import SafetensorError, safe_open

from detector.data.image_hashes import ARRAY_NAMES, TrainingImages
from detector.settings.training import TrainSettings, normalize_prompt
from labelengine.core.versions import decode_versioned
from labelengine.errors import LabelEngineError
from labelengine.models.hub import locate_model
from labelengine.settings.base import validate_model
from labelengine.storage import write_atomically

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS_FILE = "model.safetensors"
CARD_KEY, _CHECKSUM_KEY = "labelengine", "sha256"
FORMAT_VERSION = 2
DEFAULT_THRESHOLD = 0.25


class InferenceDefaults(Struct, kw_only=True):
    """What `detect`, `eval` and exports use by default. The defaults here are format 1's."""

    thresholds: dict[str, float] = {}  # by label; other prompts use DEFAULT_THRESHOLD
    iou: float = 0.7
    multi_label: bool = True
    tile_size: int | None = None
    tile_above: int | None = None  # the longer side above which an image is tiled

    def get_threshold(self, prompt: str) -> float:
        by_prompt = {normalize_prompt(label): value for label, value in self.thresholds.items()}
        return by_prompt.get(normalize_prompt(prompt), DEFAULT_THRESHOLD)


class ModelCard(Struct):
    """A model's settings and training data, including those of runs it was fine-tuned from."""

    settings: dict[str, Any]
    text_encoder: str  # a hub id with its revision, or a directory
    text_width: int
    sources: dict[str, int]  # row counts
    labels: list[str]
    aliases: list[str]  # of those labels
    step: int
    steps: int
    format_version: int = FORMAT_VERSION
    text_encoder_hash: str | None = None  # of a directory's content
    best_step: int | None = None  # the step of the weights, if validation chose them
    inference: InferenceDefaults = msgspec.field(default_factory=InferenceDefaults)

    @classmethod
    def decode(cls, text: str, path: Path) -> "ModelCard":
        return decode_versioned(text, cls, FORMAT_VERSION, path)

    @property
    def train_settings(self) -> TrainSettings:
        """Without the `machine` section, which describes the training hardware."""
        return validate_model(TrainSettings, self.settings | {"machine": {}}, "Model settings")

    def check_text_encoder(self) -> None:
        """Another encoder's embeddings would silently change every score."""
        if self.text_encoder_hash is None:
            return
        is_present = Path(self.text_encoder).exists()
        if not is_present or locate_model(self.text_encoder).revision != self.text_encoder_hash:
            raise LabelEngineError(
                f"The text encoder {self.text_encoder} has changed or moved since this model was "
                "trained. Restore its files, or train again."
            )

    def merge_history(self, previous: "ModelCard") -> "ModelCard":
        """Adds the sources and labels of `previous`, the run that initialised this one."""
        return msgspec.structs.replace(
            self,
            sources=previous.sources | self.sources,
            labels=sorted({*previous.labels, *self.labels}),
            aliases=sorted({*previous.aliases, *self.aliases}),
        )


@dataclass(frozen=True)
class ModelArtifact:
    card: ModelCard
    weights: Mapping[str, "Tensor"]
    training_images: TrainingImages = field(default_factory=TrainingImages)

    def save(self, path: Path) -> None:
        import torch
        from safetensors.torch import save

        tensors = {name: value.cpu().contiguous() for name, value in self.weights.items()}
        tensors |= {
            name: torch.from_numpy(a) for name, a in self.training_images.to_arrays().items()
        }
        card = msgspec.json.encode(self.card).decode()
        metadata = {CARD_KEY: card, _CHECKSUM_KEY: _hash_tensors(tensors)}
        write_atomically(path, save(tensors, metadata), sync=True)

    @classmethod
    def load(cls, run: str | Path) -> "ModelArtifact":
        """`run` is a run directory or a weights file."""
        card, training_images = read_metadata(run)
        with _open_weights(run, "pt") as (file, _):
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
            checksum = file.metadata().get(_CHECKSUM_KEY)  # format 1 has none
            if checksum and checksum != _hash_tensors(tensors):
                raise SafetensorError("SHA-256 mismatch")
        weights = {name: value for name, value in tensors.items() if name not in ARRAY_NAMES}
        return cls(card, weights, training_images)


def is_model_artifact(path: Path) -> bool:
    """Also true for a damaged run, so that reading it reports the damage."""
    if (path / "run.json").is_file():
        return True
    try:
        with _open_weights(path, "np") as (file, _):
            return CARD_KEY in (file.metadata() or {})
    except LabelEngineError:
        return False


def read_metadata(run: str | Path) -> tuple[ModelCard, TrainingImages]:
    with _open_weights(run, "np") as (file, path):
        card = ModelCard.decode((file.metadata() or {}).get(CARD_KEY, "{}"), path)
        arrays = {name: file.get_tensor(name) for name in file.offset_keys() if name in ARRAY_NAMES}
    return card, TrainingImages.from_arrays(arrays)


@contextmanager
def _open_weights(run: str | Path, framework: str) -> Iterator[tuple[Any, Path]]:
    path = Path(run) / WEIGHTS_FILE if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise LabelEngineError(
            f"{path} does not exist. Pass the directory that `labelengine train --out` wrote."
        )
    try:
        with safe_open(path, framework) as file:
            yield file, path
    except (SafetensorError, msgspec.DecodeError) as error:
        raise LabelEngineError(
            f"{path} is damaged, or was not written by `labelengine train` ({error}). "
            "Copy it again from its run."
        ) from error


def _hash_tensors(tensors: Mapping[str, "Tensor"]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
