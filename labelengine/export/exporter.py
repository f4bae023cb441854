"""Exports a selection of rows in one of the formats."""

import os
from typing import Literal, NamedTuple, get_args

from labelengine.corpus.reader import Corpus
from labelengine.corrections.reviews import IGNORE_CATEGORY
from labelengine.errors import LabelEngineError
from labelengine.export.coco import write_coco
from labelengine.export.directory import replace_export
from labelengine.export.images import ImageWriter
from labelengine.export.odvg import write_detections, write_grounding
from labelengine.export.yolo import apply_source_ids, write_yolo
from labelengine.storage import Location, parse_location

Format = Literal["coco", "yolo", "odvg"]

_WRITERS = {"coco": write_coco, "yolo": write_yolo, "odvg": write_detections}


class ExportResult(NamedTuple):
    images: int
    boxes: int
    ignored: int  # crowd boxes in COCO; the other formats omit them
    captions: int


def export(
    corpus: Corpus,
    format: Format,
    out: str | os.PathLike[str] | Location,
    *,
    captions: Corpus | None = None,
    cover_ignored: bool = False,
) -> ExportResult:
    """Streams the rows of `corpus` into the directory `out`.

    ODVG also writes `captions`, rows of UAVCAP, as grounding data. `cover_ignored` fills ignored
    boxes with grey, so that a trainer without ignore regions does not learn them as background.
    """
    if format not in _WRITERS:
        raise LabelEngineError(f"Unknown format '{format}'. Use {', '.join(get_args(Format))}.")
    if not corpus:
        raise LabelEngineError(f"No image of {corpus.path} is selected. Widen the selection.")
    caption_count = 0
    with replace_export(parse_location(out)) as directory:
        images = ImageWriter(corpus, directory, cover_ignored)
        _WRITERS[format](corpus, images, _list_classes(corpus, format), directory)
        if format == "odvg" and captions:
            caption_count = write_grounding(captions, images, directory)
    box_count, ignored_count = (corpus.label_counts(ignored=flag).total() for flag in (False, True))
    return ExportResult(len(corpus), box_count, ignored_count, caption_count)


def _list_classes(corpus: Corpus, format: Format) -> list[str]:
    """All classes of the selected sources, so that ids do not depend on the selected rows."""
    sources = Corpus(corpus.path).filter(source=corpus.sources)
    names = sorted(filter(None, sources.label_counts()))
    if format == "yolo":
        return apply_source_ids(names, corpus)
    if format == "coco":
        ignored = sources.label_counts(ignored=True)
        names += [*sorted(filter(None, ignored)), *([IGNORE_CATEGORY] if None in ignored else [])]
    return list(dict.fromkeys(names))
