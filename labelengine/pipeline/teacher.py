"""The teacher of `--self-train`: a detector that is trained on the corpus's human labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from labelengine.corpus.attachments import read_attachment
from labelengine.corpus.index import CorpusIndex
from labelengine.corpus.integrity import is_stored
from labelengine.settings import Settings
from labelengine.storage import Location, write_atomically

TEACHER_ATTACHMENT = "teacher"
TEACHER_NAME = "self-trained"  # its directory's name, and thus its `box_by` and `label_by`


class Teacher(Struct, frozen=True):
    key: str  # a digest of its training rows and settings
    classes: list[str]
    settings: dict[str, Any]  # of its training

    def get_directory(self, work_dir: Path) -> Path:
        """Returns the parent of its training corpus, its run and its final weights."""
        return work_dir / "self_training" / self.key

    def get_weights_path(self, work_dir: Path) -> Path:
        """The file exists only once training has finished."""
        return self.get_directory(work_dir) / TEACHER_NAME / "model.safetensors"


def uses_teacher(settings: Settings | Mapping[str, Any]) -> bool:
    names = Settings.model_validate(settings).models.get_detector_names()
    return any(Path(name).name == TEACHER_NAME for name in names)


def restore_weights(teacher: Teacher, corpus: Location, index: CorpusIndex, work_dir: Path) -> None:
    """Copies the weights from the corpus, if the work directory lacks them."""
    path, attachment = teacher.get_weights_path(work_dir), index.attachments.get(TEACHER_ATTACHMENT)
    if not path.exists() and attachment and is_stored(corpus, attachment):
        write_atomically(path, read_attachment(corpus, attachment), sync=True)
