"""`labelengine clean`."""

from pathlib import Path

from rich.filesize import decimal

from flows.cli.console import stdout


def command(corpus: str, *, work_dir: Path | None = None) -> None:
    """Delete cached work that the corpus no longer uses. An unfinished build's work is kept.

    Parameters
    ----------
    corpus
        Directory or s3:// URL of the corpus.
    work_dir
        The cache directory that the build used. Default: CORPUS/.work.
    """
    from labelengine.corpus.directory import resolve_work_dir
    from labelengine.pipeline.cleanup import clean_work_directory
    from labelengine.storage import parse_location

    location = parse_location(corpus).absolute()
    file_count, byte_count = clean_work_directory(location, resolve_work_dir(location, work_dir))
    stdout.print(f"Deleted {file_count:,} unused files, {decimal(byte_count)}.")
