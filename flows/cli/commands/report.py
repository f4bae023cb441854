"""`labelengine report`."""

from pathlib import Path

from flows.cli.console import stdout


def command(corpus: str, /, *, work_dir: Path | None = None) -> None:
    """Write a corpus's report.html. Every build does this too.

    Parameters
    ----------
    corpus
        Directory or s3:// URL of the corpus.
    work_dir
        The build's --work-dir, if it had one. It caches the dropped video frames.
    """
    from labelengine.pipeline.images import SourceImages
    from labelengine.report import write_report
    from labelengine.storage import parse_location

    location = parse_location(corpus)
    images = SourceImages(location, work_dir)
    stdout.print(f"Wrote {write_report(location, images.load_image, images.load_sample)}")
