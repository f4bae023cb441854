"""Resolves what a build consists of: the named sources, and those that the corpus already has."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from labelengine.corpus.index import INDEX_FILE, CorpusIndex, read_index
from labelengine.corrections import (
    Correction,
    list_correction_files,
    read_pending_edits,
)
from labelengine.corrections.reviews import Edit
from labelengine.errors import LabelEngineError
from labelengine.formats.registry import get_format
from labelengine.manifest import Manifest, get_download_instructions
from labelengine.pipeline.archive import ArchivedResultStore, open_result_store
from labelengine.pipeline.corrections import resolve_corrections
from labelengine.pipeline.record import BuildRecord, load_build_record, relocate_teacher
from labelengine.pipeline.request import BuildRequest
from labelengine.pipeline.settings import (
    check_hardware,
    describe_changes,
    inherit_corpus_settings,
    resolve_settings,
)
from labelengine.pipeline.sources import SourceFactory, get_stored_selection, list_stored_source
from labelengine.pipeline.teacher import Teacher, restore_weights, uses_teacher
from labelengine.recipes.targets import (
    Recipe,
    SourceSelection,
    make_holdout_manifest,
    resolve_targets,
)
from labelengine.settings import Settings
from labelengine.settings.base import merge_settings
from labelengine.sources.entries import Listing
from labelengine.sources.listing import MissingSourceError
from labelengine.stages.source import SourceRecord, SourceState


@dataclass
class BuildInputs:
    request: BuildRequest
    settings: Settings
    previous_index: CorpusIndex
    store: ArchivedResultStore
    factory: SourceFactory
    teacher: Teacher | None
    sources: list[SourceState] = field(default_factory=list)
    holdouts: list[SourceState] = field(default_factory=list)
    missing_sources: list[str] = field(default_factory=list)
    unchecked_holdouts: list[str] = field(default_factory=list)
    pending_edits: list[Edit] = field(default_factory=list)
    downloads: dict[str, Manifest] = field(default_factory=dict)  # a dry run's missing sources
    notes: list[str] = field(default_factory=list)

    def create_record(self) -> BuildRecord:
        sources = [_get_persistent_record(source) for source in self.sources]
        all_settings = [self.settings.model_dump(), *(source.settings for source in sources)]
        return BuildRecord(
            sources,
            [holdout.record for holdout in self.holdouts],
            self.settings.model_dump(mode="json", exclude={"endpoint"}),
            self.teacher if self.teacher and any(map(uses_teacher, all_settings)) else None,
            list(self.request.remove),
        )


def resolve_build_inputs(request: BuildRequest) -> BuildInputs:
    exists = (request.corpus / INDEX_FILE).exists()
    index = read_index(request.corpus) if exists else CorpusIndex()
    record = load_build_record(request.corpus, request.work_dir, index) if exists else BuildRecord()
    if record.teacher and not request.dry_run:
        restore_weights(record.teacher, request.corpus, index, request.work_dir)
    if teacher := request.teacher or record.teacher:
        record = relocate_teacher(record, teacher.get_weights_path(request.work_dir).parent)
    recipe = resolve_targets(request.targets, request.data_root)
    recipe.holdouts += resolve_targets(
        request.holdouts, request.data_root, make_holdout_manifest
    ).sources
    removed_sources, removed_holdouts = _resolve_removals(request, index, record)
    previous = {item.name: item for item in record.sources if item.name not in removed_sources}
    previous_holdouts = {h.name: h for h in record.holdouts if h.name not in removed_holdouts}
    _resolve_replacements(request, recipe, previous, previous_holdouts)
    if (request.teacher or request.is_teacher_pass) and not request.targets:
        recipe.sources += _list_available(previous, recipe)

    settings = resolve_settings(record.settings, recipe.settings, request.settings)
    if (seed := settings.vocabulary.seed) and not seed.expanduser().is_file():
        raise LabelEngineError(
            f"vocabulary.seed: {seed} is not a file. Use `--set vocabulary.seed=PATH`, or `--set "
            "vocabulary.seed=null` for the default."
        )
    store = open_result_store(request.corpus, index, request.work_dir)
    factory = SourceFactory(request, index, store, settings.endpoint.url)
    inputs = BuildInputs(request, settings, index, store, factory, teacher, notes=recipe.notes)
    if exists:
        inputs.notes += describe_changes(record.settings, settings)
        stored = inherit_corpus_settings(record.settings, settings)
        if not recipe.sources and any(describe_changes(stored, settings)):
            inputs.notes.append("No source is named, so each source keeps its own settings.")
    if settings.licenses.commercial_only:
        _filter_commercial(recipe, previous, inputs.notes)

    listings, missing = _list_selections(recipe.sources)
    holdouts = [_convert_to_holdout(selection) for selection in recipe.holdouts]
    holdout_listings, missing_holdouts = _list_selections(holdouts)
    if request.dry_run and not request.skip_missing:
        missing = _plan_downloads(inputs, missing, listings, previous)
        missing_holdouts = _plan_downloads(
            inputs, missing_holdouts, holdout_listings, previous_holdouts
        )
    if not request.skip_missing:
        _check_missing(missing, missing_holdouts)
    if not (listings or previous):
        _check_missing(missing, [], can_skip=False)
        raise LabelEngineError("The corpus would have no source. Name one to build.")
    if listings:
        check_hardware(request, settings)

    named = {selection.manifest.name for selection in recipe.sources}
    is_adding = not named.issuperset(previous)
    order = [*(previous if is_adding or missing else ()), *listings]
    edits = read_pending_edits(request.corpus)
    inputs.pending_edits = [edit for edit in edits if edit.parent_id.partition("/")[0] in order]
    corrections = resolve_corrections(
        request,
        recipe,
        inputs.pending_edits,
        {name: previous.get(name) for name in order},
        inputs.notes,
    )
    for name, source_corrections in corrections.items():
        if name in listings:  # each listing is released as soon as it is planned
            source = _create_named_source(
                inputs, recipe, *listings.pop(name), previous.get(name), source_corrections
            )
        else:
            source = _create_unnamed_source(inputs, previous[name], source_corrections)
        inputs.sources.append(source)
    absent = [*(index.missing_sources if is_adding else ()), *(s.manifest.name for s in missing)]
    inputs.missing_sources = [
        name for name in dict.fromkeys(absent) if name not in {*corrections, *removed_sources}
    ]

    names = [
        name for name in index.holdouts + index.unchecked_holdouts if name not in removed_holdouts
    ]
    for name in dict.fromkeys([*names, *(selection.manifest.name for selection in holdouts)]):
        _add_holdout(inputs, name, holdout_listings.pop(name, None), previous_holdouts.get(name))
    inputs.notes[:] = dict.fromkeys(inputs.notes)
    return inputs


def _get_persistent_record(source: SourceState) -> SourceRecord:
    """Undoes the overrides that keep the stages from thinning or labelling a frozen source."""
    if not (source.is_frozen and source.published):
        return source.record
    record = source.record
    return replace(
        source.published.record, settings=record.settings, corrections=record.corrections
    )


def _resolve_removals(
    request: BuildRequest, index: CorpusIndex, record: BuildRecord
) -> tuple[set[str], set[str]]:
    """Returns the sources and the hold-outs to remove. A name of both removes the source."""
    sources = {entry.name for entry in index.sources} | set(index.missing_sources)
    holdouts = {*index.holdouts, *index.unchecked_holdouts}
    files = {
        name for source in record.sources for name in list_correction_files(source.corrections)
    }
    for name in request.remove:
        if name not in sources | holdouts | files and name not in record.removed:
            names = ", ".join(sorted(sources | holdouts | files)) or "none"
            raise LabelEngineError(
                f"--remove {name}: {request.corpus} has no such source, hold-out or corrections "
                f"file, only {names}."
            )
    return set(request.remove) & sources, set(request.remove) & holdouts - sources


def _resolve_replacements(
    request: BuildRequest,
    recipe: Recipe,
    sources: dict[str, SourceRecord],
    holdouts: dict[str, SourceRecord],
) -> None:
    """Adds the stored manifest of each `--replace` name that is not among the targets."""
    named = {selection.manifest.name for selection in recipe.sources + recipe.holdouts}
    for name in sorted(set(request.replace) - named):
        record = sources.get(name) or holdouts.get(name)
        if record is None or (selection := get_stored_selection(record)) is None:
            raise LabelEngineError(
                f"--replace {name}: no target of this build has that name. The targets' names "
                f"are: {', '.join(sorted(named)) or 'none'}."
            )
        (recipe.sources if name in sources else recipe.holdouts).append(selection)


def _list_available(previous: dict[str, SourceRecord], recipe: Recipe) -> list[SourceSelection]:
    """Returns the stored sources that `recipe` lacks and whose root exists."""
    names = {selection.manifest.name for selection in recipe.sources}
    selections = (get_stored_selection(previous[name]) for name in previous if name not in names)
    return [item for item in selections if item and item.manifest.root.exists()]


def _filter_commercial(recipe: Recipe, previous: dict[str, SourceRecord], notes: list[str]) -> None:
    named = {selection.manifest.name for selection in recipe.sources}
    excluded = [item.manifest.name for item in recipe.sources if not item.manifest.commercial]
    recipe.sources = [item for item in recipe.sources if item.manifest.commercial]
    for name, record in previous.items():
        if name in excluded or not (record.entry.commercial or name in named):
            raise LabelEngineError(
                f"The corpus holds '{name}', whose terms are not known to allow commercial use. "
                f"Add `--remove {name}`, or build into a new directory."
            )
    if excluded:
        notes.append(f"Left out, as not known to allow commercial use: {', '.join(excluded)}")
    if not recipe.sources and not previous:
        raise LabelEngineError(
            f"licenses.commercial_only leaves no source: none of {', '.join(excluded)} has "
            "`commercial: true` in its manifest."
        )


def _convert_to_holdout(selection: SourceSelection) -> SourceSelection:
    """Selects every image, including those whose labels are missing or invalid."""
    manifest = selection.manifest
    changes: dict[str, Any] = {"unlabelled": "cod"}
    if selection.only_splits is None:  # otherwise the labels may define the splits
        # A table that embeds its images stays, since it is their only source.
        tables = tuple(
            s for s in manifest.labels if getattr(get_format(s.format), "read_image", None)
        )
        label_patterns = (p for spec in manifest.labels if spec not in tables for p in spec.path)
        changes |= {"labels": tables, "exclude": (*manifest.exclude, *label_patterns)}
    return SourceSelection(manifest.model_copy(update=changes), selection.only_splits)


def _list_selections(
    selections: list[SourceSelection],
) -> tuple[dict[str, tuple[SourceSelection, Listing]], list[SourceSelection]]:
    listings, missing = {}, []
    for selection in selections:
        try:
            listings[selection.manifest.name] = selection, selection.list_entries()
        except MissingSourceError:
            missing.append(selection)
    return listings, missing


def _plan_downloads(
    inputs: BuildInputs,
    missing: list[SourceSelection],
    listings: dict[str, tuple[SourceSelection, Listing]],
    previous: dict[str, SourceRecord],
) -> list[SourceSelection]:
    """Gives new sources that can be downloaded an empty listing, and returns the others."""
    for selection in missing:
        manifest, download = selection.manifest, selection.manifest.download
        if manifest.name not in previous and (download.files or download.instructions):
            listings[manifest.name] = selection, Listing()
            inputs.downloads.setdefault(manifest.name, manifest)
    return [selection for selection in missing if selection.manifest.name not in listings]


def _check_missing(
    sources: list[SourceSelection], holdouts: list[SourceSelection], can_skip: bool = True
) -> None:
    lines = [
        f"  {item.manifest.name}{role}: not at {item.manifest.root}. "
        f"{get_download_instructions(item.manifest)}"
        for role, selections in (("", sources), (" (hold-out)", holdouts))
        for item in selections
    ]
    if not lines:
        return
    hint = "Put them there, or point --data-root at the directory that contains them."
    if can_skip:
        hint += " --skip-missing builds without them"
        hint += ", and marks the corpus as unchecked against the hold-outs." if holdouts else "."
    raise LabelEngineError("\n".join([f"Missing sources ({len(lines)}):", *lines, hint]))


def _create_named_source(
    inputs: BuildInputs,
    recipe: Recipe,
    selection: SourceSelection,
    listing: Listing,
    previous: SourceRecord | None,
    corrections: dict[str, Correction],
) -> SourceState:
    settings, requested = inputs.settings, inputs.request.settings
    if previous is not None:
        stored = inherit_corpus_settings(previous.settings, settings)
        settings = resolve_settings(stored, recipe.settings, requested)
        inputs.notes += describe_changes(previous.settings, settings)
    source = inputs.factory.create_listed(selection, listing, settings, previous, corrections)
    manifest = selection.manifest
    has_unlabelled = manifest.find_objects or manifest.unlabelled == "cod" or manifest.videos
    if inputs.teacher and has_unlabelled and uses_teacher(settings):
        source.record.target_classes = source.record.target_classes or inputs.teacher.classes
    if (
        previous
        and previous.used_endpoint
        and not settings.endpoint.url
        and "models" not in requested
    ):
        # Omitting --endpoint is no request to replace that model's labels.
        source.requires_endpoint = True
        source.record.model_keys = dict(previous.model_keys)
        source.record.models = dict(previous.models)
        source.record.settings["endpoint"] = previous.settings.get("endpoint", {})
    return source


def _create_unnamed_source(
    inputs: BuildInputs, previous: SourceRecord, corrections: dict[str, Correction]
) -> SourceState:
    """Keeps the source's settings, except that switching location off applies to every source."""
    overrides = {} if inputs.settings.metadata.keep_location else {"metadata.keep_location": False}
    record = replace(
        previous,
        settings=merge_settings(previous.settings, overrides),
        corrections=corrections,
        model_keys=dict(previous.model_keys),
        models=dict(previous.models),
    )
    source = inputs.factory.create_stored(previous, record)
    source.requires_endpoint = previous.used_endpoint and not inputs.settings.endpoint.url
    return source


