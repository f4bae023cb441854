"""Turns drone datasets into the Parquet corpora UAVDE (boxes) and UAVCAP (captions)."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labelengine.corpus.reader import Corpus

# These libraries read these variables on import, and worker processes inherit them.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DO_NOT_TRACK"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# huggingface_hub's HTTP client raises OverflowError for a timeout above 2**31 ms.
if _timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_timeout), 2**31 // 1000))

__version__ = "0.2.0"
__all__ = ["Corpus"]


def __getattr__(name: str) -> "type[Corpus]":
    """Imports `Corpus` lazily, because Arrow is slow to import."""
    if name != "Corpus":
        raise AttributeError(f"module 'labelengine' has no attribute {name!r}")
    from labelengine.corpus.reader import Corpus

    return Corpus
