"""Runs the stages in order. Each is planned from the stored results of those before it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from labelengine.corpus.integrity import is_stored
from labelengine.corpus.publish import VOCABULARY_FILE
from labelengine.errors import LabelEngineError, StorageError
from labelengine.execution.jobs import JobGroup
from labelengine.pipeline.inputs import BuildInputs
from labelengine.pipeline.settings import check_hardware
from labelengine.pipeline.stage_list import create_stages
from labelengine.stages.base import Stage
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import ResultStore
from labelengine.vocabulary import Vocabulary

VOCABULARY_ATTACHMENT = "vocabulary"
_VLM_STAGES = ("label", "caption")


class StageRunner:
    def __init__(self, inputs: BuildInputs) -> None:
        self.inputs, request = inputs, inputs.request
        for source in inputs.sources:
            if not source.is_named:
                inputs.factory.relist_or_freeze(source)
            if source.is_frozen:
                inputs.notes.append(_describe_frozen_source(source))
        if not request.dry_run:
            inputs.store.restore_results()
        seed = Vocabulary.load_seed(inputs.settings.vocabulary.seed)
        self.state = BuildState(
            request.corpus,
            request.work_dir,
            inputs.settings,
            inputs.store if request.dry_run else ResultStore(request.work_dir),
            inputs.sources,
            inputs.holdouts,
            seed,
            _load_previous_vocabulary(inputs) or seed,
            request.dry_run,
            inputs.notes,
        )
        self.result_keys: dict[str, set[str]] = defaultdict(set)  # of complete jobs, by source

    def iter_pending_groups(self) -> Iterator[tuple[Stage, JobGroup]]:
        """Yields the incomplete jobs. The caller runs each group before it requests the next.

        A dry run runs none, so its later stages see only the images that have stored results.
        """
        request = self.inputs.request
        for stage in create_stages(self.inputs.settings):
            # A build that publishes also applies the stored results of the stages after `until`.
            is_planned = request.includes_stage(stage.name) or request.includes_stage("write")
            if is_planned and stage.name not in request.skipped_stages:
                for group in stage.plan_jobs(self.state):
                    yield from self._process_group(stage, group)

    def _process_group(self, stage: Stage, group: JobGroup) -> Iterator[tuple[Stage, JobGroup]]:
        state, request = self.state, self.inputs.request
        pending = {job.key: job for job in group.jobs if not stage.is_complete(job, state)}
        if pending and request.includes_stage(group.stage):
            pending_group = replace(group, jobs=list(pending.values()))
            if not request.dry_run:
                self._check_vlm_access(pending_group)
            yield stage, pending_group
            if not request.dry_run:
                if not all(stage.is_complete(job, state) for job in pending.values()):
                    raise LabelEngineError(
                        f"Results of '{group.stage}' are missing from {request.work_dir}, though "
                        "their jobs have ended. Check that all workers share that directory, and "
                        "rerun the build."
                    )
                pending = {}
        complete_jobs = [job for job in group.jobs if job.key not in pending]
        for job in complete_jobs:
            self.result_keys[job.source].add(job.key)
        stage.apply_results(replace(group, jobs=complete_jobs), state)

    def _check_vlm_access(self, group: JobGroup) -> None:
        """A local model must not produce results under the keys of a served one."""
        if group.stage not in _VLM_STAGES or self.inputs.settings.endpoint.url:
            return
        for source, jobs in self.state.iter_source_jobs(group):
            if jobs and source.requires_endpoint:
                raise LabelEngineError(
                    f"'{source.name}' was built with an endpoint, and the {group.stage} stage "
                    "needs it again. Add `--endpoint URL`, or name the source with `--models "
                    "small` or `--models paper` to use local models instead."
                )
        check_hardware(self.inputs.request, self.inputs.settings)


def _describe_frozen_source(source: SourceState) -> str:
    record = source.record
    is_located = record.manifest is not None and record.root
    cause = (
        f"{record.root} is missing or has changed"
        if is_located
        else "its manifest or path is not stored"
    )
    return f"'{source.name}' keeps its rows, as {cause}. Name it as a target to read it again."


def _load_previous_vocabulary(inputs: BuildInputs) -> Vocabulary | None:
    """Prefers the attachment, which an interrupted publication cannot have replaced."""
    corpus = inputs.request.corpus
    attachment = inputs.previous_index.attachments.get(VOCABULARY_ATTACHMENT)
    path = attachment.path if attachment and is_stored(corpus, attachment) else VOCABULARY_FILE
    try:
        return Vocabulary.read(corpus / path) if inputs.previous_index.sources else None
    except StorageError:
        raise
    except (LabelEngineError, OSError):
        return None  # damaged, and rebuilt from the labels
