"""A dry run: the images that each stage would process, and the time and disk space needed."""

import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import StageName
from labelengine.models.hub import disable_downloads
from labelengine.pipeline.inputs import BuildInputs
from labelengine.pipeline.runner import StageRunner
from labelengine.pipeline.stage_list import list_stage_names
from labelengine.recipes.download_plan import DownloadEstimate, estimate_download
from labelengine.stages.base import sum_forecast

_START_SECONDS = 5
_MODEL_LOADING_SECONDS = 10
_MAX_REPORT_BYTES = 19_000_000


@dataclass
class EstimateLine:
    stage: StageName
    source: str
    images: int = 0
    exact: bool = True  # False where the results of an earlier stage decide
    requests: int = 0
    seconds: float = 0


@dataclass
class BuildEstimate:
    lines: list[EstimateLine] = field(default_factory=list)
    hardware: str = ""
    seconds: float = 0
    disk: int = 0
    free: int = 0
    download: DownloadEstimate | None = None  # of the missing sources; not part of the above

    @property
    def requests(self) -> int:
        return sum(line.requests for line in self.lines)


def estimate_stages(inputs: BuildInputs, hardware: Hardware) -> BuildEstimate:
    settings, request = inputs.settings, inputs.request
    if settings.models.set == "paper" and not settings.endpoint.url and not hardware.gpu_count:
        hardware = replace(hardware, gpu_count=1)  # without one, the build would not start
    estimate = BuildEstimate(hardware=str(hardware), free=_get_free_bytes(inputs))
    lines: dict[tuple[StageName, str], EstimateLine] = {}
    first_pending_stage: dict[str, StageName] = {}
    image_counts: Counter[tuple[str, str]] = Counter()
    model_stages = set()
    with disable_downloads():
        for stage, group in StageRunner(inputs).iter_pending_groups():
            jobs_by_source = defaultdict(list)
            for job in group.jobs:
                jobs_by_source[job.source].append(job)
            for name, jobs in jobs_by_source.items():
                source_group = replace(group, jobs=jobs)
                cost = stage.estimate_cost(source_group, hardware)
                line = lines.setdefault((group.stage, name), EstimateLine(group.stage, name))
                # Groups with different titles are passes over the same images.
                image_counts[group.title, name] += source_group.image_count
                line.images = max(line.images, image_counts[group.title, name])
                line.requests += cost.request_count
                line.seconds += cost.seconds
                line.exact &= first_pending_stage.setdefault(name, group.stage) == group.stage
                line.exact &= not sum_forecast(source_group, "upper_bound")
                estimate.disk += cost.disk_bytes
            if group.resource != "cpu":
                model_stages.add(group.stage)
    names = list_stage_names()
    estimate.lines = sorted(
        (line for line in lines.values() if line.images),
        key=lambda line: (names.index(line.stage), line.source),
    )
    estimate.seconds = (
        _START_SECONDS * bool(estimate.lines)
        + _MODEL_LOADING_SECONDS * len(model_stages)
        + sum(line.seconds for line in estimate.lines)
    )
    estimate.disk += min(_MAX_REPORT_BYTES, estimate.disk // 10)
    if inputs.downloads:
        estimate.download = estimate_download(inputs.downloads.values())
        inputs.notes.append(
            f"{len(inputs.downloads)} sources and hold-outs are missing, and are estimated from "
            "their manifests. `labelengine sources` lists them, and `labelengine fetch` gets them."
        )
    if estimate.disk > estimate.free:
        inputs.notes.append(f"The disk that holds {request.corpus} may be too small for this.")
    return estimate


def _get_free_bytes(inputs: BuildInputs) -> int:
    """Shards are staged in the work directory, also for a corpus on S3."""
    locations = inputs.request.corpus, inputs.request.work_dir
    return min(
        shutil.disk_usage(
            next(path for path in (location, *location.parents) if path.exists())
        ).free
        for location in locations
        if isinstance(location, Path)
    )
