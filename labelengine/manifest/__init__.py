"""Manifests: declarative descriptions of sources."""

from labelengine.manifest.classes import ClassSpec, ClassTable
from labelengine.manifest.labels import LabelSpec
from labelengine.manifest.loading import (
    FILL_IN,
    get_builtin_path,
    get_download_instructions,
    list_builtin_names,
    load_manifest,
    parse_manifest,
)
from labelengine.manifest.schema import DownloadFile, Manifest

__all__ = [
    "FILL_IN",
    "ClassSpec",
    "ClassTable",
    "DownloadFile",
    "LabelSpec",
    "Manifest",
    "get_builtin_path",
    "get_download_instructions",
    "list_builtin_names",
    "load_manifest",
    "parse_manifest",
]
