"""`labelengine export`."""

from typing import Annotated, Literal

from cyclopts import Parameter, validators

from flows.cli.console import stdout
from labelengine.errors import LabelEngineError

Score = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]


def command(
    corpus: str,
    /,
    *,
    format: Literal["coco", "yolo", "odvg"],
    out: str,
    source: tuple[str, ...] = (),
    max_score: Score = None,
    cover_ignored: bool = False,
) -> None:
    """Write a corpus as COCO, YOLO or ODVG, for other trainers and for review tools.

    Parameters
    ----------
    corpus
        Directory or s3:// URL of the corpus.
    format
        Only COCO can be imported again as corrections.
    out
        A new or empty directory, or an earlier export that is unchanged.
    source
        Only this source. May be repeated.
    max_score
        Only images with a model's label that scored this or less. They keep all their boxes.
    cover_ignored
        Paint ignored boxes grey, for trainers that would learn them as background.
    """
    from labelengine.corpus.reader import Corpus
    from labelengine.export import export

    source_rows = Corpus(corpus).filter(source=source or None)
    rows = source_rows.filter(max_score=max_score)
    captions = Corpus(corpus, "uavcap").filter(source=source or None, max_score=max_score)
    if not rows and max_score is not None:
        scores = source_rows.to_pandas().query("not ignore").label_score.dropna()
        raise LabelEngineError(
            f"No label in {', '.join(source) or corpus} scored {max_score:g} or less. "
            + (
                f"Raise --max-score: the lowest score is {scores.min():.3f}."
                if len(scores)
                else "Omit --max-score: only model labels have scores, and there are none here."
            )
        )
    result = export(rows, format, out, captions=captions, cover_ignored=cover_ignored)
    caption_text = f" and {result.captions:,} captions" if format == "odvg" else ""
    stdout.print(
        f"Wrote {result.images:,} images with {result.boxes:,} boxes{caption_text} to {out}"
    )
    if result.ignored and format == "coco":
        stdout.print(f"{result.ignored:,} ignored boxes are there too, with iscrowd 1.")
    elif result.ignored:
        outcome = (
            "painted grey" if cover_ignored else "background; --cover-ignored paints them grey"
        )
        stdout.print(f"{format.upper()} has no ignored boxes, so {result.ignored:,} are {outcome}.")
    if format == "yolo" and "val" not in rows.splits:
        stdout.print("data.yaml has no `val`. To get one, build with --set split.val_share=0.1")