def _add_holdout(
    inputs: BuildInputs,
    name: str,
    listed: tuple[SourceSelection, Listing] | None,
    previous: SourceRecord | None,
) -> None:
    """A stored hold-out is listed again, so that it gains new images. It never loses any."""
    request, is_named = inputs.request, listed is not None
    if listed := listed or (list_stored_source(previous) if previous else None):
        # The corpus archives a hold-out's samples, which must not contain coordinates.
        settings = inputs.settings.model_copy(update={"metadata": Settings().metadata})
        holdout = inputs.factory.create_listed(*listed, settings, previous, {}, is_holdout=True)
        holdout.is_named = is_named
        if previous and not holdout.is_replaced:
            keys = previous.retained_batches + previous.batches * (not is_named)
            holdout.record.retained_batches = [k for k in keys if k not in holdout.record.batches]
        inputs.notes += holdout.record.entry.named_warnings
        inputs.holdouts.append(holdout)
    elif previous and all(map(inputs.store.contains, previous.batches)):
        inputs.holdouts.append(
            inputs.factory.create_stored(previous, replace(previous), is_holdout=True)
        )
    elif request.skip_missing or name in inputs.previous_index.unchecked_holdouts:
        inputs.unchecked_holdouts.append(name)
    else:
        raise LabelEngineError(
            f"The corpus holds out '{name}', but its images are unavailable. Add `--holdout "
            f"{name}` or its path, or remove it with `--remove {name}`. --skip-missing marks the "
            "corpus as unchecked."
        )
