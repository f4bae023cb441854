"""Open-vocabulary detectors trained on a corpus. Importing this package does not import torch."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detector.data.corpus import CorpusDataset
    from detector.inference.detections import Detections
    from detector.inference.predictor import Detector
    from detector.training.launcher import train

__all__ = ["CorpusDataset", "Detections", "Detector", "train"]

_MODULES = {
    "CorpusDataset": "detector.data.corpus",
    "Detections": "detector.inference.detections",
    "Detector": "detector.inference.predictor",
    "train": "detector.training.launcher",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'detector' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULES[name]), name)
