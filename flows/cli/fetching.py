"""Fetches several sources or models. One failure does not stop the others."""

from detector.settings.pretrained import PRETRAINED_MODELS
from flows.cli.console import stdout
from flows.cli.source_status_output import (
    print_download_hints,
    print_download_plan,
    show_transfer_progress,
)
from labelengine.errors import LabelEngineError
from labelengine.manifest import Manifest
from labelengine.models.hub import locate_model
from labelengine.recipes.source_status import get_source_status
from labelengine.settings.models import ModelSet, ModelSettings
from labelengine.sources.fetch import DOWNLOAD_DIRECTORY, fetch_source


def fetch_sources(manifests: list[Manifest], dry_run: bool = False) -> list[str]:
    """Returns the error messages."""
    errors, statuses = [], [get_source_status(manifest) for manifest in manifests]
    print_download_plan(statuses)
    for index, manifest in enumerate([] if dry_run else manifests):
        # An earlier source may have fetched the same files.
        status, root = get_source_status(manifest), manifest.root
        # Without `official_images`, a partially fetched source also has the state "present".
        is_complete = status.state == "present" and not (root / DOWNLOAD_DIRECTORY).exists()
        if manifest.download.files and not is_complete:
            stdout.print(f"Fetching {manifest.name} (licence: {manifest.license}) into {root}")
            try:
                if conflicts := fetch_source(manifest, show_transfer_progress):
                    stdout.print(f"Kept {len(conflicts):,} modified files, such as {conflicts[0]}.")
            except (LabelEngineError, OSError) as error:
                errors.append(f"{manifest.name}: {error}")
            else:
                manual_steps = manifest.download.model_copy(update={"files": ()})
                status = get_source_status(manifest.model_copy(update={"download": manual_steps}))
        statuses[index] = status
    print_download_hints(statuses)
    return errors


def fetch_models(models: ModelSet, dry_run: bool = False) -> list[str]:
    """Returns the error messages."""
    from huggingface_hub.constants import HF_HUB_CACHE

    names = dict.fromkeys([*ModelSettings(set=models).list_model_names(), *PRETRAINED_MODELS])
    if dry_run:
        stdout.print(f"Models for {HF_HUB_CACHE}: {', '.join(names)}.")
        return []
    errors = []
    for name in names:
        try:
            revision = locate_model(name, update=True).revision
            stdout.print(f"{name} is cached, at revision {revision[:12]}.")
        except LabelEngineError as error:
            errors.append(str(error))
    if not errors:
        stdout.print(f"For another machine, copy {HF_HUB_CACHE} and set HF_HUB_CACHE to the copy.")
    return errors
