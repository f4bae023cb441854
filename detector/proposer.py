"""A trained run as a labelling proposer, registered under `labelengine.proposers`."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PIL import Image

from detector.data.image_hashes import ImageIdentity
from detector.models.artifact import WEIGHTS_FILE, is_model_artifact, read_metadata
from labelengine.core.boxes import compute_ious, to_box_array
from labelengine.labelling.proposals import Proposal
from labelengine.models.hub import ModelFiles, locate_model
from labelengine.settings import Settings
from labelengine.storage import compute_digest

if TYPE_CHECKING:
    from detector.inference.detections import Detections
    from detector.inference.runtimes import Runtime

VERSION = 1
_MIN_SCORE = 0.05
_MAX_PROPOSALS = 1000


class RunProposer:
    """Only `propose_boxes` imports torch."""

    def __init__(self, files: ModelFiles, settings: Settings) -> None:
        self.model_id = files.id
        weights = files.path / WEIGHTS_FILE if files.path.is_dir() else files.path
        self._card, self._training_images = read_metadata(weights)
        self._weights = locate_model(str(weights))  # the run's other files do not affect the output

    @staticmethod
    def supports_model(files: ModelFiles) -> bool:
        return is_model_artifact(files.path)

    def get_cache_key(self, prompts: Sequence[str]) -> str:
        prompts = list(prompts or self._card.labels)
        return compute_digest("run", VERSION, self._weights.revision, prompts)

    def is_training_image(self, sha256: str, phash: bytes) -> bool:
        return bool(self._training_images.contains([ImageIdentity([sha256], [phash])])[0])

    def propose_boxes(
        self, images: Sequence[Image.Image], prompts: Sequence[str]
    ) -> list[list[Proposal]]:
        from detector.inference.predictor import Detector

        runtime = _get_runtime_loader()(self._weights)
        detector = Detector(runtime, list(prompts) or None, multi_label=True)
        results = detector.detect_many(enumerate(images), threshold=_MIN_SCORE)
        return [_to_proposals(detections, detector.iou) for _, detections in results]


@functools.cache
def _get_runtime_loader() -> "Callable[[ModelFiles], Runtime]":
    from detector.inference.runtimes import open_runtime
    from labelengine.models.runtime import cache_model

    return cache_model("proposer")(lambda files: open_runtime(files.path))


def _to_proposals(detections: "Detections", iou: float) -> list[Proposal]:
    """One proposal per object, with the best score of each label that was detected on it."""
    from detector.scoring.thresholds import keep_best_labels

    objects = keep_best_labels(detections, iou)[:_MAX_PROPOSALS]
    is_same_object = (
        compute_ious(to_box_array(objects.boxes), to_box_array(detections.boxes)) >= iou
    )
    proposals = []
    for box, score, mask in zip(
        objects.boxes.tolist(), objects.scores.tolist(), is_same_object, strict=True
    ):
        class_scores: dict[str, float] = {}
        for label, value in zip(
            detections[mask].labels, detections.scores[mask].tolist(), strict=True
        ):
            if value <= score:  # a higher score belongs to a neighbouring object
                class_scores.setdefault(label, value)
        proposals.append(Proposal(tuple(box), score, class_scores=class_scores))
    return proposals
