"""Proposers by name: the built-in ones, and those that packages register by entry point."""

import functools
from importlib.metadata import EntryPoint, entry_points

from labelengine.errors import LabelEngineError
from labelengine.labelling.proposers.base import Proposer
from labelengine.models.hub import NOT_DOWNLOADED, locate_model
from labelengine.settings import Settings
from labelengine.settings.models import NO_MODEL

ENTRY_POINT_GROUP = "labelengine.proposers"

_BUILT_IN = {
    "grid": "sam:GridProposer",
    "seeded": "sam:SeededProposer",
    "transformers": "detector:DetectorProposer",
}
_SAM_METHODS = ("grid", "seeded")


def create_proposers(settings: Settings, detectors_only: bool = False) -> list[Proposer]:
    """`models.proposer` with the method `proposals.method`, then each of `models.detector`."""
    detectors = [_create_detector(name, settings) for name in settings.models.get_detector_names()]
    method, name = settings.proposals.method, settings.models.get_model_name("proposer")
    if detectors_only or name == NO_MODEL:
        return detectors
    proposer_class, files = load_proposer_class(method), locate_model(name)
    if files.revision != NOT_DOWNLOADED and not proposer_class.supports_model(files):
        raise LabelEngineError(
            f"The `{method}` proposer cannot use {name}. `seeded` takes SAM or SAM 2 from the hub; "
            "`grid` takes SAM from the hub or an official .pth checkpoint. Both work with "
            "--set models.proposer=facebook/sam-vit-base."
        )
    return [proposer_class(files, settings), *detectors]


def _create_detector(name: str, settings: Settings) -> Proposer:
    files = locate_model(name)
    if files.revision == NOT_DOWNLOADED:
        return load_proposer_class("transformers")(files, settings)
    for method in _find_entry_points():
        if method not in _SAM_METHODS and load_proposer_class(method).supports_model(files):
            return load_proposer_class(method)(files, settings)
    raise LabelEngineError(
        f"models.detector: {name} is not a detector. Give the hub id or directory of a "
        "transformers object detection model, the directory of a training run, or `none`."
    )


def load_proposer_class(name: str) -> type[Proposer]:
    points = _find_entry_points()
    if name not in points:
        raise LabelEngineError(f"proposals.method: '{name}' is not one of {', '.join(points)}.")
    try:
        return points[name].load()
    except (ImportError, AttributeError) as error:
        raise LabelEngineError(
            f"The proposer '{name}' ({points[name].value}) does not load: {error}. Reinstall it."
        ) from error


@functools.cache
def _find_entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)} | {
        name: EntryPoint(name, f"{__package__}.{target}", ENTRY_POINT_GROUP)
        for name, target in _BUILT_IN.items()
    }
