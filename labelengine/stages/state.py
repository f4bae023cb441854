"""The state that a build's stages read and update."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from labelengine.corpus.index import Attachment, Shard
from labelengine.corpus.integrity import is_stored
from labelengine.execution.jobs import Job, JobGroup
from labelengine.settings import Settings
from labelengine.stages.source import SourceState
from labelengine.storage import Location, ResultStore
from labelengine.vocabulary import Vocabulary


@dataclass
class BuildState:
    corpus: Location
    work_dir: Path
    settings: Settings  # of the corpus; each source has its own in `context.settings`
    store: ResultStore
    sources: list[SourceState]  # in the order in which they were first added
    holdouts: list[SourceState]
    seed_vocabulary: Vocabulary
    vocabulary: Vocabulary  # the previous build's, until the vocabulary stage extends it
    dry_run: bool = False
    notes: list[str] = field(default_factory=list)
    # The vocabulary's name for each model label, or None where the label names no object.
    label_map: dict[str, str | None] = field(default_factory=dict)

    def iter_source_jobs(self, group: JobGroup) -> Iterator[tuple[SourceState, list[Job]]]:
        """Yields every source, with its jobs in `group`."""
        jobs_by_source = defaultdict(list)
        for job in group.jobs:
            jobs_by_source[job.source].append(job)
        for source in self.sources:
            yield source, jobs_by_source[source.name]

    def find_file(self, file: Shard | Attachment) -> Location | None:
        """Returns the staged or published location of `file`, or None if it is lost or damaged."""
        staged = get_staging_directory(self.work_dir) / Path(file.path).name
        if staged.is_file() and staged.stat().st_size == file.bytes:
            return staged
        return self.corpus / file.path if is_stored(self.corpus, file) else None

    def locate_shard(self, shard: Shard) -> tuple[Location, Shard]:
        """Returns the first two arguments of `read_shard` for a staged or published `shard`."""
        location = self.find_file(shard)
        if location in (None, self.corpus / shard.path):
            return self.corpus, shard
        return get_staging_directory(self.work_dir), replace(shard, path=Path(shard.path).name)


def get_staging_directory(work_dir: Path) -> Path:
    """Returns the directory that holds new files until publishing moves them into the corpus."""
    return work_dir / "shards"
