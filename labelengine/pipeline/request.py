"""The parameters of a build."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labelengine.corpus.directory import resolve_work_dir
from labelengine.errors import LabelEngineError
from labelengine.execution.jobs import StageName
from labelengine.pipeline.stage_list import list_stage_names
from labelengine.pipeline.teacher import Teacher
from labelengine.settings.base import merge_settings
from labelengine.settings.models import ModelSet
from labelengine.storage import Location, parse_location

type Target = str | Path

LABELLING_STAGES = ("propose", "label", "caption")


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    targets: Sequence[Target]
    corpus: Location
    work_dir: Path
    data_root: Location | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    holdouts: Sequence[Target] = ()
    remove: Sequence[str] = ()
    replace: Sequence[str] = ()
    skip_missing: bool = False
    until: StageName | None = None
    dry_run: bool = False
    on_cluster: bool = False
    skipped_stages: Sequence[StageName] = ()
    is_teacher_pass: bool = False  # the first pass of --self-train, which publishes nothing
    teacher: Teacher | None = None  # in the second pass

    def includes_stage(self, stage: StageName) -> bool:
        names = list_stage_names()
        is_reached = self.until is None or names.index(stage) <= names.index(self.until)
        return is_reached and stage not in self.skipped_stages

    @property
    def is_partial(self) -> bool:
        return not all(map(self.includes_stage, list_stage_names()))


def create_build_request(
    targets: Target | Sequence[Target],
    out: Target,
    *,
    models: ModelSet | None = None,
    endpoint: str | None = None,
    settings: Mapping[str, Any] | None = None,
    holdouts: Target | Sequence[Target] = (),
    remove: str | Sequence[str] = (),
    replace: str | Sequence[str] = (),
    skip_missing: bool = False,
    until: StageName | None = None,
    dry_run: bool = False,
    data_root: Target | None = None,
    work_dir: Target | None = None,
    on_cluster: bool = False,
) -> BuildRequest:
    """Validates and normalises the parameters of `labelengine build`."""
    if until not in (None, *list_stage_names()):
        raise LabelEngineError(f"until: '{until}' is none of {', '.join(list_stage_names())}.")
    corpus = parse_location(out).absolute()
    data_root = data_root or os.environ.get("LABELENGINE_DATA")
    options = {"models.set": models, "endpoint.url": endpoint}
    return BuildRequest(
        targets=_to_strings(targets),
        corpus=corpus,
        work_dir=resolve_work_dir(corpus, work_dir or None),
        data_root=parse_location(data_root).absolute() if data_root else None,
        settings=merge_settings(settings or {}, {k: v for k, v in options.items() if v}),
        holdouts=_to_strings(holdouts),
        remove=_to_strings(remove),
        replace=_to_strings(replace),
        skip_missing=skip_missing,
        until=until,
        dry_run=dry_run,
        on_cluster=on_cluster,
    )


def _to_strings(values: Target | Sequence[Target]) -> list[str]:
    return [str(value) for value in ([values] if isinstance(values, str | Path) else values)]
