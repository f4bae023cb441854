"""Infers the manifest of a dataset directory."""

import shlex

from labelengine.discovery.draft import ManifestDraft
from labelengine.discovery.inference import draft_manifest
from labelengine.errors import LabelEngineError
from labelengine.manifest import Manifest
from labelengine.sources.file_tree import replace_surrogates
from labelengine.storage import Location

__all__ = ["ManifestDraft", "draft_manifest", "infer_manifest"]


def infer_manifest(path: Location, notes: list[str] | None = None) -> Manifest:
    """Returns the manifest that `labelengine add` would write; raises if it has a placeholder.

    Appends the decisions and warnings of discovery to `notes`.
    """
    draft = draft_manifest(path)
    if draft.questions:
        hint = f"Run `labelengine add {shlex.quote(str(path))}`, and fill in the marked lines."
        raise LabelEngineError(
            "\n".join([f"{path} needs a manifest.", *draft.warnings, *draft.questions, hint])
        )
    manifest = draft.to_manifest()
    if notes is not None:
        lines = [*draft.notes, *draft.warnings]
        if draft.mask_classes:
            things = ", ".join(manifest.class_names) or "none"
            lines.append(f"Mask classes that get boxes: {things}. `labelengine add` asks which.")
        notes += [replace_surrogates(f"{manifest.name}: {line}") for line in lines]
    return manifest
