"""A build, apart from the execution of its jobs: lock, plan, publish."""

import dataclasses
import errno
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from labelengine.corpus.directory import check_output_directories, lock_corpus
from labelengine.corpus.index import CorpusIndex
from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import JobGroup
from labelengine.models.hub import disable_downloads
from labelengine.models.vlm import check_endpoint
from labelengine.pipeline.cleanup import mark_finished, mark_unfinished, register_corpus
from labelengine.pipeline.dry_run import BuildEstimate, estimate_stages
from labelengine.pipeline.finalization import (
    finalize_unchanged_corpus,
    publish_build,
    write_corpus_report,
)
from labelengine.pipeline.fingerprint import is_up_to_date
from labelengine.pipeline.inputs import BuildInputs, resolve_build_inputs
from labelengine.pipeline.request import (
    LABELLING_STAGES,
    BuildRequest,
    Target,
    create_build_request,
)
from labelengine.pipeline.runner import StageRunner
from labelengine.pipeline.teacher_corpus import check_human_labels
from labelengine.stages.state import BuildState
from labelengine.storage import Location, ResultStore


@dataclass
class BuildResult:
    path: Location
    index: CorpusIndex | None = None  # None after a dry run, or `until` a stage before `write`
    worked: dict[str, int] = field(default_factory=dict)  # images that each stage processed
    estimate: BuildEstimate | None = None  # of a dry run
    notes: list[str] = field(default_factory=list)


class Build:
    """Unless `is_up_to_date`, run every group of `iter_job_groups`, then call `publish`."""

    def __init__(self, inputs: BuildInputs) -> None:
        self._inputs, self._request = inputs, inputs.request
        self.store = ResultStore(self._request.work_dir)
        self.teacher = inputs.teacher
        if self._request.is_teacher_pass:
            check_human_labels(inputs)
        self.is_up_to_date = not self._request.is_teacher_pass and is_up_to_date(inputs)
        self.is_published = False
        index = inputs.previous_index if self.is_up_to_date else None
        self.result = BuildResult(self._request.corpus, index, notes=inputs.notes)

    @property
    def requires_gpu(self) -> bool:
        settings = self._inputs.settings
        runs_paper_models = settings.models.set == "paper" and not settings.endpoint.url
        return runs_paper_models and self._request.includes_stage("propose")

    @property
    def state(self) -> BuildState:
        return self._runner.state

    def describe_models(self) -> str:
        models = self._inputs.settings.models
        names = models.get_names_by_role()
        if self._inputs.settings.endpoint.url:
            names["namer"] = names["captioner"] = "the endpoint"
        return f"Models where needed ({models.set}): {', '.join(dict.fromkeys(names.values()))}"

    def iter_job_groups(self) -> Iterator[JobGroup]:
        """Yields the incomplete jobs. Run all of a group's before requesting the next group."""
        worked = self.result.worked
        for _, group in self._runner.iter_pending_groups():
            worked[group.stage] = worked.get(group.stage, 0) + group.image_count
            yield group

    def publish(self, *, with_report: bool = True) -> None:
        request = self._request
        if request.includes_stage("write") and not request.is_teacher_pass:
            self.result.index = publish_build(self._runner)
            register_corpus(request.corpus, request.work_dir)
            if with_report:
                write_corpus_report(request)
        if not request.is_partial:
            mark_finished(request.corpus, request.work_dir)
        self.is_published = True

    @cached_property
    def _runner(self) -> StageRunner:
        if not self._request.dry_run:
            mark_unfinished(self._request.corpus, self._request.work_dir)
        return StageRunner(self._inputs)


@contextmanager
def open_build(request: BuildRequest) -> Iterator[Build]:
    """Locks the corpus and the work directory, and resolves the inputs."""
    with _translate_disk_errors(request), lock_corpus(request.corpus, request.work_dir):
        inputs = resolve_build_inputs(request)
        build = Build(inputs)
        if build.is_up_to_date:
            finalize_unchanged_corpus(inputs)
            if request.teacher:  # its first pass has marked the build
                mark_finished(request.corpus, request.work_dir)
            register_corpus(request.corpus, request.work_dir)
        else:
            check_endpoint(inputs.settings)
        yield build


def estimate_build(request: BuildRequest, hardware: Hardware) -> BuildResult:
    """Performs a dry run, which writes and downloads nothing."""
    check_output_directories(request.corpus, request.work_dir)
    inputs = resolve_build_inputs(request)
    with disable_downloads():
        is_current = is_up_to_date(inputs)
    estimate = BuildEstimate() if is_current else estimate_stages(inputs, hardware)
    return BuildResult(request.corpus, estimate=estimate, notes=inputs.notes)


def build_labelled_corpus(
    targets: Target | Sequence[Target], out: Target, *, data_root: Target | None = None
) -> None:
    """Builds the rows that have human labels, on this machine, without Prefect or a report."""
    from labelengine.execution.local import LocalExecutor

    request = create_build_request(targets, out, data_root=data_root)
    request = dataclasses.replace(request, skipped_stages=LABELLING_STAGES)
    with open_build(request) as build, closing(LocalExecutor()) as executor:
        for group in build.iter_job_groups():
            run_job = partial(executor.run_job, resource=group.resource, store=build.store)
            with ThreadPoolExecutor(executor.get_worker_count(group.resource)) as threads:
                list(threads.map(run_job, group.jobs))
        build.publish(with_report=False)


@contextmanager
def _translate_disk_errors(request: BuildRequest) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        is_inside = request.work_dir.is_relative_to(str(request.corpus))
        directories = request.corpus if is_inside else f"{request.corpus} or {request.work_dir}"
        raise LabelEngineError(
            f"There is no space to write in {directories} ({os.strerror(error.errno)}). Completed "
            "jobs are kept: free some space and rerun the command. --dry-run estimates the need."
        ) from error
