"""Decides whether a corpus is up to date without planning its stages."""

import functools
import hashlib
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

import labelengine
from labelengine.corpus.publish import is_intact
from labelengine.models.identity import get_model_identity
from labelengine.pipeline.inputs import BuildInputs
from labelengine.pipeline.record import extract_locations
from labelengine.pipeline.stage_list import STAGES
from labelengine.stages.source import SourceState
from labelengine.storage import compute_digest, hash_file

type ModelIdentities = dict[str, dict[str, str]]


def compute_fingerprint(inputs: BuildInputs, models: list[ModelIdentities]) -> str:
    """Hashes every input but no path, so that a move changes nothing. `models` is by source."""
    record, _ = extract_locations(inputs.create_record())
    sources = [replace(source, model_keys={}, models={}) for source in record.sources]
    seed = inputs.settings.vocabulary.seed
    return compute_digest(
        _hash_package(),
        [getattr(sys.modules[stage.__module__], "VERSION", None) for stage in STAGES],
        record.settings,
        record.teacher,
        seed and hash_file(seed.expanduser()),
        msgspec.Raw(msgspec.json.encode(sources)),  # unsorted: the order of classes matters
        [holdout.batches for holdout in record.holdouts],
        models,
        inputs.missing_sources,
        inputs.unchecked_holdouts,
    )


def is_up_to_date(inputs: BuildInputs) -> bool:
    index = inputs.previous_index
    models = [
        source.published.record.models if source.published else {} for source in inputs.sources
    ]
    return (
        index.fingerprint == compute_fingerprint(inputs, models)
        and is_intact(inputs.request.corpus, index)
        and all(map(_are_models_unchanged, inputs.sources, models))
    )


def _are_models_unchanged(source: SourceState, models: ModelIdentities) -> bool:
    if not source.is_named or source.requires_endpoint:  # it keeps its stored model keys
        return True
    return all(
        get_model_identity(source.context.settings, role) == (model["id"], model["revision"])
        for role, model in models.items()
    )


@functools.cache
def _hash_package() -> str:
    """Any change of code makes the stages plan, and their job keys then decide what runs again."""
    root, digest = Path(labelengine.__file__).parent, hashlib.sha256()
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.yaml")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
