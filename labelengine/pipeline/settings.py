"""Resolves the settings of a build from the corpus's, the recipe's and the request's."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import list_gpus
from labelengine.pipeline.request import BuildRequest
from labelengine.settings import Settings
from labelengine.settings.base import merge_settings, validate_model

# A source's other settings are its own, and do not follow those of a source that is added later.
_CORPUS_WIDE_SECTIONS = ("captions", "holdout", "licenses", "metadata", "vocabulary")


def resolve_settings(
    stored: Mapping[str, Any], recipe: Mapping[str, Any], requested: Mapping[str, Any]
) -> Settings:
    """Later arguments win. `endpoint` describes one machine's access, so it never carries over."""
    inherited = {section: values for section, values in stored.items() if section != "endpoint"}
    recipe_set, stored_set = _get_model_set(recipe), _get_model_set(stored)
    if _get_model_set(requested) or recipe_set not in (None, stored_set):
        inherited.pop("models", None)  # choosing a set resets every role
    return validate_model(Settings, merge_settings(inherited, recipe, requested), "Settings")


def inherit_corpus_settings(source: Mapping[str, Any], corpus: Settings) -> dict[str, Any]:
    return {**source, **corpus.model_dump(mode="json", include=set(_CORPUS_WIDE_SECTIONS))}


def describe_changes(stored: Mapping[str, Any], settings: Settings) -> Iterator[str]:
    """Yields one line, with the old and the new value, for each setting that differs."""
    old_values = get_public_settings(resolve_settings(stored, {}, {}))
    for section, values in get_public_settings(settings).items():
        for key, value in values.items():
            if (old_value := old_values[section][key]) != value:
                old_text, new_text = json.dumps(old_value), json.dumps(value)
                yield f"{section}.{key} changed from {old_text} to {new_text}."


def get_public_settings(settings: Settings) -> dict[str, Any]:
    """Returns the settings for corpus.json, which is shared: no URL and no directory."""
    values = settings.model_dump(mode="json", exclude={"endpoint"})
    return map_file_settings(
        values, lambda _, name: Path(name).name if is_local_path(name) else name
    )


def map_file_settings(
    values: Mapping[str, Any], convert: Callable[[str, str], str]
) -> dict[str, Any]:
    """Applies `convert(dotted_key, value)` to each value that can name a local file."""

    def visit(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [visit(f"{key}.{index}", item) for index, item in enumerate(value)]
        is_name = isinstance(value, str) and key != "models.set" and value != "none"
        return convert(key, value) if is_name else value

    return {
        section: {key: visit(f"{section}.{key}", value) for key, value in items.items()}
        if section in ("models", "vocabulary")
        else items
        for section, items in values.items()
    }


def is_local_path(name: str) -> bool:
    path = Path(name).expanduser()
    return path.is_absolute() or path.exists()


def check_hardware(request: BuildRequest, settings: Settings) -> None:
    models = settings.models
    uses_paper_vlm = models.set == "paper" and not (models.namer and models.captioner)
    runs_here = not (request.dry_run or request.on_cluster or settings.endpoint.url)
    will_label = request.includes_stage("propose") or request.is_teacher_pass
    if uses_paper_vlm and runs_here and will_label and not list_gpus():
        raise LabelEngineError(
            "The `paper` models (SAM ViT-H and Qwen2.5-VL-7B) need a GPU, and this machine has "
            "none. Choose one:\n  --models small       models that run on a CPU\n"
            "  --endpoint URL       Qwen behind an OpenAI-compatible server\n"
            "  --scheduler ADDRESS  a Dask cluster with GPU workers"
        )


def _get_model_set(values: Mapping[str, Any]) -> object:
    models = values.get("models")
    return models.get("set") if isinstance(models, Mapping) else None
