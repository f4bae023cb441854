"""The counts and problems that `labelengine check` reports for a source."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from labelengine.discovery import ManifestDraft, draft_manifest
from labelengine.errors import LabelEngineError
from labelengine.manifest import ClassTable, Manifest
from labelengine.manifest.classes import ClassMap, choose_spellings
from labelengine.recipes.targets import SourceSelection, resolve_targets
from labelengine.sources.file_tree import replace_surrogates
from labelengine.sources.label_statistics import LabelStatistics, collect_label_statistics
from labelengine.sources.listing import MissingSourceError, scan_source
from labelengine.storage import Location


@dataclass
class CheckResult:
    """The fields of `check --json`."""

    name: str
    images: int = 0  # those that exist or, if none does, those that the labels describe
    videos: int = 0
    unlabelled_images: int = 0
    missing_images: int = 0
    objects: int = 0
    ignored: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    classes: dict[str, str] = field(default_factory=dict)  # by the id or name in the label files
    splits: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def check_target(target: str, data_root: Location | None) -> list[CheckResult]:
    """One result per source of `target`. A directory is counted even if it cannot be built yet."""
    drafts: list[ManifestDraft] = []

    def infer_manifest(path: Location) -> Manifest:
        drafts.append(draft_manifest(path))
        return drafts[-1].to_manifest()

    selections = resolve_targets([target], data_root, infer_manifest).sources
    results = []
    for selection in selections:
        try:
            results.append(_check_selection(selection, drafts))
        except MissingSourceError as error:
            if len(selections) == 1:
                raise
            results.append(CheckResult(selection.manifest.name, problems=[str(error)]))
    return results


def _check_selection(selection: SourceSelection, drafts: list[ManifestDraft]) -> CheckResult:
    manifest = selection.manifest
    draft = next((draft for draft in drafts if draft.to_manifest() == manifest), None)
    if draft is None or selection.only_splits:
        listing = scan_source(manifest)
        entries, orphans = map(selection.filter_entries, (listing.entries, listing.orphans))
        listing = replace(listing, entries=entries, orphans=orphans)
        return summarize_source(manifest, collect_label_statistics(manifest, listing))
    result = summarize_source(manifest, draft.get_label_statistics())
    result.problems[:0] = map(replace_surrogates, [*draft.questions, *draft.warnings])
    return result


def summarize_source(manifest: Manifest, statistics: LabelStatistics) -> CheckResult:
    images, orphans = statistics.images, statistics.listing.orphans
    result = CheckResult(
        manifest.name,
        images=len(images) or len(orphans),
        videos=len(statistics.videos),
        unlabelled_images=sum(not entry.labelled for entry in images),
        missing_images=len(orphans),
        classes={key: spec.name for key, spec in manifest.classes.items()},
        splits=dict(Counter(e.source_split for e in images or orphans if e.source_split)),
    )
    named_counts = {label: statistics.label_counts[label] for label in statistics.labels}
    classes = ClassTable(manifest.classes, choose_spellings(named_counts))
    class_map = ClassMap(manifest.class_map)
    labels: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    for label, count in statistics.label_counts.most_common():
        spec = None if label is None else classes[label]
        if label is None or (spec and spec.role == "ignore"):
            result.ignored += count
        elif spec is None:
            unknown[label] += count
        elif spec.role == "thing" and (name := class_map[spec.name]):
            labels[name] += count
    result.objects, result.labels = labels.total(), dict(labels.most_common())
    result.problems += map(replace_surrogates, _describe_problems(manifest, statistics, unknown))
    return result


def sum_results(results: list[CheckResult], name: str) -> CheckResult:
    total = CheckResult(name)
    for key in ("images", "videos", "unlabelled_images", "missing_images", "objects", "ignored"):
        setattr(total, key, sum(getattr(result, key) for result in results))
    for key in ("labels", "splits"):
        counts: Counter[str] = sum((Counter(getattr(result, key)) for result in results), Counter())
        setattr(total, key, dict(counts.most_common()))
    total.problems = [f"{result.name}: {text}" for result in results for text in result.problems]
    return total


def _describe_problems(
    manifest: Manifest, statistics: LabelStatistics, unknown: Counter[str]
) -> Iterator[str]:
    listing = statistics.listing
    if not listing.entries and not listing.orphans and not listing.drops:
        raise LabelEngineError(f"{manifest.name}: found no images or labels in {manifest.root}.")
    if unknown:
        names = ", ".join(f"'{label}' ({count:,})" for label, count in unknown.most_common(20))
        yield f"unknown class ({unknown.total():,}): {names}. Add each to `classes`."
    for reason, details in [*statistics.bad_files.items(), *statistics.dropped_boxes.items()]:
        yield f"{reason} ({len(details):,}), such as {details[0].replace(f'{manifest.root}/', '')}"
    if listing.orphans:
        yield f"labels without image ({len(listing.orphans):,}), such as {listing.orphans[0].path}"
    unlabelled = [entry.path for entry in statistics.images if not entry.labelled]
    if manifest.labels and manifest.unlabelled == "skip" and unlabelled:
        yield (
            f"no labels ({len(unlabelled):,}), such as {unlabelled[0]}. These images are skipped; "
            "with `unlabelled: cod` the models label them, and with `empty` they are negatives."
        )
    if listing.entries:
        yield from listing.warnings
