"""The two passes of `--self-train`.

The first skips the labelling stages and publishes nothing; its rows train the teacher. The second
is an ordinary build, with the teacher as its detector.
"""

from dataclasses import replace
from typing import Any

from labelengine.execution.hardware import Hardware
from labelengine.models.hub import disable_downloads
from labelengine.pipeline.build import Build, BuildResult, estimate_build
from labelengine.pipeline.dry_run import EstimateLine
from labelengine.pipeline.inputs import resolve_build_inputs
from labelengine.pipeline.request import LABELLING_STAGES, BuildRequest
from labelengine.pipeline.teacher import Teacher
from labelengine.pipeline.teacher_corpus import TeacherCorpus, may_have_human_labels
from labelengine.settings.base import merge_settings

SETTINGS_SECTION = "self_training"
_DEFAULT_MINUTES_PER_ROW, _MIN_DEFAULT_MINUTES, _MAX_DEFAULT_MINUTES = 1 / 15, 5, 240


def create_teacher_request(request: BuildRequest) -> BuildRequest:
    settings = _get_build_settings(request)
    return replace(
        request,
        settings=settings,
        until=None,
        skipped_stages=LABELLING_STAGES,
        is_teacher_pass=True,
    )


def create_student_request(request: BuildRequest, teacher: Teacher) -> BuildRequest:
    """The teacher replaces the default detector, and joins those that `request` names."""
    settings = _get_build_settings(request)
    requested = settings.get("models", {}).get("detector") or []
    detectors = [str(teacher.get_weights_path(request.work_dir).parent)]
    detectors += [requested] if isinstance(requested, str) else requested
    return replace(
        request, settings=merge_settings(settings, {"models.detector": detectors}), teacher=teacher
    )


def prepare_teacher(first_pass: Build, request: BuildRequest) -> tuple[Teacher, int]:
    """Returns the teacher and its number of rows. Writes its corpus unless it is trained."""
    corpus = TeacherCorpus(first_pass.state)
    teacher, row_count = corpus.describe_teacher(_get_training_settings(first_pass, request))
    if not teacher.get_weights_path(request.work_dir).exists():
        corpus.write_corpus(teacher, teacher.get_directory(request.work_dir) / "corpus")
    return teacher, row_count


def estimate_self_training(request: BuildRequest, hardware: Hardware) -> BuildResult:
    """Performs a dry run, whose `train` line is the training's time budget."""
    with disable_downloads():
        first_pass = Build(resolve_build_inputs(create_teacher_request(request)))
        groups = list(first_pass.iter_job_groups())
    sources = [source for source in first_pass.state.sources if may_have_human_labels(source)]
    names = {source.name for source in sources}
    is_exact = not any(job.source in names for group in groups for job in group.jobs)
    settings = _get_training_settings(first_pass, request)
    if is_exact:
        teacher, row_count = TeacherCorpus(first_pass.state).describe_teacher(settings)
    else:
        teacher = Teacher("untrained", [], settings)
        row_count = sum(source.counts.rows + source.forecast["rows"] for source in sources)
    result = estimate_build(create_student_request(request, teacher), hardware)
    is_trained = teacher.get_weights_path(request.work_dir).exists()
    if result.estimate and not (is_trained or teacher == first_pass.teacher):
        default = min(
            max(row_count * _DEFAULT_MINUTES_PER_ROW, _MIN_DEFAULT_MINUTES), _MAX_DEFAULT_MINUTES
        )
        seconds = 60 * (settings.get("max_minutes") or default)
        lines = result.estimate.lines
        index = sum(line.stage in ("read", "dedup") for line in lines)
        lines.insert(index, EstimateLine("train", "human labels", row_count, is_exact, 0, seconds))
        result.estimate.seconds += seconds
    return result


def _get_build_settings(request: BuildRequest) -> dict[str, Any]:
    return {key: value for key, value in request.settings.items() if key != SETTINGS_SECTION}


def _get_training_settings(build: Build, request: BuildRequest) -> dict[str, Any]:
    """They carry over from the previous teacher, as all settings do."""
    previous = build.teacher.settings if build.teacher else {}
    return merge_settings(previous, request.settings.get(SETTINGS_SECTION, {}))
