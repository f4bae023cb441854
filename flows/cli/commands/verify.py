"""`labelengine verify`."""

from flows.cli.console import stderr, stdout
from labelengine.errors import LabelEngineError

_MAX_LINES = 50


def command(corpus: str) -> None:
    """Check a corpus: file hashes, images, boxes, counts, and copies across splits.

    Parameters
    ----------
    corpus
        Directory or s3:// URL of the corpus.
    """
    from rich.progress import Progress

    from labelengine.corpus.index import read_index
    from labelengine.corpus.verify import verify_corpus
    from labelengine.storage import parse_location

    location = parse_location(corpus)
    index = read_index(location)
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Verifying", total=sum(shard.bytes for shard in index.shards))
        errors = list(
            verify_corpus(location, index, lambda shard: progress.advance(task, shard.bytes))
        )
    if len(errors) > _MAX_LINES:
        errors[_MAX_LINES:] = [f"There are {len(errors) - _MAX_LINES:,} more errors."]
    if errors:
        hint = f"`labelengine build --out {location}` rewrites damaged and missing files."
        raise LabelEngineError("\n".join([*errors, hint]))
    stdout.print(
        f"{location} is intact: {len(index.shards):,} shards, {index.counts.rows:,} rows and "
        f"{index.counts.captions:,} captions."
    )
