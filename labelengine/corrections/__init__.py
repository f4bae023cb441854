"""Human label corrections: COCO files from review tools, and edits from the web app."""

from labelengine.corrections.edits import delete_applied_edits, read_pending_edits
from labelengine.corrections.file_names import get_correction_key, get_source_prefix
from labelengine.corrections.history import (
    list_correction_files,
    read_corrections,
    update_corrections,
)
from labelengine.corrections.merge import apply_correction
from labelengine.corrections.reviews import Correction

__all__ = [
    "Correction",
    "apply_correction",
    "delete_applied_edits",
    "get_correction_key",
    "get_source_prefix",
    "list_correction_files",
    "read_corrections",
    "read_pending_edits",
    "update_corrections",
]
